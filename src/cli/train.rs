//! `refine train`.

use std::path::PathBuf;

use super::{
    Outcome,
    args::{MachineArgs, ModelArgs, overwrite},
    refine::plural,
    say,
};
use crate::{
    Progress, Result,
    error::ensure,
    flow::{self, Real},
    job::Training,
    onnx::Model,
    train::{Choices, Layout, Models, Recipe},
};

#[derive(clap::Args)]
#[command(after_help = EXAMPLES, mut_args = hides_what_is_not_trained)]
pub(super) struct Args {
    #[command(flatten)]
    models: ModelArgs,
    /// Real samples: a folder, zip, npy or npz
    #[arg(long, value_name = "PATH", help_heading = "Models")]
    real: PathBuf,
    /// Do not look for a prior, pixel range or layout that does not match
    #[arg(long, help_heading = "Models")]
    no_diagnosis: bool,
    /// The folder for the models, checkpoint, log and report. The same command goes on from its checkpoint
    #[arg(long, value_name = "DIR", help_heading = "Output")]
    out: PathBuf,
    /// Replace a run that has ended or has other settings
    #[arg(long, help_heading = "Output")]
    overwrite: bool,
    /// A TOML file with any settings of Recipe, Networks and Optimiser, like `steps = 500`. Flags override it
    #[arg(long, value_name = "FILE", help_heading = "Recipe")]
    config: Option<PathBuf>,
    #[command(flatten, next_help_heading = "Recipe")]
    choices: Choices,
    #[command(flatten)]
    machine: MachineArgs,
}

fn hides_what_is_not_trained(arg: clap::Arg) -> clap::Arg {
    let is_idle = matches!(arg.get_id().as_str(), "trunc" | "space" | "feed" | "move");
    arg.hide(is_idle)
}

const EXAMPLES: &str = "Examples:
  refine train --gen g.onnx --disc d.onnx --real train.zip --out kernel/
  refine train --gen g.onnx --disc d.onnx --real train.zip --out tuned/ --recipe gan --loss hinge
  refine train --real train.zip --out new/ --recipe paper --width 32 --minutes 20";

pub(super) fn run(args: Args, progress: Progress) -> Result<Outcome> {
    let choices = args.choices.or(args.config.as_deref().map(Choices::load).transpose()?.unwrap_or_default());
    let (engine, hints) = (args.machine.engine()?, args.models.hints());
    ensure!(
        hints.trunc.is_none() && hints.space.is_none() && args.models.guidance().is_empty(),
        "training draws plain latents; leave out --trunc, --space, --feed and --move"
    );
    let [generator, discriminator] = [&args.models.generator, &args.models.discriminator].map(Option::as_deref);
    ensure!(
        generator.and(discriminator).is_none()
            || choices.width.or(choices.latent).is_none() && choices.architecture.is_none(),
        "--architecture, --width and --latent describe new networks; leave them out, or leave out --gen or --disc"
    );
    let (loaded, real) = match (generator, discriminator) {
        (Some(_), Some(_)) if choices.recipe != Some(Recipe::Energy) => {
            let settings = flow::Settings { skip_diagnosis: args.no_diagnosis, ..Default::default() };
            let (pair, real) = args.models.diagnosed(Some(&args.real), &settings, &engine)?;
            (Some(pair.generator), real)
        }
        _ => (generator.map(|_| args.models.generator_alone()).transpose()?, None),
    };
    let real = real.map_or_else(|| Real::open(&args.real), Ok)?;
    let layout =
        loaded.as_ref().map_or_else(|| Layout::of_real(&real, &hints), |loaded| Ok(Layout::of_generator(loaded)))?;
    let settings = choices.settle(discriminator.is_some(), &layout)?;
    let [generator, discriminator] = [generator, discriminator].map(|path| path.map(Model::load).transpose());
    let models = Models::new(loaded.zip(generator?), discriminator?, &layout, &settings, &hints)?;
    if let Some(class) = hints.class.filter(|_| settings.recipe.trains_generator()) {
        tracing::warn!("only class {class} is trained, so use the new models for that class alone");
    }

    let (sources, inputs) =
        (args.models.sources(Some(&args.real)), args.models.paths().chain(&args.config).cloned().collect());
    let job = Training { models: &models, real: &real, settings: &settings, sources, inputs };
    let report = job.run(&engine, &args.out, overwrite(args.overwrite), progress)?;
    let file = |name: &str| args.out.join(name).display().to_string();
    let (steps, kept) = (format!("{} step{}", report.steps, plural(report.steps)), report.kept_step);
    match settings.recipe {
        Recipe::Kernel if kept == 0 => {
            say(format_args!("{steps}, and none morphed better, so {} is the original", file("d.onnx")))
        }
        Recipe::Kernel => {
            say(format_args!("{steps}; step {kept} morphed better than the original, and is {}", file("d.onnx")))
        }
        Recipe::Energy => say(format_args!("{steps}; the model is {}", file("d.onnx"))),
        _ => say(format_args!("{steps}; the models are {} and {}", file("g.onnx"), file("d.onnx"))),
    }?;
    say(format_args!("report: {}", file("report.html")))?;
    Ok(Outcome::Done)
}
