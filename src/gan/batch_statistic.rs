//! Minibatch standard deviation and its kin: a statistic of the batch that a discriminator joins to each sample.
//!
//! It would tie a seed's result to its companions, so it is held at the value that it had for generated samples in
//! training: its mean over groups of different ones.

use itertools::Itertools;
use ndarray::{ArrayD, Axis};

use super::{agree, untouched::Untouched};
use crate::{
    Result,
    onnx::{Model, NodeProto, Tensor},
};

/// StyleGAN's usual group, and the fewest samples that are measured.
pub(super) const GROUP: usize = 4;
/// Ends the name of the weight that holds a statistic.
pub(super) const MEASURED: &str = "/measured statistic";
/// A deviation over one sample is the root of some epsilon, which is below this.
const DEGENERATE: f32 = 4e-3;

/// The model with each such statistic constant, if it has any.
///
/// `group` is the batch to measure on, if that is known. `samples` gives different ones, as the model takes them.
pub(super) fn freeze(
    original: &Untouched,
    group: Option<usize>,
    samples: impl FnOnce() -> Result<ArrayD<f32>>,
) -> Result<Option<Model>> {
    let mut model = original.model.clone();
    let is_deviation = |name: &&String| {
        let before = model.computing([*name]);
        before.input(&original.witness[0].0).is_some()
            && before.nodes.iter().any(|node| node.op_type().starts_with("Reduce"))
    };
    let is_join = |node: &NodeProto| node.is("Concat") && node.get::<i64>("axis") != Some(0);
    let is_candidate = |node: &NodeProto| is_join(node) && node.input.iter().any(|name| is_deviation(&name));
    let joins = model.nodes.iter().positions(is_candidate).collect_vec();
    let names = joins.iter().flat_map(|&join| model.nodes[join].input.clone()).unique().collect_vec();
    if names.is_empty() {
        return Ok(None);
    }
    let samples = samples()?;
    let (count, unit) = (samples.len_of(Axis(0)), original.unit);
    let probe = Untouched { witness: vec![(original.witness[0].0.clone(), samples)], ..original.clone() };
    let in_batches = |rows: usize| -> Result<Vec<_>> {
        (0..count).step_by(rows).map(|first| probe.inner_values(&names, first..first + rows)).collect()
    };
    // A model whose batch is fixed takes no other.
    let batches = in_batches(group.unwrap_or(count).next_multiple_of(unit)).or_else(|_| in_batches(unit))?;
    let alone = probe.inner_values(&names, std::iter::repeat_n(0, unit))?;
    let operand = |name: &String| {
        let index = names.iter().position(|each| each == name)?;
        Operand::new(batches.iter().map(|batch| &batch[index]), &alone[index], unit)
    };

    // Past the first such join, everything depends on the companions.
    let statistics = |&join: &usize| {
        let inputs = &model.nodes[join].input;
        let operands: Vec<Operand> = inputs.iter().map(operand).collect::<Option<_>>()?;
        let features = operands.iter().filter(|operand| !operand.mixes).max_by_key(|operand| operand.rows.len())?;
        let held = |(name, operand): (&String, &Operand)| match operand.mixes {
            true => operand.rows.mean_axis(Axis(0)).map(|mean| mean.insert_axis(Axis(0))),
            false => {
                (operand.is_degenerate() && is_deviation(&name)).then(|| features.deviation(group.unwrap_or(GROUP)))
            }
        };
        let values = inputs.iter().zip(&operands).map(held).collect_vec();
        values.iter().any(Option::is_some).then_some((join, values))
    };
    let Some((join, values)) = joins.iter().find_map(statistics) else { return Ok(None) };
    let mut added = Vec::new();
    for (input, value) in model.nodes[join].input.iter_mut().zip(values) {
        let Some(value) = value else { continue };
        let [constant, shape, frozen] = [MEASURED, "/shape", "/frozen"].map(|part| format!("{input}{part}"));
        added.push(NodeProto::new("Shape", [&*input], [&shape]));
        added.push(NodeProto::new("Expand", [&constant, &shape], [&frozen]));
        model.weights.insert(constant, value.into());
        *input = frozen;
    }
    model.nodes.splice(join..join, added);
    Ok(Some(model))
}

/// One input of a join.
struct Operand {
    /// One for each sample.
    rows: ArrayD<f32>,
    /// Whether the first sample's row changes with its companions.
    mixes: bool,
}

impl Operand {
    /// `alone` comes from `unit` copies of the first sample.
    fn new<'a>(batches: impl Iterator<Item = &'a Tensor>, alone: &Tensor, unit: usize) -> Option<Self> {
        let batches: Vec<_> = batches.map(|batch| batch.floats().ok()).collect::<Option<_>>()?;
        let alone = alone.floats().ok().filter(|alone| alone.shape().first() == Some(&unit))?;
        let rows = ndarray::concatenate(Axis(0), &batches).ok()?;
        let first = rows.index_axis(Axis(0), 0).iter().copied().collect_vec();
        Some(Self { mixes: !agree(&alone.index_axis(Axis(0), 0).into(), &first), rows })
    }

    /// As in a file that was traced with one sample, where each is a group of its own.
    fn is_degenerate(&self) -> bool {
        let first = self.rows.first().copied().filter(|first| (0.0..DEGENERATE).contains(first));
        self.rows.iter().all(|&value| Some(value) == first)
    }

    /// The mean over groups and features of the standard deviation within a group.
    fn deviation(&self, group: usize) -> ArrayD<f32> {
        let each = self.rows.axis_chunks_iter(Axis(0), group).filter_map(|group| group.std_axis(Axis(0), 0.0).mean());
        ndarray::arr0(ndarray::Array1::from_iter(each).mean().unwrap_or_default()).into_dyn()
    }
}
