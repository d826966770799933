//! Finds a discriminator's logit and its last hidden activations.

use itertools::Itertools;

use crate::graph::{Op, Var};

const LAYERS: usize = 3;
/// A wider one is not worth whitening only to try it.
const MAX_EARLIER_WIDTH: usize = 2048;

/// The output before any final sigmoid.
pub(super) fn logit(output: Var<'_>) -> Var<'_> {
    let inner = before_reshapes(output);
    if inner.node().op == Op::Pointwise("Sigmoid") { inner.input(0) } else { output }
}

/// Whether the scores come from a layer with one output channel, applied at many places.
pub(super) fn is_patch_map(logit: Var<'_>) -> bool {
    last_layer(logit).is_some_and(|layer| match layer.node().op {
        Op::MatMul => layer.shape().last() == Some(&1),
        _ => layer.size(1) == 1,
    })
}

/// What the last few linear layers read, averaged over space, the last first. With no such layer, the logit itself.
pub(super) fn layers(logit: Var<'_>, rows: usize) -> Vec<Var<'_>> {
    let Some(last) = last_layer(logit) else { return vec![logit.rows(rows)] };
    let earlier = std::iter::successors(Some(last), |layer| last_layer(layer.input(0))).skip(1);
    let hidden = earlier.filter(|layer| last_layer(layer.input(0)).is_some() && layer.input(0).size(0) == rows);
    let usable = hidden.map(|layer| features(layer, rows)).filter(|features| features.size(1) <= MAX_EARLIER_WIDTH);
    [features(last, rows)].into_iter().chain(usable).unique_by(|features| features.id()).take(LAYERS).collect()
}

fn features(layer: Var<'_>, rows: usize) -> Var<'_> {
    let hidden = before_reshapes(layer.input(0));
    if hidden.rank() < 3 || hidden.size(0) != rows {
        return layer.input(0).rows(rows);
    }
    // A flattened picture that feeds the only layer has no channels to speak of.
    let Some(channels) = channel_axis(hidden) else { return hidden.rows(rows) };
    hidden.mean(&(1..hidden.rank()).filter(|&axis| axis != channels).collect_vec()).rows(rows)
}

fn before_reshapes(value: Var<'_>) -> Var<'_> {
    match value.node().op {
        Op::Reshape(_) => before_reshapes(value.input(0)),
        // Exporters for channels-last frameworks put one between the last convolution and the flattening.
        Op::Transpose(_) if value.rank() > 2 => before_reshapes(value.input(0)),
        _ => value,
    }
}

fn last_layer(value: Var<'_>) -> Option<Var<'_>> {
    let builder = value.builder();
    let mut pending = std::collections::BTreeSet::from([value.id()]);
    while let Some(candidate) = pending.pop_last().map(|id| builder.var(id)) {
        let node = candidate.node();
        // A grouped convolution here is a pooling or a blur, not a head.
        let mixes = node.op == Op::MatMul || matches!(&node.op, Op::Conv(window) if window.groups == 1);
        if mixes && !node.constant && candidate.input(1).node().constant {
            return Some(candidate);
        }
        pending.extend(node.inputs.iter().filter(|_| !node.constant));
    }
    None
}

/// Follows a value back to the layer that made its channels.
fn channel_axis(value: Var<'_>) -> Option<usize> {
    let node = value.node();
    match &node.op {
        Op::Conv(_) | Op::ConvTranspose(_) | Op::MaxPool(..) | Op::Downsample(_) => Some(1),
        Op::MatMul => Some(value.rank() - 1),
        Op::Input(_) => None,
        Op::Transpose(order) => {
            channel_axis(value.input(0)).and_then(|inner| order.iter().position(|&axis| axis == inner))
        }
        _ => {
            let inputs = (0..node.inputs.len()).map(|index| value.input(index));
            let mut varying = inputs.filter(|input| !input.node().constant && input.rank() == value.rank());
            varying.next().map_or(Some(1), channel_axis)
        }
    }
}
