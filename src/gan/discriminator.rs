//! The discriminator: samples in, scores and features out.

use itertools::Itertools;
use ndarray::ArrayView2;

use super::{
    Generator, Network, SampleFormat,
    inputs::{main_input, row_shape, smallest_output},
    taps,
};
use crate::{
    Result,
    error::{ensure, invalid},
    graph::{Builder, Graph, Var},
    onnx::{Model, Port},
    rewrite,
};

pub struct Discriminator {
    pub network: Network,
    entry: Entry,
    /// The number of scores for one sample: 1, or more for a vector or patch discriminator.
    pub score_size: usize,
    /// Whether each score says how real the sample is. That holds for one score and for a map of patches, but a vector
    /// may be classes or an embedding.
    pub scores_realness: bool,
    pub feature_size: usize,
    /// Whether the model ends in a sigmoid, which the scores leave out.
    pub ends_in_sigmoid: bool,
}

/// What the discriminator makes of some samples, a row for each.
#[derive(Clone, Copy, Debug)]
pub struct Reading<T> {
    /// The output before any final sigmoid.
    pub score: T,
    /// The last hidden activation, averaged over space.
    pub features: T,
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
    /// Of the clipped output too.
    Features,
}

impl<T> Reading<T> {
    pub(super) fn take(self, readout: Readout) -> T {
        if readout == Readout::Features { self.features } else { self.score }
    }
}

/// How the generator's samples become the discriminator's input.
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
        let pruned = model.computing(smallest_output(model).map(|port| &port.name));
        ensure!(pruned.inputs.contains(input), "its output does not depend on its input {input}");
        let witness = vec![(input.name.clone(), entry.arrange(generator.examples.view()))];
        let network = Network::new(pruned, witness, generator.hints.class, adapt)?;

        let (_, unit) = network.unit()?;
        let [output, score, features] = [0, 1, 2].map(|index| unit.outputs()[index].1);
        let (score_size, feature_size) = (unit.node(score).shape[1], unit.node(features).shape[1]);
        let builder = Builder::new();
        let scores_realness = score_size == 1 || taps::is_patch_map(builder.inline(&unit, &[])?[1]);
        Ok(Self { network, entry, score_size, scores_realness, feature_size, ends_in_sigmoid: output != score })
    }

    /// Reads rows of samples in the generator's format.
    pub fn apply<'g>(&self, samples: Var<'g>) -> Result<Reading<Var<'g>>> {
        let shaped = samples.split_axis(1, &self.entry.sizes).transpose(&self.entry.order);
        let outputs = self.network.apply(&[shaped])?;
        Ok(Reading { score: outputs[1], features: outputs[2] })
    }

    pub fn size(&self, readout: Readout) -> usize {
        Reading { score: self.score_size, features: self.feature_size }.take(readout)
    }
}

fn adapt(graph: &Graph, rows: usize) -> Result<Graph> {
    let builder = Builder::new();
    let output = builder.inline(graph, &[])?[0];
    ensure!(output.element_count().is_multiple_of(rows), "its output {output:?} is not one result a sample");
    let logit = taps::logit(output);
    let outputs =
        [("output", output.rows(rows)), ("score", logit.rows(rows)), ("features", taps::features(logit, rows))];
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
