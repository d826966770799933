//! Decides what becomes of the files that other runs left in a folder.

use std::path::PathBuf;

use itertools::Itertools;

use super::{Claim, FORMAT, Order, VERSION, is_running};
use crate::{
    Error, Result,
    data::{Overwrite, Seeds, Stamped, check_apart, check_writable, in_use},
    error::ensure,
    gan::SampleFormat,
    job::folder::{Folder, Part, SeedSet},
    limit::read_text,
    report,
};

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
pub(super) struct Clearance {
    pub pictures: SeedSet,
    /// They go after the pictures, and in order, so that a kill leaves none without its record.
    pub files: Vec<PathBuf>,
    /// Pictures that stay: of this recipe, and of unknown origin.
    pub earlier: SeedSet,
    pub strays: SeedSet,
}

fn without(seeds: &SeedSet, others: &SeedSet) -> SeedSet {
    seeds.iter().flat_map(|range| others.gaps(range)).collect()
}

impl Occupant {
    /// `None` if the files are not ours, or are damaged.
    fn read(folder: Folder) -> Result<Option<Self>> {
        let order = |part, format, version| match read_text(&folder.file(part), report::MAX_BYTES) {
            Ok(text) => match Stamped::<Order>::parse(&text, format, version, &folder.file(part)) {
                Err(newer @ Error::Unsupported(_)) => Err(newer),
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
    pub(super) fn clearance(&self) -> Result<Clearance> {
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
        let is_void = !is_finished && !has_vectors && pictures.is_empty() && !folder.file(Part::Latents).exists();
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
