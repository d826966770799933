//! The real samples: the part that is held out and seeded batches of the rest.

use itertools::Itertools;
use ndarray::{Array2, Axis};

use super::Settings;
use crate::{
    Result,
    data::{Mending, RandomState, SampleSet, Stream},
    digest,
    error::{ensure, invalid},
    flow::Real,
    gan::{Pair, SampleFormat, stack},
    graph::Engine,
};

/// Up to 1 GiB of samples is decoded once and kept.
const MAX_KEPT_VALUES: usize = 1 << 28;
const HELD_OUT_SHARE: usize = 10;
const HELD_OUT: std::ops::RangeInclusive<usize> = 50..=1000;

pub struct Data<'a> {
    set: &'a SampleSet,
    mending: Mending,
    format: SampleFormat,
    engine: &'a Engine,
    /// Indices in the set.
    training: Vec<usize>,
    held_out: Vec<usize>,
    /// The rows of the training samples, if they fit.
    kept: Option<Array2<f32>>,
    seed: u32,
    /// An epoch, and its order.
    shuffled: (usize, Vec<usize>),
}

pub(super) fn samples(real: &Real) -> Result<(&SampleSet, Mending)> {
    match real {
        Real::Samples(set, mending) => Ok((set, *mending)),
        Real::Reference(_) => {
            Err(invalid!("{} is a reference, and training needs the samples themselves", real.path().display()))
        }
    }
}

impl<'a> Data<'a> {
    /// The samples of the pair's class, in its generator's format.
    pub fn new(real: &'a Real, pair: &Pair, settings: &Settings, holds_out: bool, engine: &'a Engine) -> Result<Self> {
        let ((set, mending), members) = (samples(real)?, real.members(pair)?);
        real.remark(&pair.generator)?;
        let spare =
            if holds_out { (members.len() / HELD_OUT_SHARE).clamp(*HELD_OUT.start(), *HELD_OUT.end()) } else { 0 };
        let needed = spare + settings.batch.max(spare);
        ensure!(
            members.len() >= needed,
            "{} has too few samples: {}, where training in batches of {} needs {needed}. Give more, or a smaller --batch",
            set.path().display(),
            members.len(),
            settings.batch
        );
        let order = RandomState::seeded(Stream::Draw, settings.seed, 0).permutation(members.len());
        let mut held_out = order.into_iter().map(|at| members[at]).collect_vec();
        let (training, format, seed) = (held_out.split_off(spare), pair.generator.format, settings.seed);
        let mut data = Self {
            set,
            mending,
            format,
            engine,
            training,
            held_out,
            kept: None,
            seed,
            shuffled: (usize::MAX, Vec::new()),
        };
        if data.training.len() * pair.generator.sample_size() <= MAX_KEPT_VALUES {
            data.kept = Some(data.read(&data.training)?);
        }
        Ok(data)
    }

    fn read(&self, indices: &[usize]) -> Result<Array2<f32>> {
        Ok(stack(self.engine.map(indices, |&index| self.format.read(self.set, index, self.mending))?))
    }

    /// The training samples, and the held-out ones.
    pub fn counts(&self) -> [usize; 2] {
        [self.training.len(), self.held_out.len()]
    }

    /// Changes with any sample, and with which are trained on.
    pub fn digest(&self) -> Result<String> {
        Ok(digest::of(format_args!("{} {} {:?}", self.set.digests()?.in_order, self.mending, self.training)))
    }

    /// Some of the training samples, which are in a random order.
    pub fn training(&self, places: &[usize]) -> Result<Array2<f32>> {
        match &self.kept {
            Some(kept) => Ok(kept.select(Axis(0), places)),
            None => self.read(&places.iter().map(|&place| self.training[place]).collect_vec()),
        }
    }

    pub fn held_out(&self, place: usize) -> Result<Vec<f32>> {
        self.format.read(self.set, self.held_out[place], self.mending)
    }

    /// It depends only on the seed and the step. Each epoch has its own order, and drops what fills no batch.
    pub fn batch(&mut self, step: usize, size: usize) -> Result<Array2<f32>> {
        let batches = self.training.len() / size;
        if let epoch = step / batches
            && self.shuffled.0 != epoch
        {
            self.shuffled =
                (epoch, RandomState::seeded(Stream::Shuffle, self.seed, epoch).permutation(self.training.len()));
        }
        self.training(&self.shuffled.1[step % batches * size..][..size])
    }
}
