//! Which samples LPIPS compares: each of the first few with the next one of the same source.

use std::collections::HashMap;

use itertools::Itertools;

use crate::{
    Result,
    data::{Picture, SampleSet, Seeds},
    error::{ensure, invalid},
    graph::Engine,
    metrics::Lpips,
};

/// Enough for a standard error of about 1% of the figure.
const MAX_PAIRS: usize = 1000;

pub struct Diversity {
    pub lpips: Lpips,
    /// Samples that are this far apart share their source. If not given, a generator's feed says, or else all do.
    pub sources: Option<usize>,
}

impl Diversity {
    pub(super) fn of_set(&self, set: &SampleSet, engine: &Engine) -> Result<f64> {
        let pairs = first_few((self.sources.unwrap_or(1)..set.count()).enumerate())?;
        self.mean(&pairs, |index| set.picture(index, None), engine)
    }

    /// The pairs of seeds to compare.
    pub(super) fn pairs(&self, seeds: &Seeds, fed: usize) -> Result<Vec<(u32, u32)>> {
        let (all, apart) = (seeds.to_set(), u32::try_from(self.sources.unwrap_or(fed)).unwrap_or(u32::MAX));
        let partner = |seed: u32| Some((seed, seed.checked_add(apart).filter(|other| all.contains(other))?));
        first_few(seeds.iter().filter_map(partner))
    }

    pub(super) fn of_seeds(
        &self,
        pairs: &[(u32, u32)],
        pictures: &HashMap<u32, Picture>,
        engine: &Engine,
    ) -> Result<f64> {
        self.mean(
            pairs,
            |seed| pictures.get(&seed).cloned().ok_or_else(|| invalid!("seed {seed} has no picture")),
            engine,
        )
    }

    fn mean<T: Copy + Sync>(
        &self,
        pairs: &[(T, T)],
        picture: impl Fn(T) -> Result<Picture> + Sync,
        engine: &Engine,
    ) -> Result<f64> {
        let distances = self.lpips.distances(
            pairs.len(),
            |index| Ok([picture(pairs[index].0)?, picture(pairs[index].1)?]),
            engine,
        )?;
        Ok(distances.iter().copied().map(f64::from).sum::<f64>() / pairs.len() as f64)
    }
}

fn first_few<T>(pairs: impl Iterator<Item = T>) -> Result<Vec<T>> {
    let pairs = pairs.take(MAX_PAIRS).collect_vec();
    ensure!(
        !pairs.is_empty(),
        "no two samples share a source, so --lpips has nothing to compare. Give more samples than sources"
    );
    Ok(pairs)
}
