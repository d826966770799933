//! A sample's *outline*: its mean colours in a coarse grid. It shows layout and variety without asking the discriminator.

use ndarray::{Array2, Axis};

use super::Context;
use crate::{
    Result,
    gan::{Generator, SampleFormat, Tiled},
    graph::Var,
};

const GRID: usize = 8;

/// Of the samples of some latents. A sample that is no picture is its own outline.
pub(super) fn outline<'g>(generator: &Generator, z: Var<'g>) -> Result<Var<'g>> {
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

/// A program from about `count` latents to their outlines.
pub(super) fn compile(context: &Context, count: usize) -> Result<Tiled> {
    let generator = &context.pair.generator;
    Tiled::compile(context.engine, context.tile, generator.latent_size(), count, |z| Ok(vec![outline(generator, z)?]))
}

/// The share of their variance that outlines lost on the way, less its standard error.
pub(super) fn lost_variety(before: &Array2<f32>, after: &Array2<f32>) -> f32 {
    let spread = |rows: &Array2<f32>| (rows - &rows.mean_axis(Axis(0)).unwrap_or_default()).pow2().sum_axis(Axis(1));
    let (losses, count) = (spread(before) - spread(after), before.nrows() as f32);
    (losses.sum() - losses.std(1.0) * count.sqrt()) / spread(before).sum()
}
