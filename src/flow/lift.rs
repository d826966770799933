//! The default without real samples: raise low scores, about as far as real samples are likely to lie.
//!
//! Where a logit is the log of the density ratio and generated scores are normal with deviation `s`, real scores lie
//! `s * s` higher. Nothing can test that here, so the rise and the distance moved are both bounded.

use itertools::Itertools;
use ndarray::{Array1, ArrayView2, Axis, s};

use super::{
    Context, Flow, Gradient, Lift, Plan, anchor,
    grad_graph::provides,
    outline,
    plan::{rounded, shrinking},
    precision,
    step::{MANY_DIMENSIONS, Position, Rule, Step, Stride, row_rms},
};
use crate::{
    Result,
    error::{ensure, invalid},
    gan::{Readout, Tiled},
    graph::Var,
};

/// The rise in deviations of the score. The bounds are for critics, whose scale means nothing.
const RISE: std::ops::RangeInclusive<f32> = 1.0..=2.0;
/// Steps raise the score faster than they make samples real, so it may rise this much further.
const MAX_OVERSHOOT: f32 = 1.25;
/// The mean RMS that latents may move, and the first step that is tried, in units of the prior's deviation.
const MAX_DISTANCE: f32 = 0.1;
const FIRST_STEP: f32 = 0.03;
/// The share of the pictures' variety that may be lost. A generator rarely has too much, and a score that draws its
/// samples together trades more than it gains.
const MAX_LOST_VARIETY: f32 = 0.005;
const FLIGHTS: usize = 6;
/// No latent moves more than this many times as fast as the typical one.
const MAX_SPEED: f32 = 2.0;

struct Ascent {
    readout: Readout,
    lift: Lift,
}

impl Rule for Ascent {
    fn readout(&self) -> Readout {
        self.readout
    }

    fn energy<'g>(&self, scores: Var<'g>) -> Var<'g> {
        (self.lift.target_score - scores.mean(&[1])) / self.lift.score_deviation
    }

    /// Latents on steep ground move furthest: they lie between modes, where the worst samples are.
    fn descent<'g>(&self, Position { energy, gradient, step_size, .. }: Position<'g>) -> Var<'g> {
        // An input, so that one graph both measures and uses it.
        let typical = gradient.builder().input("slope", &[]);
        gradient / (row_rms(gradient) / MAX_SPEED).max(typical) * (energy * 2.0).map("Sigmoid") * (step_size * 2.0)
    }

    fn keeps_length(&self) -> bool {
        true
    }
}

fn readout(context: &Context) -> Readout {
    match &context.settings.gradient {
        Gradient::Supplied(model) if !provides(model, Readout::ClippedScore) => Readout::Score,
        _ => Readout::ClippedScore,
    }
}

