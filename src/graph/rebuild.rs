//! Copies a graph into a builder, node by node. Inlining and every rewrite are this one walk.

use super::{Builder, Graph, Id, Node, Op, Var};
use crate::Result;

/// A copy in progress.
pub struct Rebuild<'g> {
    pub old: &'g Graph,
    pub builder: &'g Builder,
    copies: Vec<Var<'g>>,
    uses: Vec<usize>,
}

impl<'g> Rebuild<'g> {
    /// The new value of an old node that the walk has passed.
    pub fn copy_of(&self, id: Id) -> Var<'g> {
        self.copies[id]
    }

    /// The new values of an old node's inputs.
    pub fn operands(&self, node: &Node) -> Vec<Var<'g>> {
        node.inputs.iter().map(|&input| self.copy_of(input)).collect()
    }

    /// Whether only one place reads an old node, so that changing it duplicates no work.
    pub fn used_once(&self, id: Id) -> bool {
        self.uses[id] == 1
    }

    /// The new values of the old outputs.
    pub fn outputs(&self) -> impl Iterator<Item = (&'g str, Var<'g>)> {
        self.old.outputs().iter().map(|(name, id)| (name.as_str(), self.copy_of(*id)))
    }
}

impl Builder {
    /// Copies `old`, asking `replace` first about each node.
    pub fn rebuild<'g>(
        &'g self,
        old: &'g Graph,
        mut replace: impl FnMut(&Rebuild<'g>, Id) -> Result<Option<Var<'g>>>,
    ) -> Result<Rebuild<'g>> {
        let mut uses = vec![0; old.nodes.len()];
        let reads = old.nodes().flat_map(|(_, node)| &node.inputs).chain(old.outputs().iter().map(|(_, id)| id));
        reads.for_each(|&id| uses[id] += 1);
        let mut rebuild = Rebuild { old, builder: self, copies: Vec::new(), uses };
        for (id, node) in old.nodes() {
            let copy = self.attributed(node.origin.clone(), || match (replace(&rebuild, id)?, &node.op) {
                (Some(replacement), _) => Ok(replacement),
                (None, Op::Input(name)) => Ok(self.typed_input(name, node.dtype, &node.shape)),
                (None, Op::Constant(constant)) => Ok(self.constant(constant.0.clone())),
                (None, op) => self.try_add(op.clone(), &rebuild.operands(node)),
            })?;
            rebuild.copies.push(copy);
        }
        Ok(rebuild)
    }

    /// Applies a graph to values, given in the order of its inputs, and returns its outputs.
    pub fn inline<'g>(&'g self, graph: &Graph, arguments: &[Var<'g>]) -> Result<Vec<Var<'g>>> {
        self.inline_binding(graph, arguments, |_, _| None)
    }

    /// The same, where `bind` may stand a value in for each [named](Op::Named) one.
    pub fn inline_binding<'g>(
        &'g self,
        graph: &Graph,
        arguments: &[Var<'g>],
        mut bind: impl FnMut(&str, Var<'g>) -> Option<Var<'g>>,
    ) -> Result<Vec<Var<'g>>> {
        let mut arguments = arguments.iter().copied();
        let copy = self.rebuild(graph, |rebuild, id| {
            let bound = match &graph.node(id).op {
                Op::Input(_) => arguments.next(),
                Op::Named(name) => bind(name, self.var(rebuild.copy_of(graph.node(id).inputs[0]).id())),
                _ => None,
            };
            Ok(bound.map(|value| self.var(value.id())))
        })?;
        Ok(copy.outputs().map(|(_, value)| self.var(value.id())).collect())
    }
}

impl Graph {
    /// A copy in which `replace` may stand a new value in for any node.
    pub fn rewrite(
        &self,
        mut replace: impl for<'g> FnMut(&Rebuild<'g>, Id) -> Result<Option<Var<'g>>>,
    ) -> Result<Graph> {
        let builder = Builder::new();
        let copy = builder.rebuild(self, |rebuild, id| replace(rebuild, id))?;
        Ok(builder.finish(copy.outputs()))
    }
}
