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
    error::ensure,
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
        let recipe = digest::of(format_args!(
            "{} {}",
            engine.install(|| recipe(pair, real, settings))?,
            starts.digest(settings)
        ));
        let fed = pair.generator.guide.iter().flat_map(|guide| guide.paths());
        let claim = Claim {
            folder: Folder::new(out, starts.shard.map(|(shard, _)| shard)),
            order: Order {
                recipe,
                seeds: starts.seeds.to_string(),
                job_seeds: starts.job_seeds().to_string(),
                earlier_seeds: String::new(),
                samples: pair.generator.format.to_string(),
            },
            seeds: &starts.seeds,
            format: pair.generator.format,
            overwrite,
            inputs: [starts.path(), real.map(Real::path)].into_iter().flatten().chain(fed).collect(),
        };
        let finished = claim.check()?;
        if let Some(report) = finished.as_ref().filter(|_| claim.is_whole()) {
            tracing::info!("{} already holds this run, finished", out.display());
            return Ok(report.clone());
        }
        let job = Job { pair, settings, ..self.clone() };
        engine.memory.retrying(|| job.fill(&claim, finished.as_ref(), engine, progress))
    }

    /// If the job was `finished` before, the files that are left may have been retouched, and stay.
    fn fill(&self, claim: &Claim, finished: Option<&Report>, engine: &Engine, progress: Progress) -> Result<Report> {
        let (generator, count, started) = (&self.pair.generator, self.starts.count(), Instant::now());
        let refiner = Refiner::new(self.pair, self.real, self.settings, engine, count, progress)?;
        let calibration = started.elapsed().as_secs_f64();
        ensure!(
            finished.is_none_or(|report| report.plan.course() == refiner.plan().course()),
            "{} lacks some files, and was calibrated otherwise than this machine or release does. Pass --overwrite to make all anew",
            claim.folder.path.display()
        );
        let overwrite = if finished.is_some() { Overwrite::Refuse } else { Overwrite::Replace };

        let render = generator.compile(engine, refiner.tile, count)?;
        let mut tally = Tally::new(self.pair, count)?;
        let real_exhibit = self.real.map(|real| tally.real(real, self.pair, engine, refiner.tile)).transpose()?;
        let (folder, (held, order)) = (&claim.folder, claim.take()?);
        let journal = Journal::new(&held, folder.file(Part::Journal), &refiner);
        let mut ledger = Ledger::new(folder, self.starts, &refiner)?;
        // Where only pictures are missing, only their seeds need to move.
        let is_recorded = finished.is_some() && folder.has_results(generator.format);
        let has_pictures = |block: &Block| folder.has_pictures(generator.format, block.seeds.iter().copied());
        let recall = |block: &mut Block| is_recorded && has_pictures(block) || journal.recall(block);
        let finish = |mut block: Block| {
            if block.is_recalled && has_pictures(&block) {
                return Ok((None, block));
            }
            let is_new = !block.is_recalled;
            let wanted = |seed: u32| is_new && finished.is_none() || !folder.has_picture(seed);
            let samples = block.render(&render)?;
            let vectors = folder.save_pictures(generator.format, &block.seeds, samples, wanted)?;
            if is_new {
                journal.keep(&block)?;
            }
            Ok((vectors, block))
        };
        let collect = |(vectors, block)| {
            tally.add(&block);
            ledger.add(&block, vectors)
        };
        refiner.resume(self.starts, recall, finish, collect)?;
        if let Some(report) = finished.filter(|_| is_recorded) {
            return claim.release(held).map(|()| report.clone());
        }
        ledger.save(overwrite)?;
        let seconds = Seconds { calibration, refinement: started.elapsed().as_secs_f64() - calibration };

        let gallery = tally.gallery(self.pair, real_exhibit, engine, refiner.tile)?;
        let report = self.report(order, &refiner, &tally, Scores::of(&gallery), seconds);
        folder.save(Part::Page, overwrite, |file| report.write_html(&gallery, file))?;
        folder.save(Part::Report, overwrite, |file| report.write_json(file))?;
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
            job_seeds: order.job_seeds,
            earlier_seeds: order.earlier_seeds,
            count,
            samples: order.samples,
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
