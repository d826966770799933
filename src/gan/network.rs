//! One model at any batch size, whatever its file allows.
//!
//! Files may declare a dynamic batch and return wrong rows, or a fixed one and work at any size. So each way of
//! changing the batch is tried, and kept only if it gives the rows that the untouched model gives.

use std::{
    collections::HashMap,
    fmt,
    sync::{Arc, Mutex, PoisonError},
};

use itertools::Itertools;
use ndarray::ArrayD;

use super::{rebatch, untouched::Untouched};
use crate::{
    Result,
    error::unsupported,
    graph::{Builder, Graph, Var},
    onnx::{Model, Tensor},
};

/// The error allowed between two ways of computing a row, relative to the largest value.
const TOLERANCE: f32 = 2e-3;
/// And relative to the largest difference between two rows.
const GAP_SHARE: f32 = 0.1;
const LARGE_ROW: usize = 1 << 17;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Batching {
    /// The model works at any size as it is.
    Dynamic,
    /// It is built for this size, and its shapes could be widened.
    Widened(usize),
    /// It works only at this size, so larger batches run it several times.
    Repeated(usize),
}

/// Prepares an imported graph of so many rows. It must keep the first output as it is.
type Adapter = fn(&Graph, usize) -> Result<Graph>;

#[derive(Clone)]
pub struct Network {
    original: Untouched,
    adapt: Adapter,
    pub batching: Batching,
    /// Whether the graph of the model's smallest batch can be cut down to any number of rows.
    is_divisible: bool,
    graphs: Arc<Mutex<HashMap<usize, Graph>>>,
}

impl Network {
    pub fn new(model: Model, witness: Vec<(String, ArrayD<f32>)>, class: Option<u32>, adapt: Adapter) -> Result<Self> {
        Self::verified(Untouched::new(model, witness, class)?, adapt)
    }

    pub(super) fn verified(mut original: Untouched, adapt: Adapter) -> Result<Self> {
        let unit = original.unit;
        let first = original.first_block.take().map_or_else(|| original.run(0..unit), Ok)?;
        let second = original.run(unit..2 * unit)?;
        // Three blocks, so that rows which are swapped or repeated show. Large rows can afford two.
        let size = original.witness[0].1.len() / original.witness[0].1.shape()[0];
        let blocks = if size.max(first.len() / unit) > LARGE_ROW { 2 } else { 3 };
        let expected = [&first[..], &second, &first].concat();
        let mut network =
            Self { original, adapt, batching: Batching::Dynamic, is_divisible: false, graphs: Arc::default() };
        // Where rows differ little, a wrong one would pass for rounding. Whole blocks cannot be wrong in that way.
        let gap = first.iter().zip(&second).fold(0.0f32, |gap, (a, b)| gap.max((a - b).abs()));
        let reproduces = |network: &Self, rows: usize| {
            let inputs = network.original.feeds((0..2 * unit).chain(0..unit).take(rows));
            let outputs = network.build(rows)?.evaluate(&inputs)?;
            let expected = &expected[..first.len() / unit * rows];
            let is_blockwise = network.batching == Batching::Repeated(unit) && !network.is_divisible;
            Ok(agree(&outputs[0], expected)
                && (is_blockwise || gap == 0.0 || within(&outputs[0], expected, GAP_SHARE * gap)))
        };

        for batching in [Batching::Dynamic, Batching::Widened(unit), Batching::Repeated(unit)] {
            network.batching = batching;
            match reproduces(&network, blocks * unit) {
                Ok(true) => {
                    let cut = Self { is_divisible: true, ..network.clone() };
                    let odd_size = if unit == 3 { 2 } else { 3 };
                    return Ok(if unit > 1 && matches!(reproduces(&cut, odd_size), Ok(true)) { cut } else { network });
                }
                Err(error) if batching == Batching::Repeated(unit) => return Err(error),
                _ => {}
            }
        }
        Err(unsupported!("its results could not be reproduced. If it has dropout, export it in evaluation mode"))
    }

