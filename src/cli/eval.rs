//! `refine eval` and `refine stats`.

use std::{
    fs::{self, OpenOptions},
    io::{Read, Write},
    path::{Path, PathBuf},
};

use super::{
    Outcome,
    args::{MachineArgs, MethodArgs, ModelArgs, OutFile, batch_size, given},
    say,
};
use crate::{
    Progress, Result,
    data::{Overwrite, SampleSet, Seeds, check_writable, write_atomically},
    error::{FileContext, ensure},
    flow::{Real, Starts},
    gan::Generator,
    job::{Evaluation, FeatureOptions, Subject},
    metrics::{Baseline, Contents, NetworkChoice, ResizeRule, Source, Tolerance},
    report::ScoreReport,
};

const DEFAULT_SEEDS: &str = "0-4999";

/// A default tolerance above this share of the FID gets a warning.
const COARSE_TOLERANCE: f64 = 0.05;

const NEEDS_GEN: [&str; 3] = ["prior", "range", "class"];
const NEEDS_DISC: [&str; 8] =
    ["method", "divergence", "steps", "step_size", "noise", "group", "gradient", "grad_graph"];

/// An option that would have no effect is an error.
fn requires_models(arg: clap::Arg) -> clap::Arg {
    match arg.get_id().as_str() {
        id if NEEDS_GEN.contains(&id) => arg.requires("gen").conflicts_with("set"),
        id if NEEDS_DISC.contains(&id) => arg.requires("disc").conflicts_with("set"),
        "gen" | "disc" => arg.conflicts_with("set"),
        _ => arg,
    }
}

#[derive(clap::Args)]
#[command(mut_args = requires_models)]
pub(super) struct Args {
    /// The real images: a folder, zip, npy, npz, or saved statistics
    #[arg(value_name = "REAL")]
    judged_against: PathBuf,
    /// The images to score, in the same forms; or give --gen
    #[arg(required_unless_present = "gen")]
    set: Option<PathBuf>,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    features: FeatureArgs,
    #[command(flatten)]
    gate: GateArgs,
    #[command(flatten)]
    models: ModelArgs,
    /// With --gen: a list like 0-999, or a file of seeds [default: 0-4999]
    #[arg(long, value_name = "LIST|FILE", conflicts_with = "set")]
    seeds: Option<String>,
    /// With --disc: the real samples to refine toward. Keep them apart from REAL, which judges
    #[arg(long, value_name = "PATH", requires = "disc", conflicts_with = "set")]
    real: Option<PathBuf>,
    #[command(flatten)]
    method: MethodArgs,
    #[command(flatten)]
    machine: MachineArgs,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Features")]
struct FeatureArgs {
    /// inception-torchvision (the default), inception-2015, dinov2-small, or an ONNX file
    #[arg(long, value_name = "NETWORK")]
    features: Option<NetworkChoice>,
    /// The network's safetensors file, or a folder with model.safetensors [default: from the model hub]
    #[arg(long, value_name = "PATH")]
    weights: Option<PathBuf>,
    /// Whose way of resizing to follow [default: pytorch-fid]
    #[arg(long, value_enum, ignore_case = true, value_name = "RULE")]
    resize: Option<ResizeRule>,
    /// Images that run at once [default: 4, on a GPU 64]
    #[arg(long, value_name = "N", value_parser = batch_size())]
    batch: Option<usize>,
}

impl FeatureArgs {
    fn options(self) -> FeatureOptions {
        FeatureOptions { network: self.features, weights: self.weights, resize: self.resize, batch: self.batch }
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = "Gate")]
struct GateArgs {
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

pub(super) fn run(args: Args, progress: Progress) -> Result<Outcome> {
    let gate = &args.gate;
    let baseline = gate.prepare()?;
    let engine = args.machine.engine()?;
    let (real, set) = engine.install(|| (Source::open(&args.judged_against), args.set.as_deref().map(Source::open)));
    let real = real?;

    let seeds =
        Seeds::from_argument(args.seeds.as_deref().unwrap_or(DEFAULT_SEEDS)).map_err(|error| error.about("--seeds"))?;
    let (starts, settings) = (Starts::from_seeds(seeds), args.method.settings(None)?);
    let toward = args.real.as_deref().map(Real::open).transpose()?;
    let (pair, generator);
    let subject = match (set, &args.models.discriminator) {
        (Some(set), _) => Subject::Set(set?),
        (None, Some(_)) => {
            pair = args.models.pair()?;
            Subject::Refined(&pair, &starts, toward.as_ref(), &settings)
        }
        (None, None) => {
            generator = Generator::load(given(&args.models.generator, "--gen")?, &args.models.hints())?;
            Subject::Generator(&generator, &starts)
        }
    };
    let evaluation = Evaluation::new(real, subject, &args.features.options(), &engine, progress)?;
    let protocol = evaluation.protocol.clone();
    if let Some(baseline) = &baseline {
        baseline.check_protocol(&protocol, if gate.any_seeds { &["seeds"] } else { &[] })?;
    }

    let results = evaluation.run(progress)?;
    let checks = baseline.map(|baseline| baseline.compare(&results, gate.tolerance.unwrap_or_default()));
    let checks = checks.transpose()?.unwrap_or_default();
    let report = ScoreReport { results: &results, protocol: &protocol, checks: &checks };
    say(if args.json { report.json()? } else { report.text() })?;
    gate.write_reports(&report)?;
    if let Some(path) = gate.baseline.as_ref().filter(|_| gate.update_baseline) {
        let recorded = Baseline { protocol, results };
        recorded.save(path)?;
        tracing::info!("recorded the baseline in {}", path.display());
        describe_sensitivity(&recorded);
    }
    Ok(if checks.iter().all(|check| check.passed) { Outcome::Done } else { Outcome::GateFailed })
}

fn describe_sensitivity(baseline: &Baseline) {
    let checks = baseline.compare(&baseline.results, Tolerance::Noise).unwrap_or_default();
    match checks.iter().map(|check| check.tolerance / check.baseline).reduce(f64::max) {
        None => tracing::warn!("statistics without features show no noise, so the gate will need --tolerance"),
        Some(share) if share > COARSE_TOLERANCE => {
            tracing::warn!("the gate will let FID rise by about {:.1}%; more samples make it tighter", 100.0 * share);
        }
        Some(share) => tracing::info!("the gate will let FID rise by about {:.1}%", 100.0 * share),
    }
}

impl GateArgs {
    /// Checks every file before the long run, and returns the baseline to compare with.
    fn prepare(&self) -> Result<Option<Baseline>> {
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
        match &self.baseline {
            Some(path) if self.update_baseline => Baseline::check_replaceable(path).map(|()| None),
            path => path.as_deref().map(Baseline::load).transpose(),
        }
    }

