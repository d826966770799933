//! The main job: calibrate, refine, and fill an output folder.

use std::{path::Path, time::Instant};

use super::{
    Sources,
    claim::{Claim, Order},
    folder::{Folder, Part},
    journal::Journal,
    ledger::Ledger,
    tally::Tally,
};
use crate::{
    Progress, Result,
    data::Overwrite,
    digest,
    flow::{Block, Real, Refiner, Settings, Starts, recipe},
    gan::{Network, Pair},
    graph::Engine,
    report::{Report, Scores, Seconds},
};

#[derive(Clone)]
pub struct Job<'a> {
    pub pair: &'a Pair,
    pub real: Option<&'a Real>,
    pub starts: &'a Starts,
    pub settings: &'a Settings,
    pub sources: Sources,
}

impl Job<'_> {
    /// Nothing is written until the folder has been checked and the method calibrated. If the folder holds this same
    /// job, only what it lacks is made.
    pub fn run(&self, engine: &Engine, out: &Path, overwrite: Overwrite, progress: Progress) -> Result<Report> {
        let Self { real, starts, .. } = *self;
        let settings = &self.settings.for_seeds(&starts.seeds, &self.pair.generator.hints)?;
        let pair = &Pair { generator: starts.suit(&self.pair.generator)?, ..self.pair.clone() };
        let recipe =
            digest::of(format_args!("{} {:?}", engine.install(|| recipe(pair, real, settings))?, starts.digest()));
        let fed = pair.generator.guide.iter().flat_map(|guide| guide.paths());
        let claim = Claim {
            folder: Folder::new(out, starts.shard.map(|(shard, _)| shard)),
            order: Order { recipe, seeds: starts.seeds.to_string() },
            seeds: &starts.seeds,
            format: pair.generator.format,
            overwrite,
            inputs: [starts.path(), real.map(Real::path)].into_iter().flatten().chain(fed).collect(),
        };
        if let Some(report) = claim.check()? {
            tracing::info!("{} already holds this run, finished", out.display());
            return Ok(report);
        }
        let job = Job { pair, settings, ..self.clone() };
        engine.memory.retrying(|| job.fill(&claim, engine, progress))
    }

    fn fill(&self, claim: &Claim, engine: &Engine, progress: Progress) -> Result<Report> {
        let (generator, count, started) = (&self.pair.generator, self.starts.count(), Instant::now());
        let refiner = Refiner::new(self.pair, self.real, self.settings, engine, count, progress)?;
        let calibration = started.elapsed().as_secs_f64();

        let render = generator.compile(engine, refiner.tile, count)?;
        let mut tally = Tally::new(self.pair, count)?;
        let real_exhibit = self.real.map(|real| tally.real(real, self.pair, engine, refiner.tile)).transpose()?;
        let (folder, held) = (&claim.folder, claim.take()?);
        let journal = Journal::new(&held, folder.file(Part::Journal), &refiner);
        let mut ledger = Ledger::new(folder, self.starts, &refiner)?;
        // The user may have retouched the pictures of a run that was finished.
        let was_finished = folder.file(Part::Report).exists();
        let finish = |mut block: Block| {
            let (is_kept, mut vectors) = (block.is_recalled || was_finished, None);
            let wanted = |seed: u32| !is_kept || !folder.has_picture(seed);
            if generator.format.range().is_none() || block.seeds.iter().copied().any(wanted) {
                let samples = block.render(&render)?;
                vectors = folder.save_pictures(generator.format, &block.seeds, samples, wanted)?;
            }
            if !block.is_recalled {
                journal.keep(&block)?;
            }
            Ok((vectors, block))
        };
        let collect = |(vectors, block)| {
            tally.add(&block);
            ledger.add(&block, vectors)
        };
        refiner.resume(self.starts, |block| journal.recall(block), finish, collect)?;
        ledger.save()?;
        let seconds = Seconds { calibration, refinement: started.elapsed().as_secs_f64() - calibration };

        let gallery = tally.gallery(self.pair, real_exhibit, engine, refiner.tile)?;
        let report = self.report(claim.order.clone(), &refiner, &tally, Scores::of(&gallery), seconds);
        folder.save_report(&report, &gallery)?;
        claim.release(held).map(|()| report)
    }

    fn report(&self, order: Order, refiner: &Refiner, tally: &Tally, score: Scores, seconds: Seconds) -> Report {
        let (generator, sources, count) = (&self.pair.generator, self.sources.clone(), self.starts.count());
        Report {
            generator: sources.generator,
            discriminator: sources.discriminator,
            real: sources.real,
            real_conversion: self.real.and_then(Real::mending),
            recipe: order.recipe,
            seeds: order.seeds,
            count,
            samples: generator.format.to_string(),
            prior: generator.prior,
            class: generator.hints.class,
            trunc: generator.trunc(),
            space: generator.space(),
            moved: generator.guide.iter().flat_map(|guide| guide.parts[..guide.moving_parts].to_vec()).collect(),
            frozen_noise: generator.networks().map(Network::frozen_noise).sum(),
            plan: refiner.plan().clone(),
            gradient: self.settings.gradient.name().into(),
            device: refiner.engine.device,
            threads: refiner.engine.threads(),
            batch: refiner.tile,
            distance: tally.distance / count as f64,
            score,
            failed_seeds: tally.failed_seeds(),
            seconds,
        }
    }
}
