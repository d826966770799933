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
mod evaluation;
mod folder;

use std::{path::Path, time::Instant};

use itertools::izip;
use ndarray::{Array2, Axis, s};

use crate::{
    Progress, Result,
    data::Overwrite,
    flow::{Block, Gradient, Real, Refiner, Settings, Starts},
    gan::{Pair, Readout, Tiled},
    graph::Engine,
    report::{Comparison, Report, Scores, Seconds},
};
pub use evaluation::{Evaluation, FeatureOptions, MAX_SAMPLES, Subject};
use folder::{Folder, Ledger};

/// The report scores and shows only the first seeds, so that its cost does not grow with the job.
const SCORED_SEEDS: usize = 64;
const SHOWN_SEEDS: usize = 32;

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

/// What the report needs of the blocks that have gone by.
struct Tally {
    first: Block,
    distance: f64,
}

impl Job<'_> {
    /// Nothing is written until the folder has been checked and the method calibrated.
    pub fn run(&self, engine: &Engine, out: &Path, overwrite: Overwrite, progress: Progress) -> Result<Report> {
        let (generator, count) = (&self.pair.generator, self.starts.count());
        let folder = Folder::check(out, overwrite, &self.starts.seeds, generator)?;
        [self.starts.path(), self.real.map(Real::path)]
            .into_iter()
            .flatten()
            .try_for_each(|input| folder.check_apart_from(input))?;
        let started = Instant::now();
        let refiner = Refiner::new(self.pair, self.real, self.settings, engine, count, progress)?;
        let calibration = started.elapsed().as_secs_f64();

        let render = generator.compile(engine, refiner.tile, count)?;
        let (mut ledger, mut tally) = (Ledger::new(&folder, generator)?, Tally::new(generator.latent_size()));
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

        let (score, comparisons) = self.compare(&tally.first, engine, refiner.tile)?;
        let Sources { generator: generator_name, discriminator, real } = self.sources.clone();
        let report = Report {
            generator: generator_name,
            discriminator,
            real,
            seeds: self.starts.seeds.to_string(),
            count,
            samples: generator.format.to_string(),
            prior: generator.hints.prior,
            class: generator.hints.class,
            plan: refiner.plan().clone(),
            gradient: match self.settings.gradient {
                Gradient::Graph => "graph",
                Gradient::Finite => "finite",
                Gradient::Supplied(_) => "supplied",
            },
            device: engine.device,
            threads: engine.threads(),
            batch: refiner.tile,
            distance: tally.distance / count as f64,
            score,
            failed_seeds: tally.first.failed,
            seconds,
        };
        folder.save_report(&report, &comparisons)?;
        Ok(report)
    }

    fn compare(&self, first: &Block, engine: &Engine, tile: usize) -> Result<(Scores, Vec<Comparison>)> {
        let (pair, seeds) = (self.pair, first.seeds.len());
        let program = Tiled::compile(engine, tile, first.z.ncols(), seeds, |z| {
            let samples = pair.generator.apply(z)?;
            Ok(vec![samples, pair.read(z, Readout::ClippedScore)?])
        })?;
        let (before, after) = (program.run(first.z0.view())?, program.run(first.z.view())?);
        let mean = |scores: &Array2<f32>| scores.mean().unwrap_or_default();
        let picture = |sample| pair.generator.format.to_picture(sample);
        let comparisons = izip!(&first.seeds, before[0].rows(), after[0].rows()).take(SHOWN_SEEDS).filter_map(
            |(&seed, before, after)| Some(Comparison { seed, before: picture(before)?, after: picture(after)? }),
        );
        Ok((Scores { seeds, before: mean(&before[1]), after: mean(&after[1]) }, comparisons.collect()))
    }
}

impl Tally {
    fn new(size: usize) -> Self {
        let none = Array2::zeros((0, size));
        Self { first: Block { seeds: Vec::new(), z0: none.clone(), z: none, failed: Vec::new() }, distance: 0.0 }
    }

    fn add(&mut self, block: &Block) {
        let moves = (&block.z - &block.z0).mapv(f64::from);
        self.distance += moves.pow2().mean_axis(Axis(1)).unwrap_or_default().sqrt().sum();
        let wanted = block.seeds.len().min(SCORED_SEEDS - self.first.seeds.len());
        self.first.seeds.extend(&block.seeds[..wanted]);
        self.first.failed.extend(&block.failed);
        for (kept, new) in [(&mut self.first.z0, &block.z0), (&mut self.first.z, &block.z)] {
            kept.append(Axis(0), new.slice(s![..wanted, ..])).expect("every latent has the same size");
        }
    }
}
