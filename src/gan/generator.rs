//! The generator: latents in, samples out.

use std::{path::Path, sync::Arc};

use itertools::Itertools;
use ndarray::{Array2, Axis};

use super::{
    Guidance, Guide, Network, PixelRange, Prior, SampleFormat, Space, Style, Tiled, inputs::largest_output, join,
    levels, matrix, metadata::Metadata, parts::Parts,
};
use crate::{
    Result,
    data::{PictureShape, RandomState, Stream},
    digest,
    error::ensure,
    graph::{Builder, Engine, Var},
    onnx::Model,
};

/// About this many generated values decide the format.
const FORMAT_EVIDENCE: usize = 1 << 15;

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
    /// StyleGAN's truncation psi.
    pub trunc: Option<f32>,
    /// What moves, for a generator with a mapping network.
    pub space: Option<Space>,
}

impl Hints {
    /// Those that choose among a seed's pictures, as they are typed.
    pub fn picture_options(&self) -> String {
        let trunc = self.trunc.filter(|&psi| psi != 1.0).map(|psi| format!("--trunc {psi}"));
        self.class.map(|class| format!("--class {class}")).into_iter().chain(trunc).join(" ")
    }
}

#[derive(Clone)]
pub struct Generator {
    /// From the styles, if there are any, and else from the latent.
    pub network: Network,
    pub style: Option<Style>,
    /// Where inputs are fed from files, or something else than the latent moves.
    pub guide: Option<Arc<Guide>>,
    pub hints: Hints,
    pub prior: Prior,
    /// Whether the model's file says what its prior is.
    pub is_prior_stated: bool,
    /// Of one draw from the prior.
    pub z_shape: Vec<usize>,
    /// Of what moves: that draw, or its whitened styles. Outside the model, latents and samples are flat rows.
    pub latent_shape: Vec<usize>,
    /// Of one sample.
    pub sample_shape: Vec<usize>,
    pub format: SampleFormat,
    /// A few generated samples.
    pub examples: Array2<f32>,
}

impl Generator {
    pub fn load(path: &Path, hints: &Hints) -> Result<Self> {
        Self::load_with(path, None, &Guidance::default(), hints)
    }

    /// For a generator that may come as a synthesis and a mapping network, or have inputs that are fed.
    pub fn load_with(path: &Path, mapping: Option<&Path>, guidance: &Guidance, hints: &Hints) -> Result<Self> {
        Self::assemble(&Model::load(path)?, mapping.map(Model::load).transpose()?.as_ref(), guidance, hints)
            .map_err(|error| error.about(format!("generator {}", path.display())))
    }

    pub fn new(model: &Model, hints: &Hints) -> Result<Self> {
        Self::assemble(model, None, &Guidance::default(), hints)
    }

    pub fn assemble(model: &Model, mapping: Option<&Model>, guidance: &Guidance, hints: &Hints) -> Result<Self> {
        let (metadata, pruned) = (Metadata::of(model)?, model.computing(largest_output(model).map(|port| &port.name)));
        let hints = &Hints { prior: hints.prior.or(metadata.prior), ..*hints };
        let is_prior_stated = metadata.prior.is_some();
        let stated = hints.range.or(metadata.range);
        let (pruned, range) =
            levels::unrounded(&pruned, stated).map_or((pruned, stated), |(model, range)| (model, Some(range)));
        let chosen = Some(guidance.moving.clone()).filter(|moving| !moving.is_empty()).or(metadata.moving.clone());
        let guidance = Guidance { moving: chosen.unwrap_or_default(), ..guidance.clone() };
        let (Parts { network, style, z_shape }, guide) = if guidance.is_empty() {
            (Parts::new(pruned, mapping, metadata, hints)?, None)
        } else {
            ensure!(mapping.is_none(), "--feed and --move need the generator in one file; leave out --mapping");
            let (parts, guide) = Parts::guided(&pruned, &guidance, stated.unwrap_or(PixelRange(-1.0, 1.0)), hints)?;
            (parts, Some(Arc::new(guide)))
        };
        let (_, unit) = network.unit()?;
        let sample_shape = unit.node(unit.outputs()[0].1).shape[1..].to_vec();
        let (size, prior) = (sample_shape.iter().product::<usize>(), hints.prior.unwrap_or_default());
        let mut generator = Self {
            network,
            style,
            hints: *hints,
            prior,
            is_prior_stated,
            latent_shape: guide.as_ref().map_or_else(|| z_shape.clone(), |guide| vec![guide.size()]),
            guide,
            z_shape,
            sample_shape,
            format: SampleFormat::Vectors { size },
            examples: Array2::zeros((0, size)),
        };
        ensure!(
            hints.class.is_none() || generator.networks().any(Network::is_conditional),
            "it takes no class label; leave out --class"
        );
        generator.examples = generator.as_in_training((FORMAT_EVIDENCE / size).clamp(3, 31) | 1)?;
        generator.format = generator.detect_format(range)?;
        generator.styled(hints.space.unwrap_or_default(), hints.trunc.unwrap_or(1.0))
    }

