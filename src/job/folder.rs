//! The files of an output folder.

use std::{
    fs,
    path::{Path, PathBuf},
};

use ndarray::Array2;

use crate::{
    Result,
    data::{Overwrite, Shard, check_apart, check_writable, write_atomically},
    error::FileContext,
    flow::Starts,
    gan::{Generator, SampleFormat},
    report::{Gallery, Report},
};

pub(super) const LATENTS: &str = "latents.npz";
pub(super) const VECTORS: &str = "samples.npy";
const REPORT_JSON: &str = "report.json";
const REPORT_HTML: &str = "report.html";

pub(super) struct Folder {
    pub path: PathBuf,
    pub overwrite: Overwrite,
    format: SampleFormat,
    shard: Option<Shard>,
}

fn picture_name(seed: u32) -> String {
    format!("seed{seed:04}.png")
}

/// Shards share a folder, so each has its own name for the files of a whole run.
fn sharded(folder: &Path, name: &str, shard: Option<Shard>) -> PathBuf {
    folder.join(shard.map_or_else(|| name.into(), |shard| name.replace('.', &format!("-{shard}."))))
}

/// Where a run leaves the report for people.
pub fn report_path(folder: &Path, shard: Option<Shard>) -> PathBuf {
    sharded(folder, REPORT_HTML, shard)
}

impl Folder {
    /// Fails now if any file of the run would be refused.
    pub fn check(path: &Path, overwrite: Overwrite, starts: &Starts, generator: &Generator) -> Result<Self> {
        let folder = Self {
            path: path.into(),
            overwrite,
            format: generator.format,
            shard: starts.shard.map(|(shard, _)| shard),
        };
        for name in [LATENTS, REPORT_JSON, REPORT_HTML].into_iter().chain(folder.has_vectors().then_some(VECTORS)) {
            check_writable(&folder.file(name), overwrite)?;
        }
        if !path.exists() || folder.has_vectors() {
            return Ok(folder);
        }
        let (wanted, mut others) = (starts.seeds.to_set(), 0);
        for entry in fs::read_dir(path).writing(path)? {
            let name = entry.writing(path)?.file_name().to_string_lossy().into_owned();
            match name.strip_prefix("seed").and_then(|rest| rest.strip_suffix(".png")?.parse().ok()) {
                Some(seed) if wanted.contains(&seed) => check_writable(&path.join(picture_name(seed)), overwrite)?,
                Some(_) => others += 1,
                None => {}
            }
        }
        if others > 0 && folder.shard.is_none() {
            tracing::warn!(
                "{} keeps {others} images of other seeds, which this run's {LATENTS} and report will not list",
                path.display()
            );
        }
        Ok(folder)
    }

    pub fn file(&self, name: &str) -> PathBuf {
        sharded(&self.path, name, self.shard)
    }

    /// Fails if the run would replace one of its own inputs, or add to the real samples.
    pub fn check_apart_from(&self, input: &Path) -> Result<()> {
        check_apart(&self.path, &[LATENTS, VECTORS].map(|name| self.file(name)), input)
    }

    /// Writes samples that are pictures, and hands back those that are not.
    pub fn save_pictures(&self, seeds: &[u32], samples: Array2<f32>) -> Result<Option<Array2<f32>>> {
        for (&seed, sample) in seeds.iter().zip(samples.rows()) {
            let Some(picture) = self.format.to_picture(sample) else { return Ok(Some(samples)) };
            write_atomically(&self.path.join(picture_name(seed)), self.overwrite, |file| picture.write_png(file))?;
        }
        Ok(None)
    }

    /// The JSON comes last, so that it marks a finished run.
    pub fn save_report(&self, report: &Report, gallery: &Gallery) -> Result<()> {
        write_atomically(&self.file(REPORT_HTML), self.overwrite, |file| report.write_html(gallery, file))?;
        write_atomically(&self.file(REPORT_JSON), self.overwrite, |file| report.write_json(file))
    }

    pub fn has_vectors(&self) -> bool {
        matches!(self.format, SampleFormat::Vectors { .. })
    }
}
