//! `refine eval` and `refine stats`.

use std::path::PathBuf;

use super::{
    Outcome,
    args::{MachineArgs, MethodArgs, ModelArgs, OutFile, batch_size},
    gate::GateArgs,
    say,
};
use crate::{
    Progress, Result,
    data::{SampleSet, Seeds, is_same_file},
    error::ensure,
    flow::Starts,
    job::{Diversity, Evaluation, FeatureOptions, Subject},
    metrics::{Baseline, Contents, Lpips, NetworkChoice, Provenance, ResizeRule, Source, Statistics},
    report::ScoreReport,
};

const DEFAULT_SEEDS: &str = "0-4999";

const NEEDS_MODEL: [&str; 6] = ["prior", "range", "image_shape", "class", "feed", "move"];
const NEEDS_DISC: [&str; 10] =
    ["strength", "precision", "method", "divergence", "steps", "step_size", "noise", "group", "gradient", "grad_graph"];

/// An option that would have no effect is an error.
fn requires_models(arg: clap::Arg) -> clap::Arg {
    match arg.get_id().as_str() {
        id if NEEDS_MODEL.contains(&id) => arg.conflicts_with("set"),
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
    #[arg(required_unless_present_any = ["gen", "disc"])]
    set: Option<PathBuf>,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    features: FeatureArgs,
    /// Also measure diversity by LPIPS, with these weights from models/convert_lpips.py
    #[arg(long, value_name = "FILE", help_heading = "Features")]
    lpips: Option<PathBuf>,
    /// Samples that are N apart share their source, and are what LPIPS compares [default: the first --feed's rows, else 1]
    #[arg(long, value_name = "N", requires = "lpips", value_parser = clap::value_parser!(u32).range(1..), help_heading = "Features")]
    sources: Option<u32>,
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

#[derive(Clone, clap::Args)]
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
    fn options(&self) -> FeatureOptions {
        let Self { features, weights, resize, batch } = self.clone();
        FeatureOptions { network: features, weights, resize, batch }
    }
}

pub(super) fn run(args: Args, progress: Progress) -> Result<Outcome> {
    args.gate.check_reports()?;
    evaluate(&args, progress).or_else(|error| args.gate.report_error(&error).and(Err(error)))
}

fn evaluate(args: &Args, progress: Progress) -> Result<Outcome> {
    let (gate, baseline) = (&args.gate, args.gate.baseline()?);
    if args.real.as_ref().is_some_and(|real| is_same_file(real, &args.judged_against)) {
        tracing::warn!("refinement moves toward the very images that judge it, which flatters the score");
    }
    let (engine, sources) = (args.machine.engine()?, args.sources.map(|sources| sources as usize));
    let diversity = args.lpips.as_deref().map(Lpips::open).transpose()?.map(|lpips| Diversity { lpips, sources });
    let (real, set) = engine.install(|| (Source::open(&args.judged_against), args.set.as_deref().map(Source::open)));
    let real = real?;

    let seeds =
        Seeds::from_argument(args.seeds.as_deref().unwrap_or(DEFAULT_SEEDS)).map_err(|error| error.about("--seeds"))?;
    let (starts, settings) = (Starts::from_seeds(seeds), args.method.settings(None)?);
    let (pair, toward, generator);
    let subject = match (set, &args.models.discriminator) {
        (Some(set), _) => Subject::Set(set?),
        (None, Some(_)) => {
            (pair, toward) = args.models.diagnosed(args.real.as_deref(), &settings, &engine)?;
            Subject::Refined(&pair, &starts, toward.as_ref(), &settings)
        }
        (None, None) => {
            generator = args.models.generator_alone()?;
            Subject::Generator(&generator, &starts)
        }
    };
    let evaluation = Evaluation::new(real, subject, &args.features.options(), &engine, progress)?;
    let protocol = evaluation.protocol.clone();
    if let Some(baseline) = &baseline {
        baseline.check_protocol(&protocol, gate.ignored_keys())?;
    }

    let results = evaluation.run(diversity.as_ref(), progress)?;
    let checks = baseline.map(|baseline| baseline.compare(&results, gate.tolerance()));
    let checks = checks.transpose()?.unwrap_or_default();
    let report = ScoreReport { results: &results, protocol: &protocol, checks: &checks };
    say(if args.json { report.json()? } else { report.text() })?;
    gate.report(&report)?;
    if let Some(before) = &results.before
        && results.figures.fid > before.fid + 2.0 * before.fid_standard_error.unwrap_or_default()
    {
        tracing::warn!("refinement raised FID; try a smaller --step-size");
    }
    gate.record(Baseline::new(protocol, results))?;
    Ok(if checks.iter().all(|check| check.passed) { Outcome::Done } else { Outcome::GateFailed })
}

#[derive(clap::Args)]
pub(super) struct StatsArgs {
    /// The images: a folder, zip, npy or npz. Several sets, or saved statistics, are merged
    #[arg(required = true, value_name = "SET")]
    sets: Vec<PathBuf>,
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
    let (out, overwrite) = (&args.file.out, args.file.check(&args.sets)?);
    ensure!(SampleSet::extension(out) == "npz", "statistics are an npz file; end --out in .npz");
    let engine = args.machine.engine()?;
    let sources = engine.install(|| args.sets.iter().map(|set| Source::open(set)).collect::<Result<Vec<_>>>())?;
    let recipe = sources.iter().find_map(|source| Some(&source.saved()?.provenance.as_ref()?.recipe));
    let has_images = sources.iter().any(|source| source.saved().is_none());
    let embedder = has_images.then(|| args.features.options().embedder(recipe, &engine, progress)).transpose()?;
    let part = |source: Source| {
        Ok((source.path().display().to_string(), source.into_cached_statistics(embedder.as_ref(), progress)?))
    };
    let parts = sources.into_iter().map(part).collect::<Result<_>>()?;
    let statistics = engine.install(|| Statistics::merged(parts))?;
    engine.install(|| {
        statistics.save(out, overwrite, if args.fid_only { Contents::Moments } else { Contents::Everything })
    })?;
    if let Some(Provenance { count, recipe, .. }) = &statistics.provenance {
        say(format_args!("statistics of {count} images by {recipe}: {}", out.display()))?;
    }
    Ok(Outcome::Done)
}
