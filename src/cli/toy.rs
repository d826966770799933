//! `refine toy`.

use std::path::PathBuf;

use super::{
    Outcome,
    args::{overwrite, thread_count},
    say,
};
use crate::{
    Progress, Result,
    data::{Staged, check_writable},
    graph::Engine,
    report::ToyReport,
    runtime::DeviceChoice,
    toy,
};

#[derive(clap::Args)]
pub(super) struct Args {
    /// The folder for the report
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// Replace files that are already there
    #[arg(long)]
    overwrite: bool,
    /// Fixes the first weights and the training samples
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u32,
    /// The training steps of the models that have a generator. Energy models take a 25th of them
    #[arg(long, value_name = "N", default_value_t = toy::STEPS)]
    steps: usize,
    /// CPU threads [default: every core]
    #[arg(long, value_name = "N", value_parser = thread_count())]
    threads: Option<usize>,
}

pub(super) fn run(args: Args, progress: Progress) -> Result<Outcome> {
    let ([page, json], overwrite) =
        (["report.html", "toy.json"].map(|name| args.out.join(name)), overwrite(args.overwrite));
    check_writable(&page, overwrite).and(check_writable(&json, overwrite))?;
    // Networks this small would leave a GPU waiting.
    let report = ToyReport {
        seed: args.seed,
        models: toy::run(args.seed, args.steps, &Engine::open(DeviceChoice::Cpu, args.threads)?, progress)?,
    };
    let files =
        [Staged::new(&page, |file| report.write_html(file))?, Staged::new(&json, |file| report.write_json(file))?];
    files.into_iter().try_for_each(|file| file.commit(overwrite))?;
    say(format_args!("{}\nreport: {}", report.text(), page.display())).map(|()| Outcome::Done)
}
