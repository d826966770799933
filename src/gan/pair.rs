//! A generator with the discriminator that fits it.

use std::path::Path;

use super::{
    Batching, Discriminator, Generator, Guidance, Hints, Readout, Tiled, identity_for,
    inputs::{largest_output, main_input, row_shape},
    tile_rows,
};
use crate::{
    Result, digest,
    error::ensure,
    graph::{Engine, Var},
    onnx::{Model, Port, Tensor},
    runtime::Precision,
};

#[derive(Clone)]
pub struct Pair {
    pub generator: Generator,
    pub discriminator: Discriminator,
}

impl Pair {
    pub fn load(generator: &Path, discriminator: &Path, hints: &Hints) -> Result<Self> {
        Self::load_with(generator, None, &Guidance::default(), discriminator, hints)
    }

    /// For a generator that may come as a synthesis and a mapping network, or have inputs that are fed.
    pub fn load_with(
        generator: &Path,
        mapping: Option<&Path>,
        guidance: &Guidance,
        discriminator: &Path,
        hints: &Hints,
    ) -> Result<Self> {
        let names = [generator, discriminator].map(|path| path.display().to_string());
        Self::named(
            [&Model::load(generator)?, &Model::load(discriminator)?],
            mapping.map(Model::load).transpose()?.as_ref(),
            guidance,
            names.each_ref().map(String::as_str),
            hints,
        )
    }

    pub fn new(generator: &Model, discriminator: &Model, hints: &Hints) -> Result<Self> {
        Self::named([generator, discriminator], None, &Guidance::default(), ["model"; 2], hints)
    }

    /// An energy model, whose samples move themselves. They start as noise, or as what is fed to the input `start`.
    pub fn without_generator(energy: &Path, guidance: &Guidance, hints: &Hints) -> Result<Self> {
        let (model, name) = (Model::load(energy)?, energy.display().to_string());
        let generator = identity_for(&model, !guidance.feeds.is_empty(), hints).map_err(|error| error.about(&name))?;
        Self::named([&generator, &model], None, guidance, ["of noise", &name], hints)
    }

    fn named(
        [g, d]: [&Model; 2],
        mapping: Option<&Model>,
        guidance: &Guidance,
        [g_name, d_name]: [&str; 2],
        hints: &Hints,
    ) -> Result<Self> {
        ensure!(
            g.nodes != d.nodes || g.weights != d.weights,
            "--gen and --disc are the same model; give the generator and its discriminator"
        );
        let generator = Generator::assemble(g, mapping, guidance, hints)
            .map_err(|error| error.about(format!("generator {g_name}")));
        let pair = generator.and_then(|generator| {
            let discriminator = Discriminator::new(d, &generator);
            Ok(Self {
                discriminator: discriminator.map_err(|error| error.about(format!("discriminator {d_name}")))?,
                generator,
            })
        });
        ensure!(
            pair.is_ok() || feeds(g, d) == Some(true) || feeds(d, g) != Some(true),
            "the models are swapped: {g_name} takes what {d_name} makes. Exchange --gen and --disc"
        );
        let pair = pair?;
        for (role, network) in [("generator", &pair.generator.network), ("discriminator", &pair.discriminator.network)]
        {
            if let Batching::Repeated(_) = network.batching {
                tracing::info!("the {role}'s batch is {}", network.batching);
            }
            if let count @ 1.. = network.frozen_noise() {
                tracing::warn!(
                    "the {role}'s {count} random nodes are frozen, so that a seed fixes its sample. Other tools will draw other noise"
                );
            }
        }
        if pair.discriminator.has_frozen_statistic {
            tracing::info!("the discriminator's statistic over its batch is held at its usual value");
        }
        if pair.discriminator.network.mixes_rows()? {
            tracing::warn!(
                "the discriminator compares the samples of a batch, so a seed's result depends on its neighbours"
            );
        }
        Ok(pair)
    }

    /// What the discriminator makes of the samples of some latents.
    pub fn read<'g>(&self, z: Var<'g>, readout: Readout) -> Result<Var<'g>> {
        let samples = self.generator.apply(z)?;
        let seen = if readout == Readout::Score { samples } else { self.generator.clip(samples) };
        Ok(self.discriminator.apply(seen)?.take(readout))
    }

    /// A program from latents to the whole [`Reading`](super::Reading) of their clipped samples.
    pub fn compile_reader(&self, engine: &Engine, tile: usize, total: usize, precision: Precision) -> Result<Tiled> {
        Tiled::compile_in(precision, engine, tile, self.generator.latent_size(), total, |z| {
            Ok(self.discriminator.apply(self.generator.clip(self.generator.apply(z)?))?.into())
        })
    }

    /// The same from samples.
    pub fn compile_discriminator(&self, engine: &Engine, tile: usize, total: usize) -> Result<Tiled> {
        Tiled::compile(engine, tile, self.generator.sample_size(), total, |x| Ok(self.discriminator.apply(x)?.into()))
    }

    /// The same pair with other values for some of the discriminator's weights.
    pub fn refitted(&self, weights: &[(String, Tensor)]) -> Result<Self> {
        let mut pair = self.clone();
        if !weights.is_empty() {
            pair.discriminator.network = self.discriminator.network.with_weights(weights)?;
        }
        Ok(pair)
    }

    /// The multiply-adds from one latent to its score.
    pub fn multiply_adds(&self) -> Result<usize> {
        Ok(self.generator.network.multiply_adds()? + self.discriminator.network.multiply_adds()?)
    }

    /// Changes with either model, the class, the truncation and the space.
    pub fn fingerprint(&self) -> String {
        let (g, d) = (self.generator.fingerprint(), self.discriminator.fingerprint());
        digest::of(format_args!("{g} {d} {:?}", self.generator.hints.class))
    }

    /// The number of rows that is best run at once, or `wanted` if that fits the memory.
    pub fn tile(&self, engine: &Engine, wanted: Option<usize>) -> Result<usize> {
        Ok(tile_rows(engine, &[self.generator.network.unit()?, self.discriminator.network.unit()?], wanted))
    }

    /// A program from latents to a readout, for about `total` of them.
    pub fn compile(&self, readout: Readout, engine: &Engine, tile: usize, total: usize) -> Result<Tiled> {
        Tiled::compile(engine, tile, self.generator.latent_size(), total, |z| Ok(vec![self.read(z, readout)?]))
    }
}

/// Whether one model's declared output could be the other's input.
fn feeds(from: &Model, to: &Model) -> Option<bool> {
    let count = |port: &Port| row_shape(port)?.iter().try_fold(1usize, |count, &size| count.checked_mul(size?));
    let (output, input) = (largest_output(from)?, main_input(to).ok()?);
    Some(match count(output).zip(count(input)) {
        Some((made, taken)) => made == taken,
        None => row_shape(output)?.len() == row_shape(input)?.len(),
    })
}
