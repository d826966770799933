//! Holds a sample that is being repaired to its *outline*: its mean colours in a coarse grid.

use itertools::Itertools;
use ndarray::{Array2, ArrayView2, Axis, s};

use super::{Context, plan::rounded, step::row_rms};
use crate::{
    Result,
    autodiff::gradient,
    gan::{Generator, SampleFormat, Tiled},
    graph::Var,
};

const GRID: usize = 8;
/// What the first step changes in an outline, as a share of the difference between two unrelated samples.
const FIRST_CHANGE: f32 = 0.4;
/// The longest pull, in steps.
const MAX_PULL: f32 = 3.0;
/// In deviations of the prior.
const TRIAL_STEP: f32 = 0.02;
const LONGEST_STEP: f32 = 0.3;
const TRIALS: usize = 3;

fn outline<'g>(generator: &Generator, z: Var<'g>) -> Result<Var<'g>> {
    let samples = generator.clip(generator.apply(z)?);
    let SampleFormat::Pictures { shape, channels_first, .. } = generator.format else { return Ok(samples) };
    let averaged = |values: Var<'g>, size: usize, inner: usize| {
        let cells = GRID.min(size);
        let shares = Array2::from_shape_fn((cells, size), |(cell, at)| f32::from(at * cells / size == cell));
        let shares = &shares / &shares.sum_axis(Axis(1)).insert_axis(Axis(1));
        z.builder().constant(shares).matmul(values.reshape(&[values.element_count() / size / inner, size, inner]))
    };
    let inner = if channels_first { 1 } else { shape.channels };
    Ok(averaged(averaged(samples, shape.height, shape.width * inner), shape.width, inner).rows(z.size(0)))
}

/// The move that would restore the outline of `start`, were it linear in the latent (Polyak's step).
///
/// Where it is not, that can be far too long, so it is bounded by the `step` that it goes with.
pub(super) fn pull<'g>(generator: &Generator, z: Var<'g>, start: Var<'g>, step: Var<'g>) -> Result<Var<'g>> {
    let strayed = (outline(generator, z)? - outline(generator, start)?).square().sum(&[1]);
    let slope = gradient(strayed, z)?;
    let length = strayed * (2.0 / z.size(1) as f32) / row_rms(slope);
    Ok(slope / row_rms(slope) * length.min(row_rms(step) * MAX_PULL))
}

/// The length of a first step along `downhill` that changes outlines by [`FIRST_CHANGE`].
pub(super) fn first_step(context: &Context, z: ArrayView2<f32>, downhill: ArrayView2<f32>) -> Result<f32> {
    let (generator, scale) = (&context.pair.generator, context.pair.generator.deviation());
    let outliner =
        Tiled::compile(context.engine, context.tile, z.ncols(), z.nrows(), |z| Ok(vec![outline(generator, z)?]))?;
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
