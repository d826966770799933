//! The default with real samples: the KL flow under kernels on the discriminator, tuned on the model at hand.

mod choice;
mod energy;
mod pilot;
mod refits;
mod remoteness;
mod validation;
mod whitening;

use std::sync::Arc;

use ndarray::Array2;

use super::{Context, Divergence, Effort, Flow, Plan, Stage, field::Chart, method::Leg, real::RealReader, step::Step};
use crate::{Result, error::ensure, fit::Weights, gan::Reading};
use energy::{Energy, OUTSIDER, feeds};
use pilot::{Pace, Refusal, Route, find_route};
pub(super) use refits::training_samples;
pub(super) use remoteness::Remoteness;
pub(crate) use validation::Validation;

/// With fewer, the held-out samples cannot tell help from harm.
pub(super) const MIN_REAL_SAMPLES: usize = 50;
/// Even a forced step needs one to hold out.
pub(super) const FEWEST_REAL_SAMPLES: usize = pilot::HELD_OUT_EVERY;
/// Whitening grows with the cube of this.
const MAX_FEATURES: usize = 8192;
/// Successive steps point nearly at right angles, so together they can be far longer than the best single one.
const REACH: f32 = 12.5;
const MAX_FIRST_STEP: f32 = 0.3;

/// What the discriminator makes of the samples that define a flow, and of those that judge it.
struct Readings {
    real: Reading<Array2<f32>>,
    pilot: Reading<Array2<f32>>,
    held_out: Reading<Array2<f32>>,
    followers: Reading<Array2<f32>>,
}

/// The plan has no steps if none would help.
pub(super) fn calibrate(context: &Context, real: &RealReader) -> Result<(Plan, Vec<Chart>)> {
    let Context { pair, settings, budget, .. } = *context;
    let width = pair.discriminator.layer_sizes[0];
    ensure!(
        width <= MAX_FEATURES,
        "the discriminator's last layer reads {width} features, over the limit of {MAX_FEATURES}; use --method paper"
    );
    // The other divergences only rescale each latent's KL gradient, and a step of fixed length undoes that.
    let divergence = if settings.divergence == Divergence::Langevin { Divergence::Langevin } else { Divergence::Kl };
    let reading = real.draw(budget.real_samples(), 0)?;
    let latents = context.pilot_latents(budget.pilot + budget.followers())?;
    let (pace, mut trials) =
        (Pace { refits: 0, steps: budget.steps, reach: REACH, longest: MAX_FIRST_STEP }, Vec::new());
    let first = find_route(context, &reading, latents.clone(), pace, divergence, &mut trials)?;
    let refusal = first.as_ref().err().map(|refusal| match refusal {
        Refusal::Indistinguishable => {
            "the discriminator cannot tell the real samples from generated ones. Check that it belongs to this generator, or try --effort high"
        }
        Refusal::NoGain => {
            "no distance brought them clearly nearer to held-out real ones. Give more real samples or a larger --pilot, or force one with --step-size"
        }
    });
    let mut routes = Vec::from_iter(first.ok().map(|route| (route, Weights::new())));
    if settings.effort == Effort::High {
        refits::extend(context, real, latents, divergence, &mut routes, &mut trials)?;
    }

    let plan = Plan {
        divergence: Some(divergence),
        step_sizes: routes.iter().flat_map(|(route, _)| route.sizes.clone()).collect(),
        noise: settings.noise.unwrap_or(0.0),
        precision: routes.iter().map(|(route, _)| route.precision).min().unwrap_or_default(),
        strength: settings.strength.map(|_| 1.0),
        real_samples: Some(reading.count()),
        pilot_samples: Some(budget.pilot),
        stages: routes.iter().map(|(route, _)| route.stage).collect(),
        trials,
        ..refusal.filter(|_| routes.is_empty()).map_or_else(|| Plan::named("morph"), Plan::unrefined)
    };
    Ok((plan, routes.into_iter().map(|(route, weights)| route.into_chart(weights)).collect()))
}

impl Route {
    fn into_chart(self, weights: Weights) -> Chart {
        Chart { real: self.real, track: self.track, weights }
    }
}

pub(super) fn follow<'a>(context: &Context, plan: Plan, charts: &[Chart]) -> Result<Flow<'a>> {
    let rows = context.block_rows();
    let mut all = Vec::new();
    for (stage, chart) in plan.stages.iter().zip(charts) {
        let pair = context.pair.refitted(&chart.weights)?;
        let divergence = plan.divergence.unwrap_or_default();
        all.extend(legs(&Context { pair: &pair, ..*context }, stage, divergence, &chart.real, &chart.track, rows)?);
    }
    Ok(Flow::stepping(plan, rows, move |_| Ok(all.clone())))
}

/// One stage's steps, for latents that are not the pilot's.
fn legs(
    context: &Context,
    stage: &Stage,
    divergence: Divergence,
    real: &Array2<f32>,
    track: &[Array2<f32>],
    rows: usize,
) -> Result<Vec<Leg>> {
    let energy = Energy::new(stage, divergence, real.view(), track[0].view())?;
    let step = Arc::new(Step::compile(context, &energy, rows, context.count)?);
    let leg = |pilot: &Array2<f32>| (Arc::clone(&step), feeds(&energy.field(pilot.view()), vec![OUTSIDER; rows]));
    Ok(track.iter().map(leg).collect())
}
