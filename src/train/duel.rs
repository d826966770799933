//! Which of two discriminators morphs better, on held-out real samples.
//!
//! A flow pleases the network that it follows, so that network overrates it. Both sets of morphed samples are therefore
//! judged by both networks, and each has the home advantage once.

use itertools::Itertools;
use ndarray::Array2;
use serde::{Deserialize, Serialize};

use super::Data;
use crate::{
    Progress, Result,
    data::Seeds,
    flow::{self, Budget, Real, Reference, Refiner, Starts, Validation},
    gan::{Pair, Reading, Tiled},
    graph::Engine,
    runtime::Precision,
};

/// Seeds that users are unlikely to choose.
const FIRST_SEED: u32 = 4_000_000_000;

pub struct Duel<'a> {
    pub data: &'a Data<'a>,
    pub engine: &'a Engine,
}

/// A pair, and where the default method takes the duel's seeds under it.
pub struct Contender {
    pub pair: Pair,
    pub latents: Array2<f32>,
    step_sizes: Vec<f32>,
}

impl Contender {
    /// The first of so many steps that go about as far as these did, if they moved. Steps add up at right angles.
    pub fn first_of(&self, steps: usize) -> Option<f32> {
        let first = self.step_sizes.first()? / self.pair.generator.deviation();
        Some(flow::rounded(first * (self.step_sizes.len() as f32 / steps as f32).sqrt()))
    }
}

/// The share of the discrepancy to held-out samples that each one's morphing removed.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Verdict {
    pub challenger: f64,
    pub holder: f64,
}

impl Duel<'_> {
    fn starts(&self, pair: &Pair) -> Result<Starts> {
        let count = Budget::new(pair, &flow::Settings::default())?.pilot as u32;
        Ok(Starts::from_seeds(Seeds::from_each(FIRST_SEED..FIRST_SEED + count)?))
    }

    fn read(
        &self,
        pair: &Pair,
        count: usize,
        row: impl Fn(usize) -> Result<Array2<f32>> + Sync,
    ) -> Result<Reading<Array2<f32>>> {
        let (tile, size) = (pair.tile(self.engine, None)?, pair.generator.sample_size());
        let reader = Tiled::compile(self.engine, tile, size, count, |x| Ok(pair.discriminator.apply(x)?.into()))?;
        reader.read(count, |index| Ok(row(index)?.into_iter().collect()))
    }

    /// Calibrates on the training samples, as a run with `--real` would, and morphs.
    pub fn enter(&self, pair: Pair) -> Result<Contender> {
        let (starts, settings) = (self.starts(&pair)?, flow::Settings::default());
        let count = self.data.counts()[0].min(Budget::new(&pair, &settings)?.real_samples());
        let reading = self.read(&pair, count, |place| self.data.training(&[place]))?;
        let real = Real::Reference(Reference::of(reading, &pair)?.into());
        // What calibration has to say is about a pair that the user has not got.
        let quiet = tracing::subscriber::NoSubscriber::new();
        let calibrate = || Refiner::new(&pair, Some(&real), &settings, self.engine, starts.count(), Progress::Hidden);
        let refiner = tracing::subscriber::with_default(quiet, calibrate)?;
        let (latents, step_sizes) = (refiner.refine(&starts)?, refiner.plan().step_sizes.clone());
        drop(refiner);
        Ok(Contender { pair, latents, step_sizes })
    }

    pub fn judge(&self, challenger: &Contender, holder: &Contender) -> Result<Verdict> {
        let (generator, starts) = (&holder.pair.generator, self.starts(&holder.pair)?);
        let unrefined = generator.embed(starts.rows(&starts.seeds.iter().collect_vec(), generator)?)?;
        let mut gains = [0.0; 2];
        for Contender { pair, .. } in [challenger, holder] {
            let reader =
                pair.compile_reader(self.engine, pair.tile(self.engine, None)?, starts.count(), Precision::Exact)?;
            let real = self.read(pair, self.data.counts()[1], |place| self.data.held_out(&[place]))?;
            let validation = Validation::new(&real, &reader.read_rows(unrefined.view())?, 1.0);
            for (total, Contender { latents, .. }) in gains.iter_mut().zip([challenger, holder]) {
                let gain = validation.judge(&reader.read_rows(latents.view())?).gain;
                tracing::debug!("duel {gain}");
                *total += gain / 2.0;
            }
        }
        Ok(Verdict { challenger: gains[0], holder: gains[1] })
    }
}
