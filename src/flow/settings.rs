//! What a user can choose, and the record of what was chosen.

use super::{Divergence, Trial};
use crate::onnx::Model;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Method {
    /// A kernel flow on the discriminator's features; without real samples, a cautious lift of low scores
    #[default]
    Morph,
    /// The published update on the discriminator's output; needs real samples and a tuned step size
    Paper,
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
    pub divergence: Divergence,
    pub steps: Option<usize>,
    pub step_size: Option<f32>,
    pub noise: Option<f32>,
    /// For [`Method::Paper`]: how many latents, and how many real samples, interact.
    pub group: Option<usize>,
    pub gradient: Gradient,
    /// Rows that run at once. It changes results only through rounding.
    pub batch: Option<usize>,
}

/// The settings in force.
#[derive(Clone, Debug, Default, serde::Serialize)]
pub struct Plan {
    /// `morph`, `lift` (morph without real samples), `paper`, or `none` if samples are unrefined.
    pub method: &'static str,
    pub divergence: Option<Divergence>,
    /// One for each step.
    pub step_sizes: Vec<f32>,
    pub noise: f32,
    pub group: Option<usize>,
    pub real_samples: Option<usize>,
    pub pilot_samples: Option<usize>,
    /// What the kernel's exponent is divided by.
    pub bandwidth: Option<f32>,
    /// The distances that were tried on the pilot.
    pub trials: Vec<Trial>,
    /// The score that lower ones are lifted to.
    pub target_score: Option<f32>,
}
