//! What a user can choose.

use std::path::PathBuf;

use super::{Divergence, Field, budget::PILOT_SIZES};
use crate::{Result, data::Seeds, error::ensure, gan::Hints, onnx::Model, runtime::Precision};

/// As in the authors' code.
const PAPER_GROUP: usize = 64;
const MAX_STEPS: usize = 10_000;
const MAX_STRENGTH: f32 = 10.0;
pub const MAX_BATCH: usize = 65_536;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Method {
    /// A kernel flow that tunes itself; without real samples, a cautious lift of low scores
    #[default]
    Morph,
    /// The published update on the discriminator's output; needs real samples and a tuned step size
    Paper,
    /// Discriminator gradient flow (Ansari et al.)
    Dgflow,
    /// Discriminator optimal transport (Tanaka)
    Dot,
    /// Discriminator-driven latent sampling (Che et al.)
    Ddls,
    /// Rejection sampling (Azadi et al.)
    Reject,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Effort {
    /// Seconds of calibration for a small pair
    #[default]
    Normal,
    /// Minutes: also refits the discriminator on the real samples, several times over
    High,
}

/// Where gradients come from.
#[derive(Clone, Debug, Default)]
pub enum Gradient {
    /// Reverse-mode differentiation of the models.
    #[default]
    Graph,
    /// Finite differences, which need only forward passes.
    Finite,
    /// A gradient graph, such as [`export_gradient`](super::export_gradient) writes.
    Supplied(Model),
}

/// `None` leaves a choice to the method.
#[derive(Clone, Debug, Default)]
pub struct Settings {
    pub method: Method,
    pub effort: Effort,
    pub divergence: Divergence,
    pub steps: Option<usize>,
    pub step_size: Option<f32>,
    pub noise: Option<f32>,
    /// For [`Method::Morph`]: repair samples, holding them to their layout and colours, with steps this many times
    /// the usual length.
    pub strength: Option<f32>,
    /// Of the steps. Samples are always made in full precision.
    pub precision: Option<Precision>,
    /// For [`Method::Paper`]: how many latents, and how many real samples, interact.
    pub group: Option<usize>,
    /// The latents that calibration moves.
    pub pilot: Option<usize>,
    /// For [`Method::Morph`]: follow this field, and do not calibrate.
    pub field: Option<Field>,
    /// The folder in which calibrations are kept. With none, each run makes its own.
    pub cache: Option<PathBuf>,
    /// Trust the models and the real samples as they are given.
    pub skip_diagnosis: bool,
    pub gradient: Gradient,
    /// Rows that run at once. It changes results only through rounding.
    pub batch: Option<usize>,
}

impl Gradient {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Graph => "graph",
            Self::Finite => "finite",
            Self::Supplied(_) => "supplied",
        }
    }
}

impl Settings {
    /// The seeds that a scan found are repaired, unless the settings ask for a method that cannot repair.
    pub fn for_seeds(&self, seeds: &Seeds, hints: &Hints) -> Result<Self> {
        let Some(options) = &seeds.scanned_with else { return Ok(self.clone()) };
        ensure!(
            *options == hints.picture_options(),
            "these seeds were scanned with {}, so they would be other pictures here. Give the same, or delete the list's first line and give --strength 1",
            if options.is_empty() { "no --trunc or --class" } else { options }
        );
        let can_repair = self.method == Method::Morph && self.effort == Effort::Normal;
        if !can_repair {
            tracing::warn!(
                "only the default method and effort repair, so these seeds will not be held to their layout"
            );
        }
        Ok(Self { strength: self.strength.or(can_repair.then_some(1.0)), ..self.clone() })
    }

    /// How many neighbouring seeds move together.
    pub(super) fn interacting(&self) -> usize {
        if self.method == Method::Paper { self.group.unwrap_or(PAPER_GROUP) } else { 1 }
    }

    pub(super) fn check(&self) -> Result<()> {
        for (name, value) in [("--step-size", self.step_size), ("--noise", self.noise), ("--strength", self.strength)] {
            ensure!(
                value.is_none_or(|value| value.is_finite() && value >= 0.0),
                "{name} must be a finite number, zero or more"
            );
        }
        ensure!(self.strength <= Some(MAX_STRENGTH), "--strength must be at most {MAX_STRENGTH}");
        ensure!(self.steps <= Some(MAX_STEPS), "--steps must be at most {MAX_STEPS}");
        for (name, value, range) in [("--batch", self.batch, 1..=MAX_BATCH), ("--pilot", self.pilot, PILOT_SIZES)] {
            ensure!(
                value.is_none_or(|value| range.contains(&value)),
                "{name} must be from {} to {}",
                range.start(),
                range.end()
            );
        }
        ensure!(self.group.is_none() || self.method == Method::Paper, "--group belongs to --method paper");
        ensure!(
            self.method == Method::Morph
                || self.effort == Effort::Normal && self.field.is_none() && self.strength.is_none(),
            "--effort, --field and --strength belong to --method morph"
        );
        ensure!(
            self.strength.is_none() || self.effort == Effort::Normal,
            "a repair does not refit; leave out --effort high or --strength"
        );
        ensure!(
            self.field.is_none() || self.steps.is_none_or(|steps| steps == 0),
            "a field has its own steps; give --steps to `refine calibrate`"
        );
        ensure!(
            self.divergence == Divergence::Kl || matches!(self.method, Method::Morph | Method::Paper | Method::Dgflow),
            "--divergence belongs to --method morph, paper and dgflow"
        );
        ensure!(
            self.method != Method::Reject || self.step_size.is_none() && self.noise.is_none(),
            "--method reject takes no steps, so --step-size and --noise do not apply. --steps sets its proposals a seed"
        );
        ensure!(
            self.effort == Effort::Normal || self.step_size.is_none() && matches!(self.gradient, Gradient::Graph),
            "--effort high measures its own steps on a discriminator that it trains; leave out --step-size, --gradient and --grad-graph"
        );
        Ok(())
    }
}
