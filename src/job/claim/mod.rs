//! Makes an output folder one job's, until its report says so.

mod clearance;

use std::{
    fs::{self, File, TryLockError},
    path::Path,
};

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::folder::{Folder, Part, SeedSet};
use crate::{
    Result,
    data::{Overwrite, Seeds, Stamped, clear_partials, remove_if_there},
    error::FileContext,
    gan::SampleFormat,
    report::Report,
};
use clearance::Clearance;

const FORMAT: &str = "refine-unfinished";
const VERSION: u32 = 1;
const SHARDS_LOCK: &str = ".shards.lock";

/// What a run makes. Its claim has these fields, and so has its report.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Order {
    /// A digest of all else that decides the samples.
    pub recipe: String,
    pub seeds: String,
    /// Those of all the job's shards.
    pub job_seeds: String,
    /// Those whose pictures an earlier run of this recipe left.
    pub earlier_seeds: String,
    /// The format of the samples, in words.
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

fn count(seeds: &SeedSet) -> usize {
    seeds.iter().map(|range| (range.end() - range.start()) as usize + 1).sum()
}

/// Whether a process holds a run's journal. `None` on a file system without locks.
fn is_running(run: &Folder) -> Option<bool> {
    match File::open(run.file(Part::Journal)).map(|journal| journal.try_lock_shared()) {
        Ok(Err(TryLockError::WouldBlock)) => Some(true),
        Ok(Err(TryLockError::Error(_))) => None,
        _ => Some(false),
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
        self.folder.has_results(self.format)
            && !self.folder.file(Part::Claim).exists()
            && (self.format.range().is_none() || self.folder.has_pictures(self.format, self.seeds.iter()))
    }

    /// Makes the folder this job's for as long as the journal that is returned stays open.
    pub fn take(&self) -> Result<(File, Order)> {
        let Self { folder, .. } = self;
        fs::create_dir_all(&folder.path).writing(&folder.path)?;
        let _alone = self.alone();
        let Clearance { pictures, files, earlier, strays } = self.clearance()?;
        if let count @ 1.. = count(&pictures) {
            tracing::info!("removing {count} earlier images from {}", folder.path.display());
        }
        let pictures = pictures.into_iter().flatten().map(|seed| folder.picture(seed));
        pictures.chain(files).try_for_each(|file| remove_if_there(&file))?;
        for (kept, kind) in [(&earlier, "other seeds"), (&strays, "unknown origin, perhaps other models")] {
            if let count @ 1.. = count(kept) {
                tracing::warn!("{} also keeps {count} images of {kind}", folder.path.display());
            }
        }
        self.tidy()?;
        if folder.file(Part::Claim).exists() {
            tracing::info!("going on with the unfinished run in {}", folder.path.display());
        }
        let earlier = Seeds::from_ranges(earlier.into_iter().collect());
        let order = Order { earlier_seeds: earlier.iter().join(""), ..self.order.clone() };
        folder.save(Part::Claim, Overwrite::Replace, |file| Stamped::new(FORMAT, VERSION, &order).write(file))?;
        let path = folder.file(Part::Journal);
        let journal = File::options().read(true).write(true).create(true).truncate(false).open(&path).writing(&path)?;
        journal.lock().ok();
        Ok((journal, order))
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
        let waited_for = |file: &File| {
            let Err(TryLockError::WouldBlock) = file.try_lock() else { return true };
            tracing::info!("waiting for another process to unlock {}", self.folder.path.display());
            file.lock().is_ok()
        };
        [File::open(&self.folder.path)].into_iter().chain(shared).flatten().filter(waited_for).collect()
    }

    /// A half-written file may be that of another shard.
    fn tidy(&self) -> Result<()> {
        let (_, runs) = self.folder.contents()?;
        if runs.iter().all(|run| is_running(run) == Some(false)) { clear_partials(&self.folder.path) } else { Ok(()) }
    }
}
