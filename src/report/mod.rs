//! What a run did or found, in forms for programs and for people.

mod charts;
mod html;
mod scores;
mod toy;
mod training;

use std::{io, path::Path};

use serde::{Deserialize, Serialize};

pub use html::{Exhibit, Gallery, SeedPath};
pub use scores::ScoreReport;
pub use toy::ToyReport;
pub use training::{Grid, TrainingReport};

use crate::{
    Result,
    data::{Mending, Stamped},
    error::invalid,
    flow::Plan,
    gan::{Prior, Space},
    limit::read_text,
    runtime::Device,
};

pub(crate) const FORMAT: &str = "refine-report";
pub(crate) const VERSION: u32 = 1;
/// It lists the seeds.
pub(crate) const MAX_BYTES: u64 = 256 << 20;

/// The content of `report.json`. `docs/formats.md` describes each field.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Report {
    pub generator: String,
    pub discriminator: String,
    pub real: Option<String>,
    /// How generated pictures differ from the real ones, which were converted to match.
    pub real_conversion: Option<Mending>,
    /// A digest of all that decides a seed's sample.
    pub recipe: String,
    pub seeds: String,
    /// Those of all the job's shards.
    pub job_seeds: String,
    /// Those whose images an earlier run of this recipe left in the folder.
    pub earlier_seeds: String,
    pub count: usize,
    pub samples: String,
    pub prior: Prior,
    pub class: Option<u32>,
    pub trunc: f32,
    pub space: Space,
    /// The name and size of each tensor that moved in place of the latent.
    pub moved: Vec<(String, usize)>,
    /// The generator's random nodes, which were made constant.
    pub frozen_noise: usize,
    #[serde(flatten)]
    pub plan: Plan,
    pub gradient: String,
    pub device: Device,
    pub threads: usize,
    pub batch: usize,
    /// The mean over the seeds of the RMS of `z - z0`.
    pub distance: f64,
    pub score: Scores,
    /// Seeds that turned NaN or infinite, and keep their original sample.
    pub failed_seeds: Vec<u32>,
    pub seconds: Seconds,
}

/// The discriminator's mean score over the first seeds.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Scores {
    pub seeds: usize,
    pub before: f32,
    pub after: f32,
    pub real: Option<f32>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Seconds {
    pub calibration: f64,
    pub refinement: f64,
}

impl Scores {
    pub fn of(gallery: &Gallery) -> Self {
        let mean = |set: &Exhibit| set.scores.iter().sum::<f32>() / set.scores.len() as f32;
        let (before, after) = (mean(&gallery.original), mean(&gallery.refined));
        Self { seeds: gallery.seeds.len(), before, after, real: gallery.real.as_ref().map(mean) }
    }
}

impl Report {
    pub fn load(path: &Path) -> Result<Self> {
        let report = Stamped::parse(&read_text(path, MAX_BYTES)?, FORMAT, VERSION, path)?;
        report.ok_or_else(|| invalid!("{} is not a report, or is damaged", path.display()))
    }

    pub fn write_json(&self, to: impl io::Write) -> io::Result<()> {
        Stamped::new(FORMAT, VERSION, self).write(to)
    }
}

/// Fills a template that extends `page.html`.
fn page(template: &str, values: minijinja::Value, mut to: impl io::Write) -> io::Result<()> {
    let mut environment = minijinja::Environment::new();
    environment.add_template("page.html", include_str!("page.html")).map_err(io::Error::other)?;
    // The name's ending turns on HTML escaping.
    to.write_all(environment.render_named_str("report.html", template, values).map_err(io::Error::other)?.as_bytes())
}
