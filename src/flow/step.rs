//! One step is one graph: latents in, through both models and the energy and back, moved latents out.

use ndarray::{Array2, ArrayView2};

use super::{Plan, Real, Settings, source::Source};
use crate::{
    Progress, Result,
    autodiff::gradient,
    data::RandomState,
    gan::{Pair, Readout, matrix},
    graph::{Builder, Engine, Program, Var},
    onnx::Tensor,
    rewrite,
    runtime::Precision,
};

/// What every method is set up from.
pub(super) struct Context<'a> {
    pub pair: &'a Pair,
    pub real: Option<&'a Real>,
    pub settings: &'a Settings,
    pub engine: &'a Engine,
    /// The rows that are best run at once.
    pub tile: usize,
    /// How many latents will be refined.
    pub count: usize,
    pub progress: Progress,
}

/// What distinguishes one method's step.
pub(super) trait Rule {
    fn readout(&self) -> Readout;

    /// What each latent descends, from the rows of the readout.
    fn energy<'g>(&self, values: Var<'g>) -> Var<'g>;

    /// What is subtracted from each latent.
    fn descent<'g>(&self, energy: Var<'g>, gradient: Var<'g>, step_size: Var<'g>) -> Var<'g>;
}

pub(super) struct Step<'a> {
    program: Program,
    source: Source<'a>,
    pub rows: usize,
}

/// The inputs that a rule adds to its step.
pub(super) type Feeds = Vec<(&'static str, Tensor)>;

/// A calibrated method.
pub(super) struct Flow<'a> {
    pub plan: Plan,
    pub step: Step<'a>,
    /// From a block's number to the feeds of each of its steps.
    pub feeds: Box<dyn Fn(usize) -> Result<Vec<Feeds>> + Sync + 'a>,
}

impl<'a> Step<'a> {
    /// A step for `rows` latents at a time, of which about `total` will be moved.
    pub fn compile(context: &Context<'a>, rule: &impl Rule, rows: usize, total: usize) -> Result<Self> {
        let Context { pair, engine, settings, .. } = *context;
        let source = Source::new(&settings.gradient, pair, rule.readout(), engine, context.tile)?;
        let runs = total.div_ceil(rows);
        // Cores that share each operator need a tile each.
        let tile = settings.batch.unwrap_or(context.tile * engine.schedule(runs, 0).threads);

        let builder = Builder::new();
        let z = builder.input("z", &[rows, pair.generator.latent_size()]);
        let graph = {
            let linear = source.linearise(z, rule.readout(), tile)?;
            let energy = rule.energy(linear.values);
            let slope = (linear.pull_back)(gradient(energy, linear.values)?)?;
            let moved =
                z - rule.descent(energy, slope, builder.input("step_size", &[])) + builder.input("noise", &z.shape());
            builder.finish([("moved", pair.generator.hints.prior.confine(moved))])
        };
        Ok(Self { program: rewrite::compile(&graph, engine, runs, Precision::Fast)?, source, rows })
    }

    /// Takes step `index` of a plan. Each latent draws its noise from its own generator, so its path does not depend on
    /// its place in a batch.
    pub fn run(
        &self,
        plan: &Plan,
        index: usize,
        z: ArrayView2<f32>,
        randoms: &mut [RandomState],
        feeds: &Feeds,
    ) -> Result<Array2<f32>> {
        let size = plan.step_sizes[index];
        let scale = plan.noise * (2.0 * size).sqrt();
        let noise =
            Array2::from_shape_fn(
                z.dim(),
                |(row, _)| if scale > 0.0 { scale * randoms[row].normal() as f32 } else { 0.0 },
            );
        let own = [("z", z.into()), ("step_size", size.into()), ("noise", noise.into())];
        matrix(&self.program.run(&[&own[..], feeds, &self.source.feeds(z)?[..]].concat())?[0])
    }
}

/// The root mean square of each row. The floor leaves a zero gradient zero after division.
pub(super) fn row_rms(rows: Var<'_>) -> Var<'_> {
    rows.square().mean(&[1]).max(f32::MIN_POSITIVE).sqrt()
}
