//! `refine scan`.

use std::path::PathBuf;

use super::{
    Outcome,
    args::{CalibrationArgs, MachineArgs, ModelArgs, OutFile, batch_size, requires_pair},
    say,
};
use crate::{
    Progress, Result,
    data::Seeds,
    error::invalid,
    flow::{Settings, Starts, scan},
    job::ScanFiles,
};

#[derive(clap::Args)]
#[command(mut_args = for_scan)]
pub(super) struct Args {
    #[command(flatten)]
    models: ModelArgs,
    /// Rank by the distance from these samples, and not by score: a folder, zip, npy, npz, or a saved reference
    #[arg(long, value_name = "PATH", help_heading = "Models")]
    real: Option<PathBuf>,
    /// A list like 0-9999, or a file of seeds
    #[arg(long, value_name = "LIST|FILE", default_value = "0-999", help_heading = "Samples")]
    seeds: String,
    /// How many to report: a number, or a share of the seeds
    #[arg(long, value_name = "N|P%", default_value = "5%", value_parser = quota, help_heading = "Samples")]
    worst: Quota,
    #[command(flatten)]
    file: OutFile,
    #[command(flatten)]
    calibration: CalibrationArgs,
    #[command(flatten)]
    machine: MachineArgs,
    /// Samples that run at once [default: from the models' size and the free memory]
    #[arg(long, value_name = "N", value_parser = batch_size())]
    batch: Option<usize>,
}

fn for_scan(arg: clap::Arg) -> clap::Arg {
    match arg.get_id().as_str() {
        "out" => arg.help("The list of seeds to write. A CSV and a contact sheet go beside it"),
        "space" => arg.hide(true),
        "pilot" => arg.help("Five times this many real samples are read [default: 512, fewer for a large pair]"),
        _ => requires_pair(arg),
    }
}

#[derive(Clone, Copy)]
enum Quota {
    Count(usize),
    Percent(f64),
}

fn quota(text: &str) -> Result<Quota> {
    let quota = match text.trim().strip_suffix('%') {
        Some(share) => share.trim().parse().ok().filter(|&share| share > 0.0 && share <= 100.0).map(Quota::Percent),
        None => text.trim().parse().ok().filter(|&count| count > 0).map(Quota::Count),
    };
    quota.ok_or_else(|| invalid!("give a number of seeds from 1, like 50, or a share up to 100%, like 5%"))
}

pub(super) fn run(args: Args, progress: Progress) -> Result<Outcome> {
    let starts = Starts::from_seeds(Seeds::from_argument(&args.seeds).map_err(|error| error.about("--seeds"))?);
    let seed_file = PathBuf::from(&args.seeds);
    let inputs = || args.models.paths().chain(&args.real).chain([&seed_file]);
    let overwrite = args.file.check(inputs())?;
    let (engine, settings) = (args.machine.engine()?, Settings { batch: args.batch, ..args.calibration.settings()? });
    let (pair, real) = args.models.diagnosed(args.real.as_deref(), &settings, &engine)?;
    let files = ScanFiles::beside(&args.file.out, &pair.generator)?;
    files.paths().try_for_each(|path| args.file.check_path(path, inputs()).map(drop))?;

    let count = match args.worst {
        Quota::Count(count) => count.min(starts.count()),
        Quota::Percent(share) => (share * starts.count() as f64 / 100.0).ceil() as usize,
    };
    let findings = scan(&pair, real.as_ref(), &starts, count, &settings, &engine, progress)?;
    files.save(&findings, &pair.generator, &engine, overwrite)?;
    let measure = if real.is_some() { "distance from real samples" } else { "score" };
    say(format_args!("the worst {count} of {} seeds, by {measure}: {}", starts.count(), files.list.display()))?;
    say(format_args!("table: {}", files.table.display()))?;
    files.sheet.iter().try_for_each(|sheet| say(format_args!("contact sheet: {}", sheet.display())))?;
    Ok(Outcome::Done)
}
