//! Constant folding, by running the constant part of a graph.

use std::collections::{BTreeSet, HashMap};

use super::{Builder, Graph, Id, Op};
use crate::{Result, onnx::Tensor};

impl Graph {
    /// A copy in which whatever does not depend on the inputs is a literal tensor.
    pub fn fold_constants(&self) -> Result<Graph> {
        let read = self.nodes().filter(|(_, node)| !node.constant).flat_map(|(_, node)| &node.inputs);
        let frontier: BTreeSet<Id> = (read.chain(self.outputs.iter().map(|(_, id)| id)).copied())
            .filter(|&id| self.node(id).constant && !matches!(self.node(id).op, Op::Constant(_)))
            .collect();
        if frontier.is_empty() {
            return Ok(self.clone());
        }
        let builder = Builder::new();
        // Nothing constant reads an input, and a stand-in saves having to feed one.
        let copy = builder.rebuild(self, |_, id| {
            let node = self.node(id);
            Ok(matches!(node.op, Op::Input(_)).then(|| builder.full(&node.shape, 0.0).cast(node.dtype)))
        })?;
        let values = builder.finish(frontier.iter().map(|&id| (id.to_string(), copy.copy_of(id)))).evaluate(&[])?;
        let mut folded: HashMap<Id, Tensor> = frontier.into_iter().zip(values).collect();
        self.rewrite(|rebuild, id| Ok(folded.remove(&id).map(|value| rebuild.builder.constant(value))))
    }
}
