//! Calibrates a method, then applies it to any number of latents in bounded memory.

use itertools::Itertools;
use ndarray::{Array2, ArrayView2, Axis, s};

use super::{Context, Field, Flow, Method, Plan, Real, Settings, Starts, method::Journey, peers, starts::Departure};
use crate::{
    Progress, Result,
    gan::{Generator, Pair, Tiled},
    graph::Engine,
};

/// Blocks for each thread between two points where all threads wait for each other.
const BLOCKS_PER_WAVE: usize = 32;
/// The first seeds, whose every step is kept.
pub const TRACED_SEEDS: usize = 6;

/// Some seeds' latents before and after, in the generator's space.
#[derive(Default)]
pub struct Block {
    /// Of its first seed, among those that are refined.
    pub place: usize,
    pub seeds: Vec<u32>,
    pub z0: Array2<f32>,
    pub z: Array2<f32>,
    /// The seeds whose latents turned NaN or infinite, and were put back.
    pub failed: Vec<u32>,
    /// For those of the seeds that are among the job's first few: a row for the start and for each step.
    pub paths: Vec<Array2<f32>>,
    /// Whether an earlier run refined it.
    pub is_recalled: bool,
}

pub struct Refiner<'a> {
    flow: Flow<'a>,
    pub generator: &'a Generator,
    pub engine: &'a Engine,
    progress: Progress,
    /// The rows that run at once.
    pub tile: usize,
}

impl<'a> Refiner<'a> {
    /// Calibrates, unless the settings have a field. Call [`diagnose`](super::diagnose) first.
    ///
    /// `count` is about how many latents will be refined; it affects only the speed.
    pub fn new(
        pair: &'a Pair,
        real: Option<&'a Real>,
        settings: &'a Settings,
        engine: &'a Engine,
        count: usize,
        progress: Progress,
    ) -> Result<Self> {
        let context = Context::new(pair, real, settings, engine, count, progress)?;
        real.iter().try_for_each(|real| real.remark(&pair.generator))?;
        let flow = match (&settings.field, settings.method) {
            _ if settings.steps == Some(0) => Flow::still(Plan::named("none"), context.tile),
            (Some(field), _) => field.follow(&context)?,
            (None, Method::Morph) => Field::new(pair, real, settings, engine, progress)?.follow(&context)?,
            (None, _) => peers::prepare(&context)?,
        };
        Ok(Self { flow, generator: &pair.generator, engine, progress, tile: context.tile })
    }

    /// The same with nothing shown or logged, for a pair that the user has not got.
    pub(crate) fn silent(
        pair: &'a Pair,
        real: &'a Real,
        settings: &'a Settings,
        engine: &'a Engine,
        count: usize,
    ) -> Result<Self> {
        let calibrate = || Self::new(pair, Some(real), settings, engine, count, Progress::Hidden);
        tracing::subscriber::with_default(tracing::subscriber::NoSubscriber::new(), calibrate)
    }

    /// Leaves latents as they are.
    pub fn unrefined(generator: &'a Generator, engine: &'a Engine, tile: usize, progress: Progress) -> Self {
        Self { flow: Flow::still(Plan::named("none"), tile), generator, engine, progress, tile }
    }

    pub fn plan(&self) -> &Plan {
        &self.flow.plan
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
        collect: impl FnMut(T) -> Result<()>,
    ) -> Result<()> {
        self.resume(starts, |_| false, finish, collect)
    }

    /// The rows of a path.
    pub fn stops(&self) -> usize {
        self.plan().step_sizes.len() + self.plan().proposals.iter().len() + 1
    }

    /// As [`Refiner::stream`]. `recall` first gets each block unmoved, and says whether it could fill in its end.
    pub fn resume<T: Send>(
        &self,
        starts: &Starts,
        recall: impl Fn(&mut Block) -> bool + Sync,
        finish: impl Fn(Block) -> Result<T> + Sync,
        mut collect: impl FnMut(T) -> Result<()>,
    ) -> Result<()> {
        let ticks = starts.count().div_ceil(self.flow.rows) * self.stops();
        let bar = self.progress.bar(if self.plan().refines() { "refining" } else { "generating" }, ticks as u64);
        let chunks = starts.seeds.iter().chunks(self.flow.rows);
        let blocks = chunks.into_iter().map(Vec::from_iter).enumerate();
        for wave in &blocks.chunks(BLOCKS_PER_WAVE * self.engine.threads()) {
            let work = |(index, seeds): &(usize, Vec<u32>)| {
                let block = self.advance(*index, seeds, starts, &recall, &|| bar.inc(1))?;
                let is_recalled = block.is_recalled;
                // Blocks that took no time would spoil the estimate of what is left.
                finish(block).inspect(|_| if is_recalled { bar.dec_length(self.stops() as u64) } else { bar.inc(1) })
            };
            self.engine.map(&wave.collect_vec(), work)?.into_iter().try_for_each(&mut collect)?;
        }
        Ok(())
    }

    fn advance(
        &self,
        index: usize,
        seeds: &[u32],
        starts: &Starts,
        recall: &dyn Fn(&mut Block) -> bool,
        tick: &dyn Fn(),
    ) -> Result<Block> {
        let (rows, used) = (self.flow.rows, s![..seeds.len(), ..]);
        let Departure { latents, mut randoms } = starts.depart(seeds, rows, self.generator)?;
        let (place, z0) = (index * rows, latents.slice(used).to_owned());
        let paths = z0.axis_chunks_iter(Axis(0), 1).take(TRACED_SEEDS.saturating_sub(place)).map(|row| row.to_owned());
        let mut block =
            Block { place, seeds: seeds.into(), paths: paths.collect(), z: z0.clone(), z0, ..Block::default() };
        if recall(&mut block) {
            return Ok(Block { is_recalled: true, ..block });
        }
        let visit = &mut |z: ArrayView2<f32>| {
            for (path, row) in block.paths.iter_mut().zip(z.rows()) {
                path.push_row(row).expect("every latent has the same size");
            }
            tick();
        };
        let number = index + starts.shard.map_or(0, |(_, before)| before / rows);
        let journey = Journey { block: number, start: latents.view(), randoms: &mut randoms, visit };
        block.z = (self.flow.travel)(journey)?.slice_move(used);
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
            if let Some(path) = self.paths.get_mut(row) {
                path.assign(&self.z0.row(row));
            }
        }
    }
}

fn non_finite_rows(matrix: &Array2<f32>) -> Vec<usize> {
    matrix.rows().into_iter().positions(|row| row.iter().any(|value| !value.is_finite())).collect()
}
