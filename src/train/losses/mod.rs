//! The losses, written with the graph builder. Each is a `[1, 1]` value that its network descends.

mod conjugate;
mod kernel;
mod sinkhorn;

use serde::{Deserialize, Serialize};

use crate::{flow::kernel::centred, graph::Var};
pub use conjugate::Conjugate;
pub use kernel::{GeneratorLoss, KdeForm};
pub(super) use kernel::{kl_to_model, theorem_four};

/// Gulrajani et al., arXiv 1704.00028.
const PENALTY_WEIGHT: f32 = 10.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Loss {
    NonSaturating,
    Hinge,
    /// Wasserstein, with a gradient penalty
    WganGp,
    /// Maximum mean discrepancy under the kernel
    Mmd,
    /// The Sinkhorn divergence between the kernel's features
    Sinkhorn,
    /// f-GAN: Kullback-Leibler
    Kl,
    /// f-GAN: reverse Kullback-Leibler
    Rkl,
    /// f-GAN: Jensen-Shannon
    Js,
    /// f-GAN: squared Hellinger
    Sh,
    /// f-GAN: Pearson's chi-square
    Chi2,
}

/// What the discriminator makes of a batch, a row for each sample.
#[derive(Clone, Copy)]
pub(super) struct Seen<'g> {
    pub score: Var<'g>,
    /// What the kernel compares.
    pub features: Var<'g>,
}

pub(super) fn mean(values: Var<'_>) -> Var<'_> {
    values.mean(&[0, 1])
}

impl Loss {
    /// The discriminator's loss and the generator's. WGAN-GP's first one lacks its [`penalty`].
    pub(super) fn both<'g>(self, real: Seen<'g>, fake: Seen<'g>) -> [Var<'g>; 2] {
        let softplus = |score: Var<'g>| mean(score.map("Softplus"));
        let opposed = |distance: Var<'g>| [-distance, distance];
        let f_gan =
            |conjugate: Conjugate| [-conjugate.bound(real.score, fake.score), -mean(conjugate.witness(fake.score))];
        match self {
            Self::NonSaturating => [softplus(-real.score) + softplus(fake.score), softplus(-fake.score)],
            Self::Hinge => [mean((1.0 - real.score).relu()) + mean((fake.score + 1.0).relu()), -mean(fake.score)],
            Self::WganGp => [mean(fake.score) - mean(real.score), -mean(fake.score)],
            Self::Mmd => opposed(kernel::squared_mmd(centred([real.features, fake.features]))),
            Self::Sinkhorn => opposed(sinkhorn::divergence(centred([real.features, fake.features]))),
            Self::Kl => f_gan(Conjugate::Kl),
            Self::Rkl => f_gan(Conjugate::Rkl),
            Self::Js => f_gan(Conjugate::Js),
            Self::Sh => f_gan(Conjugate::Sh),
            Self::Chi2 => f_gan(Conjugate::Chi2),
        }
    }
}

/// From the rows of the score's gradient at points between real and generated samples.
pub(super) fn penalty(slopes: Var<'_>) -> Var<'_> {
    // The floor keeps the root's own gradient finite where a slope is zero.
    mean(((slopes.square().sum(&[1]) + 1e-12).sqrt() - 1.0).square()) * PENALTY_WEIGHT
}
