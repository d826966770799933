//! How well the default method morphs under a discriminator, on held-out real samples.
//!
//! A flow pleases the network that it follows, so a kernel cannot judge itself. The original discriminator judges all.
//! That favours the original, and kernels that are still much like it.

use itertools::Itertools;
use ndarray::Array2;

use super::Data;
use crate::{
    Result,
    data::Seeds,
    flow::{self, Budget, Gain, Real, Reference, Refiner, Starts, Validation},
    gan::{Pair, Tiled},
    graph::Engine,
    runtime::Precision,
};

/// Seeds that users are unlikely to choose.
const FIRST_SEED: u32 = 4_000_000_000;

pub struct Referee {
    starts: Starts,
    reader: Tiled,
    validation: Validation,
}

/// What morphing under one discriminator did.
pub struct Trial {
    pub latents: Array2<f32>,
    /// The share of the discrepancy to held-out samples that it removed.
    pub outcome: Gain,
    /// In deviations of the prior.
    step_sizes: Vec<f32>,
}

/// The shares of the discrepancy that were removed under the original, and under the best discriminator so far.
#[derive(Clone, Copy, Debug, serde::Serialize, serde::Deserialize)]
pub struct Gains {
    pub original: f64,
    pub best: f64,
}

impl Gains {
    /// Whether a later kernel is to be kept. It must beat the original, and wins a tie with an earlier kernel, since it
    /// has learnt more that the referee cannot see.
    pub fn admit(&mut self, Gain { gain, standard_error }: Gain) -> bool {
        self.best = self.best.max(gain);
        gain > self.original && gain + standard_error >= self.best
    }
}

impl Referee {
    pub fn new(original: &Pair, data: &Data, engine: &Engine) -> Result<Self> {
        let count = Budget::new(original, &flow::Settings::default())?.pilot;
        let seeds = (FIRST_SEED..).take(count).collect_vec();
        let (starts, tile) = (Starts::from_seeds(Seeds::from_each(seeds.clone())?), original.tile(engine, None)?);
        let unrefined = original.generator.embed(starts.rows(&seeds, &original.generator)?, seeds)?;
        let (reader, [_, held_out]) = (original.compile_reader(engine, tile, count, Precision::Exact)?, data.counts());
        let real =
            original.compile_discriminator(engine, tile, held_out)?.read(held_out, |place| data.held_out(place))?;
        Ok(Self { validation: Validation::new(&real, &reader.read_rows(unrefined.view())?, 1.0), starts, reader })
    }

    /// Calibrates on the training samples, as a run with `--real` would, and morphs.
    pub fn try_out(&self, pair: &Pair, data: &Data, engine: &Engine) -> Result<Trial> {
        let settings = flow::Settings::default();
        let count = data.counts()[0].min(Budget::new(pair, &settings)?.real_samples());
        let real = Reference::of_rows(pair, engine, count, |place| Ok(data.training(&[place])?.into_iter().collect()))?;
        let real = Real::Reference(real.into());
        let refiner = Refiner::silent(pair, &real, &settings, engine, self.starts.count())?;
        let latents = refiner.refine(&self.starts)?;
        let outcome = self.validation.judge(&self.reader.read_rows(latents.view())?);
        let step_sizes = refiner.plan().step_sizes.iter().map(|size| size / pair.generator.deviation()).collect();
        Ok(Trial { latents, outcome, step_sizes })
    }
}

impl Trial {
    /// The first of so many steps that go about as far as these did, if they moved. Steps add up at right angles.
    pub fn first_of(&self, steps: usize) -> Option<f32> {
        Some(flow::rounded(self.step_sizes.first()? * (self.step_sizes.len() as f32 / steps as f32).sqrt()))
    }
}
