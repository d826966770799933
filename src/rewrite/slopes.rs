//! An activation's slope as a comparison. Its usual form has a constant that 16-bit floats cannot hold.

use crate::{
    Result,
    graph::{Graph, Op},
};

pub fn as_comparisons(graph: &Graph) -> Result<Graph> {
    graph.rewrite(|rebuild, id| {
        let Op::Slope(otherwise) = graph.node(id).op else { return Ok(None) };
        Ok(Some(rebuild.copy_of(graph.node(id).inputs[0]).zip("Greater", 0.0).select(1.0, otherwise.0)))
    })
}
