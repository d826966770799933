//! Larger batches from a graph whose batch is fixed.

use itertools::Itertools;

use crate::{
    Result,
    graph::{Builder, Graph, Op, Var},
};

/// Multiplies the first axis of every varying value. That is right only if it is the batch throughout, so the result
/// has to be checked.
pub(super) fn widen(graph: &Graph, factor: usize) -> Result<Graph> {
    graph.rewrite(|rebuild, id| {
        let (node, builder) = (graph.node(id), rebuild.builder);
        let wider = |shape: &[usize]| {
            shape.iter().enumerate().map(|(i, &size)| if i == 0 { size * factor } else { size }).collect_vec()
        };
        let op = match &node.op {
            _ if node.constant => return Ok(None),
            Op::Input(name) => return Ok(Some(builder.input(name, &wider(&node.shape)))),
            Op::Reshape(shape) => Op::Reshape(wider(shape)),
            Op::Expand(shape) => Op::Expand(wider(shape)),
            Op::Slice(spans) => {
                let mut spans = spans.clone();
                spans[0].count *= factor;
                Op::Slice(spans)
            }
            _ => return Ok(None),
        };
        builder.try_add(op, &rebuild.operands(node)).map(Some)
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
