//! What a lifter sees of the node that it translates.

use std::cell::RefCell;

use crate::{
    graph::Var,
    onnx::{Attribute, DType, NodeProto},
};

pub(super) struct Site<'a, 'g> {
    pub name: &'static str,
    pub node: &'a NodeProto,
    pub opset: i64,
    /// Which of the node's results is wanted.
    pub result: usize,
    pub results: &'a [(Vec<usize>, DType)],
    inputs: Vec<Option<Var<'g>>>,
    read: RefCell<Vec<&'static str>>,
}

impl<'a, 'g> Site<'a, 'g> {
    pub fn new(
        name: &'static str,
        node: &'a NodeProto,
        opset: i64,
        inputs: Vec<Option<Var<'g>>>,
        results: &'a [(Vec<usize>, DType)],
    ) -> Self {
        Self { name, node, opset, result: 0, results, inputs, read: RefCell::default() }
    }

    pub fn input(&self, index: usize) -> Option<Var<'g>> {
        self.inputs.get(index).copied().flatten()
    }

    pub fn inputs(&self) -> Vec<Var<'g>> {
        self.inputs.iter().copied().flatten().collect()
    }

    /// The first input, if it holds floats and the wanted result is the first.
    pub fn x(&self) -> Option<Var<'g>> {
        self.input(0).filter(|x| x.dtype() == DType::F32 && self.result == 0)
    }

    /// The shape of the wanted result.
    pub fn shape(&self) -> &'a [usize] {
        &self.results[self.result].0
    }

    pub fn get<T: Attribute>(&self, name: &'static str) -> Option<T> {
        self.ignore(&[name]);
        self.node.get(name)
    }

    pub fn flag(&self, name: &'static str) -> bool {
        self.get::<i64>(name).is_some_and(|value| value != 0)
    }

    pub fn text(&self, name: &'static str, default: &str) -> String {
        self.get(name).unwrap_or_else(|| default.into())
    }

    /// An axis attribute, counted from the front of the first input.
    pub fn axis(&self, name: &'static str, default: i64) -> Option<usize> {
        self.resolve(self.get(name).unwrap_or(default))
    }

    pub fn resolve(&self, axis: i64) -> Option<usize> {
        let rank = self.input(0)?.rank() as i64;
        (-rank..rank).contains(&axis).then(|| axis.rem_euclid(rank) as usize)
    }

    /// A list that is an attribute in early opsets and an input in later ones. Empty if left out, `None` if it varies.
    pub fn list(&self, name: &'static str, index: usize) -> Option<Vec<i64>> {
        match self.input(index) {
            Some(input) => input.literal()?.integers(),
            None => Some(self.get(name).unwrap_or_default()),
        }
    }

    /// The same for a list of axes.
    pub fn axes(&self, name: &'static str, index: usize) -> Option<Vec<usize>> {
        self.list(name, index)?.into_iter().map(|axis| self.resolve(axis)).collect()
    }

    /// The same for a single float.
    pub fn scalar(&self, name: &'static str, index: usize) -> Option<Var<'g>> {
        self.input(index).or_else(|| Some(self.input(0)?.builder().constant(self.get::<f32>(name)?)))
    }

    /// Declares attributes whose whole effect shows in the result's shape, or that have none at inference.
    pub fn ignore(&self, names: &[&'static str]) {
        self.read.borrow_mut().extend(names);
    }

    /// An attribute that nobody read may change the meaning, so the translation cannot be trusted.
    pub fn unread_attribute(&self) -> Option<&'a str> {
        self.node.attribute.iter().map(|attribute| attribute.name()).find(|name| !self.read.borrow().contains(name))
    }
}
