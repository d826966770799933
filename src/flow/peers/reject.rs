//! Rejection sampling (Azadi et al., arXiv 1810.06758) under a budget of proposals (Verine et al., arXiv 2311.00460).
//!
//! A latent is accepted with the chance `min(1, exp(score - threshold))`. A seed proposes its own latent first, and
//! then further ones from its own generator.

use itertools::Itertools;
use ndarray::{Array2, Axis, aview1};

use crate::{
    Result,
    error::ensure,
    flow::{Context, Flow, Plan, method::Journey},
    gan::Readout,
};

const PROPOSALS: usize = 4;
/// After this many times the budget, a seed keeps its last proposal. Fewer than one in 10^8 should get there.
const PATIENCE: usize = 20;
/// Tiles in a block, so that the seeds that are still proposing fill whole ones.
const TILES: usize = 8;

pub(super) fn prepare<'a>(context: &Context<'a>) -> Result<Flow<'a>> {
    let Context { pair, budget, .. } = *context;
    let proposals = context.settings.steps.unwrap_or(PROPOSALS);
    let scorer = pair.compile(Readout::Score, context.engine, context.block_rows(), context.count.max(budget.pilot))?;
    let scores = scorer.read_rows(context.pilot_latents(budget.pilot)?.view())?.mean_score();
    let scores = scores.into_iter().filter(|score| score.is_finite()).collect_vec();
    ensure!(!scores.is_empty(), "the discriminator scores every generated sample as NaN");
    let threshold = threshold(&scores, proposals);

    let travel = move |Journey { start, randoms, visit, .. }: Journey| -> Result<Array2<f32>> {
        let (mut z, mut pending) = (start.to_owned(), (0..start.nrows()).collect_vec());
        for _ in 0..PATIENCE * proposals {
            let scores = scorer.read_rows(z.select(Axis(0), &pending).view())?.mean_score();
            let mut chances = scores.into_iter().map(|score| chance(score, threshold));
            pending.retain(|&row| chances.next().is_some_and(|chance| randoms[row].uniform() >= f64::from(chance)));
            if pending.is_empty() {
                break;
            }
            for &row in &pending {
                z.row_mut(row).assign(&aview1(&pair.generator.prior.draw(&mut randoms[row], start.ncols())));
            }
        }
        visit(z.view());
        Ok(z)
    };
    let plan = Plan { proposals: Some(proposals), pilot_samples: Some(budget.pilot), ..Plan::named("reject") };
    Ok(Flow { plan, rows: (TILES * context.tile).min(context.count), travel: Box::new(travel) })
}

fn chance(score: f32, threshold: f32) -> f32 {
    if score.is_nan() { 0.0 } else { (score - threshold).exp().min(1.0) }
}

/// The one at which a seed needs this many proposals on average, by bisection.
fn threshold(scores: &[f32], proposals: usize) -> f32 {
    if proposals <= 1 {
        return f32::NEG_INFINITY;
    }
    let (mut low, high) = scores.iter().copied().minmax().into_option().unwrap_or_default();
    let mut high = high + (proposals as f32).ln();
    for _ in 0..40 {
        let middle = low.midpoint(high);
        let accepted: f32 = scores.iter().map(|&score| chance(score, middle)).sum();
        *(if accepted * proposals as f32 > scores.len() as f32 { &mut low } else { &mut high }) = middle;
    }
    low
}
