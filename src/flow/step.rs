//! One step is one graph: latents in, through both models and the energy and back, moved latents out.

use itertools::Itertools;
use ndarray::{Array2, ArrayView2, Axis, s};

use super::{Context, anchor, finite::FiniteDifferences, source::Source};
use crate::{
    Result,
    autodiff::gradient,
    data::{RandomState, Stream},
    gan::{Prior, Readout, join, matrix},
    graph::{Builder, Program, Var},
    onnx::Tensor,
    rewrite,
};

/// From this many dimensions on, normal latents all have nearly the same length.
pub(super) const MANY_DIMENSIONS: usize = 32;

/// No coordinate moves by more than this many times the step's RMS.
const CLIP: f32 = 3.0;

/// Short enough for a step to be straight, and long enough to survive rounding.
const PROBING_STEP: f32 = 0.005;

/// What distinguishes one method's step.
pub(super) trait Rule {
    fn readout(&self) -> Readout;

    /// What each latent descends, from the rows of the readout.
    fn energy<'g>(&self, values: Var<'g>) -> Var<'g>;

    /// What is subtracted from each latent.
    fn descent<'g>(&self, at: Position<'g>) -> Var<'g> {
        at.gradient * at.step_size
    }

    /// Whether a normal latent keeps its length. Steps would otherwise carry it out of the shell that the generator knows.
    fn keeps_length(&self) -> bool {
        false
    }
}

#[derive(Clone, Copy)]
pub(super) struct Position<'g> {
    pub z: Var<'g>,
    /// The latent before the first step.
    pub start: Var<'g>,
    pub energy: Var<'g>,
    pub gradient: Var<'g>,
    pub step_size: Var<'g>,
}

pub(super) struct Step {
    program: Program,
    finite: Option<FiniteDifferences>,
    pub rows: usize,
}