    fn write_reports(&self, report: &ScoreReport) -> Result<()> {
        if let Some(path) = &self.junit {
            let xml = report.junit()?;
            write_atomically(path, Overwrite::Replace, |file| file.write_all(xml.as_bytes()))?;
        }
        if let Some(path) = &self.summary {
            path.parent().map(fs::create_dir_all).transpose().writing(path)?;
            let mut file = OpenOptions::new().append(true).create(true).open(path).writing(path)?;
            writeln!(file, "{}", report.markdown()).writing(path)?;
        }
        Ok(())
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

#[derive(clap::Args)]
pub(super) struct StatsArgs {
    /// The images: a folder, zip, npy or npz
    set: PathBuf,
    #[command(flatten)]
    file: OutFile,
    /// Leave out each image's features. FID needs only `mu` and `sigma`, but the other metrics need them
    #[arg(long)]
    fid_only: bool,
    #[command(flatten)]
    features: FeatureArgs,
    #[command(flatten)]
    machine: MachineArgs,
}

pub(super) fn stats(args: StatsArgs, progress: Progress) -> Result<Outcome> {
    let (out, overwrite) = (&args.file.out, args.file.check([&args.set])?);
    ensure!(SampleSet::extension(out) == "npz", "statistics are an npz file; end --out in .npz");
    let engine = args.machine.engine()?;
    let source = engine.install(|| Source::open(&args.set))?;
    ensure!(source.saved().is_none(), "{} holds statistics already; give the images", args.set.display());
    let (count, embedder) =
        (source.count().unwrap_or_default(), args.features.options().embedder(None, &engine, progress)?);
    let statistics = source.into_cached_statistics(Some(&embedder), progress)?;
    engine.install(|| {
        statistics.save(out, overwrite, if args.fid_only { Contents::Moments } else { Contents::Everything })
    })?;
    say(format_args!("statistics of {count} images by {}: {}", embedder.recipe(), out.display()))?;
    Ok(Outcome::Done)
}
