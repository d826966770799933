//! `refine grad`, `refine reference` and `refine calibrate`, which each derive one file from a pair.

use std::{io::Write, path::PathBuf};

use super::{
    Outcome,
    args::{CalibrationArgs, MachineArgs, MethodArgs, ModelArgs, OutFile, batch_size, requires_pair},
    say,
};
use crate::{
    Progress, Result,
    data::{SampleSet, write_atomically},
    error::ensure,
    flow::{Field, Real, Reference, diagnose, export_gradient},
};

#[derive(clap::Args)]
#[command(mut_args = requires_pair)]
pub(super) struct GradArgs {
    #[command(flatten)]
    models: ModelArgs,
    #[command(flatten)]
    file: OutFile,
    /// The graph's fixed batch size
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = batch_size())]
    batch: usize,
}

pub(super) fn grad(args: GradArgs) -> Result<Outcome> {
    let (out, overwrite) = (&args.file.out, args.file.check(args.models.paths())?);
    let model = export_gradient(&args.models.pair()?, args.batch)?;
    let bytes = model.to_bytes()?;
    write_atomically(out, overwrite, |file| file.write_all(&bytes))?;
    say(format_args!("gradient graph: {}", out.display()))?;
    model.inputs.iter().try_for_each(|port| say(format_args!("  input   {port}")))?;
    model.outputs.iter().try_for_each(|port| say(format_args!("  output  {port}")))?;
    Ok(Outcome::Done)
}

#[derive(clap::Args)]
#[command(mut_args = requires_pair)]
pub(super) struct ReferenceArgs {
    #[command(flatten)]
    models: ModelArgs,
    /// Real samples: a folder, zip, npy or npz
    #[arg(long, value_name = "PATH", help_heading = "Models")]
    real: PathBuf,
    #[command(flatten)]
    calibration: CalibrationArgs,
    #[command(flatten)]
    file: OutFile,
    #[command(flatten)]
    machine: MachineArgs,
}

pub(super) fn reference(args: ReferenceArgs) -> Result<Outcome> {
    let (out, overwrite) = (&args.file.out, args.file.check(args.models.paths().chain([&args.real]))?);
    ensure!(SampleSet::extension(out) == "npz", "a reference is an npz file; end --out in .npz");
    let (mut real, engine, settings) = (Real::open(&args.real)?, args.machine.engine()?, args.calibration.settings()?);
    let mut pair = args.models.pair()?;
    diagnose(&mut pair, Some(&mut real), &settings, &engine)?;
    let reference = engine.memory.retrying(|| Reference::new(&real, &pair, &settings, &engine))?;
    reference.save(out, overwrite)?;
    say(format_args!("reference of {} real samples: {}", reference.count(), out.display()))?;
    Ok(Outcome::Done)
}

#[derive(clap::Args)]
#[command(mut_args = for_calibration)]
pub(super) struct CalibrateArgs {
    #[command(flatten)]
    models: ModelArgs,
    /// Real samples: a folder, zip, npy, npz, or a saved reference
    #[arg(long, value_name = "PATH", help_heading = "Models")]
    real: Option<PathBuf>,
    #[command(flatten)]
    file: OutFile,
    #[command(flatten)]
    method: MethodArgs,
    #[command(flatten)]
    machine: MachineArgs,
}

/// Hides the options that only a run of another method, or on a finished field, can use.
fn for_calibration(arg: clap::Arg) -> clap::Arg {
    match arg.get_id().as_str() {
        "method" | "group" | "field" => arg.hide(true),
        "strength" => {
            arg.help("Give 1 for a field that repairs samples. A run that follows it may choose another strength")
        }
        "steps" => arg.help("The number of steps [default: measured]"),
        _ => requires_pair(arg),
    }
}

pub(super) fn calibrate(args: CalibrateArgs, progress: Progress) -> Result<Outcome> {
    let (out, overwrite) = (&args.file.out, args.file.check(args.models.paths().chain(&args.real))?);
    ensure!(SampleSet::extension(out) == "npz", "a field is an npz file; end --out in .npz");
    let (engine, settings) = (args.machine.engine()?, args.method.settings(None)?);
    ensure!(settings.field.is_none(), "`refine calibrate` makes a field; name it with --out");
    ensure!(
        settings.strength.is_none_or(|strength| strength == 1.0),
        "a field for repairs serves every strength; give 1 here, and another to the run that follows it"
    );
    let (pair, real) = args.models.diagnosed(args.real.as_deref(), &settings, &engine)?;
    let field = engine.memory.retrying(|| Field::new(&pair, real.as_ref(), &settings, &engine, progress))?;
    field.save(out, overwrite)?;
    if let Some(reason) = &field.plan.reason {
        tracing::warn!("this field leaves samples unrefined: {reason}");
    }
    say(format_args!("field ({}): {}", field.plan, out.display()))?;
    Ok(Outcome::Done)
}
