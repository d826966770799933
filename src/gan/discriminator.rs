//! The discriminator: samples in, scores and features out.

use itertools::Itertools;
use ndarray::{Array2, ArrayView2, Axis};

use super::{
    Flight, Generator, Network, SampleFormat, batch_statistic,
    inputs::{main_input, row_shape, smallest_output},
    metadata::Metadata,
    taps,
    untouched::Untouched,
};
use crate::{
    Result,
    error::{ensure, invalid},
    graph::{Builder, Graph, Var},
    onnx::{Model, Port},
    rewrite,
};

/// About this many generated values, in at most StyleGAN's largest group, measure a statistic over the batch.
const STATISTIC_EVIDENCE: usize = 1 << 19;
const MAX_GROUP: usize = 32;

#[derive(Clone)]
pub struct Discriminator {
    pub network: Network,
    entry: Entry,
    /// As the metadata has it.
    group: Option<usize>,
    /// The number of scores for one sample: 1, or more for a vector or patch discriminator.
    pub score_size: usize,
    /// Whether each score says how real the sample is. That holds for one score and for a map of patches, but a vector
    /// may be classes or an embedding.
    pub scores_realness: bool,
    /// The number of features in each of the last hidden layers, the last first.
    pub layer_sizes: Vec<usize>,
    /// What was trained as the kernel, if anything was, and with what morphing.
    pub kernel: Option<KernelTensor>,
    pub flight: Option<Flight>,
    /// Whether a statistic over the batch was replaced with its usual value.
    pub has_frozen_statistic: bool,
    /// Whether the model ends in a sigmoid, which the scores leave out.
    pub ends_in_sigmoid: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KernelTensor {
    Score,
    /// Another tensor, which is read as the last hidden layer.
    Head,
}

/// What the discriminator makes of some samples, a row for each.
#[derive(Clone, Debug)]
pub struct Reading<T> {
    /// The output before any final sigmoid.
    pub score: T,
    /// The last hidden activations, averaged over space, the last first.
    pub layers: Vec<T>,
}

/// What a method looks at.
///
/// A flow can please the discriminator with pixels beyond black or white, which saving then throws away. So all but the
/// published method read the samples as they are saved.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Readout {
    /// Of the generator's output as it is.
    Score,
    /// Of that output clipped to the pixel range.
    ClippedScore,
    /// Of the clipped output too: the features of one layer, counted from the last, and then the mean score.
    Features(usize),
}

impl<T> Reading<T> {
    pub fn map<U>(&self, change: impl Fn(&T) -> U) -> Reading<U> {
        Reading { score: change(&self.score), layers: self.layers.iter().map(change).collect() }
    }
}

impl<T> From<Reading<T>> for Vec<T> {
    fn from(reading: Reading<T>) -> Self {
        [reading.score].into_iter().chain(reading.layers).collect()
    }
}

impl<'g> Reading<Var<'g>> {
    pub(super) fn take(self, readout: Readout) -> Var<'g> {
        let Readout::Features(layer) = readout else { return self.score };
        Var::concat(&[self.layers[layer], self.score.mean(&[1])], 1)
    }
}

impl Reading<Array2<f32>> {
    pub fn count(&self) -> usize {
        self.score.nrows()
    }

    pub fn select(&self, rows: impl IntoIterator<Item = usize>) -> Self {
        let rows = rows.into_iter().collect_vec();
        self.map(|values| values.select(Axis(0), &rows))
    }

    /// One column.
    pub fn mean_score(&self) -> Array2<f32> {
        (self.score.sum_axis(Axis(1)) / self.score.ncols() as f32).insert_axis(Axis(1))
    }

    /// The values of [`Readout::Features`].
    pub fn features(&self, layer: usize) -> Array2<f32> {
        ndarray::concatenate![Axis(1), self.layers[layer], self.mean_score()]
    }
}

/// How the generator's samples become the discriminator's input.
#[derive(Clone)]
struct Entry {
    /// Of one sample, before the axes are reordered.
    sizes: Vec<usize>,
    order: Vec<usize>,
}

