//! Parts a style-based generator into its mapping and synthesis networks.

use std::collections::{HashMap, HashSet};

use itertools::Itertools;

use crate::onnx::{Model, NodeProto, Port};

/// Each value that the latent's content reaches, with the place of the last node that reads it.
fn last_reads(model: &Model, latent: &str) -> HashMap<String, usize> {
    let mut reads = HashMap::from([(latent.to_string(), 0)]);
    for (place, node) in model.nodes.iter().enumerate().filter(|(_, node)| !node.is_any(&["Shape", "Size"])) {
        let reached = node.operands().into_iter().filter(|name| reads.contains_key(name)).collect_vec();
        if !reached.is_empty() {
            reads.extend(reached.into_iter().chain(node.results().cloned()).map(|name| (name, place)));
        }
    }
    reads
}

/// The value `w`: all that the latent says passes through it, after a dense layer, and each convolution is styled by it.
///
/// So it is the last value that is alone in use, provided that none is alone between the convolutions.
pub(super) fn find(model: &Model, latent: &str) -> Option<String> {
    let reads = last_reads(model, latent);
    let varies = |node: &NodeProto| node.results().any(|name| reads.contains_key(name));
    let is_any = |node: &NodeProto, types: [&str; 2]| varies(node) && node.is_any(&types);
    let convolutions = model.nodes.iter().positions(|node| is_any(node, ["Conv", "ConvTranspose"])).collect_vec();
    // A layer or two at the end may go without a style.
    let styled = *convolutions.get(convolutions.len() / 2).filter(|_| convolutions.len() > 1)?;
    let (mut in_use, mut alone) = (HashSet::from([latent]), None);
    for (place, node) in model.nodes.iter().enumerate().take(styled) {
        in_use.extend(node.results().map(String::as_str).filter(|name| reads.contains_key(*name)));
        in_use.retain(|name| reads[*name] > place);
        alone = in_use.iter().exactly_one().ok().map(|name| (place, *name)).or(alone);
    }
    let (place, w) = alone?;
    let is_mapped = model.nodes[..=place].iter().any(|node| is_any(node, ["MatMul", "Gemm"]));
    (is_mapped && place < convolutions[0]).then(|| w.into())
}

/// The model from `w` on, or `None` if the latent also reaches the output by another way.
///
/// Exporters take the batch size from the latent, so zeros of its shape stand in for it.
pub(super) fn synthesis(model: &Model, latent: &str, latent_shape: &[usize], w: Port) -> Option<Model> {
    let (mut rest, outputs) = (model.given([w.clone()]), model.outputs.iter().map(|port| &port.name));
    let reads = last_reads(&rest, latent);
    outputs.clone().all(|name| !reads.contains_key(name)).then_some(())?;

    let [sizes, first, rows, row, shape] =
        ["sizes", "first", "rows", "row", "shape"].map(|part| format!("{latent}/{part}"));
    let zeros = [
        NodeProto::new("Shape", [&w.name], [&sizes]),
        NodeProto::new("Gather", [&sizes, &first], [&rows]),
        NodeProto::new("Concat", [&rows, &row], [&shape]).with("axis", 0),
        NodeProto::new("ConstantOfShape", [&shape], [latent]),
    ];
    rest.nodes.splice(0..0, zeros);
    let row_sizes = latent_shape.iter().map(|&size| size as i64).collect_vec();
    rest.weights.extend([(first, vec![0i64].into()), (row, row_sizes.into())]);
    rest.inputs.retain(|port| port.name != latent);
    Some(rest.computing(outputs))
}
