//! The files of an output folder.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use ndarray::Array2;

use crate::{
    Result,
    data::{Overwrite, Shard, write_atomically},
    error::FileContext,
    gan::SampleFormat,
};

pub(super) type SeedSet = rangemap::RangeInclusiveSet<u32>;

/// A file that a run has one of.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Part {
    Latents,
    Vectors,
    Page,
    Journal,
    /// Says whose the folder is, until the report does.
    Claim,
    /// It comes last, so that it marks a finished run.
    Report,
}

/// Shards share a folder, so each has a suffix for the names of its parts.
#[derive(Clone, PartialEq, Eq)]
pub(super) struct Folder {
    pub path: PathBuf,
    suffix: String,
}

impl Part {
    /// Those that say whose the others are come last.
    pub const ALL: [Self; 6] = [Self::Latents, Self::Vectors, Self::Page, Self::Journal, Self::Claim, Self::Report];

    fn name(self) -> [&'static str; 2] {
        match self {
            Self::Latents => ["latents", ".npz"],
            Self::Vectors => ["samples", ".npy"],
            Self::Page => ["report", ".html"],
            Self::Journal => [".unfinished", ".bin"],
            Self::Claim => [".unfinished", ".json"],
            Self::Report => ["report", ".json"],
        }
    }

    /// Those that a finished run leaves.
    pub fn results(format: SampleFormat) -> impl Iterator<Item = Self> {
        [Self::Latents, Self::Page, Self::Report].into_iter().chain(format.range().is_none().then_some(Self::Vectors))
    }
}

/// Where a run leaves the report for people.
pub fn report_path(folder: &Path, shard: Option<Shard>) -> PathBuf {
    Folder::new(folder, shard).file(Part::Page)
}

fn picture_name(seed: u32) -> String {
    format!("seed{seed:04}.png")
}

fn is_shard(suffix: &str) -> bool {
    suffix.strip_prefix('-').is_some_and(|shard| shard.replace("of", "/").parse::<Shard>().is_ok())
}

impl Folder {
    pub fn new(path: &Path, shard: Option<Shard>) -> Self {
        Self { path: path.into(), suffix: shard.map(|shard| format!("-{shard}")).unwrap_or_default() }
    }

    pub fn file(&self, part: Part) -> PathBuf {
        self.path.join(part.name().join(&self.suffix))
    }

    pub fn is_shard(&self) -> bool {
        !self.suffix.is_empty()
    }

    pub fn picture(&self, seed: u32) -> PathBuf {
        self.path.join(picture_name(seed))
    }

    /// The seeds that have a picture here, and the folder as each run sees it that has a claim or a report.
    pub fn contents(&self) -> Result<(SeedSet, Vec<Self>)> {
        let (mut seeds, mut runs) = (SeedSet::new(), Vec::new());
        let entries = self.path.is_dir().then(|| fs::read_dir(&self.path)).transpose().writing(&self.path)?;
        for entry in entries.into_iter().flatten() {
            let name = entry.writing(&self.path)?.file_name().to_string_lossy().into_owned();
            let between = |[start, end]: [&str; 2]| name.strip_prefix(start)?.strip_suffix(end);
            let seed = between(["seed", ".png"]).and_then(|seed| seed.parse().ok());
            seeds.extend(seed.filter(|&seed| picture_name(seed) == name).map(|seed| seed..=seed));
            let suffix = between(Part::Claim.name()).or(between(Part::Report.name()));
            let suffix = suffix.filter(|suffix| suffix.is_empty() || is_shard(suffix));
            let run = suffix.map(|suffix| Self { path: self.path.clone(), suffix: suffix.into() });
            runs.extend(run.filter(|run| !runs.contains(run)));
        }
        Ok((seeds, runs))
    }

    /// A power cut can leave an empty one.
    pub fn has_picture(&self, seed: u32) -> bool {
        self.picture(seed).metadata().is_ok_and(|file| file.len() > 0)
    }

    /// Never so for samples that are no pictures.
    pub fn has_pictures(&self, format: SampleFormat, seeds: impl IntoIterator<Item = u32>) -> bool {
        format.range().is_some() && seeds.into_iter().all(|seed| self.has_picture(seed))
    }

    pub fn has_results(&self, format: SampleFormat) -> bool {
        Part::results(format).all(|part| self.file(part).exists())
    }

    /// Writes the `wanted` samples if they are pictures, and hands all back if they are not.
    pub fn save_pictures(
        &self,
        format: SampleFormat,
        seeds: &[u32],
        samples: Array2<f32>,
        wanted: impl Fn(u32) -> bool,
    ) -> Result<Option<Array2<f32>>> {
        for (&seed, sample) in seeds.iter().zip(samples.rows()) {
            let Some(picture) = format.to_picture(sample) else { return Ok(Some(samples)) };
            if wanted(seed) {
                write_atomically(&self.picture(seed), Overwrite::Replace, |file| picture.write_png(file))?;
            }
        }
        Ok(None)
    }

    /// With [`Overwrite::Refuse`], a part that is there stays.
    pub fn save(
        &self,
        part: Part,
        overwrite: Overwrite,
        fill: impl FnOnce(&mut io::BufWriter<&fs::File>) -> io::Result<()>,
    ) -> Result<()> {
        let path = self.file(part);
        if overwrite == Overwrite::Refuse && path.exists() { Ok(()) } else { write_atomically(&path, overwrite, fill) }
    }
}
