//! Builds graphs. Asking twice for the same computation gives the same value.

use std::{cell::RefCell, collections::HashMap, fmt, sync::Arc};

use super::{Constant, Graph, Id, Native, Node, Op, Origin, infer::infer};
use crate::{
    Result,
    error::invalid,
    onnx::{DType, Tensor},
    runtime::Kernel,
};

#[derive(Default)]
pub struct Builder {
    nodes: RefCell<Vec<Arc<Node>>>,
    known: RefCell<HashMap<(Op, Vec<Id>), Id>>,
    origin: RefCell<Option<Origin>>,
}

/// A value in a graph under construction. Its methods and arithmetic operators add nodes.
///
/// Like those of `ndarray`, they panic if shapes do not fit. [`Builder::try_add`] returns an error instead.
#[derive(Clone, Copy)]
pub struct Var<'g> {
    builder: &'g Builder,
    id: Id,
}

impl Builder {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn input(&self, name: &str, shape: &[usize]) -> Var<'_> {
        self.typed_input(name, DType::F32, shape)
    }

    pub fn typed_input(&self, name: &str, dtype: DType, shape: &[usize]) -> Var<'_> {
        self.push(Op::Input(name.into()), Vec::new(), shape.into(), dtype, false)
    }

    pub fn constant(&self, value: impl Into<Tensor>) -> Var<'_> {
        let tensor = value.into();
        let (shape, dtype) = (tensor.shape().into(), tensor.dtype());
        self.push(Op::Constant(Constant(tensor)), Vec::new(), shape, dtype, true)
    }

    pub fn full(&self, shape: &[usize], value: f32) -> Var<'_> {
        self.constant(value).expand(shape)
    }

    pub fn try_add<'g>(&'g self, op: Op, inputs: &[Var<'g>]) -> Result<Var<'g>> {
        let operands: Vec<_> = inputs.iter().map(|input| input.node()).collect();
        let (shape, dtype) = infer(&op, &operands.iter().map(Arc::as_ref).collect::<Vec<_>>())
            .ok_or_else(|| invalid!("{op:?} cannot take the operands {inputs:?}"))?;
        let constant = operands.iter().all(|operand| operand.constant);
        Ok(self.push(op, inputs.iter().map(|input| input.id).collect(), shape, dtype, constant))
    }

    #[track_caller]
    pub fn add<'g>(&'g self, op: Op, inputs: &[Var<'g>]) -> Var<'g> {
        match self.try_add(op, inputs) {
            Ok(value) => value,
            Err(error) => panic!("{error}"),
        }
    }

    /// The outputs of a CPU kernel.
    pub fn kernel<'g>(&'g self, kernel: Arc<dyn Kernel>, inputs: &[Var<'g>]) -> Vec<Var<'g>> {
        let output = |index| self.add(Op::Native(Native(Arc::clone(&kernel)), index), inputs);
        (0..kernel.output_shapes().len()).map(output).collect()
    }

    /// The graph that computes these named values. It keeps all inputs, used or not.
    pub fn finish<'g>(&'g self, outputs: impl IntoIterator<Item = (impl Into<String>, Var<'g>)>) -> Graph {
        let outputs: Vec<(String, Id)> = outputs.into_iter().map(|(name, value)| (name.into(), value.id)).collect();
        let live = self.ancestors(outputs.iter().map(|(_, id)| *id));
        let (mut nodes, mut new_ids) = (Vec::new(), Vec::new());
        for (node, live) in self.nodes.borrow().iter().zip(live) {
            new_ids.push(nodes.len());
            if live || matches!(node.op, Op::Input(_)) {
                let inputs = node.inputs.iter().map(|&input| new_ids[input]).collect();
                nodes.push(Arc::new(Node { inputs, ..Node::clone(node) }));
            }
        }
        Graph { nodes, outputs: outputs.into_iter().map(|(name, id)| (name, new_ids[id])).collect() }
    }

    /// Marks the nodes that `build` adds as coming from one node of the user's model.
    pub fn attributed<T>(&self, origin: Option<Origin>, build: impl FnOnce() -> T) -> T {
        let outer = self.origin.replace(origin);
        let built = build();
        self.origin.replace(outer);
        built
    }

    /// The value with this id.
    pub fn var(&self, id: Id) -> Var<'_> {
        Var { builder: self, id }
    }

    /// For each node so far, whether one of `values` is computed from it.
    fn ancestors(&self, values: impl Iterator<Item = Id>) -> Vec<bool> {
        let nodes = self.nodes.borrow();
        let mut live = vec![false; nodes.len()];
        values.for_each(|id| live[id] = true);
        for id in (0..nodes.len()).rev() {
            if live[id] {
                nodes[id].inputs.iter().for_each(|&input| live[input] = true);
            }
        }
        live
    }

    fn push(&self, op: Op, inputs: Vec<Id>, shape: Vec<usize>, dtype: DType, constant: bool) -> Var<'_> {
        let id = *self.known.borrow_mut().entry((op.clone(), inputs.clone())).or_insert_with(|| {
            let mut nodes = self.nodes.borrow_mut();
            nodes.push(Arc::new(Node { op, inputs, shape, dtype, constant, origin: self.origin.borrow().clone() }));
            nodes.len() - 1
        });
        self.var(id)
    }
}

impl<'g> Var<'g> {
    pub fn builder(self) -> &'g Builder {
        self.builder
    }

    pub fn id(self) -> Id {
        self.id
    }

    pub fn node(self) -> Arc<Node> {
        Arc::clone(&self.builder.nodes.borrow()[self.id])
    }

    /// One of the values that this one is computed from.
    pub fn input(self, index: usize) -> Var<'g> {
        self.builder.var(self.node().inputs[index])
    }

    pub fn shape(self) -> Vec<usize> {
        self.node().shape.clone()
    }

    pub fn size(self, axis: usize) -> usize {
        self.node().shape[axis]
    }

    pub fn rank(self) -> usize {
        self.node().shape.len()
    }

    pub fn element_count(self) -> usize {
        self.node().len()
    }

    pub fn dtype(self) -> DType {
        self.node().dtype
    }

    /// The tensor, if this value is a literal one.
    pub fn literal(self) -> Option<Tensor> {
        match &self.node().op {
            Op::Constant(Constant(tensor)) => Some(tensor.clone()),
            _ => None,
        }
    }

    /// Applies an operator to this value alone.
    #[track_caller]
    pub fn apply(self, op: Op) -> Var<'g> {
        self.builder.add(op, &[self])
    }
}

impl fmt::Debug for Var<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {:?}", self.dtype(), self.shape())
    }
}
