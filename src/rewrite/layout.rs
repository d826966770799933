//! Keeps pictures with their channels last from one of our kernels to the next.

use itertools::Itertools;

use crate::{
    Result,
    graph::{Graph, Op, Var},
};

/// For each axis of one layout, its place in the other.
const TO_LAST: [usize; 4] = [0, 2, 3, 1];
const TO_FIRST: [usize; 4] = [0, 3, 1, 2];

/// Also of a value with fewer axes that broadcasts against pictures.
pub(super) fn channels_last(x: Var<'_>) -> Var<'_> {
    let x = x.reshape(&[vec![1; 4 - x.rank()], x.shape()].concat());
    let shape = reordered(&x.shape());
    match x.node().op {
        Op::Transpose(_) => x.transpose(&TO_LAST),
        Op::Expand(_) => channels_last(x.input(0)).expand(&shape),
        _ if shape[3] == 1 || shape[1] * shape[2] == 1 => x.reshape(&shape),
        _ => x.transpose(&TO_LAST),
    }
}

pub(super) fn channels_first(x: Var<'_>) -> Var<'_> {
    x.transpose(&TO_FIRST)
}

fn reordered<T: Copy>(by_axis: &[T]) -> Vec<T> {
    TO_LAST.map(|axis| by_axis[axis]).into()
}

/// Moves each change to channels first past the operators that can do without, until it meets its inverse.
pub fn postpone_transposes(graph: &Graph) -> Result<Graph> {
    graph.rewrite(|rebuild, id| {
        let (node, operands) = (graph.node(id), rebuild.operands(graph.node(id)));
        let is_moved = |x: &Var| x.node().op == Op::Transpose(TO_FIRST.into());
        let moved = |axes: &[usize]| axes.iter().map(|&axis| TO_FIRST[axis]).sorted().collect();
        let op = match &node.op {
            Op::Transpose(order) => return Ok(Some(operands[0].transpose(order))),
            Op::Reshape(shape) => return Ok(Some(operands[0].reshape(shape))),
            Op::Detach => return Ok(Some(operands[0])),
            _ if node.shape.len() != 4 || !operands.iter().any(is_moved) => return Ok(None),
            op @ (Op::Pointwise(_) | Op::LeakyRelu(_) | Op::Slope(_) | Op::Cast(_)) => op.clone(),
            Op::Expand(shape) => Op::Expand(reordered(shape)),
            Op::Slice(spans) => Op::Slice(reordered(spans)),
            Op::Pad(pads) => Op::Pad(reordered(pads)),
            Op::Concat(axis) => Op::Concat(TO_FIRST[*axis]),
            Op::Sum(axes) => Op::Sum(moved(axes)),
            Op::Max(axes) => Op::Max(moved(axes)),
            _ => return Ok(None),
        };
        let operands = operands.into_iter().map(|x| if x.rank() == 0 { x } else { channels_last(x) }).collect_vec();
        let y = rebuild.builder.add(op, &operands);
        Ok(Some(if y.size(1) * y.size(2) == 1 { y.reshape(&node.shape) } else { channels_first(y) }))
    })
}
