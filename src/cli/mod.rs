//! The command line: parse, call the library, print.

mod args;
mod eval;
mod export;
mod gate;
mod inspect;
mod interrupt;
mod log;
mod manual;
mod refine;
mod runtime;
mod scan;
mod toy;
mod train;

use std::{
    io::{self, Write},
    process::ExitCode,
};

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand, error::ErrorKind, parser::ValueSource};
use itertools::Itertools;

use crate::{Error, Progress, Result};

/// Makes the samples of a pretrained GAN better by moving their latents
#[derive(Parser)]
#[command(name = "refine", version, arg_required_else_help = true)]
#[command(subcommand_negates_reqs = true, after_help = EXAMPLES)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    refine: refine::Args,
    /// Print only results, warnings and errors
    #[arg(long, short, global = true, help_heading = "Log")]
    quiet: bool,
}

const EXAMPLES: &str = "Examples:
  refine demo --out demo/
  refine --gen g.onnx --disc d.onnx --real train.zip --out imgs/ --seeds 0-63,85
  refine scan --gen g.onnx --disc d.onnx --real train.zip --seeds 0-9999 --worst 50 --out bad.txt
  refine train --gen g.onnx --disc d.onnx --real train.zip --out kernel/
  refine inspect --gen g.onnx --disc d.onnx
  refine eval test.zip imgs/

Exit status: 0 done, 1 the gate or the gradient check failed, 2 bad usage or input, 3 the runtime, device or disk failed";

#[derive(Subcommand)]
enum Command {
    /// Refine samples of a built-in CIFAR-10 pair
    #[command(after_help = "Example:\n  refine demo --out demo/ --seeds 0-15")]
    Demo(refine::DemoArgs),
    /// Show what was understood of the models, and check their gradient
    #[command(after_help = "Example:
  refine inspect --gen g.onnx --disc d.onnx")]
    Inspect(inspect::Args),
    /// Find the seeds whose samples are worst
    #[command(after_help = "Examples:
  refine scan --gen g.onnx --disc d.onnx --real train.zip --seeds 0-9999 --worst 50 --out bad.txt
  refine --gen g.onnx --disc d.onnx --real train.zip --seeds bad.txt --out fixed/")]
    Scan(scan::Args),
    /// Score images or a generator: FID, KID and more, with a regression gate for CI
    #[command(after_help = "Examples:
  refine eval test.zip imgs/
  refine eval test.zip --gen g.onnx --disc d.onnx --real train.zip
  refine eval test.zip --gen g.onnx --baseline fid.json --update-baseline")]
    Eval(Box<eval::Args>),
    /// Save the feature statistics of a set of images, for `eval` and other FID tools
    #[command(after_help = "Examples:
  refine stats test.zip --out test.npz
  refine stats part1.npz part2.npz --out all.npz")]
    Stats(eval::StatsArgs),
    /// Train the discriminator as a kernel, fine-tune both networks, or train new ones
    Train(Box<train::Args>),
    /// Run the paper's experiment on eight Gaussians
    #[command(after_help = "Example:
  refine toy --out toy/")]
    Toy(toy::Args),
    /// Export the gradient graph as ONNX
    #[command(after_help = "Example:
  refine grad --gen g.onnx --disc d.onnx --batch 16 --out step.onnx")]
    Grad(export::GradArgs),
    /// Calibrate once and save the result, for runs with --field
    #[command(after_help = "Examples:
  refine calibrate --gen g.onnx --disc d.onnx --real train.zip --out field.npz
  refine --gen g.onnx --disc d.onnx --field field.npz --seeds 0-49999 --shard 3/16 --out imgs/")]
    Calibrate(export::CalibrateArgs),
    /// Reduce real samples to a small file that can stand in for them as --real
    #[command(after_help = "Example:
  refine reference --gen g.onnx --disc d.onnx --real train.zip --out reference.npz")]
    Reference(export::ReferenceArgs),
    /// Show which ONNX Runtime is used, or install one
    #[command(after_help = "Examples:
  refine runtime
  refine runtime install gpu")]
    Runtime(runtime::Args),
    /// Print a script that makes a shell complete these commands
    Completions(manual::CompletionsArgs),
    /// Print the man page
    Man(manual::ManArgs),
}

/// How a command that ran to its end came out.
enum Outcome {
    Done,
    GateFailed,
}

/// Runs the command that the process's arguments name.
pub fn main() -> ExitCode {
    let cli = parse();
    log::start(cli.quiet);
    let progress = if cli.quiet { Progress::Hidden } else { Progress::Shown };
    let how_to_go_on = match cli.command {
        None | Some(Command::Demo(_) | Command::Train(_)) => "Run the same command again, and it goes on",
        _ => "Run the same command again to start anew",
    };
    interrupt::watch(how_to_go_on);
    let outcome = match cli.command {
        None => refine::run(cli.refine, progress),
        Some(Command::Demo(args)) => refine::demo(args, progress),
        Some(Command::Inspect(args)) => inspect::run(args),
        Some(Command::Scan(args)) => scan::run(args, progress),
        Some(Command::Eval(args)) => eval::run(*args, progress),
        Some(Command::Stats(args)) => eval::stats(args, progress),
        Some(Command::Train(args)) => train::run(*args, progress),
        Some(Command::Toy(args)) => toy::run(args, progress),
        Some(Command::Grad(args)) => export::grad(args),
        Some(Command::Calibrate(args)) => export::calibrate(args, progress),
        Some(Command::Reference(args)) => export::reference(args),
        Some(Command::Runtime(args)) => runtime::run(args),
        Some(Command::Completions(args)) => manual::completions(args, Cli::command()),
        Some(Command::Man(args)) => manual::man(args, Cli::command()),
    };
    let outcome = outcome.map_err(|error| match error {
        Error::Environment(cause) if cause.starts_with("cannot write ") => {
            Error::Environment(format!("{cause}. Make room, or check the permissions. {how_to_go_on}"))
        }
        other => other,
    });
    ExitCode::from(match outcome.inspect_err(|error| tracing::error!("{error}")) {
        Ok(Outcome::Done) => 0,
        Ok(Outcome::GateFailed) => 1,
        Err(Error::Invalid(_) | Error::Unsupported(_)) => 2,
        Err(Error::Environment(_) | Error::OutOfMemory(_)) => 3,
    })
}

/// clap's own rule against options before a command would forbid `--quiet` there too.
fn parse() -> Cli {
    let mut command = Cli::command();
    let matches = command.get_matches_mut();
    let typed =
        matches.ids().filter(|id| matches.value_source(id.as_str()) == Some(ValueSource::CommandLine)).collect_vec();
    let misplaced = command.get_arguments().find(|arg| !arg.is_global_set() && typed.contains(&arg.get_id())).cloned();
    if let Some((name, arg)) = matches.subcommand_name().zip(misplaced) {
        command.error(ErrorKind::ArgumentConflict, format!("put {arg} after `{name}`")).exit();
    }
    Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit())
}

/// Prints a line of results. A reader that has gone, as `head` does, is no failure.
fn say(line: impl std::fmt::Display) -> Result<()> {
    // Names come from users' files, and must not steer the terminal.
    let line = line.to_string().replace(|c: char| c.is_control() && !matches!(c, '\n' | '\t'), "\u{fffd}");
    match writeln!(io::stdout(), "{line}") {
        Err(cause) if cause.kind() != io::ErrorKind::BrokenPipe => {
            Err(Error::Environment(format!("cannot write to standard output: {cause}")))
        }
        _ => Ok(()),
    }
}
