//! Which weights can be trained, and the graph in which they vary.

use itertools::Itertools;

use crate::{
    Result,
    gan::Network,
    graph::{Constant, Graph, Op},
    onnx::{DType, Tensor},
};

/// Values for some of a model's weights, by their names in its file.
pub type Weights = Vec<(String, Tensor)>;

/// Smaller constants are told apart only by their content, and are mostly fixed filters.
const MIN_ELEMENTS: usize = 65;

/// The matrices and kernels that a network's layers read as they are stored.
pub fn trainable(network: &Network) -> Result<Weights> {
    let (_, graph) = network.unit()?;
    let is_read = |weight: &Tensor| graph.nodes().any(|(_, node)| node.op == Op::Constant(Constant(weight.clone())));
    let is_matrix =
        |weight: &Tensor| weight.dtype() == DType::F32 && weight.shape().len() >= 2 && weight.len() >= MIN_ELEMENTS;
    let chosen = network.model().weights.iter().filter(|(_, weight)| is_matrix(weight) && is_read(weight));
    Ok(chosen.map(|(name, weight)| (name.clone(), weight.clone())).sorted_by(|a, b| a.0.cmp(&b.0)).collect())
}

/// A copy of a graph in which each of `weights` is an input of its name.
pub fn as_inputs(graph: &Graph, weights: &Weights) -> Result<Graph> {
    graph.rewrite(|rebuild, id| {
        let found = weights.iter().find(|(_, weight)| graph.node(id).op == Op::Constant(Constant(weight.clone())));
        Ok(found.map(|(name, weight)| rebuild.builder.input(name, weight.shape())))
    })
}
