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
use ndarray::{ArrayD, Axis};

use super::{
    inputs::{is_empty, label_value},
    rebatch,
};
use crate::{
    Error, Result,
    error::{ensure, invalid, unsupported},
    graph::{Builder, Graph, Var},
    onnx::{Model, NodeProto, Tensor},
    runtime,
};

/// Tried in order on a model that leaves its batch open. Layers that compare samples need a multiple of their group.
const TRIAL_BATCHES: &[usize] = &[1, 2, 4, 8, 16, 32, 64];
const MAX_FIXED_BATCH: usize = 4096;

/// The error allowed between two ways of computing a row, relative to the largest value.
const TOLERANCE: f32 = 2e-3;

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
    model: Model,
    /// The inputs that vary by row, each with sample rows. All other inputs are labels. The number of rows is odd,
    /// so that two blocks of an even batch differ.
    witness: Vec<(String, ArrayD<f32>)>,
    class: Option<u32>,
    adapt: Adapter,
    unit: usize,
    pub batching: Batching,
    graphs: Arc<Mutex<HashMap<usize, Graph>>>,
}

impl Network {
    pub fn new(model: Model, witness: Vec<(String, ArrayD<f32>)>, class: Option<u32>, adapt: Adapter) -> Result<Self> {
        let main = model.inputs.iter().find(|port| port.name == witness[0].0);
        let declared = main.and_then(|port| *port.shape.as_ref()?.first()?).filter(|&size| size > 0);
        ensure!(declared <= Some(MAX_FIXED_BATCH), "its batch is fixed above the limit of {MAX_FIXED_BATCH}");
        let is_training = |node: &&NodeProto| node.get::<i64>("training_mode") == Some(1) || node.results().count() > 1;
        if let Some(node) = model.nodes.iter().filter(|node| node.is("BatchNormalization")).find(is_training) {
            return Err(unsupported!("{} is in training mode. Export the model again after `.eval()`", node.label()));
        }
        let graphs = Arc::default();
        let mut network = Self { model, witness, class, adapt, unit: 1, batching: Batching::Dynamic, graphs };

        let trials = declared.as_ref().map_or(TRIAL_BATCHES, std::slice::from_ref);
        let first_run =
            trials.iter().map(|&unit| Ok((unit, network.run_untouched(0..unit)?))).find_or_first(Result::is_ok);
        let (unit, first) = first_run.expect("there is a size to try").map_err(|error: Error| match class {
            Some(class) if network.is_conditional() => error.about(format!("with --class {class}")),
            _ => error,
        })?;
        network.unit = unit;
        let second = network.run_untouched(unit..2 * unit)?;
        // Three blocks, so that rows which are swapped or repeated show.
        let expected = [&first[..], &second, &first].concat();

        for batching in [Batching::Dynamic, Batching::Widened(unit), Batching::Repeated(unit)] {
            network.batching = batching;
            let inputs = network.feeds((0..2 * unit).chain(0..unit));
            match network.build(3 * unit).and_then(|graph| graph.evaluate(&inputs)) {
                Ok(outputs) if agree(&outputs[0], &expected) => return Ok(network),
                Err(error) if batching == Batching::Repeated(unit) => return Err(error),
                _ => {}
            }
        }
        Err(unsupported!(
            "its results could not be reproduced. If it has dropout or noise, export it in evaluation mode"
        ))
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
        if self.unit == 1 {
            return Ok(false);
        }
        let (usual, altered) =
            (self.run_untouched(0..self.unit)?, self.run_untouched([0].into_iter().chain(2..=self.unit))?);
        let row = usual.len() / self.unit;
        Ok(!agree(&altered[..row].to_vec().into(), &usual[..row]))
    }

    /// The smallest batch that the model takes as it is, and its graph.
    pub fn unit(&self) -> Result<(usize, Graph)> {
        Ok((self.unit, self.graph(self.unit)?))
    }

    pub fn model(&self) -> &Model {
        &self.model
    }

    /// The same network with other values for some of its weights.
    pub fn with_weights(&self, weights: &[(String, Tensor)]) -> Result<Self> {
        let mut model = self.model.clone();
        for (name, weight) in weights {
            let old = model.weights.insert(name.clone(), weight.clone());
            let fits = old.is_some_and(|old| (old.dtype(), old.shape()) == (weight.dtype(), weight.shape()));
            ensure!(fits, "it has no weight `{name}` of the shape {:?}", weight.shape());
        }
        Ok(Self { model, graphs: Arc::default(), ..self.clone() })
    }

