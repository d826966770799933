//! The main job from end to end: calibrate, refine, and fill an output folder.
//!
//! ```
//! use gan_refine::{flow::{Settings, Starts}, graph::Engine, job::{Job, demo}, runtime::DeviceChoice};
//!
//! let engine = Engine::open(DeviceChoice::Cpu, None)?;
//! let (pair, _real, sources) = demo::load()?;
//! let out = tempfile::tempdir().expect("a folder");
//! let starts = Starts::from_seeds("0-3".parse()?);
//! let job = Job { pair: &pair, real: None, starts: &starts, settings: &Settings::default(), sources };
//! let report = job.run(&engine, out.path(), Default::default(), Default::default())?;
//! assert!(report.score.after > report.score.before);
//! assert!(out.path().join("seed0003.png").exists());
//! # Ok::<(), gan_refine::Error>(())
//! ```

pub mod demo;
mod diversity;
mod evaluation;
mod folder;
mod ledger;
mod scan;
mod tally;
mod training;

use std::{path::Path, time::Instant};

use crate::{
    Progress, Result,
    data::Overwrite,
    flow::{Block, Real, Refiner, Settings, Starts},
    gan::{Network, Pair},
    graph::Engine,
    report::{Report, Scores, Seconds},
};
pub use diversity::Diversity;
pub use evaluation::{Evaluation, FeatureOptions, Subject};
use folder::Folder;
pub use folder::report_path;
use ledger::Ledger;
pub use scan::ScanFiles;
use tally::Tally;
pub use training::Training;

pub struct Job<'a> {
    pub pair: &'a Pair,
    pub real: Option<&'a Real>,
    pub starts: &'a Starts,
    pub settings: &'a Settings,
    pub sources: Sources,
}

/// How the report names the inputs.
#[derive(Clone, Debug, Default)]
pub struct Sources {
    pub generator: String,
    pub discriminator: String,
    pub real: Option<String>,
}

impl Job<'_> {
    /// Nothing is written until the folder has been checked and the method calibrated.
    pub fn run(&self, engine: &Engine, out: &Path, overwrite: Overwrite, progress: Progress) -> Result<Report> {
        let mut folder = Folder::check(out, overwrite, self.starts, &self.pair.generator)?;
        [self.starts.path(), self.real.map(Real::path)]
            .into_iter()
            .flatten()
            .chain(self.pair.generator.guide.iter().flat_map(|guide| guide.paths()))
            .try_for_each(|input| folder.check_apart_from(input))?;
        // What a failed attempt wrote is ours to replace.
        engine
            .memory
            .retrying(|| self.fill(&folder, engine, progress).inspect_err(|_| folder.overwrite = Overwrite::Replace))
    }

    fn fill(&self, folder: &Folder, engine: &Engine, progress: Progress) -> Result<Report> {
        let (generator, count, started) = (&self.pair.generator, self.starts.count(), Instant::now());
        let refiner = Refiner::new(self.pair, self.real, self.settings, engine, count, progress)?;
        let calibration = started.elapsed().as_secs_f64();

        let render = generator.compile(engine, refiner.tile, count)?;
        let mut tally = Tally::new(self.pair, count)?;
        let real_exhibit = self.real.map(|real| tally.real(real, self.pair, engine, refiner.tile)).transpose()?;
        let mut ledger = Ledger::new(folder, self.starts, &refiner)?;
        let finish = |mut block: Block| {
            let samples = block.render(&render)?;
            Ok((folder.save_pictures(&block.seeds, samples)?, block))
        };
        refiner.stream(self.starts, finish, |(vectors, block)| {
            tally.add(&block);
            ledger.add(&block, vectors)
        })?;
        ledger.save()?;
        let seconds = Seconds { calibration, refinement: started.elapsed().as_secs_f64() - calibration };

        let gallery = tally.gallery(self.pair, real_exhibit, engine, refiner.tile)?;
        let Sources { generator: generator_name, discriminator, real } = self.sources.clone();
        let report = Report {
            generator: generator_name,
            discriminator,
            real,
            real_conversion: self.real.and_then(Real::mending),
            seeds: self.starts.seeds.to_string(),
            count,
            samples: generator.format.to_string(),
            prior: generator.prior,
            class: generator.hints.class,
            trunc: generator.trunc(),
            space: generator.space(),
            moved: generator.guide.iter().flat_map(|guide| guide.parts[..guide.moving_parts].to_vec()).collect(),
            frozen_noise: generator.networks().map(Network::frozen_noise).sum(),
            plan: refiner.plan().clone(),
            gradient: self.settings.gradient.name(),
            device: engine.device,
            threads: engine.threads(),
            batch: refiner.tile,
            distance: tally.distance / count as f64,
            score: Scores::of(&gallery),
            failed_seeds: tally.failed_seeds(),
            seconds,
        };
        folder.save_report(&report, &gallery)?;
        Ok(report)
    }
}