pub(super) fn calibrate(context: &Context) -> Result<Plan> {
    let Context { pair, settings, budget, tile, .. } = *context;
    if !pair.discriminator.scores_realness {
        let size = pair.discriminator.score_size;
        return Ok(Plan::unrefined(format!(
            "nothing says which of the discriminator's {size} outputs means real. Give --real"
        )));
    }
    let (latents, scale) = (context.pilot_latents(budget.pilot)?, pair.generator.deviation());
    let scorer = pair.compile(readout(context), context.engine, tile, latents.nrows())?;
    let before = scores(&scorer, latents.view())?;
    let finite = Array1::from_iter(before.iter().copied().filter(|score| score.is_finite()));
    ensure!(finite.len() > 1, "the discriminator scores every generated sample as NaN");
    let (mean, deviation) = (finite.sum() / finite.len() as f32, finite.std(1.0));
    if deviation <= 1e-6 * mean.abs() {
        return Ok(Plan::unrefined("the discriminator gives every sample the same score. Check `refine inspect`"));
    }
    // Scores that vary little may come from a weak discriminator, which many dimensions give room to fool.
    let (rise, overshoot) = match deviation < *RISE.start() && latents.ncols() >= MANY_DIMENSIONS {
        true => (deviation * deviation, 1.0),
        false => (deviation * deviation.clamp(*RISE.start(), *RISE.end()), MAX_OVERSHOOT),
    };
    let mut lift = Lift { target_score: mean + rise + deviation / 2.0, score_deviation: deviation, slope: 1.0 };
    let (latents, before) = (latents.slice_move(s![..budget.probe(), ..]), before.slice_move(s![..budget.probe()]));
    let rule = Ascent { readout: readout(context), lift };
    let precision = precision::quickest(context, &rule, |_| vec![("slope", f32::MIN_POSITIVE.into())])?;
    let step = Step::compile(&Context { precision, ..*context }, &rule, tile, latents.nrows())?;
    let advance = |z: ArrayView2<f32>, size, slope: f32| {
        step.run_all(context, Stride { size, noise: 0.0 }, 0, z, |_| vec![("slope", slope.into())])
    };
    let slopes = advance(latents.view(), 0.0, 1.0)?.slopes.into_iter().filter(|slope| slope.is_finite());
    let slopes = slopes.sorted_by(f32::total_cmp).collect_vec();
    let median = *slopes.get(slopes.len() / 2).ok_or_else(|| invalid!("the score's gradient is NaN everywhere"))?;
    // A repair's steps are all of one length, so that the worst seeds keep their layout too.
    lift.slope = if settings.strength.is_some() { f32::MIN_POSITIVE } else { median };

    let steps = budget.steps;
    let plan = |first: f32| Plan {
        step_sizes: shrinking(first * scale, steps),
        noise: settings.noise.unwrap_or(0.0),
        precision,
        strength: settings.strength.map(|_| 1.0),
        pilot_samples: Some(budget.pilot),
        lift: Some(lift),
        ..Plan::named("lift")
    };
    if let Some(first) = settings.step_size {
        return Ok(plan(first));
    }
    if settings.strength.is_some() {
        let downhill = step.downhill(context, latents.view(), |_| vec![("slope", lift.slope.into())])?;
        return Ok(plan(anchor::first_step(context, latents.view(), downhill.view())? / scale));
    }
    let outliner = pair.generator.format.range().map(|_| outline::compile(context, latents.nrows())).transpose()?;
    let outlines = |z: ArrayView2<f32>| outliner.as_ref().map(|each| Ok(each.run(z)?.remove(0))).transpose();
    let (original, mut first) = (outlines(latents.view())?, FIRST_STEP);
    for _ in 0..FLIGHTS {
        let fly = |z: ndarray::Array2<f32>, &size| Ok(advance(z.view(), size, lift.slope)?.z);
        let moved = plan(first).step_sizes.iter().try_fold(latents.clone(), fly)?;
        let risen = finite_mean(scores(&scorer, moved.view())? - &before) / (overshoot * rise);
        let lost = original.as_ref().zip(outlines(moved.view())?).map_or(0.0, |(a, b)| outline::lost_variety(a, &b));
        let distance = finite_mean((moved - &latents).pow2().mean_axis(Axis(1)).unwrap_or_default().sqrt());
        // The rise slows as steps lengthen, so they must shrink by more than it overshot.
        let excess =
            (risen * risen.clamp(0.0, 3.0)).max(distance / (MAX_DISTANCE * scale)).max(lost / MAX_LOST_VARIETY);
        match excess {
            _ if risen <= 0.0 => first /= 3.0,
            ..=1.3 => return Ok(plan(rounded(first / excess.max(1.0)))),
            _ => first /= excess,
        }
    }
    Ok(Plan::unrefined("no short step raised the discriminator's scores. Check `refine inspect`, or give --real"))
}

pub(super) fn follow<'a>(context: &Context, plan: Plan, lift: Lift) -> Result<Flow<'a>> {
    let rule = Ascent { readout: readout(context), lift };
    Flow::by_rule(context, plan, &rule, vec![("slope", lift.slope.into())])
}

fn scores(scorer: &Tiled, z: ArrayView2<f32>) -> Result<Array1<f32>> {
    Ok(scorer.read_rows(z)?.mean_score().remove_axis(Axis(1)))
}

fn finite_mean(values: Array1<f32>) -> f32 {
    Array1::from_iter(values.into_iter().filter(|value| value.is_finite())).mean().unwrap_or_default()
}
