//! Calibrates a method, then applies it to any number of latents in bounded memory.

use std::sync::LazyLock;

use itertools::Itertools;
use ndarray::{Array2, Axis, s};

use super::{
    Method, Plan, Real, Settings, Starts, lift,
    morph::{self, MIN_REAL_SAMPLES},
    paper,
    real::RealReader,
    step::{Context, Flow},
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
const MAX_STEPS: usize = 10_000;
pub const MAX_BATCH: usize = 65_536;

static UNREFINED: LazyLock<Plan> = LazyLock::new(|| Plan { method: "none", ..Plan::default() });

/// Some seeds' latents before and after.
pub struct Block {
    pub seeds: Vec<u32>,
    pub z0: Array2<f32>,
    pub z: Array2<f32>,
    /// The seeds whose latents turned NaN or infinite, and were put back.
    pub failed: Vec<u32>,
}

pub struct Refiner<'a> {
    /// `None` leaves latents as they are.
    flow: Option<Flow<'a>>,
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
            ensure!(
                value.is_none_or(|value| value.is_finite() && value >= 0.0),
                "{name} must be a finite number, zero or more"
            );
        }
        ensure!(settings.steps <= Some(MAX_STEPS), "--steps must be at most {MAX_STEPS}");
        ensure!(
            settings.batch.is_none_or(|batch| (1..=MAX_BATCH).contains(&batch)),
            "--batch must be from 1 to {MAX_BATCH}"
        );
        ensure!(settings.group.is_none() || settings.method == Method::Paper, "--group belongs to --method paper");
        let tile = settings.batch.map_or_else(|| pair.tile(engine), Ok)?;
        let context = Context { pair, real, settings, engine, tile, count: count.max(1), progress };
        let flow = match settings.method {
            _ if settings.steps == Some(0) => None,
            Method::Paper => Some(paper::calibrate(&context)?),
            Method::Morph => calibrate_default(&context)?,
        };
        Ok(Self { flow, generator: &pair.generator, engine, progress, tile })
    }

    /// Leaves latents as they are.
    pub fn unrefined(generator: &'a Generator, engine: &'a Engine, tile: usize, progress: Progress) -> Self {
        Self { flow: None, generator, engine, progress, tile }
    }

    pub fn plan(&self) -> &Plan {
        self.flow.as_ref().map_or(&UNREFINED, |flow| &flow.plan)
    }

    /// The number of latents in a block.
    fn rows(&self) -> usize {
        self.flow.as_ref().map_or(self.tile, |flow| flow.step.rows)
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
        let ticks = starts.count().div_ceil(self.rows()) * (self.plan().step_sizes.len() + 1);
        let bar = self.progress.bar(if self.flow.is_some() { "refining" } else { "generating" }, ticks as u64);
        let chunks = starts.seeds.iter().chunks(self.rows());
        let blocks = chunks.into_iter().map(Vec::from_iter).enumerate();
        for wave in &blocks.chunks(BLOCKS_PER_WAVE * self.engine.threads()) {
            let work = |(index, seeds): &(usize, Vec<u32>)| {
                finish(self.advance(*index, seeds, starts, &|| bar.inc(1))?).inspect(|_| bar.inc(1))
            };
            self.engine.map(&wave.collect_vec(), work)?.into_iter().try_for_each(&mut collect)?;
        }
        Ok(())
    }

    fn advance(&self, index: usize, seeds: &[u32], starts: &Starts, tick: &dyn Fn()) -> Result<Block> {
        let (rows, size) = (self.rows(), self.generator.latent_size());
        let spare = |place: usize| {
            let mut random = RandomState::stream(Stream::Spare, place);
            Ok((self.generator.hints.prior.draw(&mut random, size), random))
        };
        let members =
            seeds.iter().map(|&seed| starts.latent(seed, self.generator)).chain((seeds.len()..rows).map(spare));
        let (latents, mut randoms): (Vec<Vec<f32>>, Vec<RandomState>) = members.collect::<Result<_>>()?;
        let z0 = Array2::from_shape_fn((rows, size), |(row, column)| latents[row][column]);
        let mut z = z0.clone();
        if let Some(Flow { plan, step, feeds }) = &self.flow {
            for (number, feeds) in feeds(index)?.iter().enumerate() {
                z = step.run(plan, number, z.view(), &mut randoms, feeds)?;
                tick();
            }
        }
        let used = s![..seeds.len(), ..];
        let mut block =
            Block { seeds: seeds.into(), z0: z0.slice_move(used), z: z.slice_move(used), failed: Vec::new() };
        block.restore(&non_finite_rows(&block.z));
        Ok(block)
    }
}

/// The kernel flow if the real samples allow it, or else the lift. `None` where neither is safe.
fn calibrate_default<'a>(context: &Context<'a>) -> Result<Option<Flow<'a>>> {
    let Context { pair, engine, tile, settings, .. } = *context;
    if let Some(real) = context.real.map(|real| RealReader::new(real, pair, engine, tile)).transpose()? {
        if real.count() >= MIN_REAL_SAMPLES || settings.step_size.is_some() {
            let flow = morph::calibrate(context, &real)?;
            if flow.plan.step_sizes.is_empty() {
                tracing::warn!(
                    "samples are left unrefined: no distance brought them clearly nearer to held-out real ones. Check `refine inspect`, give more real samples, or force one with --step-size"
                );
            }
            return Ok(Some(flow));
        }
        // A damaged set is an error even when it goes unused.
        real.draw(MIN_REAL_SAMPLES, 0)?;
        tracing::warn!(
            "{} real samples are too few to morph toward safely, so they are not used. Give {MIN_REAL_SAMPLES} at least, and better thousands",
            real.count()
        );
    }
    if pair.discriminator.scores_realness {
        return lift::calibrate(context).map(Some);
    }
    let size = pair.discriminator.score_size;
    tracing::warn!(
        "samples are left unrefined: nothing says which of the discriminator's {size} outputs means real. Give --real"
    );
    Ok(None)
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
