//! `refine grad` and `refine reference`, which each derive one file from a pair.

use std::{io::Write, path::PathBuf};

use super::{
    Outcome,
    args::{MachineArgs, ModelArgs, OutFile, batch_size, requires_pair},
    say,
};
use crate::{
    Result,
    data::{SampleSet, write_atomically},
    error::ensure,
    flow::{Real, Reference, export_gradient},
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
    file: OutFile,
    #[command(flatten)]
    machine: MachineArgs,
}

pub(super) fn reference(args: ReferenceArgs) -> Result<Outcome> {
    let (out, overwrite) = (&args.file.out, args.file.check(args.models.paths().chain([&args.real]))?);
    ensure!(SampleSet::extension(out) == "npz", "a reference is an npz file; end --out in .npz");
    let (real, engine) = (Real::open(&args.real)?, args.machine.engine()?);
    let reference = Reference::new(&real, &args.models.pair()?, &engine)?;
    reference.save(out, overwrite)?;
    say(format_args!("reference of {} real samples: {}", reference.count(), out.display()))?;
    Ok(Outcome::Done)
}
