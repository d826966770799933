//! f-divergences in their variational form, `sup over v of E_real[v] - E_generated[f*(v)]`.
//!
//! The conjugates are those of the paper's Table 8, and chi-square's. A network's score is mapped into each one's
//! domain as in f-GAN (Nowozin et al., arXiv 1606.00709).

use std::f32::consts::LN_2;

use serde::{Deserialize, Serialize};

use super::mean;
use crate::graph::Var;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Conjugate {
    Kl,
    Rkl,
    Js,
    Sh,
    Chi2,
}

impl Conjugate {
    /// `v`.
    pub(super) fn witness(self, score: Var<'_>) -> Var<'_> {
        match self {
            Self::Kl | Self::Chi2 => score,
            Self::Rkl => -(-score).exp(),
            Self::Js => LN_2 - (-score).map("Softplus"),
            Self::Sh => 1.0 - (-score).exp(),
        }
    }

    /// `f*(v)`, simplified so that nothing cancels.
    pub(super) fn of_witness(self, score: Var<'_>) -> Var<'_> {
        match self {
            Self::Kl => (score - 1.0).exp(),
            // -1 - log(-v)
            Self::Rkl => score - 1.0,
            // -log(2 - exp(v))
            Self::Js => score.map("Softplus") - LN_2,
            // v / (1 - v)
            Self::Sh => score.exp() - 1.0,
            Self::Chi2 => score.square() * 0.25 + score,
        }
    }

    /// The lower bound on the divergence that these scores give.
    pub(in crate::train) fn bound<'g>(self, real: Var<'g>, fake: Var<'g>) -> Var<'g> {
        mean(self.witness(real)) - mean(self.of_witness(fake))
    }
}
