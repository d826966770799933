//! Calibrates a method, then applies it to any number of latents in bounded memory.

use itertools::Itertools;
use ndarray::{Array2, Axis, s};

use super::{
    Method, Plan, Real, Settings, Starts, lift::Lift, morph::Morph, paper::Paper, real::RealReader, step::Context,
};
use crate::{
    Progress, Result,
    data::{RandomState, Stream},
    error::ensure,
    gan::{Generator, Pair, Tiled},
    graph::Engine,
};

/// Blocks for each thread between two points where all threads wait for each other.
const BLOCKS_PER_WAVE: usize = 32;
const MAX_STEPS: usize = 100_000;
pub const MAX_BATCH: usize = 65_536;

/// A calibrated method.
pub(super) trait Flow: Sync {
    fn plan(&self) -> &Plan;

    /// The number of latents in a block.
    fn rows(&self) -> usize;

    /// Takes every step for one block, calling `tick` after each.
    fn advance(
        &self,
        block: usize,
        z: Array2<f32>,
        randoms: &mut [RandomState],
        tick: &dyn Fn(),
    ) -> Result<Array2<f32>>;
}

/// Zero steps.
struct Still(Plan, usize);

impl Flow for Still {
    fn plan(&self) -> &Plan {
        &self.0
    }

    fn rows(&self) -> usize {
        self.1
    }

    fn advance(&self, _: usize, z: Array2<f32>, _: &mut [RandomState], tick: &dyn Fn()) -> Result<Array2<f32>> {
        tick();
        Ok(z)
    }
}

/// Some seeds' latents before and after.
pub struct Block {
    pub seeds: Vec<u32>,
    pub z0: Array2<f32>,
    pub z: Array2<f32>,
    /// The seeds whose latents turned NaN or infinite, and were put back.
    pub failed: Vec<u32>,
}

pub struct Refiner<'a> {
    flow: Box<dyn Flow + 'a>,
    pub generator: &'a Generator,
    pub engine: &'a Engine,
    progress: Progress,
    /// The rows that run at once.
    pub tile: usize,
}

impl<'a> Refiner<'a> {
    /// Calibrates. `count` is about how many latents will be refined; it affects only the speed.
    pub fn new(
        pair: &'a Pair,
        real: Option<&'a Real>,
        settings: &'a Settings,
        engine: &'a Engine,
        count: usize,
        progress: Progress,
    ) -> Result<Self> {
        for (name, value) in [("--step-size", settings.step_size), ("--noise", settings.noise)] {
            ensure!(value.is_none_or(|value| value.is_finite() && value >= 0.0), "{name} must be zero or more");
        }
        ensure!(settings.steps <= Some(MAX_STEPS), "--steps must be at most {MAX_STEPS}");
        ensure!(
            settings.batch.is_none_or(|batch| (1..=MAX_BATCH).contains(&batch)),
            "--batch must be from 1 to {MAX_BATCH}"
        );
        ensure!(settings.group.is_none() || settings.method == Method::Paper, "--group belongs to --method paper");
        let tile = settings.batch.map_or_else(|| pair.tile(engine), Ok)?;
        let context = Context { pair, real, settings, engine, tile, count: count.max(1), progress };
        let flow: Box<dyn Flow> = match (settings.method, real) {
            _ if settings.steps == Some(0) => return Ok(Self::unrefined(&pair.generator, engine, tile, progress)),
            (Method::Paper, _) => Box::new(Paper::new(&context)?),
            (Method::Morph, Some(real)) => Box::new(Morph::new(&context, &RealReader::new(real, pair, engine, tile)?)?),
            (Method::Morph, None) => Box::new(Lift::new(&context)?),
        };
        Ok(Self { flow, generator: &pair.generator, engine, progress, tile })
    }

    /// Leaves latents as they are.
    pub fn unrefined(generator: &'a Generator, engine: &'a Engine, tile: usize, progress: Progress) -> Self {
        let flow = Box::new(Still(Plan { method: "none", ..Plan::default() }, tile));
        Self { flow, generator, engine, progress, tile }
    }

    pub fn plan(&self) -> &Plan {
        self.flow.plan()
    }

    /// The refined latents, a row for each seed.
    pub fn refine(&self, starts: &Starts) -> Result<Array2<f32>> {
        let mut refined = Array2::zeros((0, self.generator.latent_size()));
        self.stream(starts, Ok, |block| {
            refined.append(Axis(0), block.z.view()).expect("every latent has the same size");
            Ok(())
        })?;
        Ok(refined)
    }

    /// Refines block by block. `finish` runs on each block in parallel, and `collect` gets its results in seed order.
    pub fn stream<T: Send>(
        &self,
        starts: &Starts,
        finish: impl Fn(Block) -> Result<T> + Sync,
        mut collect: impl FnMut(T) -> Result<()>,
    ) -> Result<()> {
        let ticks = starts.count().div_ceil(self.flow.rows()) * self.plan().step_sizes.len().max(1);
        let bar =
            self.progress.bar(if self.plan().step_sizes.is_empty() { "generating" } else { "refining" }, ticks as u64);
        let chunks = starts.seeds.iter().chunks(self.flow.rows());
        let blocks = chunks.into_iter().map(Vec::from_iter).enumerate();
        for wave in &blocks.chunks(BLOCKS_PER_WAVE * self.engine.threads()) {
            let work =
                |(index, seeds): &(usize, Vec<u32>)| finish(self.advance(*index, seeds, starts, &|| bar.inc(1))?);
            self.engine.map(&wave.collect_vec(), work)?.into_iter().try_for_each(&mut collect)?;
        }
        Ok(())
    }

    fn advance(&self, index: usize, seeds: &[u32], starts: &Starts, tick: &dyn Fn()) -> Result<Block> {
        let (rows, size) = (self.flow.rows(), self.generator.latent_size());
        let spare = |place: usize| {
            let mut random = RandomState::stream(Stream::Spare, place);
            Ok((self.generator.hints.prior.draw(&mut random, size), random))
        };
        let members =
            seeds.iter().map(|&seed| starts.latent(seed, self.generator)).chain((seeds.len()..rows).map(spare));
        let (latents, mut randoms): (Vec<Vec<f32>>, Vec<RandomState>) = members.collect::<Result<_>>()?;
        let z0 = Array2::from_shape_fn((rows, size), |(row, column)| latents[row][column]);
        let z = self.flow.advance(index, z0.clone(), &mut randoms, tick)?;
        let used = s![..seeds.len(), ..];
        let mut block =
            Block { seeds: seeds.into(), z0: z0.slice_move(used), z: z.slice_move(used), failed: Vec::new() };
        block.restore(&non_finite_rows(&block.z));
        Ok(block)
    }
}

impl Block {
    /// The samples of the refined latents. A seed whose sample is not finite gets its original one.
    pub fn render(&mut self, generator: &Tiled) -> Result<Array2<f32>> {
        let samples = generator.run(self.z.view())?.remove(0);
        let broken = non_finite_rows(&samples);
        if broken.is_empty() {
            return Ok(samples);
        }
        self.restore(&broken);
        Ok(generator.run(self.z.view())?.remove(0))
    }

    fn restore(&mut self, rows: &[usize]) {
        for &row in rows {
            self.z.row_mut(row).assign(&self.z0.row(row));
            self.failed.push(self.seeds[row]);
        }
    }
}

fn non_finite_rows(matrix: &Array2<f32>) -> Vec<usize> {
    matrix.rows().into_iter().positions(|row| row.iter().any(|value| !value.is_finite())).collect()
}
