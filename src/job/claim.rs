//! Whose an output folder is: this job's to go on with, free, or another's.

use std::{
    fs::{self, File, TryLockError},
    path::{Path, PathBuf},
};

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::folder::{Folder, Part, SeedSet};
use crate::{
    Result,
    data::{Overwrite, Seeds, Stamped, check_apart, check_writable, clear_partials, in_use, remove_if_there},
    error::{FileContext, ensure},
    gan::SampleFormat,
    limit::read_text,
    report::{self, Report},
};

const FORMAT: &str = "refine-unfinished";
const VERSION: u32 = 1;
const SHARDS_LOCK: &str = ".shards.lock";

/// What a run makes. Its claim has these fields, and so has its report.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Order {
    /// A digest of all else that decides the samples.
    pub recipe: String,
    pub seeds: String,
    /// Their format, in words.
    pub samples: String,
}

/// A job's wish for a folder.
pub(super) struct Claim<'a> {
    pub folder: Folder,
    pub order: Order,
    pub seeds: &'a Seeds,
    pub format: SampleFormat,
    pub overwrite: Overwrite,
    pub inputs: Vec<&'a Path>,
}

/// A run that has left files in the folder.
struct Occupant {
    folder: Folder,
    order: Order,
    seeds: SeedSet,
    is_finished: bool,
}

/// What must go before the job can begin.
struct Clearance {
    pictures: SeedSet,
    /// They go after the pictures, and in order, so that a kill leaves none without its record.
    files: Vec<PathBuf>,
    /// Pictures that stay, though no run lists them.
    strays: SeedSet,
}

fn count(seeds: &SeedSet) -> usize {
    seeds.iter().map(|range| (range.end() - range.start()) as usize + 1).sum()
}

fn without(seeds: &SeedSet, others: &SeedSet) -> SeedSet {
    seeds.iter().flat_map(|range| others.gaps(range)).collect()
}

/// Whether a process holds a run's journal. `None` on a file system without locks.
fn is_running(run: &Folder) -> Option<bool> {
    match File::open(run.file(Part::Journal)).map(|journal| journal.try_lock_shared()) {
        Ok(Err(TryLockError::WouldBlock)) => Some(true),
        Ok(Err(TryLockError::Error(_))) => None,
        _ => Some(false),
    }
}

impl Occupant {
    /// `None` if the files are not ours, or are damaged.
    fn read(folder: Folder) -> Result<Option<Self>> {
        let order = |part, format, version| match read_text(&folder.file(part), report::MAX_BYTES) {
            Ok(text) => match Stamped::<Order>::parse(&text, format, version, &folder.file(part)) {
                Err(newer @ crate::Error::Unsupported(_)) => Err(newer),
                parsed => Ok(parsed.ok().flatten()),
            },
            Err(_) => Ok(None),
        };
        let unfinished = order(Part::Claim, FORMAT, VERSION)?;
        let is_finished = folder.file(Part::Report).exists();
        let order = unfinished.or(order(Part::Report, report::FORMAT, report::VERSION)?);
        Ok(order.and_then(|order| {
            Some(Self { seeds: order.seeds.parse::<Seeds>().ok()?.to_set(), order, folder, is_finished })
        }))
    }
}

