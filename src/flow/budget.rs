//! How much work a model can afford. The number of seeds plays no part, since it must not change a seed's result.

use std::ops::RangeInclusive;

use super::{Effort, Settings};
use crate::{Result, gan::Pair};

pub(super) const PILOT_SIZES: RangeInclusive<usize> = 16..=4096;
pub const FULL_PILOT: usize = 512;
/// The multiply-adds of one forward pass over the pilot. Calibration is then a minute or two on two cores.
const PILOT_WORK: usize = 500_000_000_000;
const HIGH_EFFORT_FACTOR: usize = 8;
/// The multiply-adds of the forward passes of one seed's steps.
const SEED_WORK: usize = 200_000_000;
const STEPS: RangeInclusive<usize> = 5..=12;
const MIN_REAL_SAMPLES: usize = 160;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Budget {
    /// The latents that stand for the generated density.
    pub pilot: usize,
    /// The most steps that calibration may choose.
    pub steps: usize,
}

impl Budget {
    pub fn new(pair: &Pair, settings: &Settings) -> Result<Self> {
        let cost = pair.multiply_adds()?.max(1);
        let work = PILOT_WORK * if settings.effort == Effort::High { HIGH_EFFORT_FACTOR } else { 1 };
        let affordable = 1 << (work / cost).clamp(*PILOT_SIZES.start(), FULL_PILOT).ilog2();
        // A repair is for few seeds, and each step undoes some of the last.
        let steps = if settings.strength.is_some() { usize::MAX } else { SEED_WORK / cost };
        let trained = pair.discriminator.flight.filter(|_| settings.strength.is_none()).map(|flight| flight.steps);
        Ok(Self {
            pilot: settings.pilot.unwrap_or(affordable),
            steps: settings.steps.or(trained).unwrap_or(steps.clamp(*STEPS.start(), *STEPS.end())),
        })
    }

    /// The latents that only follow the pilot, as users' seeds will, and so can judge it.
    pub fn followers(self) -> usize {
        (self.pilot / 2).max(*PILOT_SIZES.start())
    }

    /// The latents that a quick measurement is taken on.
    pub fn probe(self) -> usize {
        (self.pilot / 4).max(*PILOT_SIZES.start())
    }

    /// Four fifths of these define the flow, and the rest judge it.
    pub fn real_samples(self) -> usize {
        (5 * self.pilot).max(MIN_REAL_SAMPLES)
    }
}
