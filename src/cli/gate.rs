//! The options of `refine eval` that serve CI: the baseline, and the report files.

use std::{
    fs::{self, OpenOptions},
    io::{Read, Write},
    path::{Path, PathBuf},
};

use crate::{
    Error, Result,
    data::{Overwrite, check_writable, write_atomically},
    error::{FileContext, ensure},
    metrics::{Baseline, Tolerance},
    report::ScoreReport,
};

/// A default tolerance above this share of the FID gets a warning.
const COARSE_TOLERANCE: f64 = 0.05;

#[derive(clap::Args)]
#[command(next_help_heading = "Gate")]
pub(super) struct GateArgs {
    /// Exit with 1 if FID is worse than this file records
    #[arg(long, value_name = "FILE")]
    baseline: Option<PathBuf>,
    /// Record the baseline instead
    #[arg(long, requires = "baseline")]
    update_baseline: bool,
    /// How far FID may rise: points like 0.5, or a share like 2% [default: from the measured noise]
    #[arg(long, value_name = "X|X%", requires = "baseline", conflicts_with = "update_baseline")]
    tolerance: Option<Tolerance>,
    /// Accept other seeds than the baseline's, if there are as many
    #[arg(long, requires = "baseline")]
    any_seeds: bool,
    /// Write JUnit XML
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    /// Append a Markdown summary, as $GITHUB_STEP_SUMMARY expects
    #[arg(long, value_name = "FILE")]
    summary: Option<PathBuf>,
}

impl GateArgs {
    /// The baseline to compare with. One that is to be recorded is checked now, before the long run.
    pub fn baseline(&self) -> Result<Option<Baseline>> {
        match &self.baseline {
            Some(path) if self.update_baseline => Baseline::check_replaceable(path).map(|()| None),
            path => path.as_deref().map(Baseline::load).transpose(),
        }
    }

    pub fn tolerance(&self) -> Tolerance {
        self.tolerance.unwrap_or_default()
    }

    pub fn ignored_keys(&self) -> &'static [&'static str] {
        if self.any_seeds { &["seeds"] } else { &[] }
    }

    /// Saves the baseline, if that was asked for.
    pub fn record(&self, baseline: Baseline) -> Result<()> {
        let Some(path) = self.baseline.as_ref().filter(|_| self.update_baseline) else { return Ok(()) };
        baseline.save(path)?;
        tracing::info!("recorded the baseline in {}", path.display());
        describe_sensitivity(&baseline);
        Ok(())
    }

    /// Fails if a report would replace, or be added to, a file of another kind.
    pub fn check_reports(&self) -> Result<()> {
        if let Some(path) = &self.junit {
            check_writable(path, Overwrite::Replace)?;
            ensure!(
                begins_like(path, |start| start.starts_with(b"<?xml")),
                "{} exists and is not XML; choose another --junit",
                path.display()
            );
        }
        if let Some(path) = &self.summary {
            check_writable(path, Overwrite::Replace)?;
            let is_text =
                |start: &[u8]| !start.contains(&0) && !start.starts_with(b"{") && start.utf8_chunks().count() <= 1;
            ensure!(
                begins_like(path, is_text),
                "{} exists and is not Markdown; choose another --summary",
                path.display()
            );
        }
        Ok(())
    }

    pub fn report(&self, report: &ScoreReport) -> Result<()> {
        self.write(&report.junit()?, &report.markdown())
    }

    pub fn report_error(&self, error: &Error) -> Result<()> {
        self.write(&ScoreReport::junit_of_error(error)?, &ScoreReport::markdown_of_error(error))
    }

    fn write(&self, junit: &str, markdown: &str) -> Result<()> {
        if let Some(path) = &self.junit {
            write_atomically(path, Overwrite::Replace, |file| file.write_all(junit.as_bytes()))?;
        }
        if let Some(path) = &self.summary {
            path.parent().map(fs::create_dir_all).transpose().writing(path)?;
            let mut file = OpenOptions::new().append(true).create(true).open(path).writing(path)?;
            writeln!(file, "{markdown}").writing(path)?;
        }
        Ok(())
    }
}

fn describe_sensitivity(baseline: &Baseline) {
    match baseline.sensitivity() {
        None => tracing::warn!("statistics without features show no noise, so the gate will need --tolerance"),
        Some(share) if share > COARSE_TOLERANCE => {
            tracing::warn!(
                "the gate will let FID rise by up to about {:.1}%; more samples make it tighter",
                100.0 * share
            );
        }
        Some(share) => tracing::info!("the gate will let FID rise by up to about {:.1}%", 100.0 * share),
    }
}

/// Whether a file is absent, empty, or passes a test of its first bytes.
fn begins_like(path: &Path, test: impl Fn(&[u8]) -> bool) -> bool {
    let mut start = Vec::new();
    !path.is_file()
        || fs::File::open(path)
            .and_then(|file| file.take(256).read_to_end(&mut start))
            .is_ok_and(|read| read == 0 || test(&start))
}
