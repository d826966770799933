//! `refine inspect`.

use std::{fmt::Display, path::Path};

use itertools::Itertools;

use super::{
    Outcome,
    args::{MachineArgs, ModelArgs},
    say,
};
use crate::{
    Result,
    flow::{GRADIENT_TOLERANCE, gradient_error},
    gan::{Generator, Network, SampleFormat},
    graph::Op,
};

#[derive(clap::Args)]
#[command(mut_arg("gen", |arg| arg.required_unless_present("disc")))]
pub(super) struct Args {
    #[command(flatten)]
    models: ModelArgs,
    #[command(flatten)]
    machine: MachineArgs,
}

pub(super) fn run(args: Args) -> Result<Outcome> {
    let (engine, generator) = (args.machine.engine()?, args.models.generator.as_deref().unwrap_or(Path::new("none")));
    let Some(discriminator_path) = &args.models.discriminator else {
        describe_generator(generator, &args.models.generator_alone()?)?;
        say("gradient: give --disc to check it")?;
        return Ok(Outcome::Done);
    };
    let pair = args.models.pair()?;
    describe_generator(generator, &pair.generator)?;
    let discriminator = &pair.discriminator;
    describe_network("discriminator", discriminator_path, &discriminator.network)?;
    let ending = if discriminator.ends_in_sigmoid { "taken before the final sigmoid" } else { "no final sigmoid" };
    line("score", format_args!("{} a sample, {ending}", discriminator.score_size))?;
    if let Some(kernel) = discriminator.kernel {
        let flight =
            discriminator.flight.map(|flight| format!(", with {} steps from {}", flight.steps, flight.first_step));
        line(
            "kernel",
            format_args!(
                "its {} was trained as one{}",
                format!("{kernel:?}").to_lowercase(),
                flight.unwrap_or_default()
            ),
        )?;
    }
    if discriminator.has_frozen_statistic {
        line("mbstd", "held at its mean over generated samples")?;
    }
    line(
        "features",
        format_args!("{} a sample, from the last layer back", discriminator.layer_sizes.iter().join(", ")),
    )?;

    let error = gradient_error(&pair, &engine)?;
    let passed = error <= GRADIENT_TOLERANCE;
    let verdict = if passed { "ok" } else { "FAILED; use `--gradient finite` if the models are not smooth" };
    say(format_args!("gradient: differs from finite differences by {:.2}%: {verdict}", 100.0 * error))?;
    Ok(if passed { Outcome::Done } else { Outcome::GateFailed })
}

fn describe_generator(path: &Path, generator: &Generator) -> Result<()> {
    describe_network("generator", path, &generator.network)?;
    let prior = generator.prior;
    line("latent", format_args!("{:?}, taken to be {prior} (see --prior)", generator.z_shape))?;
    if let Some(style) = &generator.style {
        line("mapping", style.mapping.model().inputs.iter().join(", "))?;
        line("styles", format_args!("{} x {}; {} moves (see --space)", style.layers, style.width, style.space))?;
    }
    if let Some(guide) = &generator.guide {
        for (index, (name, size)) in guide.parts.iter().enumerate() {
            let role = if index < guide.moving_parts { "moves" } else { "held" };
            line(role, format_args!("`{name}`, {size} values (see --move)"))?;
        }
    }
    let measured = matches!(generator.format, SampleFormat::Pictures { .. }) && generator.hints.range.is_none();
    line("samples", format_args!("{}{}", generator.format, if measured { " (measured; see --range)" } else { "" }))
}

fn describe_network(role: &str, path: &Path, network: &Network) -> Result<()> {
    let (model, (rows, graph)) = (network.model(), network.unit()?);
    say(format_args!("{role}: {}", path.display()))?;
    line("inputs", model.inputs.iter().join(", "))?;
    line("output", format_args!("`{}`", model.outputs[0].name))?;
    line("batch", network.batching)?;
    let (weights, work) = (model.weight_count() as f64 / 1e6, (graph.multiply_adds() / rows) as f64 / 1e6);
    line("size", format_args!("opset {}, {weights:.2} M weights, {work:.2} M multiply-adds a sample", model.opset()))?;
    let opaque = graph.nodes().filter(|(_, node)| matches!(node.op, Op::Opaque(..)));
    opaque
        .filter_map(|(_, node)| Some(node.origin.clone()?.label))
        .unique()
        .try_for_each(|origin| line("no rule", origin))
}

fn line(name: &str, value: impl Display) -> Result<()> {
    say(format_args!("  {name:9} {value}"))
}
