//! `--method paper`: latent morphing as Zhou, Chen and Xu publish it (arXiv 2105.04538).

use std::sync::Arc;

use crate::{
    Result,
    error::{ensure, invalid},
    flow::{
        Context, Divergence, Flow, Plan,
        kernel::{centred, log_density, log_density_of_others},
        real::RealReader,
        step::{Rule, Step},
    },
    gan::Readout,
    graph::Var,
};

// The authors' settings for SN-GAN.
const STEPS: usize = 25;
const STEP_SIZE: f32 = 0.5;
const NOISE: f32 = 0.01;

const MAX_GROUP: usize = 4096;

struct GroupRule {
    divergence: Divergence,
    real_samples: usize,
}

impl Rule for GroupRule {
    fn readout(&self) -> Readout {
        Readout::Score
    }

    fn energy<'g>(&self, scores: Var<'g>) -> Var<'g> {
        let builder = scores.builder();
        let real = builder.input("real", &[self.real_samples, scores.size(1)]);
        let [real, scores] = centred([real, scores]);
        self.divergence.energy(log_density(scores, real, None), log_density_of_others(scores, scores.detach()))
    }
}

pub(super) fn prepare<'a>(context: &Context<'a>) -> Result<Flow<'a>> {
    let settings = context.settings;
    let real = context.real.ok_or_else(|| invalid!("--method paper needs real samples; give them with --real"))?;
    let group = settings.interacting();
    ensure!((2..=MAX_GROUP).contains(&group), "--group must be from 2 to {MAX_GROUP}");
    let real = RealReader::new(real, context.pair, context.engine, context.tile)?;
    let rule = GroupRule { divergence: settings.divergence, real_samples: group.min(real.count()) };
    let plan = Plan {
        divergence: Some(settings.divergence),
        step_sizes: vec![settings.step_size.unwrap_or(STEP_SIZE); settings.steps.unwrap_or(STEPS)],
        noise: settings.noise.unwrap_or(NOISE),
        precision: context.precision,
        group: Some(group),
        real_samples: Some(rule.real_samples),
        ..Plan::named("paper")
    };
    let (steps, step) = (plan.step_sizes.len(), Arc::new(Step::compile(context, &rule, group, context.count)?));
    let legs = move |block| Ok(vec![(Arc::clone(&step), vec![("real", real.draw(group, block)?.score.into())]); steps]);
    Ok(Flow::stepping(plan, group, legs))
}
