//! `refine` and `refine demo`.

use std::{f32::consts::SQRT_2, path::PathBuf};

use super::{
    Outcome,
    args::{MachineArgs, MethodArgs, ModelArgs, batch_size, given, overwrite, requires_pair},
    say,
};
use crate::{
    Progress, Result,
    data::{Seeds, Shard},
    flow::{FULL_PILOT, Method, Real, Settings, Starts},
    gan::Pair,
    graph::Engine,
    job::{self, Job, Sources},
    report::Report,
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
    /// Replace a run that is already there. Without this, the same command goes on where it stopped
    #[arg(long)]
    overwrite: bool,
    /// A list like 0-63,85, or a file of seeds [default: 0-63]
    #[arg(long, value_name = "LIST|FILE")]
    seeds: Option<String>,
    /// Start from these latents: an npy, or an npz with `z` or `w`, like projected_w.npz
    #[arg(long, value_name = "FILE")]
    latents: Option<PathBuf>,
    /// Do only this share of the seeds, counting from 0 or from 1. Shards may share a folder
    #[arg(long, value_name = "I/N")]
    shard: Option<Shard>,
    #[command(flatten)]
    method: MethodArgs,
    #[command(flatten)]
    machine: MachineArgs,
    /// Samples that run at once [default: from the models' size and the free memory]
    #[arg(long, value_name = "N", value_parser = batch_size())]
    batch: Option<usize>,
}

pub(super) fn run(args: Args, progress: Progress) -> Result<Outcome> {
    let (engine, settings) = (args.common.machine.engine()?, args.common.method.settings(args.common.batch)?);
    let (pair, real) = args.models.diagnosed(args.real.as_deref(), &settings, &engine)?;
    let sources = args.models.sources(args.real.as_deref());
    refine(&pair, real.as_ref(), sources, &settings, &args.common, &engine, progress)
}

pub(super) fn demo(args: DemoArgs, progress: Progress) -> Result<Outcome> {
    let (engine, settings) = (args.machine.engine()?, args.method.settings(args.batch)?);
    let (pair, real, sources) = job::demo::load()?;
    refine(&pair, Some(&real), sources, &settings, &args, &engine, progress)
}

fn refine(
    pair: &Pair,
    real: Option<&Real>,
    sources: Sources,
    settings: &Settings,
    args: &DemoArgs,
    engine: &Engine,
    progress: Progress,
) -> Result<Outcome> {
    let seeds = args.seeds.as_deref().map(Seeds::from_argument).transpose().map_err(|error| error.about("--seeds"))?;
    let starts = match &args.latents {
        Some(path) => Starts::from_file(path, seeds, &pair.generator)?,
        None => Starts::from_seeds(seeds.map_or_else(|| DEFAULT_SEEDS.parse(), Ok)?),
    };
    let share = if let Some(shard) = args.shard { starts.sharded(shard, settings) } else { Some(starts) };
    let Some(starts) = share else {
        return say("this shard has no seeds: there are more shards than seeds, or groups of them")
            .map(|()| Outcome::Done);
    };
    let out = given(&args.out, "--out")?;
    tracing::info!("samples: {}", pair.generator.format);
    let job = Job { pair, real, starts: &starts, settings, sources };
    let report = job.run(engine, out, overwrite(args.overwrite), progress)?;
    advise(&report, &job);
    let (count, plan) = (report.count, &report.plan);
    let how =
        if plan.refines() { format!("{plan}, latents moved {:.3} RMS", report.distance) } else { plan.to_string() };
    say(format_args!("{count} sample{} in {} ({how})", plural(count), out.display()))?;
    say(format_args!("report: {}", job::report_path(out, args.shard).display()))?;
    Ok(Outcome::Done)
}

/// Says what a next run could do better.
fn advise(report: &Report, &Job { pair, real, settings, .. }: &Job) {
    if report.plan.method == "lift"
        && real.is_none()
        && settings.step_size.or(settings.noise).or(report.plan.strength).is_none()
    {
        tracing::info!(
            "only low scores were lifted. With --real, samples also move toward your data, by a tested distance, and usually gain more"
        );
    }
    if report.plan.method == "morph" || report.plan.reason.is_some() {
        let small = report.plan.pilot_samples.filter(|&pilot| pilot < FULL_PILOT && 4 * pilot < report.count);
        if let Some(pilot) = small.filter(|_| settings.pilot.is_none() && settings.field.is_none()) {
            tracing::info!(
                "this large pair was calibrated on {pilot} latents; a job of this size can afford a larger --pilot"
            );
        }
    }
    if !report.failed_seeds.is_empty() {
        let count = report.failed_seeds.len();
        tracing::warn!(
            "{count} seeds turned NaN and keep their original samples; the report lists them. Try a smaller --step-size"
        );
    }
    // Two unrelated latents lie this far apart.
    if settings.method != Method::Reject
        && settings.method != Method::Ddls
        && (settings.method != Method::Morph || settings.step_size.is_some())
        && report.distance > f64::from(SQRT_2 * pair.generator.deviation())
    {
        tracing::warn!(
            "the latents moved further than to fresh ones, so the flow has diverged. Use a much smaller --step-size"
        );
    }
}

pub(super) fn plural(count: usize) -> &'static str {
    if count == 1 { "" } else { "s" }
}
