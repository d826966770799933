//! Finds the quickest arithmetic whose steps point where exact ones do.

use itertools::Itertools;
use ndarray::{Array2, Axis};

use super::{
    Context, Gradient,
    step::{Feeds, Rule, Step},
};
use crate::{Result, runtime::Precision};

/// The mean cosine between the two. Successive steps of a flow agree far less than this.
const MIN_AGREEMENT: f32 = 0.9;
const MIN_LATENTS: usize = 4;
/// With fewer multiply-adds a sample, products are too small a part of a job to repay rounding them.
const MIN_WORK: usize = 250_000;

/// `feeds` gets the number of rows in a tile.
pub(super) fn quickest(
    context: &Context,
    rule: &impl Rule,
    feeds: impl Fn(usize) -> Feeds + Sync,
) -> Result<Precision> {
    if let Some(precision) = context.settings.precision {
        return Ok(precision);
    }
    let candidates = context.engine.device.rounded_precisions();
    if candidates.is_empty()
        || context.pair.multiply_adds()? < MIN_WORK
        || matches!(context.settings.gradient, Gradient::Finite)
    {
        return Ok(Precision::Full);
    }
    let z = context.pilot_latents((context.budget.pilot / 8).max(MIN_LATENTS))?;
    let directions = |precision| -> Result<Array2<f32>> {
        let context = Context { precision, count: z.nrows(), ..*context };
        let moves =
            Step::compile(&context, rule, context.block_rows(), z.nrows())?.downhill(&context, z.view(), &feeds)?;
        Ok(&moves / &moves.pow2().sum_axis(Axis(1)).sqrt().insert_axis(Axis(1)))
    };
    let exact = directions(Precision::Full)?;
    let moving = exact.rows().into_iter().positions(|row| row.sum().is_finite()).collect_vec();
    for &precision in candidates {
        // One latent that only rounding turns NaN makes this NaN too.
        let agreement = (directions(precision)? * &exact).select(Axis(0), &moving).sum() / moving.len() as f32;
        tracing::debug!("steps of {precision:?} precision agree by {agreement}");
        if agreement >= MIN_AGREEMENT {
            return Ok(precision);
        }
    }
    Ok(Precision::Full)
}
