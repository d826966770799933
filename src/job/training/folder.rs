//! The files of a training run.

use std::{
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
};

use itertools::Itertools;
use ndarray::Array2;

use crate::{
    Result,
    data::{
        FolderLock, NpyArray, Overwrite, Stamped, check_apart, check_writable, clear_partials, grid, remove_if_there,
        write_atomically, write_npy,
    },
    error::FileContext,
    gan::SampleFormat,
    report::{Grid, TrainingReport},
    train::{Checkpoint, Entry, Models},
};

const GENERATOR: &str = "g.onnx";
const DISCRIMINATOR: &str = "d.onnx";
const CHECKPOINT: &str = "checkpoint.npz";
const LOG: &str = "log.jsonl";
const REPORT_JSON: &str = "training.json";
const REPORT_HTML: &str = "report.html";
const GRIDS: &str = "samples";

const LOG_FORMAT: &str = "refine-training-log";
const LOG_VERSION: u32 = 1;
const SHOWN_GRIDS: usize = 10;

pub(super) struct Folder {
    path: PathBuf,
    /// A run that trains no generator leaves any file of that name alone.
    has_generator: bool,
    /// Held from the first write on.
    lock: Option<FolderLock>,
}

fn results(has_generator: bool) -> impl Iterator<Item = &'static str> {
    has_generator.then_some(GENERATOR).into_iter().chain([DISCRIMINATOR, REPORT_JSON, REPORT_HTML])
}

fn write_line(mut to: impl Write, entry: &Entry) -> io::Result<()> {
    to.write_all((serde_json::to_string(&Stamped::new(LOG_FORMAT, LOG_VERSION, entry))? + "\n").as_bytes())
}

impl Folder {
    /// With its checkpoint, if it has one. Fails now if a file of the run would be refused.
    pub fn open<'a>(
        path: &Path,
        overwrite: Overwrite,
        has_generator: bool,
        mut inputs: impl Iterator<Item = &'a Path>,
    ) -> Result<(Self, Option<Checkpoint>)> {
        let files = results(has_generator).chain([CHECKPOINT, LOG]).map(|name| path.join(name)).collect_vec();
        inputs.try_for_each(|input| check_apart(path, &files, input))?;
        let lock = path.is_dir().then(|| FolderLock::take(path)).transpose()?;
        let has_checkpoint = path.join(CHECKPOINT).exists();
        files
            .iter()
            .try_for_each(|file| check_writable(file, if has_checkpoint { Overwrite::Replace } else { overwrite }))?;
        let stored = match has_checkpoint.then(|| Checkpoint::open(&path.join(CHECKPOINT))).transpose() {
            Err(_) if overwrite == Overwrite::Replace => None,
            stored => stored.map_err(|error| error.map_message(|cause| format!("{cause}. --overwrite starts anew")))?,
        };
        Ok((Self { path: path.into(), has_generator, lock }, stored))
    }

    /// Leaves only what belongs to the checkpoint, which comes first, so that the folder is known as this run's.
    pub fn begin(&mut self, checkpoint: &Checkpoint) -> Result<()> {
        if self.lock.is_none() {
            self.lock = Some(FolderLock::take(&self.path)?);
        }
        clear_partials(&self.path.join(GRIDS))?;
        self.save_checkpoint(checkpoint)?;
        let is_stale = |file: &PathBuf| {
            let name = file.file_name().unwrap_or_default().to_string_lossy();
            let step =
                name.strip_prefix("step").and_then(|rest| rest.strip_suffix(".png").or(rest.strip_suffix(".npy")));
            step.and_then(|step| step.parse().ok()) > Some(checkpoint.journal.steps)
        };
        let grids = fs::read_dir(self.path.join(GRIDS)).into_iter().flatten().flatten().map(|entry| entry.path());
        let results = results(self.has_generator).map(|name| self.path.join(name));
        let results = results.filter(|_| checkpoint.journal.steps == 0);
        grids.filter(is_stale).chain(results).try_for_each(|file| remove_if_there(&file))?;
        self.write(LOG, |file| checkpoint.log.iter().try_for_each(|entry| write_line(&mut *file, entry)))
    }

    fn write(&self, name: &str, fill: impl FnOnce(&mut io::BufWriter<&File>) -> io::Result<()>) -> Result<()> {
        write_atomically(&self.path.join(name), Overwrite::Replace, fill)
    }

    pub fn log(&self, entry: &Entry) -> Result<()> {
        let path = self.path.join(LOG);
        File::options().append(true).open(&path).and_then(|file| write_line(file, entry)).writing(&path)
    }

    pub fn save_checkpoint(&self, checkpoint: &Checkpoint) -> Result<()> {
        checkpoint.save(&self.path.join(CHECKPOINT))
    }

    /// Returns the file's name from the folder.
    pub fn save_grid(&self, step: usize, format: SampleFormat, samples: Array2<f32>) -> Result<String> {
        let picture = grid(&samples.rows().into_iter().filter_map(|sample| format.to_picture(sample)).collect_vec());
        let name = format!("{GRIDS}/step{step:06}.{}", if picture.is_some() { "png" } else { "npy" });
        self.write(&name, |file| match picture {
            Some(picture) => picture.write_png(file),
            None => write_npy(samples.view().into_dyn(), file),
        })?;
        Ok(name)
    }

    pub fn save_models(&self, models: &Models) -> Result<()> {
        let files = [(DISCRIMINATOR, &models.discriminator)]
            .into_iter()
            .chain(self.has_generator.then_some((GENERATOR, &models.generator)));
        for (name, model) in files {
            let bytes = model.to_bytes_as_declared()?;
            self.write(name, |file| file.write_all(&bytes))?;
        }
        Ok(())
    }

    /// Grids that the user has deleted are left out.
    pub fn save_report(&self, report: &TrainingReport, log: &[Entry]) -> Result<()> {
        let read = |entry: &Entry| {
            let path = self.path.join(GRIDS).join(Path::new(entry.samples.as_ref()?).file_name()?);
            let grid = match path.extension()? == "png" {
                true => Grid::Png(fs::read(path).ok()?),
                false => Grid::Vectors(NpyArray::open(&path).ok()?.read_matrix().ok()?),
            };
            Some((entry.step, grid))
        };
        let checks = log.iter().filter(|entry| entry.samples.is_some()).collect_vec();
        let shown = checks.iter().rev().step_by(checks.len().div_ceil(SHOWN_GRIDS).max(1)).rev();
        self.write(REPORT_HTML, |file| {
            report.write_html(log, &shown.filter_map(|entry| read(entry)).collect_vec(), file)
        })?;
        self.write(REPORT_JSON, |file| report.write_json(file))
    }
}