    /// Applies the model to a value for each varying input, all with the same number of rows.
    pub fn apply<'g>(&self, arguments: &[Var<'g>]) -> Result<Vec<Var<'g>>> {
        let graph = self.graph(arguments[0].size(0))?;
        let shaped = arguments.iter().zip(graph.inputs()).map(|(argument, (_, input))| argument.reshape(&input.shape));
        arguments[0].builder().inline(&graph, &shaped.collect_vec())
    }

    /// The model as a graph of this many rows.
    pub fn graph(&self, rows: usize) -> Result<Graph> {
        if let Some(graph) = self.graphs.lock().unwrap_or_else(PoisonError::into_inner).get(&rows) {
            return Ok(graph.clone());
        }
        let graph = self.build(rows)?;
        self.graphs.lock().unwrap_or_else(PoisonError::into_inner).insert(rows, graph.clone());
        Ok(graph)
    }

    /// Whether a row's result depends on the others in the smallest batch that the model takes.
    pub fn mixes_rows(&self) -> Result<bool> {
        let Untouched { unit, .. } = self.original;
        if unit == 1 || self.is_divisible {
            return Ok(false);
        }
        let (usual, altered) = (self.original.run(0..unit)?, self.original.run([0].into_iter().chain(2..=unit))?);
        let row = usual.len() / unit;
        Ok(!agree(&altered[..row].to_vec().into(), &usual[..row]))
    }

    /// The smallest batch that needs no padding, and its graph.
    pub fn unit(&self) -> Result<(usize, Graph)> {
        let rows = if self.is_divisible { 1 } else { self.original.unit };
        Ok((rows, self.graph(rows)?))
    }

    /// The random nodes that were made constant.
    pub fn frozen_noise(&self) -> usize {
        self.original.frozen_noise
    }

    pub fn model(&self) -> &Model {
        &self.original.model
    }

    /// The same network with other values for some of its weights.
    pub fn with_weights(&self, weights: &[(String, Tensor)]) -> Result<Self> {
        Ok(self.with_model(self.model().with_weights(weights)?))
    }

    /// The same network for a model that has the same inputs, outputs and batch.
    pub fn with_model(&self, model: Model) -> Self {
        Self { original: Untouched { model, ..self.original.clone() }, graphs: Arc::default(), ..*self }
    }

    /// The multiply-adds for one row.
    pub fn multiply_adds(&self) -> Result<usize> {
        self.unit().map(|(rows, graph)| graph.multiply_adds() / rows)
    }

    /// Whether a class label has any effect.
    pub fn is_conditional(&self) -> bool {
        self.original.is_conditional()
    }

    fn build(&self, rows: usize) -> Result<Graph> {
        let unit = self.original.unit;
        let rescaled = || rebatch::rescale(&self.graph(unit)?, unit, rows);
        match self.batching {
            _ if !rows.is_multiple_of(unit) && self.is_divisible => rescaled(),
            _ if !rows.is_multiple_of(unit) => self.padded(rows, rows.next_multiple_of(unit)),
            Batching::Widened(_) if rows != unit => rescaled(),
            Batching::Repeated(_) if rows != unit => rebatch::repeat(&self.graph(unit)?, rows / unit),
            _ => (self.adapt)(&Graph::import(&self.original.labelled(rows)?, &self.original.feeds(0..rows))?, rows),
        }
    }

    /// Fills a batch up with zeros, and drops their results.
    fn padded(&self, rows: usize, filled: usize) -> Result<Graph> {
        let (builder, graph) = (Builder::new(), self.graph(filled)?);
        let inputs = graph.inputs().map(|(name, input)| {
            builder.input(name, &[&[rows], &input.shape[1..]].concat()).pad_axis(0, 0, filled - rows)
        });
        let results = builder.inline(&graph, &inputs.collect_vec())?;
        let names = graph.outputs().iter().map(|(name, _)| name);
        Ok(builder.finish(names.zip(results.into_iter().map(|result| result.narrow(0, 0..rows)))))
    }
}

/// Whether two computations of the same values differ by no more than rounding.
pub(crate) fn agree(actual: &Tensor, expected: &[f32]) -> bool {
    within(actual, expected, TOLERANCE * expected.iter().fold(1e-3f32, |largest, value| largest.max(value.abs())))
}

fn within(actual: &Tensor, expected: &[f32], allowed: f32) -> bool {
    actual.floats().is_ok_and(|actual| {
        actual.len() == expected.len() && actual.iter().zip(expected).all(|(a, b)| (a - b).abs() <= allowed)
    })
}

impl fmt::Display for Batching {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Dynamic => write!(f, "any size"),
            Self::Widened(size) => write!(f, "fixed at {size}, widened to any size"),
            Self::Repeated(size) => write!(f, "right only at {size}, so it runs {size} at a time"),
        }
    }
}
