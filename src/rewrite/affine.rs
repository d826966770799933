//! Folds constant scales and shifts, batch norm among them, into the product or convolution before them.

use crate::{
    Result,
    graph::{Graph, Id, Op, Rebuild, Var},
    onnx::DType,
};

pub fn fold(graph: &Graph) -> Result<Graph> {
    graph.rewrite(|rebuild, id| {
        let foldable = split_constant(rebuild, id).filter(|(_, x, _)| is_private_chain(rebuild, *x));
        Ok(foldable.and_then(|(name, x, constant)| match name {
            "Mul" => scaled(rebuild.copy_of(x), constant),
            _ => shifted(rebuild.copy_of(x), constant),
        }))
    })
}

/// Reads an old node as a varying value times, or plus, a constant.
fn split_constant<'g>(rebuild: &Rebuild<'g>, id: Id) -> Option<(&'static str, Id, Var<'g>)> {
    let node = rebuild.old.node(id);
    let (Op::Pointwise(name), &[a, b]) = (&node.op, node.inputs.as_slice()) else { return None };
    let (x, constant) = match (rebuild.old.node(a).constant, rebuild.old.node(b).constant) {
        (false, true) => (a, rebuild.copy_of(b)),
        (true, false) if matches!(*name, "Mul" | "Add") => (b, rebuild.copy_of(a)),
        _ => return None,
    };
    let fits = rebuild.old.node(x).shape == node.shape && node.dtype == DType::F32;
    match *name {
        "Mul" | "Add" if fits => Some((name, x, constant)),
        "Div" if fits => Some(("Mul", x, constant.map("Reciprocal"))),
        "Sub" if fits => Some(("Add", x, -constant)),
        _ => None,
    }
}

/// Whether nothing else reads the values between an old node and its layer. If something did, the layer would run twice.
fn is_private_chain(rebuild: &Rebuild, id: Id) -> bool {
    let node = rebuild.old.node(id);
    rebuild.used_once(id)
        && match node.op {
            Op::MatMul | Op::Conv(_) | Op::ConvTranspose(_) => true,
            Op::Reshape(_) => is_private_chain(rebuild, node.inputs[0]),
            _ => split_constant(rebuild, id).is_some_and(|(_, x, _)| is_private_chain(rebuild, x)),
        }
}

/// `y * factor`, with the factor inside the weights.
fn scaled<'g>(y: Var<'g>, factor: Var<'g>) -> Option<Var<'g>> {
    let node = y.node();
    let constant = || node.inputs.get(1).map(|_| y.input(1)).filter(|operand| operand.node().constant);
    match &node.op {
        Op::Pointwise("Add") => Some(scaled(y.input(0), factor)? + constant()? * factor),
        Op::Reshape(shape) => Some(scaled(y.input(0), before_reshape(y, factor)?)?.reshape(shape)),
        Op::MatMul => Some(y.input(0).matmul(constant()? * along_only(factor, y.rank() - 1, y)?)),
        Op::Conv(window) => {
            Some(y.input(0).conv(constant()? * along_only(factor, 1, y)?.along(0, y.rank()), window.clone()))
        }
        Op::ConvTranspose(window) => {
            let by_output =
                constant()?.swap_within_groups(window.groups) * along_only(factor, 1, y)?.along(0, y.rank());
            Some(y.input(0).conv_transpose(by_output.swap_within_groups(window.groups), window.clone()))
        }
        _ => None,
    }
}

/// `y + shift`, merged with the bias that `y` ends in.
fn shifted<'g>(y: Var<'g>, shift: Var<'g>) -> Option<Var<'g>> {
    match &y.node().op {
        Op::Pointwise("Add") if y.input(1).node().constant => Some(y.input(0) + (y.input(1) + shift)),
        Op::Reshape(shape) => Some(shifted(y.input(0), before_reshape(y, shift)?)?.reshape(shape)),
        Op::MatMul | Op::Conv(_) | Op::ConvTranspose(_) => Some(y + shift),
        _ => None,
    }
}

/// A constant that broadcasts against `y`, a reshaped matrix, as a vector that broadcasts against that matrix.
fn before_reshape<'g>(y: Var<'g>, constant: Var<'g>) -> Option<Var<'g>> {
    let matrix = y.input(0);
    let same_rows = matrix.rank() == 2 && y.shape().first() == Some(&matrix.size(0));
    let same_in_every_row = constant.rank() < y.rank() || constant.shape().first() == Some(&1);
    (same_rows && same_in_every_row).then(|| constant.expand(&[&[1], &y.shape()[1..]].concat()).along(0, 1))
}

/// A constant that broadcasts against `y` as a vector, if it varies along no other axis than `axis`.
fn along_only<'g>(constant: Var<'g>, axis: usize, y: Var<'g>) -> Option<Var<'g>> {
    let size = (axis + constant.rank()).checked_sub(y.rank()).map_or(1, |axis| constant.size(axis));
    (size == constant.element_count()).then(|| constant.along(0, 1))
}
