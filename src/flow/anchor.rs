//! Holds a sample that is being repaired to its [outline](super::outline).

use itertools::Itertools;
use ndarray::{Array2, ArrayView2, Axis, s};

use super::{
    Context,
    outline::{self, outline},
    plan::rounded,
    step::row_rms,
};
use crate::{Result, autodiff::gradient, gan::Generator, graph::Var};

/// What the first step changes in an outline, as a share of the difference between two unrelated samples.
const FIRST_CHANGE: f32 = 0.5;
/// The longest pull, in steps.
const MAX_PULL: f32 = 3.0;
/// In deviations of the prior.
const TRIAL_STEP: f32 = 0.02;
const LONGEST_STEP: f32 = 0.3;
const TRIALS: usize = 3;

/// The move that would restore the outline of `start`, were it linear in the latent (Polyak's step).
///
/// Where it is not, that can be far too long, so it is bounded by the `step` that it goes with.
pub(super) fn pull<'g>(generator: &Generator, z: Var<'g>, start: Var<'g>, step: Var<'g>) -> Result<Var<'g>> {
    let strayed = (outline(generator, z)? - outline(generator, start)?).square().sum(&[1]);
    let slope = gradient(strayed, z)?.narrow(1, 0..step.size(1));
    let length = strayed * (2.0 / step.size(1) as f32) / row_rms(slope);
    Ok(slope / row_rms(slope) * length.min(row_rms(step) * MAX_PULL))
}

/// The length of a first step along `downhill` that changes outlines by [`FIRST_CHANGE`].
pub(super) fn first_step(context: &Context, z: ArrayView2<f32>, downhill: ArrayView2<f32>) -> Result<f32> {
    let (outliner, scale) = (outline::compile(context, z.nrows())?, context.pair.generator.deviation());
    let before = outliner.run(z)?.remove(0);
    let wanted = FIRST_CHANGE * median_length(&before.slice(s![1.., ..]) - &before.slice(s![..-1, ..]));
    let mut length = TRIAL_STEP * scale;
    for _ in 0..TRIALS {
        let change = median_length(outliner.run((&z + &downhill * length).view())?.remove(0) - &before);
        length = (length * (wanted / change).clamp(0.25, 4.0)).min(LONGEST_STEP * scale);
    }
    Ok(rounded(length))
}

fn median_length(rows: Array2<f32>) -> f32 {
    let lengths = rows.pow2().sum_axis(Axis(1)).sqrt().into_iter().sorted_by(f32::total_cmp).collect_vec();
    lengths[lengths.len() / 2]
}
