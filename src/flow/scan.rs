//! Finds the seeds whose samples are worst, in memory that does not grow with the number of seeds.

use itertools::{Itertools, izip};
use ndarray::Axis;

use super::{
    Block, Context, Real, Refiner, Settings, Starts, diagnosis::looks_trained, morph::Remoteness, real::RealReader,
};
use crate::{
    Progress, Result,
    data::Seeds,
    error::ensure,
    gan::{Pair, Tiled},
    graph::Engine,
    runtime::Precision,
};

/// The candidates beyond twice the number wanted.
const SPARE: usize = 32;
/// The squared error that rounding may add to the features and the score, as a share of their variance.
const MAX_ROUNDING: f32 = 0.01;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Finding {
    pub seed: u32,
    pub score: f32,
    /// From the nearest real samples, in the discriminator's features. Two real samples lie about 1 apart.
    pub distance: Option<f32>,
}

impl Finding {
    /// A sample that is not finite is the worst of all.
    fn badness(&self) -> f32 {
        let badness = self.distance.unwrap_or(-self.score);
        if self.score.is_finite() && !badness.is_nan() { badness } else { f32::INFINITY }
    }
}

/// The `count` seeds that lie furthest from the real samples or, without any, score lowest. The worst comes first.
pub fn scan(
    pair: &Pair,
    real: Option<&Real>,
    starts: &Starts,
    count: usize,
    settings: &Settings,
    engine: &Engine,
    progress: Progress,
) -> Result<Vec<Finding>> {
    ensure!(
        real.is_some() || pair.discriminator.scores_realness,
        "nothing says which of the discriminator's {} outputs means real. Give --real",
        pair.discriminator.score_size
    );
    if !settings.skip_diagnosis && looks_trained(pair.discriminator.network.model()) == Some(false) {
        tracing::warn!("the discriminator's weights look random, so this ranking means little. Export the trained one");
    }
    real.iter().try_for_each(|real| real.remark(&pair.generator))?;
    engine
        .memory
        .retrying(|| worst(&Context::new(pair, real, settings, engine, starts.count(), progress)?, starts, count))
}

fn worst(context: &Context, starts: &Starts, count: usize) -> Result<Vec<Finding>> {
    let Context { pair, engine, budget, tile, progress, .. } = *context;
    let shortlist = 2 * count + SPARE;
    let exact = pair.compile_reader(engine, tile, shortlist.max(budget.pilot), Precision::Exact)?;
    let remoteness = context.real.map(|real| {
        let real = RealReader::new(real, pair, engine, tile)?.draw(budget.real_samples(), 0)?;
        let pilot = exact.read_rows(context.pilot_latents(budget.pilot)?.view())?;
        let finite = pilot.score.rows().into_iter().positions(|row| row.sum().is_finite());
        Remoteness::new(&real, &pilot.select(finite))
    });
    let remoteness = remoteness.transpose()?;
    let rank = |starts: &Starts, reader: &Tiled, count: usize| -> Result<Vec<Finding>> {
        let judge = |block: Block| {
            let reading = reader.read_rows(block.z0.view())?;
            let distances = remoteness.as_ref().map(|remoteness| remoteness.of(&reading));
            let finding =
                |(row, seed, score)| Finding { seed, score, distance: distances.as_ref().map(|all| all[row]) };
            Ok(izip!(0usize.., block.seeds, reading.mean_score()).map(finding).collect_vec())
        };
        let mut findings = Vec::new();
        Refiner::unrefined(&pair.generator, engine, reader.tile, progress).stream(starts, judge, |block| {
            findings.extend(block);
            if findings.len() > 2 * count {
                keep_worst(&mut findings, count);
            }
            Ok(())
        })?;
        keep_worst(&mut findings, count);
        Ok(findings)
    };
    if starts.count() < 4 * shortlist {
        return rank(starts, &exact, count);
    }
    // Sixteen bits find the candidates in half the time, and every figure that is reported is exact.
    let quick = pair.compile_reader(engine, tile, starts.count(), Precision::Half)?;
    let some = context.pilot_latents(budget.probe())?;
    let (rounded, plain) = (quick.read_rows(some.view())?.features(0), exact.read_rows(some.view())?.features(0));
    let errors = (&rounded - &plain).pow2().sum_axis(Axis(0)) / some.nrows() as f32;
    let (spreads, score) = (plain.var_axis(Axis(0), 0.0), plain.ncols() - 1);
    if !(errors.sum() <= MAX_ROUNDING * spreads.sum() && errors[score] <= MAX_ROUNDING * spreads[score]) {
        return rank(starts, &exact, count);
    }
    let candidates = rank(starts, &quick, shortlist)?;
    rank(&starts.among(Seeds::from_each(candidates.iter().map(|each| each.seed))?), &exact, count)
}

fn keep_worst(findings: &mut Vec<Finding>, count: usize) {
    findings.sort_by(|a, b| b.badness().total_cmp(&a.badness()).then(a.seed.cmp(&b.seed)));
    findings.truncate(count);
}
