//! Finds a discriminator's logit and its last hidden activation.

use itertools::Itertools;

use crate::graph::{Op, Var};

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

/// What the last linear layer reads, averaged over space. With no such layer, the logit itself.
pub(super) fn features(logit: Var<'_>, rows: usize) -> Var<'_> {
    let Some(layer) = last_layer(logit) else { return logit.rows(rows) };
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
