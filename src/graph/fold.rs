//! Constant folding, by running the constant part of a graph.

use std::collections::{BTreeSet, HashMap};

use super::{Graph, Id, Op, Var};
use crate::{Result, onnx::Tensor, runtime};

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
        let values = self.constant_values(&frontier)?;
        let mut folded: HashMap<Id, Tensor> = frontier.into_iter().zip(values).collect();
        self.rewrite(|rebuild, id| Ok(folded.remove(&id).map(|value| rebuild.builder.constant(value))))
    }

    fn constant_values(&self, ids: &BTreeSet<Id>) -> Result<Vec<Tensor>> {
        let names = ids.iter().map(|id| id.to_string());
        let model =
            Graph { nodes: self.nodes.clone(), outputs: names.clone().zip(ids.iter().copied()).collect() }.to_model();
        runtime::evaluate(&model.computing(names), &[])
    }
}

impl Var<'_> {
    /// The value, which must not depend on an input.
    pub fn evaluate(self) -> Result<Tensor> {
        let model = self.builder().finish([("value", self)]).to_model();
        Ok(runtime::evaluate(&model.computing(["value"]), &[])?.remove(0))
    }
}
