//! `refine runtime`.

use clap::Subcommand;

use super::{Outcome, say};
use crate::{
    Result,
    runtime::{self, Build, Device, Library, Origin, PINNED_VERSION},
};

#[derive(clap::Args)]
pub(super) struct Args {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(Subcommand)]
enum Action {
    /// Show the library and the devices that it can use (the default)
    Show,
    /// Fetch a build into the cache, through pip
    Install {
        #[arg(value_enum, ignore_case = true, default_value = "cpu")]
        build: Build,
    },
}

pub(super) fn run(args: Args) -> Result<Outcome> {
    if let Some(Action::Install { build }) = args.action {
        say(format_args!("installed: {}", runtime::install(build)?.display()))?;
    }
    say(format_args!("cache:     {}", runtime::cache_dir()?.display()))?;
    if Library::locate()?.is_none() {
        let next =
            if runtime::offline() { "`refine runtime install`" } else { "the first run, or `refine runtime install`," };
        say(format_args!("library:   none yet; {next} fetches ONNX Runtime {PINNED_VERSION}"))?;
        return Ok(Outcome::Done);
    }
    let library = Library::get()?;
    let origin = match library.origin {
        Origin::Explicit => "from ORT_DYLIB_PATH",
        Origin::Python => "from this Python environment",
        Origin::Cache(Build::Cpu) => "the cached CPU build",
        Origin::Cache(Build::Gpu) => "the cached GPU build",
    };
    say(format_args!("library:   {}", library.path.display()))?;
    say(format_args!("version:   {}, {origin}, telemetry off", library.version))?;
    for device in [Device::Cpu, Device::Cuda, Device::Tensorrt] {
        let state = device.obstacle(library).map_or("ready".into(), |cause| format!("not available: {cause}"));
        say(format_args!("{:10} {state}", format!("{device}:")))?;
    }
    Ok(Outcome::Done)
}
