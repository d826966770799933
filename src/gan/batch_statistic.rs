//! Minibatch standard deviation and its kin: a statistic of the batch that a discriminator joins to each sample.
//!
//! It would tie a seed's result to its companions, so it is held at the value that it has for generated samples.

use itertools::{Itertools, izip};
use ndarray::{ArrayD, Axis};

use super::{Network, agree};
use crate::{
    Result,
    onnx::{Model, NodeProto, Tensor},
};

/// StyleGAN's group, for a model that leaves its batch open.
const GROUP: usize = 4;

/// The model with each such statistic constant, if it has any.
pub(super) fn freeze(network: &Network) -> Result<Option<Model>> {
    let is_join = |node: &NodeProto| node.is("Concat") && node.get::<i64>("axis") != Some(0);
    let mut model = network.model().clone();
    let joins = model.nodes.iter().positions(is_join).collect_vec();
    let operands = joins.iter().flat_map(|&join| &model.nodes[join].input);
    let names = operands.filter(|name| model.nodes.iter().any(|node| node.output.contains(name))).unique().cloned();
    let (names, unit) = (names.collect_vec(), network.unit()?.0);
    if names.is_empty() {
        return Ok(None);
    }
    // Two batches that share only their first row. A model whose batch is fixed below the group cannot run them.
    let rows = GROUP.next_multiple_of(unit);
    let batches = network
        .inner_values(&names, 0..rows)
        .and_then(|usual| Ok((usual, network.inner_values(&names, (0..rows).map(|row| usize::from(row > 0)))?)));
    let Ok((usual, altered)) = batches else { return Ok(None) };
    let statistics = izip!(&names, &usual, &altered)
        .filter_map(|(name, usual, altered)| Some((name, usual_value(usual, altered, rows)?)))
        .collect_vec();

    // Past the first such join, everything depends on the companions.
    let is_statistic = |name: &String| statistics.iter().any(|(statistic, _)| *statistic == name);
    let Some(join) = joins.into_iter().find(|&join| model.nodes[join].input.iter().any(is_statistic)) else {
        return Ok(None);
    };
    if model.nodes[join].input.iter().all(is_statistic) {
        return Ok(None);
    }
    let mut added = Vec::new();
    for input in &mut model.nodes[join].input {
        let Some((name, value)) = statistics.iter().find(|(name, _)| *name == input) else { continue };
        let [constant, shape, frozen] = ["value", "shape", "frozen"].map(|part| format!("{name}/{part}"));
        added.extend([
            NodeProto::new("Shape", [*name], [&shape]),
            NodeProto::new("Expand", [&constant, &shape], [&frozen]),
        ]);
        model.weights.insert(constant, value.clone().into());
        *input = frozen;
    }
    model.nodes.splice(join..join, added);
    Ok(Some(model))
}

/// The mean row of a value whose first row changes with the other rows of the batch.
fn usual_value(usual: &Tensor, altered: &Tensor, rows: usize) -> Option<ArrayD<f32>> {
    let (usual, altered) = (usual.floats().ok()?, altered.floats().ok()?);
    let first_row = |values: &ndarray::ArrayViewD<f32>| values.index_axis(Axis(0), 0).iter().copied().collect_vec();
    let mixes = usual.shape().first() == Some(&rows) && !agree(&first_row(&altered).into(), &first_row(&usual));
    mixes.then(|| usual.mean_axis(Axis(0)))?.map(|mean| mean.insert_axis(Axis(0)))
}
