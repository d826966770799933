//! What every method is set up from, and what it becomes.

use std::sync::Arc;

use ndarray::{Array2, ArrayView2};

use super::{
    Plan, Real, Settings,
    budget::Budget,
    step::{Feeds, Rule, Step, Stride},
};
use crate::{
    Progress, Result,
    data::{RandomState, Stream},
    gan::Pair,
    graph::Engine,
    runtime::Precision,
};

#[derive(Clone, Copy)]
pub(super) struct Context<'a> {
    pub pair: &'a Pair,
    pub real: Option<&'a Real>,
    pub settings: &'a Settings,
    pub engine: &'a Engine,
    pub budget: Budget,
    /// The rows that are best run at once.
    pub tile: usize,
    /// How many latents will be refined.
    pub count: usize,
    pub progress: Progress,
    /// Of the steps.
    pub precision: Precision,
    /// Whether steps hold samples to their outlines.
    pub is_anchored: bool,
}

/// A method that is ready to move blocks of latents.
pub(super) struct Flow<'a> {
    pub plan: Plan,
    /// The latents in a block.
    pub rows: usize,
    pub travel: Travel<'a>,
}

type Travel<'a> = Box<dyn Fn(Journey) -> Result<Array2<f32>> + Sync + 'a>;

pub(super) struct Journey<'j> {
    /// The block's place in the job.
    pub block: usize,
    pub start: ArrayView2<'j, f32>,
    /// One for each latent.
    pub randoms: &'j mut [RandomState],
    /// Is shown the latents after each step.
    pub visit: &'j mut dyn FnMut(ArrayView2<f32>),
}

/// One of a plan's steps.
pub(super) type Leg = (Arc<Step>, Feeds);

impl<'a> Context<'a> {
    pub fn new(
        pair: &'a Pair,
        real: Option<&'a Real>,
        settings: &'a Settings,
        engine: &'a Engine,
        count: usize,
        progress: Progress,
    ) -> Result<Self> {
        settings.check()?;
        let (budget, tile) = (Budget::new(pair, settings)?, pair.tile(engine, settings.batch)?);
        let precision = settings.precision.unwrap_or(Precision::Full);
        Ok(Self {
            pair,
            real,
            settings,
            engine,
            budget,
            tile,
            count: count.max(1),
            progress,
            precision,
            is_anchored: false,
        })
    }

    /// The rows of a block whose latents do not interact: a tile, or fewer where that would leave cores idle.
    pub fn block_rows(&self) -> usize {
        self.tile.min(self.count.div_ceil(self.engine.schedule(self.count, 0).lanes))
    }

    /// The first of the latents that are our own.
    pub fn pilot_latents(&self, count: usize) -> Result<Array2<f32>> {
        self.pair.generator.own_latents(Stream::Pilot, count)
    }
}

impl<'a> Flow<'a> {
    pub fn still(plan: Plan, rows: usize) -> Self {
        Self { plan, rows, travel: Box::new(|journey| Ok(journey.start.to_owned())) }
    }

    /// Takes the plan's steps. `legs` gets a block's number.
    pub fn stepping(plan: Plan, rows: usize, legs: impl Fn(usize) -> Result<Vec<Leg>> + Sync + 'a) -> Self {
        let (sizes, noise) = (plan.step_sizes.clone(), plan.noise);
        let travel = move |Journey { block, start, randoms, visit }: Journey| {
            let mut z = start.to_owned();
            for ((step, feeds), &size) in legs(block)?.iter().zip(&sizes) {
                z = step.run(Stride { size, noise }, [z.view(), start.view()], randoms, feeds)?.z;
                visit(z.view());
            }
            Ok(z)
        };
        Self { plan, rows, travel: Box::new(travel) }
    }

    /// Takes the plan's steps by a rule whose feeds are the same throughout.
    pub fn by_rule(context: &Context, plan: Plan, rule: &impl Rule, feeds: Feeds) -> Result<Self> {
        let rows = context.block_rows();
        let legs = vec![(Arc::new(Step::compile(context, rule, rows, context.count)?), feeds); plan.step_sizes.len()];
        Ok(Self::stepping(plan, rows, move |_| Ok(legs.clone())))
    }
}
