//! Other batches from a graph whose batch is fixed.

use itertools::Itertools;

use crate::{
    Result,
    graph::{Builder, Graph, Op, Var},
};

/// Scales the first axis of every varying value, and of the constants that have a row for each of them. That is right
/// only if it is the batch throughout, so the result has to be checked.
pub(super) fn rescale(graph: &Graph, from: usize, to: usize) -> Result<Graph> {
    graph.rewrite(|rebuild, id| {
        let (node, builder) = (graph.node(id), rebuild.builder);
        let scaled = |shape: &[usize]| {
            shape.iter().enumerate().map(|(i, &size)| if i == 0 { size * to / from } else { size }).collect_vec()
        };
        let op = match &node.op {
            _ if node.constant => return Ok(None),
            Op::Input(name) => return Ok(Some(builder.input(name, &scaled(&node.shape)))),
            Op::Reshape(shape) => Op::Reshape(scaled(shape)),
            Op::Expand(shape) => Op::Expand(scaled(shape)),
            Op::Slice(spans) => {
                let mut spans = spans.clone();
                spans[0].count = spans[0].count * to / from;
                Op::Slice(spans)
            }
            other => other.clone(),
        };
        let has_rows = |index: usize, operand: Var| {
            let is_data = match op {
                Op::Pointwise(_) => from > 1,
                Op::Concat(axis) => axis > 0,
                Op::MatMul => operand.rank() > 2 && from > 1,
                _ => index == 0,
            };
            is_data
                && operand.node().constant
                && operand.rank() == node.shape.len()
                && operand.shape().first() == Some(&from)
        };
        let operands = rebuild.operands(node).into_iter().enumerate().map(|(index, operand)| {
            if has_rows(index, operand) { operand.narrow(0, 0..1).expand(&scaled(&operand.shape())) } else { operand }
        });
        builder.try_add(op.clone(), &operands.collect_vec()).map(Some)
    })
}

/// Runs the graph on one block of rows after another.
pub(super) fn repeat(graph: &Graph, blocks: usize) -> Result<Graph> {
    let builder = Builder::new();
    let inputs = graph.inputs().map(|(name, input)| {
        (builder.input(name, &[&[input.shape[0] * blocks], &input.shape[1..]].concat()), input.shape[0])
    });
    let inputs = inputs.collect_vec();
    let run = |block: usize| {
        let arguments = inputs.iter().map(|&(input, rows)| input.narrow(0, block * rows..(block + 1) * rows));
        builder.inline(graph, &arguments.collect_vec())
    };
    let results: Vec<Vec<Var>> = (0..blocks).map(run).try_collect()?;
    let joined = |index: usize| Var::concat(&results.iter().map(|outputs| outputs[index]).collect_vec(), 0);
    Ok(builder.finish(graph.outputs().iter().enumerate().map(|(index, (name, _))| (name, joined(index)))))
}