/// The inputs that a rule adds to its step.
pub(super) type Feeds = Vec<(&'static str, Tensor)>;

#[derive(Clone, Copy)]
pub(super) struct Stride {
    pub size: f32,
    /// Multiplies `sqrt(2 * size)`.
    pub noise: f32,
}

pub(super) struct Moved {
    pub z: Array2<f32>,
    /// The RMS of each latent's gradient, as one column.
    pub slopes: Array2<f32>,
}

impl Step {
    /// A step for `rows` latents at a time, of which about `total` will be moved.
    pub fn compile(context: &Context, rule: &impl Rule, rows: usize, total: usize) -> Result<Self> {
        let Context { pair, engine, settings, .. } = *context;
        let source = Source::new(&settings.gradient, pair, rule.readout(), engine, context.tile)?;
        let (runs, prior) = (total.div_ceil(rows), pair.generator.moving_prior());
        // Cores that share each operator need a tile each.
        let tile =
            if settings.batch.is_some() { context.tile } else { context.tile * engine.schedule(runs, 0).threads };

        let builder = Builder::new();
        let z = builder.input("z", &[rows, pair.generator.latent_size()]);
        let graph = {
            let linear = source.linearise(z, rule.readout(), tile)?;
            let energy = rule.energy(linear.values);
            let (size, width) = (pair.generator.moving_size(), z.size(1));
            let moving = |rows| Var::narrow(rows, 1, 0..size);
            let gradient = moving((linear.pull_back)(gradient(energy, linear.values)?)?);
            let (start, step_size) = (builder.input("start", &z.shape()), builder.input("step_size", &[]));
            let descent = rule.descent(Position { z: moving(z), start: moving(start), energy, gradient, step_size });
            let mut moved = moving(z) - descent + moving(builder.input("noise", &z.shape()));
            if context.is_anchored {
                moved = moved - anchor::pull(&pair.generator, z, start, descent)?;
            }
            let moved = settle(prior, rule.keeps_length().then_some(z), moved);
            let moved = if size < width { Var::concat(&[moved, z.narrow(1, size..width)], 1) } else { moved };
            builder.finish([("moved", moved), ("slopes", row_rms(gradient))])
        };
        let finite = if let Source::Finite(finite) = source { Some(finite) } else { None };
        Ok(Self { program: rewrite::compile(&graph, engine, runs, context.precision)?, finite, rows })
    }

    /// Each latent draws its noise from its own generator, so its path does not depend on its place in a batch.
    pub fn run(
        &self,
        stride: Stride,
        [z, start]: [ArrayView2<f32>; 2],
        randoms: &mut [RandomState],
        feeds: &Feeds,
    ) -> Result<Moved> {
        let scale = stride.noise * (2.0 * stride.size).sqrt();
        let draw = |(row, _): (usize, usize)| if scale > 0.0 { scale * randoms[row].normal() as f32 } else { 0.0 };
        let noise = Array2::from_shape_fn(z.dim(), draw);
        let mut inputs =
            vec![("z", z.into()), ("start", start.into()), ("step_size", stride.size.into()), ("noise", noise.into())];
        inputs.extend(feeds.iter().cloned());
        if let Some(finite) = &self.finite {
            inputs.extend(finite.feeds(z)?);
        }
        let outputs = self.program.run(&inputs)?;
        Ok(Moved { z: matrix(&outputs[0])?, slopes: matrix(&outputs[1])? })
    }

    /// How each of our own latents moves for each unit of step size. `feeds` gets the number of rows in a tile.
    pub fn downhill(
        &self,
        context: &Context,
        z: ArrayView2<f32>,
        feeds: impl Fn(usize) -> Feeds + Sync,
    ) -> Result<Array2<f32>> {
        let moved = self.run_all(context, Stride { size: PROBING_STEP, noise: 0.0 }, 0, z, |rows| feeds(rows.len()))?;
        Ok((moved.z - z) / PROBING_STEP)
    }

    /// Step `number` for any number of our own latents, on all threads. `feeds` gets the indices of a tile's rows.
    pub fn run_all(
        &self,
        context: &Context,
        stride: Stride,
        number: usize,
        z: ArrayView2<f32>,
        feeds: impl Fn(&[usize]) -> Feeds + Sync,
    ) -> Result<Moved> {
        let (count, bar) = (z.nrows(), context.progress.bar("calibration pass", z.nrows() as u64));
        let tiles = context.engine.map(&(0..count).step_by(self.rows).collect_vec(), |&first| {
            let rows = (first..first + self.rows).map(|row| row % count).collect_vec();
            let noisy = rows.iter().filter(|_| stride.noise > 0.0);
            let mut randoms = noisy.map(|row| RandomState::stream(Stream::Noise, number * count + row)).collect_vec();
            let z = z.select(Axis(0), &rows);
            self.run(stride, [z.view(); 2], &mut randoms, &feeds(&rows)).inspect(|_| bar.inc(self.rows as u64))
        })?;
        let all = |part: fn(&Moved) -> &Array2<f32>| join(0, tiles.iter().map(part)).slice_move(s![..count, ..]);
        Ok(Moved { z: all(|tile| &tile.z), slopes: all(|tile| &tile.slopes) })
    }
}

/// Each row at an RMS of about 1.
pub(crate) fn unit_direction(gradient: Var<'_>) -> Var<'_> {
    (gradient / row_rms(gradient)).clip(-CLIP, CLIP)
}

/// Brings moved latents back to where their prior has mass. Normal ones get the lengths that they had `before`.
pub(crate) fn settle<'g>(prior: Option<Prior>, before: Option<Var<'g>>, moved: Var<'g>) -> Var<'g> {
    match (prior, before) {
        (Some(Prior::Normal), Some(z)) if z.size(1) >= MANY_DIMENSIONS => moved * (row_rms(z) / row_rms(moved)),
        _ => prior.map_or(moved, |prior| prior.confine(moved)),
    }
}

/// The root mean square of each row. The floor leaves a zero gradient zero after division.
pub(super) fn row_rms(rows: Var<'_>) -> Var<'_> {
    rows.square().mean(&[1]).max(f32::MIN_POSITIVE).sqrt()
}