    /// The multiply-adds for one row.
    pub fn multiply_adds(&self) -> Result<usize> {
        Ok(self.graph(self.unit)?.multiply_adds() / self.unit)
    }

    /// Some of the model's inner values for the chosen witness rows.
    pub(super) fn inner_values(
        &self,
        names: &[String],
        chosen: impl Iterator<Item = usize> + Clone,
    ) -> Result<Vec<Tensor>> {
        let feeds = [self.feeds(chosen.clone()), self.labels(chosen.count())?].concat();
        runtime::evaluate(&self.model.computing(names), &feeds)
    }

    /// Whether a class label has any effect.
    pub fn is_conditional(&self) -> bool {
        self.labels(1).is_ok_and(|labels| labels.iter().any(|(_, label)| !label.is_empty()))
    }

    fn build(&self, rows: usize) -> Result<Graph> {
        let whole_units = rows.next_multiple_of(self.unit);
        if whole_units != rows {
            return self.padded(rows, whole_units);
        }
        match self.batching {
            Batching::Widened(unit) if rows != unit => rebatch::widen(&self.graph(unit)?, rows / unit),
            Batching::Repeated(unit) if rows != unit => rebatch::repeat(&self.graph(unit)?, rows / unit),
            _ => {
                let mut model = self.model.clone();
                model.inputs.retain(|port| self.is_varying(&port.name));
                model.weights.extend(self.labels(rows)?.into_iter().map(|(name, label)| (name.into(), label)));
                (self.adapt)(&Graph::import(&model, &self.feeds(0..rows))?, rows)
            }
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

    /// The first output of the model as the user gave it.
    fn run_untouched(&self, chosen: impl Iterator<Item = usize> + Clone) -> Result<Vec<f32>> {
        let rows = chosen.clone().count();
        let outputs = runtime::evaluate(&self.model, &[self.feeds(chosen), self.labels(rows)?].concat())?;
        let port = &self.model.outputs[0];
        let values = outputs[0].floats().map_err(|error| error.about(format!("its output {port}")))?;
        ensure!(values.iter().all(|value| value.is_finite()), "it returns NaN or infinity; check its weights");
        if values.is_empty() || !values.len().is_multiple_of(rows) {
            return Err(invalid!(
                "a batch of {rows} gives the shape {:?}, which is not one result a sample",
                values.shape()
            ));
        }
        Ok(values.iter().copied().collect())
    }

    fn feeds(&self, rows: impl Iterator<Item = usize> + Clone) -> Vec<(&str, Tensor)> {
        let pick = |samples: &ArrayD<f32>| {
            samples.select(Axis(0), &rows.clone().map(|row| row % samples.len_of(Axis(0))).collect_vec()).into()
        };
        self.witness.iter().map(|(name, samples)| (name.as_str(), pick(samples))).collect()
    }

    fn labels(&self, rows: usize) -> Result<Vec<(&str, Tensor)>> {
        let ports = self.model.inputs.iter().filter(|port| !self.is_varying(&port.name));
        if let Some((first, second)) = ports.clone().filter(|port| !is_empty(port)).next_tuple() {
            return Err(unsupported!(
                "it has the extra inputs {first} and {second}, where only one class label can be filled. Export it with its weights, and other inputs fixed"
            ));
        }
        ports.map(|port| Ok((port.name.as_str(), label_value(port, self.class, rows)?))).collect()
    }

    fn is_varying(&self, input: &str) -> bool {
        self.witness.iter().any(|(name, _)| name == input)
    }
}

/// Whether two computations of the same values differ by no more than rounding.
pub(crate) fn agree(actual: &Tensor, expected: &[f32]) -> bool {
    let allowed = TOLERANCE * expected.iter().fold(1e-3f32, |largest, value| largest.max(value.abs()));
    actual.floats().is_ok_and(|actual| {
        actual.len() == expected.len() && actual.iter().zip(expected).all(|(a, b)| (a - b).abs() <= allowed)
    })
}

impl fmt::Display for Batching {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Dynamic => write!(f, "any size"),
            Self::Widened(size) => write!(f, "fixed at {size}, widened to any size"),
            Self::Repeated(size) => write!(f, "right only at {size}, so run {size} at a time"),
        }
    }
}
