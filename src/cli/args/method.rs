//! The options that say how latents move.

use std::path::PathBuf;

use clap::Args;

use crate::{
    Result,
    flow::{Divergence, Effort, Field, Gradient, Method, Settings},
    onnx::Model,
    runtime::{Precision, cache_dir},
};

#[derive(Args)]
#[command(next_help_heading = "Method")]
pub struct MethodArgs {
    /// How latents move
    #[arg(long, value_enum, ignore_case = true, default_value_t)]
    method: Method,
    /// morph: how much work calibration may do
    #[arg(long, value_enum, ignore_case = true, default_value_t)]
    effort: Effort,
    /// The divergence whose flow is followed
    #[arg(long, value_enum, ignore_case = true, default_value_t)]
    divergence: Divergence,
    /// The number of steps; 0 gives the unrefined samples. reject: proposals a seed [default: measured for morph, else as published]
    #[arg(long, value_name = "N")]
    steps: Option<usize>,
    /// morph: the first step's RMS length, in deviations of the prior. Others: the gradient's factor [default: measured for morph, else as published]
    #[arg(long, value_name = "X", allow_negative_numbers = true)]
    step_size: Option<f32>,
    /// Each step adds X * sqrt(2 * step size) * N(0, 1) [default: 0 for morph, else as published]
    #[arg(long, value_name = "X", allow_negative_numbers = true)]
    noise: Option<f32>,
    /// morph: repair samples, keeping their layout and colours. Less keeps more, and more repairs harder [default: 1 for a list from `refine scan`; else samples move freely]
    #[arg(long, value_name = "X", allow_negative_numbers = true)]
    strength: Option<f32>,
    /// How far a step's arithmetic may round. Images are always exact [default: measured for morph, else full]
    #[arg(long, value_enum, ignore_case = true)]
    precision: Option<Precision>,
    /// paper: how many latents, and how many real samples, interact [default: 64]
    #[arg(long, value_name = "N")]
    group: Option<usize>,
    /// Follow this field, which `refine calibrate` saved, and do not calibrate
    #[arg(long, value_name = "FILE", conflicts_with_all = ["effort", "divergence", "step_size", "noise", "pilot"])]
    field: Option<PathBuf>,
    #[command(flatten)]
    calibration: CalibrationArgs,
    /// Where gradients come from
    #[arg(long, value_enum, ignore_case = true, default_value_t)]
    gradient: GradientChoice,
    /// Take gradients from this graph, as `refine grad` writes it
    #[arg(long, value_name = "FILE", conflicts_with = "gradient")]
    grad_graph: Option<PathBuf>,
}

#[derive(Args)]
#[command(next_help_heading = "Method")]
pub struct CalibrationArgs {
    /// The latents that calibration moves, which also sets the real samples read [default: 512, fewer for a large pair]
    #[arg(long, value_name = "N")]
    pilot: Option<usize>,
    /// Neither read nor keep cached calibrations and diagnoses
    #[arg(long, env = "REFINE_NO_CACHE", value_parser = clap::builder::FalseyValueParser::new())]
    no_cache: bool,
    /// Do not look for a prior, pixel range or layout that does not match, or for an untrained discriminator
    #[arg(long)]
    no_diagnosis: bool,
}

impl CalibrationArgs {
    pub fn settings(&self) -> Result<Settings> {
        let cache = (!self.no_cache).then(cache_dir).transpose()?.map(|cache| cache.join("fields"));
        Ok(Settings { pilot: self.pilot, cache, skip_diagnosis: self.no_diagnosis, ..Settings::default() })
    }
}

#[derive(Clone, Copy, Default, clap::ValueEnum)]
enum GradientChoice {
    /// Derived from the models' graphs
    #[default]
    Graph,
    /// Finite differences: slow, but any operator will do
    Finite,
}

impl MethodArgs {
    pub fn settings(&self, batch: Option<usize>) -> Result<Settings> {
        let gradient = match (&self.grad_graph, self.gradient) {
            (Some(path), _) => Gradient::Supplied(Model::load(path)?),
            (None, GradientChoice::Graph) => Gradient::Graph,
            (None, GradientChoice::Finite) => Gradient::Finite,
        };
        let Self { method, effort, divergence, steps, step_size, noise, strength, precision, group, .. } = *self;
        let (field, others) = (self.field.as_deref().map(Field::open).transpose()?, self.calibration.settings()?);
        Ok(Settings {
            method,
            effort,
            divergence,
            steps,
            step_size,
            noise,
            strength,
            precision,
            group,
            field,
            gradient,
            batch,
            ..others
        })
    }
}
