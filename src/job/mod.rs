//! Whole jobs, as the commands do them: refining into a folder, saving a scan, evaluating and training.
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

mod claim;
pub mod demo;
mod diversity;
mod evaluation;
mod folder;
mod journal;
mod ledger;
mod refining;
mod scan;
mod tally;
mod training;

pub use diversity::Diversity;
pub use evaluation::{Evaluation, FeatureOptions, Subject};
pub use folder::report_path;
pub use refining::Job;
pub use scan::ScanFiles;
pub use training::Training;

/// How the report names the inputs.
#[derive(Clone, Debug, Default)]
pub struct Sources {
    pub generator: String,
    pub discriminator: String,
    pub real: Option<String>,
}
