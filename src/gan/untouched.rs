//! A model run as its file has it, on sample rows. Whatever is derived from the model is held to these results.

use itertools::Itertools;
use ndarray::{ArrayD, Axis};

use super::{
    inputs::{is_empty, is_truncation, label_value},
    noise,
};
use crate::{
    Error, Result,
    error::{ensure, invalid, unsupported},
    limit::MAX_SAMPLE_VALUES,
    onnx::{Model, NodeProto, Port, Tensor},
    runtime,
};

/// Tried in order on a model that leaves its batch open. Layers that compare samples need a multiple of their group.
const TRIAL_BATCHES: &[usize] = &[1, 2, 4, 8, 16, 32, 64];
const MAX_FIXED_BATCH: usize = 4096;
const MAX_FED_VALUES: usize = 1 << 27;

#[derive(Clone)]
pub(super) struct Untouched {
    pub model: Model,
    /// The inputs that vary by row, each with sample rows. All other inputs are labels. The number of rows is odd,
    /// so that two blocks of an even batch differ.
    pub witness: Vec<(String, ArrayD<f32>)>,
    pub class: Option<u32>,
    /// The smallest batch that the model takes.
    pub unit: usize,
    /// The random nodes that were made constant.
    pub frozen_noise: usize,
    /// The result of the first `unit` rows, while the model is the one that gave it.
    pub first_block: Option<Vec<f32>>,
}

impl Untouched {
    pub fn new(model: Model, witness: Vec<(String, ArrayD<f32>)>, class: Option<u32>) -> Result<Self> {
        let declared = model.input(&witness[0].0).and_then(Port::batch).filter(|&size| size > 0);
        let row: usize = witness.iter().map(|(_, rows)| rows.len() / rows.len_of(Axis(0))).sum();
        let most = MAX_FIXED_BATCH.min(MAX_FED_VALUES / row.max(1));
        ensure!(declared <= Some(most), "its batch is fixed above the limit of {most}; export it with a smaller one");
        let is_training = |node: &&NodeProto| node.get::<i64>("training_mode") == Some(1) || node.results().count() > 1;
        if let Some(node) = model.nodes.iter().filter(|node| node.is("BatchNormalization")).find(is_training) {
            return Err(unsupported!("{} is in training mode. Export the model again after `.eval()`", node.label()));
        }
        let mut loaded = Self { model, witness, class, unit: 1, frozen_noise: 0, first_block: None };
        let trials = declared.as_ref().map_or(TRIAL_BATCHES, std::slice::from_ref);
        let with_class = |error: Error| match class {
            Some(class) if loaded.is_conditional() => error.about(format!("with --class {class}")),
            _ => error,
        };
        let attempt = |&unit: &usize| {
            runtime::check_sizes(&loaded.model, &loaded.all_feeds(0..unit)?, unit * MAX_SAMPLE_VALUES)?;
            loaded.run(0..unit).map(|block| (unit, Some(block)))
        };
        let found = match attempt(&trials[0]) {
            Err(error @ Error::Invalid(_)) => {
                let larger = trials[1..].iter().take_while(|&&unit| unit <= most);
                larger.map(attempt).find(Result::is_ok).unwrap_or(Err(error))
            }
            first => first.map_err(runtime::blame_size),
        };
        (loaded.unit, loaded.first_block) = found.map_err(with_class)?;
        let mut model = loaded.model.clone();
        let frozen_noise = noise::freeze(&mut model, &loaded.all_feeds(0..loaded.unit)?, loaded.unit)?;
        Ok(Self { model, frozen_noise, first_block: loaded.first_block.filter(|_| frozen_noise == 0), ..loaded })
    }

    /// The first output for the chosen witness rows.
    pub fn run(&self, chosen: impl Iterator<Item = usize> + Clone) -> Result<Vec<f32>> {
        let (rows, port) = (chosen.clone().count(), &self.model.outputs[0]);
        let outputs = runtime::evaluate(&self.model, &self.all_feeds(chosen)?)?;
        let values = outputs[0].floats().map_err(|error| error.about(format!("its output {port}")))?;
        if values.len() / rows > MAX_SAMPLE_VALUES {
            return Err(unsupported!("it gives {:?}, over the limit of {MAX_SAMPLE_VALUES} a sample", values.shape()));
        }
        ensure!(values.iter().all(|value| value.is_finite()), "it returns NaN or infinity; check its weights");
        if values.is_empty() || !values.len().is_multiple_of(rows) {
            return Err(invalid!(
                "a batch of {rows} gives the shape {:?}, which is not one result a sample",
                values.shape()
            ));
        }
        Ok(values.iter().copied().collect())
    }

    /// Some of the model's inner values for the chosen witness rows.
    pub fn inner_values(&self, names: &[String], chosen: impl Iterator<Item = usize> + Clone) -> Result<Vec<Tensor>> {
        runtime::evaluate(&self.model.computing(names), &self.all_feeds(chosen)?)
    }

    /// Whether a class label has any effect.
    pub fn is_conditional(&self) -> bool {
        self.model.inputs.iter().any(|port| !self.is_varying(&port.name) && !is_empty(port) && !is_truncation(port))
    }

    /// The model with its labels for this many rows as weights.
    pub fn labelled(&self, rows: usize) -> Result<Model> {
        let mut model = self.model.clone();
        model.inputs.retain(|port| self.is_varying(&port.name));
        model.weights.extend(self.labels(rows)?.into_iter().map(|(name, label)| (name.into(), label)));
        Ok(model)
    }

    pub fn feeds(&self, rows: impl Iterator<Item = usize> + Clone) -> Vec<(&str, Tensor)> {
        let pick = |samples: &ArrayD<f32>| {
            samples.select(Axis(0), &rows.clone().map(|row| row % samples.len_of(Axis(0))).collect_vec()).into()
        };
        self.witness.iter().map(|(name, samples)| (name.as_str(), pick(samples))).collect()
    }

    fn all_feeds(&self, chosen: impl Iterator<Item = usize> + Clone) -> Result<Vec<(&str, Tensor)>> {
        Ok([self.feeds(chosen.clone()), self.labels(chosen.count())?].concat())
    }

    fn labels(&self, rows: usize) -> Result<Vec<(&str, Tensor)>> {
        let ports = self.model.inputs.iter().filter(|port| !self.is_varying(&port.name));
        if let Some((first, second)) = ports.clone().filter(|port| !is_empty(port) && !is_truncation(port)).next_tuple()
        {
            return Err(unsupported!(
                "it has the extra inputs {first} and {second}, where only one class label can be filled. Give the others with --feed, or export it with its weights, and other inputs fixed"
            ));
        }
        ports.map(|port| Ok((port.name.as_str(), label_value(port, self.class, rows)?))).collect()
    }

    fn is_varying(&self, input: &str) -> bool {
        self.witness.iter().any(|(name, _)| name == input)
    }
}
