//! `--effort high`: further stages, each under a discriminator that was trained anew against the samples so far.
//!
//! A flow soon learns to please the discriminator that it follows. Refitting finds what is still wrong.

use std::collections::HashSet;

use itertools::Itertools;
use ndarray::Array2;

use super::{
    legs,
    pilot::{HELD_OUT_EVERY, Pace, Route, find_route},
};
use crate::{
    Result,
    data::Stream,
    fit::{Refit, Weights},
    flow::{Context, Divergence, Trial, real::RealReader, step::Stride},
    gan::{Pair, Tiled},
};

const REFITS: usize = 3;
const TRAINING_STEPS: usize = 200;
/// Short stages, which keep what the first one gained.
const STEPS: usize = 3;
const REACH: f32 = 4.0;
const MAX_FIRST_STEP: f32 = 0.06;
/// The generated samples that the discriminator trains on, for each latent of the pilot.
const POOL_FACTOR: usize = 8;
/// The values of the real samples that are held for training, and of the generated ones: 1 GiB each.
const MAX_VALUES: usize = 1 << 28;
/// With fewer, the discriminator would learn them by heart.
const MIN_TRAINING_SAMPLES: usize = 500;

/// The most real samples that refitting reads.
pub(in crate::flow) fn training_samples(pair: &Pair) -> usize {
    (MAX_VALUES / pair.generator.sample_size()).max(1)
}

/// Adds a stage for each refit that helps. `latents` are the pilot and the followers before the first of `routes`.
pub(super) fn extend(
    context: &Context,
    real: &RealReader,
    mut latents: Array2<f32>,
    divergence: Divergence,
    routes: &mut Vec<(Route, Weights)>,
    trials: &mut Vec<Trial>,
) -> Result<()> {
    let Context { pair, engine, budget, tile, .. } = *context;
    let generator = &pair.generator;
    let judging = real.chosen(budget.real_samples(), 0);
    let held_out = judging.iter().copied().skip(HELD_OUT_EVERY - 1).step_by(HELD_OUT_EVERY);
    let held_out: HashSet<usize> = held_out.collect();
    let training = real.chosen(training_samples(pair), 0).into_iter().filter(|index| !held_out.contains(index));
    let training = training.collect_vec();
    let enough = real.count() >= MIN_TRAINING_SAMPLES;
    let Some(training) = real.samples(&training, engine)?.filter(|_| enough) else {
        tracing::warn!(
            "the discriminator is not refitted: --effort high needs {MIN_TRAINING_SAMPLES} real samples or more, and not a reference"
        );
        return Ok(());
    };

    let count = (POOL_FACTOR * budget.pilot).min(training_samples(pair));
    let mut pool = generator.own_latents(Stream::Pool, count)?;
    let render = Tiled::compile(engine, tile, pool.ncols(), count, |z| Ok(vec![generator.clip(generator.apply(z)?)]))?;
    let (mut refit, mut followed) = (Refit::new(pair, engine)?, 0);
    for number in 1..=REFITS {
        for (route, weights) in &routes[followed..] {
            let pair = pair.refitted(weights)?;
            let context = Context { pair: &pair, count, precision: route.precision, ..*context };
            let legs = legs(&context, &route.stage, divergence, &route.real, &route.track, tile)?;
            for (index, ((step, feeds), &size)) in legs.iter().zip(&route.sizes).enumerate() {
                let stride = Stride { size, noise: context.settings.noise.unwrap_or(0.0) };
                let moved = step.run_all(&context, stride, index, pool.view(), |_| feeds.clone())?.z;
                pool.zip_mut_with(&moved, |old, &new| *old = if new.is_finite() { new } else { *old });
            }
            latents = route.end.clone();
        }
        followed = routes.len();
        tracing::info!("refitting the discriminator: {number} of at most {REFITS}");
        let generated = render.run(pool.view())?.remove(0);
        let weights = refit.train(training.view(), generated.view(), TRAINING_STEPS, context.progress)?;
        let pair = pair.refitted(&weights)?;
        let reading = real.through(&pair, engine, tile)?.draw(budget.real_samples(), 0)?;
        let context = Context { pair: &pair, ..*context };
        let pace = Pace { refits: number, steps: STEPS, reach: REACH, longest: MAX_FIRST_STEP };
        // A refit that finds nothing yet may do so with more training.
        if let Ok(route) = find_route(&context, &reading, latents.clone(), pace, divergence, trials)? {
            routes.push((route, weights));
        }
    }
    Ok(())
}