impl Discriminator {
    pub fn new(model: &Model, generator: &Generator) -> Result<Self> {
        let input = main_input(model)?;
        let entry = Entry::between(generator, input).ok_or_else(|| {
            invalid!("it takes {input}, but the generator makes samples of the shape {:?}", generator.sample_shape)
        })?;
        let Metadata { group_size: group, kernel, flight, .. } = Metadata::of(model)?;
        let output = smallest_output(model, kernel.as_deref()).map(|port| &port.name);
        ensure!(model.computing(output).inputs.contains(input), "its output does not depend on its input {input}");
        if let Some(kernel) = &kernel {
            ensure!(
                model.computing([kernel]).inputs.contains(input),
                "its metadata names `{kernel}` as the kernel, which it does not compute from its input"
            );
        }
        let pruned = model.computing(output.into_iter().chain(&kernel).unique());
        let kernel = kernel.map(|_| if pruned.outputs.len() > 1 { KernelTensor::Head } else { KernelTensor::Score });
        let witness = vec![(input.name.clone(), entry.arrange(generator.examples.view()))];
        let mut original = Untouched::new(pruned, witness, generator.hints.class)?;
        let affordable = (STATISTIC_EVIDENCE / generator.sample_size()).clamp(batch_statistic::GROUP, MAX_GROUP);
        let count = (1usize << affordable.ilog2()).next_multiple_of(group.unwrap_or(1)).next_multiple_of(original.unit);
        let samples = || Ok(entry.arrange(generator.as_in_training(count)?.view()));
        let frozen = batch_statistic::freeze(&original, group, samples)?;
        let has_frozen_statistic = frozen.is_some();
        if let Some(model) = frozen {
            original = Untouched { model, first_block: None, ..original };
        }
        let network = Network::verified(original, adapt)?;

        let (_, unit) = network.unit()?;
        let [output, score] = [0, 1].map(|index| unit.outputs()[index].1);
        let score_size = unit.node(score).shape[1];
        let layer_sizes = unit.outputs()[2..].iter().map(|(_, id)| unit.node(*id).shape[1]).collect();
        let builder = Builder::new();
        let scores_realness = score_size == 1 || taps::is_patch_map(builder.inline(&unit, &[])?[1]);
        Ok(Self {
            network,
            entry,
            group,
            score_size,
            scores_realness,
            layer_sizes,
            kernel,
            flight,
            has_frozen_statistic,
            ends_in_sigmoid: output != score,
        })
    }

    /// Reads rows of samples in the generator's format.
    pub fn apply<'g>(&self, samples: Var<'g>) -> Result<Reading<Var<'g>>> {
        let shaped = samples.split_axis(1, &self.entry.sizes).transpose(&self.entry.order);
        let outputs = self.network.apply(&[shaped])?;
        Ok(Reading { score: outputs[1], layers: outputs[2..].into() })
    }

    /// A statistic that was measured follows from the rest, but rounds otherwise on another machine.
    pub(super) fn fingerprint(&self) -> String {
        let mut model = self.network.model().clone();
        model.weights.retain(|name, _| !name.ends_with(batch_statistic::MEASURED));
        format!("{} {:?} {:?} {:?}", model.fingerprint(), self.group, self.kernel, self.flight)
    }

    pub fn has_head(&self) -> bool {
        self.kernel == Some(KernelTensor::Head)
    }

    pub fn size(&self, readout: Readout) -> usize {
        if let Readout::Features(layer) = readout { self.layer_sizes[layer] + 1 } else { self.score_size }
    }
}

fn adapt(graph: &Graph, rows: usize) -> Result<Graph> {
    let builder = Builder::new();
    let outputs = builder.inline(graph, &[])?;
    let (output, head) = (outputs[0], outputs.get(1));
    ensure!(head.is_none_or(|head| head.shape().first() == Some(&rows)), "its kernel is not one row a sample");
    ensure!(output.element_count().is_multiple_of(rows), "its output {output:?} is not one result a sample");
    let logit = taps::logit(output);
    let layers = head.map(|head| head.rows(rows)).into_iter().chain(taps::layers(logit, rows));
    let layers = layers.enumerate().map(|(index, layer)| (format!("layer{index}"), layer));
    let outputs = [("output".into(), output.rows(rows)), ("score".into(), logit.rows(rows))].into_iter().chain(layers);
    rewrite::before_differentiation(&builder.finish(outputs))
}

impl Entry {
    /// The samples fit as they are, with the channels moved, or flattened or unflattened.
    fn between(generator: &Generator, input: &Port) -> Option<Self> {
        let made = &generator.sample_shape;
        let in_order = |sizes: &[usize]| Self { sizes: sizes.into(), order: (0..=sizes.len()).collect() };
        let Some(wanted) = row_shape(input) else { return Some(in_order(made)) };
        let mut candidates = vec![in_order(made)];
        if let (SampleFormat::Pictures { channels_first, .. }, 3) = (generator.format, made.len()) {
            let order = if channels_first { vec![0, 2, 3, 1] } else { vec![0, 3, 1, 2] };
            candidates.push(Self { sizes: made.clone(), order });
        }
        if let Some(sizes) = wanted.iter().copied().collect::<Option<Vec<usize>>>() {
            let long_axes = |sizes: &[usize]| sizes.iter().copied().filter(|&size| size > 1).collect_vec();
            let (from, to) = (long_axes(made), long_axes(&sizes));
            let same_count =
                sizes.iter().try_fold(1usize, |count, &size| count.checked_mul(size)) == Some(generator.sample_size());
            if same_count && (from == to || from.len() == 1 || to.len() == 1) {
                candidates.push(in_order(&sizes));
            }
        }
        candidates.into_iter().find(|entry| {
            let sizes = entry.order[1..].iter().map(|axis| entry.sizes[axis - 1]);
            sizes.len() == wanted.len()
                && sizes.zip(wanted).all(|(size, wanted)| wanted.is_none_or(|wanted| wanted == size))
        })
    }

    fn arrange(&self, samples: ArrayView2<f32>) -> ndarray::ArrayD<f32> {
        let shaped = samples.to_shape([&[samples.nrows()], &self.sizes[..]].concat()).expect("the sizes agree");
        shaped.permuted_axes(self.order.clone()).into_owned()
    }
}
