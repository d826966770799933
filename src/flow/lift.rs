//! The default without real samples: raise low scores to a level that the generator often reaches anyway.

use itertools::Itertools;
use ndarray::Axis;

use super::{
    Gradient, Plan,
    grad_graph::provides,
    morph::PILOT,
    step::{Context, Flow, Rule, Step, row_rms},
};
use crate::{Result, data::Stream, error::invalid, gan::Readout, graph::Var};

const STEPS: usize = 4;
/// The longest step, as an RMS in units of the prior's deviation.
const STEP_SIZE: f32 = 0.1;
/// The share of generated samples that score below the target.
const TARGET_QUANTILE: f32 = 0.9;

struct GaussNewton {
    readout: Readout,
    target: f32,
}

impl Rule for GaussNewton {
    fn readout(&self) -> Readout {
        self.readout
    }

    fn energy<'g>(&self, scores: Var<'g>) -> Var<'g> {
        self.target - scores.mean(&[1])
    }

    /// Were the score linear, a step of this RMS along the gradient would close the shortfall.
    fn descent<'g>(&self, shortfall: Var<'g>, gradient: Var<'g>, step_size: Var<'g>) -> Var<'g> {
        let rms = row_rms(gradient);
        gradient / rms * (shortfall.relu() / (rms * gradient.size(1) as f32)).min(step_size)
    }
}

pub(super) fn calibrate<'a>(context: &Context<'a>) -> Result<Flow<'a>> {
    let Context { pair, settings, .. } = *context;
    let prior = pair.generator.hints.prior;
    let pilot = prior.sample(Stream::Pilot, PILOT, pair.generator.latent_size());
    let bar = context.progress.bar("calibrating", PILOT as u64);
    let latent = |index: usize| Ok(pilot.row(index).to_vec()).inspect(|_| bar.inc(1));
    let readout = match &settings.gradient {
        Gradient::Supplied(model) if !provides(model, Readout::ClippedScore) => Readout::Score,
        _ => Readout::ClippedScore,
    };
    let scores =
        pair.compile(readout, context.engine, context.tile, PILOT)?.run_with(PILOT, latent)?[0].mean_axis(Axis(1));
    let scores = scores.into_iter().flatten().filter(|score| score.is_finite()).sorted_by(f32::total_cmp).collect_vec();
    let target = scores.get((TARGET_QUANTILE * scores.len() as f32) as usize);
    let target = *target.ok_or_else(|| invalid!("the discriminator scores every generated sample as NaN"))?;

    let plan = Plan {
        method: "lift",
        step_sizes: vec![settings.step_size.unwrap_or(STEP_SIZE) * prior.deviation(); settings.steps.unwrap_or(STEPS)],
        noise: settings.noise.unwrap_or(0.0),
        pilot_samples: Some(PILOT),
        target_score: Some(target),
        ..Plan::default()
    };
    let rows = context.tile.min(context.count.div_ceil(context.engine.schedule(context.count, 0).lanes));
    let (step, steps) =
        (Step::compile(context, &GaussNewton { readout, target }, rows, context.count)?, plan.step_sizes.len());
    Ok(Flow { step, plan, feeds: Box::new(move |_| Ok(vec![Vec::new(); steps])) })
}
