//! `refine` and `refine demo`.

use std::{f32::consts::SQRT_2, path::PathBuf};

use super::{
    Outcome,
    args::{MachineArgs, MethodArgs, ModelArgs, batch_size, given, overwrite, requires_pair},
    say,
};
use crate::{
    Progress, Result,
    data::Seeds,
    flow::{Real, Starts},
    gan::Pair,
    graph::Engine,
    job::{self, Job, Sources},
};

const DEFAULT_SEEDS: &str = "0-63";

#[derive(clap::Args)]
#[command(mut_args = requires_pair)]
pub(super) struct Args {
    #[command(flatten)]
    models: ModelArgs,
    /// Real samples: a folder, zip, npy, npz, or a saved reference
    #[arg(long, value_name = "PATH", help_heading = "Models")]
    real: Option<PathBuf>,
    #[command(flatten)]
    common: DemoArgs,
}

/// Everything but the models.
#[derive(clap::Args)]
#[command(next_help_heading = "Samples")]
pub(super) struct DemoArgs {
    /// The folder for the images, latents and report
    #[arg(long, value_name = "DIR", required = true)]
    out: Option<PathBuf>,
    /// Replace files that are already there
    #[arg(long)]
    overwrite: bool,
    /// A list like 0-63,85, or a file of seeds [default: 0-63]
    #[arg(long, value_name = "LIST|FILE")]
    seeds: Option<String>,
    /// Start from these latents: an npy, or an npz with `z`
    #[arg(long, value_name = "FILE")]
    latents: Option<PathBuf>,
    #[command(flatten)]
    method: MethodArgs,
    #[command(flatten)]
    machine: MachineArgs,
    /// Samples that run at once [default: from the models' size]
    #[arg(long, value_name = "N", value_parser = batch_size())]
    batch: Option<usize>,
}

pub(super) fn run(args: Args, progress: Progress) -> Result<Outcome> {
    let real = args.real.as_deref().map(Real::open).transpose()?;
    let engine = args.common.machine.engine()?;
    let name = |path: &Option<PathBuf>| path.as_ref().map(|path| path.display().to_string());
    let sources = Sources {
        generator: name(&args.models.generator).unwrap_or_default(),
        discriminator: name(&args.models.discriminator).unwrap_or_default(),
        real: name(&args.real),
    };
    refine(&args.models.pair()?, real.as_ref(), sources, &args.common, &engine, progress)
}

pub(super) fn demo(args: DemoArgs, progress: Progress) -> Result<Outcome> {
    let engine = args.machine.engine()?;
    let (pair, real, sources) = job::demo::load()?;
    refine(&pair, Some(&real), sources, &args, &engine, progress)
}

fn refine(
    pair: &Pair,
    real: Option<&Real>,
    sources: Sources,
    args: &DemoArgs,
    engine: &Engine,
    progress: Progress,
) -> Result<Outcome> {
    let seeds = args.seeds.as_deref().map(Seeds::from_argument).transpose().map_err(|error| error.about("--seeds"))?;
    let starts = match &args.latents {
        Some(path) => Starts::from_file(path, seeds, &pair.generator)?,
        None => Starts::from_seeds(seeds.map_or_else(|| DEFAULT_SEEDS.parse(), Ok)?),
    };
    let (out, settings) = (given(&args.out, "--out")?, args.method.settings(args.batch)?);
    tracing::info!("samples: {}", pair.generator.format);
    let job = Job { pair, real, starts: &starts, settings: &settings, sources };
    let report = job.run(engine, out, overwrite(args.overwrite), progress)?;

    if report.plan.method == "lift" && real.is_none() {
        tracing::info!("without --real, only low scores were lifted; real samples usually gain more");
    }
    if !report.failed_seeds.is_empty() {
        let count = report.failed_seeds.len();
        tracing::warn!(
            "{count} seeds turned NaN and keep their original samples; the report lists them. Try a smaller --step-size"
        );
    }
    // Two unrelated latents lie this far apart.
    if report.distance > f64::from(SQRT_2 * report.prior.deviation()) {
        tracing::warn!(
            "the latents moved further than to fresh ones, so the flow has diverged. Use a much smaller --step-size"
        );
    }
    let (count, steps) = (report.count, report.plan.step_sizes.len());
    let how = match steps {
        0 => "unrefined".into(),
        _ => format!("{}, {steps} step{}, latents moved {:.3} RMS", report.plan.method, plural(steps), report.distance),
    };
    say(format_args!("{count} sample{} in {} ({how})", plural(count), out.display()))?;
    say(format_args!("report: {}", out.join("report.html").display()))?;
    Ok(Outcome::Done)
}

fn plural(count: usize) -> &'static str {
    if count == 1 { "" } else { "s" }
}