    /// The same generator, with its latents in this space and its styles truncated.
    pub fn styled(mut self, space: Space, trunc: f32) -> Result<Self> {
        ensure!(trunc.is_finite(), "--trunc must be a finite number, usually from 0.5 to 1");
        let (prior, size) = (self.prior, self.z_size());
        let Some(style) = &mut self.style else {
            ensure!(
                space == Space::Z && trunc == 1.0,
                "--trunc, --space and styles need a mapping network, and none was found in it. If that is a file of its own, give --mapping"
            );
            return Ok(self);
        };
        if trunc != 1.0 && trunc != style.trunc && style.average.is_none() {
            tracing::warn!(
                "the generator does not state its average style, so --trunc measures one. Pictures will differ a little from other tools'"
            );
        }
        style.set(space, trunc, |count| prior.sample(Stream::Witness, count, size))?;
        self.latent_shape = style.moving_shape().unwrap_or_else(|| self.z_shape.clone());
        Ok(self)
    }

    /// Some different samples, without truncation. The first are the examples.
    pub(super) fn as_in_training(&self, count: usize) -> Result<Array2<f32>> {
        let plain = self.clone().styled(Space::Z, 1.0)?;
        let z = plain.own_latents(Stream::Witness, count)?;
        let fresh = z.slice(ndarray::s![self.examples.nrows().min(count).., ..]);
        // Large samples go one by one, to save memory.
        let rows = (8 * FORMAT_EVIDENCE / self.sample_size()).max(self.network.unit()?.0);
        let blocks = fresh.axis_chunks_iter(Axis(0), rows).map(|z| {
            let builder = Builder::new();
            matrix(&plain.apply(builder.constant(z))?.evaluate()?)
        });
        let all = join(0, [&self.examples].into_iter().chain(&blocks.collect::<Result<Vec<_>>>()?));
        Ok(all.slice_move(ndarray::s![..count, ..]))
    }

    fn detect_format(&self, range: Option<PixelRange>) -> Result<SampleFormat> {
        let Self { hints, sample_shape, examples, .. } = self;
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
        let format = SampleFormat::detect(sizes, examples.view(), range)?;
        let span = |format: SampleFormat| format.range().map(|PixelRange(low, high)| high - low);
        let measured = SampleFormat::detect(sizes, examples.view(), None).ok();
        if let Some(ratio) = measured.and_then(span).zip(span(format)).map(|(measured, given)| measured / given)
            && !(0.1..10.0).contains(&ratio)
        {
            tracing::warn!(
                "--range is far from what the generator makes, so images will be flat or clipped; try without it"
            );
        }
        Ok(format)
    }

    /// The mapping network or the front, if there is one, and then the rest.
    pub fn networks(&self) -> impl Iterator<Item = &Network> {
        let fronts = self.guide.iter().map(|guide| &guide.front);
        self.style.iter().map(|style| &style.mapping).chain(fronts).chain([&self.network])
    }

    pub fn space(&self) -> Space {
        self.style.as_ref().map_or(Space::Z, |style| style.space)
    }

    pub fn trunc(&self) -> f32 {
        self.style.as_ref().map_or(1.0, |style| style.trunc)
    }

    /// Changes with whatever changes the sample of a latent, but for the class.
    pub(super) fn fingerprint(&self) -> String {
        let own = self.network.model().fingerprint();
        if let Some(guide) = &self.guide {
            return digest::of(format_args!(
                "{own} {} {} {}",
                guide.front.model().fingerprint(),
                guide.moving_parts,
                guide.digest
            ));
        }
        let Some(Style { mapping, space, trunc, average, .. }) = &self.style else { return own };
        let average = average.as_ref().map(|average| average.to_vec());
        digest::of(format_args!("{own} {} {space} {trunc} {average:?}", mapping.model().fingerprint()))
    }

    /// Some seeds' draws from the prior as the latents that move. Only a generator that is fed reads the seeds.
    pub fn embed(&self, z: Array2<f32>, seeds: impl IntoIterator<Item = u32>) -> Result<Array2<f32>> {
        match (&self.style, &self.guide) {
            (Some(style), _) => style.embed(z),
            (_, Some(guide)) => guide.embed(z.view(), &seeds.into_iter().take(z.nrows()).collect_vec()),
            _ => Ok(z),
        }
    }

    /// Latents for our own use, one to a row.
    pub fn own_latents(&self, stream: Stream, count: usize) -> Result<Array2<f32>> {
        self.embed(self.prior.sample(stream, count, self.z_size()), RandomState::stream(stream, 1).seeds())
    }

    /// The prior, unless what moves is not drawn from it.
    pub fn moving_prior(&self) -> Option<Prior> {
        (self.space() == Space::Z && self.guide.is_none()).then_some(self.prior)
    }

    /// Of each value of what moves.
    pub fn deviation(&self) -> f32 {
        self.moving_prior().map_or(1.0, Prior::deviation)
    }

    pub fn z_size(&self) -> usize {
        self.z_shape.iter().product()
    }

    pub fn latent_size(&self) -> usize {
        self.latent_shape.iter().product()
    }

    /// The first so many values of a latent move, and any others are held.
    pub fn moving_size(&self) -> usize {
        self.guide.as_ref().map_or_else(|| self.latent_size(), |guide| guide.moving_size())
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
        let input = self.style.as_ref().map_or(Ok(z), |style| style.apply(z))?;
        let inputs = self.guide.as_ref().map_or_else(|| vec![input], |guide| guide.arguments(z));
        Ok(self.network.apply(&inputs)?[0].rows(z.size(0)))
    }

    /// A program from latents to samples, for about `total` of them.
    pub fn compile(&self, engine: &Engine, tile: usize, total: usize) -> Result<Tiled> {
        Tiled::compile(engine, tile, self.latent_size(), total, |z| Ok(vec![self.apply(z)?]))
    }
}
