//! The generator: latents in, samples out.

use std::path::Path;

use ndarray::Array2;

use super::{
    Network, PixelRange, Prior, SampleFormat, Tiled,
    inputs::{MAX_ELEMENTS, largest_output, main_input, row_shape},
    matrix,
};
use crate::{
    Result,
    data::{PictureShape, Stream},
    error::{ensure, invalid},
    graph::{Builder, Engine, Graph, Var},
    onnx::Model,
    rewrite,
};

/// About this many generated values decide the format.
const FORMAT_EVIDENCE: usize = 1 << 15;

const WITNESS_ROWS: usize = 5;

/// What the user knows of a pair and its files do not say.
#[derive(Clone, Copy, Debug, Default)]
pub struct Hints {
    /// Normal if not given.
    pub prior: Option<Prior>,
    /// Measured from generated samples if not given.
    pub range: Option<PixelRange>,
    /// The sizes of one picture, channels first or last, for a generator whose output is flat.
    pub image_shape: Option<[usize; 3]>,
    /// The class to generate, for conditional models.
    pub class: Option<u32>,
}

#[derive(Clone)]
pub struct Generator {
    pub network: Network,
    pub hints: Hints,
    pub prior: Prior,
    /// Of one latent. Outside the model, latents and samples are flat rows.
    pub latent_shape: Vec<usize>,
    /// Of one sample.
    pub sample_shape: Vec<usize>,
    pub format: SampleFormat,
    /// A few generated samples.
    pub examples: Array2<f32>,
}

impl Generator {
    pub fn load(path: &Path, hints: &Hints) -> Result<Self> {
        Self::new(&Model::load(path)?, hints).map_err(|error| error.about(format!("generator {}", path.display())))
    }

    pub fn new(model: &Model, hints: &Hints) -> Result<Self> {
        let input = main_input(model)?;
        let latent_shape: Vec<usize> = row_shape(input)
            .and_then(|sizes| sizes.iter().copied().collect())
            .filter(|sizes: &Vec<usize>| !sizes.is_empty())
            .ok_or_else(|| invalid!("its input {input} is not a batch of latents of a fixed size, like [?, 128]"))?;
        let size = latent_shape.iter().fold(1usize, |size, &axis| size.saturating_mul(axis));
        ensure!((1..=MAX_ELEMENTS).contains(&size), "its latent {input} must have from 1 to {MAX_ELEMENTS} elements");

        let prior = hints.prior.unwrap_or_default();
        let latents = prior.sample(Stream::Witness, WITNESS_ROWS, size);
        let witness =
            latents.into_shape_with_order([&[WITNESS_ROWS], &latent_shape[..]].concat()).expect("the sizes agree");
        let pruned = model.computing(largest_output(model).map(|port| &port.name));
        ensure!(pruned.inputs.contains(input), "its output does not depend on its input {input}");
        let network = Network::new(pruned, vec![(input.name.clone(), witness)], hints.class, adapt)?;
        ensure!(hints.class.is_none() || network.is_conditional(), "it takes no class label; leave out --class");

        ensure!(
            !network.mixes_rows()?,
            "each sample depends on the others in its batch. Export the model in evaluation mode"
        );

        let (_, unit) = network.unit()?;
        let sample_shape = unit.node(unit.outputs()[0].1).shape[1..].to_vec();
        let count = (FORMAT_EVIDENCE / sample_shape.iter().product::<usize>()).clamp(3, 31) | 1;
        let builder = Builder::new();
        let samples = network.apply(&[builder.constant(prior.sample(Stream::Witness, count, size))])?;
        let examples = matrix(&samples[0].evaluate()?)?;
        let sizes = hints.image_shape.as_ref().map_or(&sample_shape[..], |sizes| sizes);
        let fits = |(shape, _): (PictureShape, _)| {
            shape
                .height
                .checked_mul(shape.width)
                .is_some_and(|area| area.saturating_mul(shape.channels) == examples.ncols())
        };
        ensure!(
            hints.image_shape.is_none() || PictureShape::of_sample(sizes).is_some_and(fits),
            "--image-shape {sizes:?} is not a picture of the {} values that it makes; give C,H,W or H,W,C",
            examples.ncols()
        );
        let format = SampleFormat::detect(sizes, examples.view(), hints.range)?;
        let span = |format: SampleFormat| format.range().map(|PixelRange(low, high)| high - low);
        let measured = SampleFormat::detect(sizes, examples.view(), None).ok();
        if let Some(ratio) = measured.and_then(span).zip(span(format)).map(|(measured, given)| measured / given)
            && !(0.1..10.0).contains(&ratio)
        {
            tracing::warn!(
                "--range is far from what the generator makes, so images will be flat or clipped; try without it"
            );
        }
        Ok(Self { network, hints: *hints, prior, latent_shape, sample_shape, format, examples })
    }

    pub fn latent_size(&self) -> usize {
        self.latent_shape.iter().product()
    }

    pub fn sample_size(&self) -> usize {
        self.sample_shape.iter().product()
    }

    /// The pixel range, if samples go beyond it by more than rounding.
    pub fn exceeded_range(&self) -> Option<PixelRange> {
        let range @ PixelRange(low, high) = self.format.range()?;
        let level = (high - low) / 255.0;
        self.examples.iter().any(|value| !(low - level..=high + level).contains(value)).then_some(range)
    }

    /// Clips samples as saving does.
    pub fn clip<'g>(&self, samples: Var<'g>) -> Var<'g> {
        self.exceeded_range().map_or(samples, |PixelRange(low, high)| samples.clip(low, high))
    }

    /// Rows of latents to rows of samples.
    pub fn apply<'g>(&self, z: Var<'g>) -> Result<Var<'g>> {
        Ok(self.network.apply(&[z])?[0].rows(z.size(0)))
    }

    /// A program from latents to samples, for about `total` of them.
    pub fn compile(&self, engine: &Engine, tile: usize, total: usize) -> Result<Tiled> {
        Tiled::compile(engine, tile, self.latent_size(), total, |z| Ok(vec![self.apply(z)?]))
    }
}

/// Puts the batch axis back if a `squeeze` dropped it.
fn adapt(graph: &Graph, rows: usize) -> Result<Graph> {
    let builder = Builder::new();
    let sample = builder.inline(graph, &[])?[0];
    let mut shape = sample.shape();
    if shape.first() != Some(&rows) {
        ensure!(rows == 1, "its output {shape:?} does not have the batch on the first axis");
        shape.insert(0, 1);
    }
    rewrite::before_differentiation(&builder.finish([("sample", sample.reshape(&shape))]))
}
