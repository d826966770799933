//! The divergences whose gradient flow moves the latents.

use crate::graph::Var;

/// Past this, `q / r` is held constant. A few more steps of that size would overflow.
const MAX_LOG_RATIO: f32 = 20.0;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Divergence {
    /// Kullback-Leibler
    #[default]
    Kl,
    /// Reverse Kullback-Leibler
    Rkl,
    /// Jensen-Shannon
    Js,
    /// Squared Hellinger
    Sh,
    /// The non-saturating GAN loss, "log D"
    Logd,
    /// Attraction to real samples, with no repulsion between generated ones
    Langevin,
}

impl Divergence {
    /// What a step descends, from the logarithms of the real density `q` and the generated density `r`.
    pub fn energy<'g>(self, log_q: Var<'g>, log_r: Var<'g>) -> Var<'g> {
        self.energy_of_ratio(if self == Self::Langevin { log_q } else { log_q - log_r })
    }

    /// The same from `log q - log r`. Langevin takes `r` to be constant.
    pub fn energy_of_ratio(self, log_ratio: Var<'_>) -> Var<'_> {
        match self {
            Self::Kl | Self::Langevin => -log_ratio,
            Self::Rkl => -log_ratio.min(MAX_LOG_RATIO).exp(),
            // log r - log(q + r) = -log(1 + q / r)
            Self::Js => log_ratio.map("Softplus") * -0.5,
            Self::Sh => -(log_ratio.min(MAX_LOG_RATIO) * 0.5).exp(),
            Self::Logd => (-log_ratio).map("Softplus"),
        }
    }
}
