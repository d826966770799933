//! The record of what a run chose. `docs/formats.md` describes each field.

use serde::{Deserialize, Serialize};

use super::Divergence;
use crate::runtime::Precision;

/// The settings in force.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Plan {
    /// As `--method`, or `lift` (morph without real samples), or `none` if samples are unrefined.
    pub method: String,
    /// Why the default left samples unrefined.
    pub reason: Option<String>,
    pub divergence: Option<Divergence>,
    /// One for each step.
    pub step_sizes: Vec<f32>,
    pub noise: f32,
    pub precision: Precision,
    /// For a repair, which holds samples to their layout and colours: the factor in the step sizes.
    pub strength: Option<f32>,
    pub group: Option<usize>,
    /// For rejection: the mean number of proposals a seed.
    pub proposals: Option<usize>,
    pub real_samples: Option<usize>,
    pub pilot_samples: Option<usize>,
    pub lift: Option<Lift>,
    /// The kernels that the steps follow in turn: one, and then one for each refit of the discriminator.
    pub stages: Vec<Stage>,
    /// The distances that were tried on the pilot.
    pub trials: Vec<Trial>,
}

/// What the lift measured on generated samples.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Lift {
    /// Seeds slow down as they near this score.
    pub target_score: f32,
    pub score_deviation: f32,
    /// The median RMS of the score's gradient.
    pub slope: f32,
}

/// Some steps under one kernel.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Stage {
    pub steps: usize,
    /// The hidden layer whose features the kernel reads, counted back from the last, which is 0.
    pub layer: usize,
    /// What the kernel's exponent is divided by, as a share of the median squared distance between real samples.
    pub bandwidth: f32,
    /// Whether the kernel is a head as it was trained, with no whitening or bandwidth.
    #[serde(default)]
    pub as_trained: bool,
    /// The weights in the energy of the kernel on those features and of a second one on the score.
    pub feature_weight: f32,
    pub score_weight: f32,
    /// The chance that the energy ranks a held-out real sample before a generated one.
    pub separation: f32,
}

/// What one trial of the steps did to the discrepancy between held-out latents and held-out real samples.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Trial {
    /// The index in the plan's stages of the one that this trial became, if it was kept.
    pub stage: Option<usize>,
    /// How often the discriminator had been refitted.
    pub refits: usize,
    pub first_step: f32,
    pub steps: usize,
    #[serde(flatten)]
    pub outcome: Gain,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Gain {
    /// The share of the discrepancy that was removed.
    pub gain: f64,
    pub standard_error: f64,
}

impl Gain {
    /// Whether the gain is more than chance explains.
    pub fn is_clear(self) -> bool {
        self.gain > 2.0 * self.standard_error
    }
}

impl Plan {
    pub(super) fn named(method: &str) -> Self {
        Self { method: method.into(), ..Self::default() }
    }

    pub(super) fn unrefined(reason: impl Into<String>) -> Self {
        Self { reason: Some(reason.into()), ..Self::named("none") }
    }

    /// What was chosen, without the measurements behind it, whose last digits depend on the machine.
    pub fn course(&self) -> String {
        let stage =
            |stage: &Stage| (stage.steps, stage.layer, stage.bandwidth, stage.feature_weight, stage.score_weight);
        let lift = self.lift.map(|lift| [lift.target_score, lift.score_deviation, lift.slope].map(rounded));
        format!(
            "{:?}",
            (&self.method, &self.step_sizes, self.precision, Vec::from_iter(self.stages.iter().map(stage)), lift)
        )
    }

    pub fn refines(&self) -> bool {
        self.method != "none"
    }
}

impl std::fmt::Display for Plan {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match (self.step_sizes.len(), self.proposals) {
            _ if !self.refines() => write!(f, "unrefined"),
            (_, Some(proposals)) => write!(f, "{}, budget {proposals}", self.method),
            (1, _) => write!(f, "{}, 1 step", self.method),
            (steps, _) => write!(f, "{}, {steps} steps", self.method),
        }?;
        self.strength.iter().try_for_each(|strength| write!(f, ", as a repair of strength {strength}"))
    }
}

/// Steps that shrink evenly toward zero, so that the last ones polish what the first ones moved.
pub(crate) fn shrinking(first: f32, steps: usize) -> Vec<f32> {
    (0..steps).map(|step| first * (steps - step) as f32 / steps as f32).collect()
}

/// Two significant digits, so that rounding errors in a measurement do not reach the plan.
pub(crate) fn rounded(value: f32) -> f32 {
    format!("{value:.1e}").parse().unwrap_or(value)
}
