//! The losses under `K(a, b) = exp(-|a - b|^2)`, from rows of features: section 2.3 and appendix C of the paper.

use serde::{Deserialize, Serialize};

use super::{Conjugate, mean};
use crate::{
    flow::kernel::{log_density, log_density_of_others},
    graph::Var,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum KdeForm {
    /// (r - 1/n)^2, which spreads generated samples out
    Paper,
    /// (r - 1)^2 / 2, as in the authors' code, which draws them together
    Released,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum GeneratorLoss {
    /// Maximum mean discrepancy
    Mmd,
    /// The negative log-likelihood of appendix C
    Likelihood,
}

impl KdeForm {
    /// L_kde.
    pub(in crate::train) fn loss<'g>(self, real: Var<'g>, fake: Var<'g>, alpha: f32) -> Var<'g> {
        let density = log_density_of_others(fake, fake).exp();
        let first = match self {
            Self::Paper => (density - 1.0 / fake.size(0) as f32).square(),
            Self::Released => (density - 1.0).square() * 0.5,
        };
        mean(first) + mean(log_density(fake, real, None).exp()) * alpha
    }
}

impl GeneratorLoss {
    pub(in crate::train) fn loss(self, [real, fake]: [Var<'_>; 2]) -> Var<'_> {
        match self {
            Self::Mmd => squared_mmd([real, fake]),
            // A sample counts in its own density, or throwing the samples far apart would lower this without end.
            Self::Likelihood => mean(log_density(fake, fake, None)) - mean(log_density(real, fake, None)),
        }
    }
}

/// The unbiased estimate.
pub(super) fn squared_mmd<'g>([real, fake]: [Var<'g>; 2]) -> Var<'g> {
    let within = |set: Var<'g>| mean(log_density_of_others(set, set).exp());
    within(real) + within(fake) - mean(log_density(fake, real, None).exp()) * 2.0
}

/// Its gradient is that of KL(p || q): equation 13.
pub(in crate::train) fn kl_to_model<'g>(real: Var<'g>, fake: Var<'g>) -> Var<'g> {
    mean(log_density(fake, real, None)) - mean(log_density_of_others(real, real))
}

/// Its gradient is that of any f-divergence, given the variational network's scores of the generated samples.
pub(in crate::train) fn theorem_four<'g>(
    conjugate: Conjugate,
    real: Var<'g>,
    fake: Var<'g>,
    scores: Var<'g>,
) -> Var<'g> {
    let weights = conjugate.of_witness(scores).mean(&[1]).detach();
    mean((mean(weights) - weights) * log_density(fake, real, None))
}
