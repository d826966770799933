//! The methods that climb the discriminator's score `d` directly.

use ndarray::{Axis, s};

use crate::{
    Result,
    error::ensure,
    flow::{
        Context, Divergence, Flow, Plan,
        step::{Position, Rule, row_rms},
    },
    gan::{Prior, Readout},
    graph::Var,
};

/// The random pairs of latents over which DOT measures the steepest slope.
const SLOPE_PAIRS: usize = 100;

enum Climb {
    /// Ansari et al., arXiv 2012.00780: the score is taken for the log of the density ratio.
    Dgflow(Divergence),
    /// Tanaka, arXiv 1910.06832: descends `|z - z0| - d / slope`.
    Dot { slope: f32 },
    /// Che et al., arXiv 2003.06060: Langevin dynamics on `-log prior - d`.
    Ddls(Prior),
}

impl Rule for Climb {
    fn readout(&self) -> Readout {
        Readout::Score
    }

    fn energy<'g>(&self, scores: Var<'g>) -> Var<'g> {
        let score = scores.mean(&[1]);
        match *self {
            // Their Jensen-Shannon divergence is twice ours.
            Self::Dgflow(Divergence::Js) => Divergence::Js.energy_of_ratio(score) * 2.0,
            Self::Dgflow(divergence) => divergence.energy_of_ratio(score),
            Self::Dot { slope } => -score / slope,
            Self::Ddls(_) => -score,
        }
    }

    fn descent<'g>(&self, Position { z, start, gradient, step_size, .. }: Position<'g>) -> Var<'g> {
        step_size
            * match self {
                Self::Dot { .. } => gradient + (z - start) / (row_rms(z - start) * (z.size(1) as f32).sqrt()),
                Self::Ddls(Prior::Normal) => gradient + z,
                Self::Dgflow(_) | Self::Ddls(Prior::Uniform) => gradient,
            }
    }
}

/// A plan from the user's settings, and else from the authors'.
fn plan(context: &Context, name: &str, steps: usize, step_size: f32, noise: f32) -> Plan {
    let settings = context.settings;
    Plan {
        step_sizes: vec![settings.step_size.unwrap_or(step_size); settings.steps.unwrap_or(steps)],
        noise: settings.noise.unwrap_or(noise),
        precision: context.precision,
        ..Plan::named(name)
    }
}

pub(super) fn dgflow<'a>(context: &Context) -> Result<Flow<'a>> {
    let divergence = context.settings.divergence;
    ensure!(divergence != Divergence::Langevin, "DGflow has no Langevin form; use --method ddls");
    let plan = Plan { divergence: Some(divergence), ..plan(context, "dgflow", 25, 0.1, 0.1) };
    Flow::by_rule(context, plan, &Climb::Dgflow(divergence), Vec::new())
}

pub(super) fn dot<'a>(context: &Context) -> Result<Flow<'a>> {
    let z = context.pilot_latents(2 * SLOPE_PAIRS)?;
    let scorer = context.pair.compile(Readout::Score, context.engine, context.tile, z.nrows())?;
    let scores = scorer.read_rows(z.view())?.mean_score();
    let gaps = |rows: &ndarray::Array2<f32>| {
        (&rows.slice(s![..SLOPE_PAIRS, ..]) - &rows.slice(s![SLOPE_PAIRS.., ..])).pow2().sum_axis(Axis(1)).sqrt()
    };
    let slope = (gaps(&scores) / gaps(&z)).fold(0.0f32, |steepest, &slope| steepest.max(slope));
    ensure!(slope.is_normal(), "the discriminator gives every sample the same score. Check `refine inspect`");
    Flow::by_rule(context, plan(context, "dot", 25, 0.01, 0.0), &Climb::Dot { slope }, Vec::new())
}

pub(super) fn ddls<'a>(context: &Context) -> Result<Flow<'a>> {
    let rule = Climb::Ddls(context.pair.generator.prior);
    Flow::by_rule(context, plan(context, "ddls", 100, 0.005, 1.0), &rule, Vec::new())
}
