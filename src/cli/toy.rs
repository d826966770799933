//! `refine toy`.

use std::path::PathBuf;

use super::{Outcome, args::overwrite, say};
use crate::{
    Progress, Result,
    data::{check_writable, write_atomically},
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
}

pub(super) fn run(args: Args, progress: Progress) -> Result<Outcome> {
    let ([page, json], overwrite) =
        (["report.html", "toy.json"].map(|name| args.out.join(name)), overwrite(args.overwrite));
    check_writable(&page, overwrite).and(check_writable(&json, overwrite))?;
    // Networks this small would leave a GPU waiting.
    let report = ToyReport {
        seed: args.seed,
        models: toy::run(args.seed, args.steps, &Engine::open(DeviceChoice::Cpu, None)?, progress)?,
    };
    write_atomically(&page, overwrite, |file| report.write_html(file))?;
    write_atomically(&json, overwrite, |file| report.write_json(file))?;
    say(format_args!("{}\nreport: {}", report.text(), page.display())).map(|()| Outcome::Done)
}
