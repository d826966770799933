//! Training from end to end: go on from a checkpoint if there is one, step, check, and fill a folder.

mod folder;
mod meter;

use std::{
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use super::Sources;
use crate::{
    Progress, Result,
    data::{Overwrite, Stream},
    digest,
    error::{ensure, invalid},
    fit::Weights,
    flow::Real,
    graph::Engine,
    report::TrainingReport,
    train::{Checkpoint, Data, Entry, Gains, Journal, Models, Recipe, Referee, Settings, Trainer, Trial, Verdict},
};
use folder::Folder;
use meter::Meter;

const STEPS_PER_ENTRY: usize = 25;
const CHECKPOINT_EVERY: Duration = Duration::from_secs(20);
const GRID_PICTURES: usize = 64;
const GRID_POINTS: usize = 2000;

pub struct Training<'a> {
    pub models: &'a Models,
    pub real: &'a Real,
    pub settings: &'a Settings,
    pub sources: Sources,
    /// Files that must not be replaced, beside the real samples.
    pub inputs: Vec<PathBuf>,
}

struct Run<'a> {
    job: &'a Training<'a>,
    engine: &'a Engine,
    folder: Folder,
    data: Data<'a>,
    trainer: Trainer,
    /// As it is on the disk, but for later lines of the log and what later checks found.
    checkpoint: Checkpoint,
    /// The last checkpoints that were saved, the latest last.
    saved: Vec<Checkpoint>,
    /// For a kernel.
    referee: Option<Referee>,
}

impl Training<'_> {
    /// A folder that has a checkpoint of this job is continued. Only one that has ended is replaced. A loss that diverges is an
    /// error, and leaves the last checkpoint with its models.
    pub fn run(&self, engine: &Engine, out: &Path, overwrite: Overwrite, progress: Progress) -> Result<TrainingReport> {
        let (&Self { models, real, settings, .. }, started) = (self, Instant::now());
        let inputs = self.inputs.iter().map(PathBuf::as_path).chain([real.path()]);
        let (folder, stored) = Folder::open(out, overwrite, settings.recipe.trains_generator(), inputs)?;
        let data = Data::new(real, &models.pair, settings, settings.recipe == Recipe::Kernel, engine)?;
        let generator = &models.pair.generator;
        let mut journal = Journal {
            settings: settings.clone(),
            models: digest::of(format_args!("{} {} {}", models.pair.fingerprint(), generator.prior, generator.format)),
            real: data.digest()?,
            steps: 0,
            seconds: 0.0,
            kept_step: 0,
            gains: None,
            diverged_at: None,
        };
        let obstacle = stored.as_ref().and_then(|stored| stored.journal.obstacle(&journal));
        if let Some(obstacle) = obstacle.as_ref().filter(|_| overwrite == Overwrite::Refuse) {
            return Err(invalid!(
                "{} holds a run with {obstacle}. Choose another --out, or pass --overwrite to start anew",
                out.display()
            ));
        }
        let was_stopped = |stored: &Checkpoint| obstacle.is_none() && stored.journal.was_stopped_in(settings);
        let stored = stored.filter(|stored| overwrite == Overwrite::Refuse || was_stopped(stored));

        let referee =
            (settings.recipe == Recipe::Kernel).then(|| Referee::new(&models.pair, &data, engine)).transpose()?;
        let original = referee.as_ref().filter(|_| stored.is_none());
        let original = original.map(|referee| referee.try_out(&models.pair, &data, engine)).transpose()?;
        if let Some(flight) = settings.flight().filter(|_| settings.is_step_measured) {
            let measured = original.as_ref().and_then(|original| original.first_of(flight.steps));
            let earlier = stored.as_ref().map(|stored| stored.journal.settings.step_size);
            journal.settings.step_size = earlier.or(measured).unwrap_or(settings.step_size);
        }
        journal.gains = original.map(|original| Gains { original: original.outcome.gain, best: original.outcome.gain });
        let settings = journal.settings.clone();
        let mut trainer = Trainer::new(models, &settings, engine)?;
        let checkpoint = match stored {
            Some(stored) => {
                let fits = trainer.restore(stored.journal.steps, &stored.values)?;
                ensure!(fits, "the checkpoint in {} is damaged; pass --overwrite to start anew", out.display());
                tracing::info!("going on from step {}", trainer.steps);
                Checkpoint {
                    journal: Journal { settings: settings.clone(), diverged_at: None, ..stored.journal },
                    ..stored
                }
            }
            None => Checkpoint { journal, log: Vec::new(), values: trainer.values()?, best: Weights::new() },
        };
        Run { job: self, engine, folder, data, trainer, saved: vec![checkpoint.clone()], checkpoint, referee }
            .finish(started, progress)
    }
}