impl Claim<'_> {
    /// Fails now if the folder would be refused. Returns the report if this very job was finished there, and stays.
    pub fn check(&self) -> Result<Option<Report>> {
        let _alone = self.alone();
        self.clearance()?;
        Ok(Report::load(&self.folder.file(Part::Report)).ok().filter(|_| self.overwrite == Overwrite::Refuse))
    }

    /// Whether nothing is missing, and nothing left to clear away.
    pub fn is_whole(&self) -> bool {
        Part::results(self.format).all(|part| self.folder.file(part).exists())
            && !self.folder.file(Part::Claim).exists()
            && (self.format.range().is_none() || self.seeds.iter().all(|seed| self.folder.has_picture(seed)))
    }

    /// Makes the folder this job's for as long as the journal that is returned stays open.
    pub fn take(&self) -> Result<File> {
        let Self { folder, .. } = self;
        fs::create_dir_all(&folder.path).writing(&folder.path)?;
        let _alone = self.alone();
        let Clearance { pictures, files, strays } = self.clearance()?;
        if let count @ 1.. = count(&pictures) {
            tracing::info!("removing {count} earlier images from {}", folder.path.display());
        }
        let pictures = pictures.into_iter().flatten().map(|seed| folder.picture(seed));
        pictures.chain(files).try_for_each(|file| remove_if_there(&file))?;
        if let count @ 1.. = count(&strays) {
            tracing::warn!(
                "{} keeps {count} images of other seeds, which this run does not list",
                folder.path.display()
            );
        }
        self.tidy()?;
        if folder.file(Part::Claim).exists() {
            tracing::info!("going on with the unfinished run in {}", folder.path.display());
        }
        folder.save(Part::Claim, Overwrite::Replace, |file| Stamped::new(FORMAT, VERSION, &self.order).write(file))?;
        let path = folder.file(Part::Journal);
        let journal = File::options().read(true).write(true).create(true).truncate(false).open(&path).writing(&path)?;
        journal.lock().ok();
        Ok(journal)
    }

    /// After the report is saved.
    pub fn release(&self, journal: File) -> Result<()> {
        let _alone = self.alone();
        drop(journal);
        [Part::Journal, Part::Claim].into_iter().try_for_each(|part| remove_if_there(&self.folder.file(part)))?;
        self.tidy()
    }

    /// Runs that start together take turns at looking and claiming, where there are locks.
    fn alone(&self) -> Vec<File> {
        // Between the nodes of a cluster, only the lock on a file holds.
        let shared = self.folder.is_shard().then(|| File::create(self.folder.path.join(SHARDS_LOCK)));
        [File::open(&self.folder.path)].into_iter().chain(shared).flatten().filter(|file| file.lock().is_ok()).collect()
    }

    /// A half-written file may be that of another shard.
    fn tidy(&self) -> Result<()> {
        let (_, runs) = self.folder.contents()?;
        if runs.iter().all(|run| is_running(run) == Some(false)) { clear_partials(&self.folder.path) } else { Ok(()) }
    }

    fn clearance(&self) -> Result<Clearance> {
        let (Self { folder, order, overwrite, .. }, wanted) = (self, self.seeds.to_set());
        let ((present, runs), shown) = (folder.contents()?, folder.path.display());
        let mut clearance = Clearance { pictures: SeedSet::new(), files: Vec::new(), strays: present.clone() };
        let mut is_continued = false;
        for run in runs.into_iter().map(Occupant::read).flatten_ok() {
            let Occupant { folder: theirs, order: other, seeds, is_finished } = run?;
            let (has_other_recipe, is_same_shard) = (other.recipe != order.recipe, theirs == *folder);
            let is_apart = !has_other_recipe && !is_same_shard && seeds.intersection(&wanted).next().is_none();
            if !is_apart && is_running(&theirs) == Some(true) {
                return Err(in_use(&folder.path));
            }
            let is_ours = is_same_shard && other == *order && (!is_finished || *overwrite == Overwrite::Refuse);
            is_continued |= is_ours;
            let has_vectors = other.samples.starts_with(SampleFormat::VECTORS);
            if (is_apart || is_ours || has_other_recipe) && !has_vectors {
                clearance.strays = without(&clearance.strays, &seeds);
            }
            if is_apart || is_ours {
                continue;
            }
            // A claim is hidden, and so outlives `rm *`.
            let is_void = seeds.intersection(&present).next().is_none() && !theirs.file(Part::Latents).exists();
            ensure!(
                *overwrite == Overwrite::Replace || is_void && !is_finished,
                "{shown} holds a run with other {}. Choose another --out, or pass --overwrite to replace that run",
                if has_other_recipe { "models, real samples or settings" } else { "seeds or shards" }
            );
            if has_other_recipe && !has_vectors {
                clearance.pictures.extend(seeds.intersection(&present));
            }
            let parts = Part::ALL.into_iter().filter(|&part| has_vectors || part != Part::Vectors);
            let is_hidden = |part: &Part| matches!(part, Part::Journal | Part::Claim);
            let parts = parts.filter(|part| *overwrite == Overwrite::Replace || is_hidden(part));
            clearance.files.extend(parts.map(|part| theirs.file(part)));
        }

        let results = Part::results(self.format).map(|part| folder.file(part)).collect_vec();
        let touched = [&results[..], &clearance.files].concat();
        self.inputs.iter().try_for_each(|input| check_apart(&folder.path, &touched, input))?;
        results
            .iter()
            .try_for_each(|file| check_writable(file, if is_continued { Overwrite::Replace } else { *overwrite }))?;
        if is_continued {
            return Ok(clearance);
        }
        if let Some(first) = clearance.strays.first().filter(|_| self.format.range().is_some()) {
            ensure!(
                *overwrite == Overwrite::Replace,
                "{shown} holds images that no run there lists, like {}. Choose another --out, or pass --overwrite",
                folder.picture(*first.start()).display()
            );
            clearance.pictures.extend(clearance.strays.intersection(&wanted));
            clearance.strays = without(&clearance.strays, &wanted);
        }
        clearance.files.extend(results.into_iter().chain([Part::Journal, Part::Claim].map(|part| folder.file(part))));
        Ok(clearance)
    }
}
