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

/// A run that has left files in the folder.
struct Occupant {
    folder: Folder,
    order: Order,
    seeds: SeedSet,
    earlier: SeedSet,
    is_finished: bool,
}

/// What must go before the job can begin.
#[derive(Default)]
struct Clearance {
    pictures: SeedSet,
    /// They go after the pictures, and in order, so that a kill leaves none without its record.
    files: Vec<PathBuf>,
    /// Pictures that stay: of this recipe, and of unknown origin.
    earlier: SeedSet,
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
        let Some(order) = order else { return Ok(None) };
        let [seeds, earlier] = [&order.seeds, &order.earlier_seeds]
            .map(|list| list.parse().map_or_else(|_| SeedSet::new(), |list: Seeds| list.to_set()));
        Ok(Some(Self { seeds, earlier, order, folder, is_finished }))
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
        [File::open(&self.folder.path)].into_iter().chain(shared).flatten().filter(|file| file.lock().is_ok()).collect()
    }

    /// A half-written file may be that of another shard.
    fn tidy(&self) -> Result<()> {
        let (_, runs) = self.folder.contents()?;
        if runs.iter().all(|run| is_running(run) == Some(false)) { clear_partials(&self.folder.path) } else { Ok(()) }
    }

    fn clearance(&self) -> Result<Clearance> {
        let (Self { folder, overwrite, .. }, wanted) = (self, self.seeds.to_set());
        let ((present, runs), shown) = (folder.contents()?, folder.path.display());
        let (mut clearance, mut is_continued) = (Clearance { strays: present.clone(), ..Clearance::default() }, false);
        for run in runs.into_iter().map(Occupant::read).flatten_ok() {
            is_continued |= self.meet(run?, &present, &mut clearance)?;
        }
        clearance.earlier = without(&clearance.earlier, &wanted);

        let results = Part::results(self.format).map(|part| folder.file(part)).collect_vec();
        let touched = [&results[..], &clearance.files].concat();
        self.inputs.iter().try_for_each(|input| check_apart(&folder.path, &touched, input))?;
        results.iter().try_for_each(|file| check_writable(file, Overwrite::Replace))?;
        if is_continued {
            return Ok(clearance);
        }
        clearance.strays = if self.format.range().is_some() { clearance.strays } else { SeedSet::new() };
        let stray = clearance.strays.first().map(|first| folder.picture(*first.start()));
        if let Some(file) = results.iter().chain(&stray).find(|file| file.symlink_metadata().is_ok()) {
            ensure!(
                *overwrite == Overwrite::Replace,
                "{shown} holds {}, and no readable report says what made it. Choose another --out, or pass --overwrite",
                file.display()
            );
        }
        clearance.pictures.extend(clearance.strays.intersection(&wanted));
        clearance.strays = without(&clearance.strays, &wanted);
        clearance.files.extend(results.into_iter().chain([Part::Journal, Part::Claim].map(|part| folder.file(part))));
        Ok(clearance)
    }

    /// Notes what becomes of a run's files, and returns whether this job goes on with it.
    fn meet(&self, run: Occupant, present: &SeedSet, clearance: &mut Clearance) -> Result<bool> {
        let (Occupant { folder, order, seeds, earlier, is_finished }, wanted) = (run, self.seeds.to_set());
        let (has_other_recipe, may_replace) = (order.recipe != self.order.recipe, self.overwrite == Overwrite::Replace);
        let is_same_job = !has_other_recipe && order.job_seeds == self.order.job_seeds;
        let is_other_shard = is_same_job && folder != self.folder && seeds.intersection(&wanted).next().is_none();
        if !is_other_shard && is_running(&folder) == Some(true) {
            return Err(in_use(&folder.path));
        }
        let has_vectors = order.samples.starts_with(SampleFormat::VECTORS);
        let pictures: SeedSet =
            if has_vectors { SeedSet::new() } else { (&seeds | &earlier).intersection(present).collect() };
        clearance.strays = without(&clearance.strays, &pictures);
        if is_other_shard {
            return Ok(false);
        }
        if is_same_job && folder == self.folder && !(is_finished && may_replace) {
            clearance.earlier.extend(pictures);
            return Ok(true);
        }
        // A claim is hidden, and so outlives `rm *`.
        let is_void = !is_finished && pictures.is_empty() && !folder.file(Part::Latents).exists();
        ensure!(
            may_replace || is_void,
            "{} holds a run with other {}. Choose another --out, or pass --overwrite to replace that run",
            folder.path.display(),
            if has_other_recipe { "models, real samples or settings" } else { "seeds or shards" }
        );
        let kept = if has_other_recipe { SeedSet::new() } else { without(&pictures, &wanted) };
        clearance.pictures.extend(without(&pictures, &kept));
        clearance.earlier.extend(kept);
        let goes = |part: &Part| match part {
            Part::Journal | Part::Claim => true,
            Part::Vectors => may_replace && has_vectors,
            _ => may_replace,
        };
        clearance.files.extend(Part::ALL.into_iter().filter(goes).map(|part| folder.file(part)));
        Ok(false)
    }
}