impl Run<'_> {
    fn finish(mut self, started: Instant, progress: Progress) -> Result<TrainingReport> {
        let (settings, earlier) = (self.job.settings, self.checkpoint.journal.seconds);
        let seconds = || earlier + started.elapsed().as_secs_f64();
        let mut meter = Meter::new(settings, self.trainer.steps, earlier, &self.checkpoint.log, progress);
        self.folder.begin(&self.checkpoint)?;
        if meter.is_done() {
            tracing::info!("the run is already that long; raise --steps or --minutes to train further");
        }
        let mut saved = Instant::now();
        while !meter.is_done() {
            let losses = self.trainer.step(self.data.batch(self.trainer.steps, settings.batch)?)?;
            let step = self.trainer.steps;
            if let Some((name, value)) = meter.diverged(&losses) {
                return self.give_up(format_args!("the {name} loss became {value:e}"));
            }
            let is_check = meter.advance(step, seconds(), losses);
            if !is_check && !step.is_multiple_of(STEPS_PER_ENTRY) {
                continue;
            }
            let mut entry = Entry { step, seconds: seconds(), losses: meter.means(), samples: None, validation: None };
            let is_saved = is_check || saved.elapsed() > CHECKPOINT_EVERY;
            let values = is_saved.then(|| self.trainer.values()).transpose()?;
            if values.iter().flatten().any(|(_, value)| !value.is_finite()) {
                return self.give_up("the weights turned NaN");
            }
            if is_check {
                self.check(&mut entry)?;
                meter.announce(&entry);
            }
            self.folder.log(&entry)?;
            self.checkpoint.log.push(entry);
            if let Some(values) = values {
                (self.checkpoint.journal.steps, self.checkpoint.journal.seconds) = (step, seconds());
                self.checkpoint.values = values;
                self.folder.save_checkpoint(&self.checkpoint)?;
                self.saved = self.saved.pop().into_iter().chain([self.checkpoint.clone()]).collect();
                saved = Instant::now();
            }
            if is_check && !meter.is_done() {
                self.publish()?;
            }
        }
        self.publish()
    }

    /// Draws samples and, for a kernel, keeps it if it morphs as well as any.
    fn check(&mut self, entry: &mut Entry) -> Result<()> {
        let pair = self.trainer.models()?.pair;
        let count = if pair.generator.format.range().is_some() { GRID_PICTURES } else { GRID_POINTS };
        let mut latents = pair.generator.own_latents(Stream::Witness, count)?;
        if let Some((referee, gains)) = self.referee.as_ref().zip(self.checkpoint.journal.gains.as_mut()) {
            let Trial { outcome, latents: morphed, .. } = referee.try_out(&pair, &self.data, self.engine)?;
            (entry.validation, latents) = (Some(Verdict { gain: outcome.gain, best: gains.best }), morphed);
            latents.slice_axis_inplace(ndarray::Axis(0), (..count.min(latents.nrows())).into());
            if gains.admit(outcome) {
                ([_, self.checkpoint.best], self.checkpoint.journal.kept_step) = (self.trainer.weights()?, entry.step);
            }
        }
        if self.job.settings.recipe == Recipe::Energy {
            // Its samples are noise until they are morphed.
            latents = self.trainer.latents()?;
        }
        let render = pair.generator.compile(self.engine, pair.tile(self.engine, None)?, latents.nrows())?;
        entry.samples =
            Some(self.folder.save_grid(entry.step, pair.generator.format, render.run(latents.view())?.remove(0))?);
        Ok(())
    }

    /// The models that belong in the folder.
    fn kept(&self) -> Result<Models> {
        match self.job.settings.recipe {
            Recipe::Kernel if self.checkpoint.best.is_empty() => Ok(self.job.models.clone()),
            Recipe::Kernel => self.trainer.start.with_weights(&Weights::new(), &self.checkpoint.best),
            _ => self.trainer.models(),
        }
    }

    /// Writes the models and the report. The trainer must be where the checkpoint is.
    fn publish(&mut self) -> Result<TrainingReport> {
        let Checkpoint { journal, log, .. } = &self.checkpoint;
        let (is_kernel, [training_samples, held_out_samples]) =
            (journal.settings.recipe == Recipe::Kernel, self.data.counts());
        let Sources { generator, discriminator, real } = self.job.sources.clone();
        let report = TrainingReport {
            generator,
            discriminator,
            real: real.unwrap_or_default(),
            samples: self.job.models.pair.generator.format.to_string(),
            training_samples,
            held_out_samples,
            settings: journal.settings.clone(),
            tensors: self.trainer.names(),
            steps: journal.steps,
            kept_step: if is_kernel { journal.kept_step } else { journal.steps },
            diverged_at: journal.diverged_at,
            seconds: journal.seconds,
            device: self.engine.device,
        };
        self.folder.save_models(&self.kept()?)?;
        self.folder.save_report(&report, log).map(|()| report)
    }

    /// Goes back to the last checkpoint from which a step has gone well.
    fn give_up(mut self, cause: impl std::fmt::Display) -> Result<TrainingReport> {
        let step = self.trainer.steps;
        let proven = self.saved.iter().rposition(|saved| saved.journal.steps + 1 < step);
        self.checkpoint = self.saved.swap_remove(proven.unwrap_or(0));
        self.checkpoint.journal.diverged_at = Some(step);
        let good = self.checkpoint.journal.steps;
        self.trainer.restore(good, &self.checkpoint.values)?;
        self.folder.begin(&self.checkpoint)?;
        self.publish()?;
        Err(invalid!(
            "{cause} at step {step}, so training stopped. The folder keeps step {good}. Run again with a smaller --rate to go on from there, or add --overwrite to start anew"
        ))
    }
}
