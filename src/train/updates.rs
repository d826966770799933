//! The graphs of a training step: begin a batch, morph its latents, and descend.

use itertools::Itertools;

use super::{
    BatchNorm, Conjugate, Loss, Recipe, Settings,
    losses::{self, Seen, mean},
    settings::matches,
};
use crate::{
    Result,
    autodiff::gradient,
    error::ensure,
    fit::{Adam, Frame, Rate, Regime, Trainee},
    flow::{
        Divergence,
        kernel::{centred, log_density, log_density_of_others},
        settle, unit_direction,
    },
    gan::Pair,
    graph::Var,
};

/// Names in the state: what a batch brings, what passes between updates, and what begins the name of a loss.
pub(super) const REAL: &str = "real";
pub(super) const FRESH: &str = "fresh";
pub(super) const IS_FRESH: &str = "is_fresh";
pub(super) const MIX: &str = "mix";
pub(super) const STEP_SIZES: &str = "step_sizes";
pub(super) const LATENTS: &str = "latents";
const REAL_FEATURES: &str = "real_features";
pub(super) const LOSS: &str = "loss/";

pub(super) struct Players {
    /// Its networks are the trainees'.
    pair: Pair,
    settings: Settings,
    pub generator: Option<Trainee>,
    pub discriminator: Trainee,
    /// Theorem 4's, which begins as a copy of the discriminator.
    variational: Option<Trainee>,
}

impl Players {
    pub fn new(pair: &Pair, settings: &Settings) -> Result<Self> {
        let Settings { recipe, rate, beta1, beta2, batch_norm, average, .. } = *settings;
        let rate = if settings.is_rate_relative { Rate::Relative(rate) } else { Rate::Absolute(rate) };
        let of_generator = Regime {
            adam: Adam { rate, betas: [beta1, beta2] },
            has_spectral_norm: false,
            has_batch_statistics: batch_norm != BatchNorm::Neither,
            average,
        };
        let of_discriminator = Regime {
            has_spectral_norm: settings.spectral_norm,
            has_batch_statistics: batch_norm == BatchNorm::Both,
            average: if recipe.trains_generator() { 0.0 } else { average },
            ..of_generator
        };
        let mut offered = Trainee::offered("d", &pair.discriminator.network);
        if recipe.trains_generator() {
            offered.extend(Trainee::offered("g", &pair.generator.network));
        }
        let chooses = |name: &str| settings.chooses(name);
        let generator =
            recipe.trains_generator().then(|| Trainee::new("g", &pair.generator.network, of_generator, chooses));
        let generator = generator.transpose()?;
        let discriminator = Trainee::new("d", &pair.discriminator.network, of_discriminator, chooses)?;
        ensure!(!offered.is_empty(), "the models store no weights that can be trained");
        for text in settings.only.iter().chain(&settings.freeze) {
            let names = offered.iter().join(", ");
            ensure!(offered.iter().any(|name| matches(text, name)), "`{text}` matches none of the tensors {names}");
        }
        ensure!(offered.iter().any(|name| settings.chooses(name)), "--only and --freeze leave nothing to train");

        let needs_variational = settings.morph_steps > 0 && settings.beta > 0.0 && settings.divergence != Conjugate::Kl;
        let copy = || {
            let like_discriminator = |name: &str| settings.chooses(&format!("d{}", &name[1..]));
            Trainee::new(
                "v",
                &pair.discriminator.network,
                Regime { average: 0.0, ..of_discriminator },
                like_discriminator,
            )
        };
        let (variational, mut pair) = (needs_variational.then(copy).transpose()?, pair.clone());
        pair.discriminator.network = discriminator.network.clone();
        generator.iter().for_each(|generator| pair.generator.network = generator.network.clone());
        Ok(Self { pair, settings: settings.clone(), generator, discriminator, variational })
    }

    pub fn trainees(&self) -> impl Iterator<Item = &Trainee> {
        self.generator.iter().chain([&self.discriminator]).chain(&self.variational)
    }

    fn rows<'g>(&self, frame: &Frame<'g>, name: &str, width: usize) -> Var<'g> {
        frame.read(name, &[self.settings.batch, width])
    }

    fn latents<'g>(&self, frame: &Frame<'g>, name: &str) -> Var<'g> {
        self.rows(frame, name, self.pair.generator.latent_size())
    }

    fn real<'g>(&self, frame: &Frame<'g>) -> Var<'g> {
        self.rows(frame, REAL, self.pair.generator.sample_size())
    }

    /// A frozen generator's samples are read as they would be saved, as morphing reads them.
    fn generate<'g>(&self, frame: &Frame<'g>, z: Var<'g>, is_counted: bool) -> Result<Var<'g>> {
        let generator = &self.pair.generator;
        match &self.generator {
            Some(trainee) => Ok(trainee.apply(frame, z, is_counted, |z| Ok(vec![generator.apply(z)?]))?[0]),
            None => Ok(generator.clip(generator.apply(z)?)),
        }
    }

    fn see<'g>(&self, trainee: &Trainee, frame: &Frame<'g>, samples: Var<'g>, is_counted: bool) -> Result<Seen<'g>> {
        let discriminator = &self.pair.discriminator;
        let outputs = trainee.apply(frame, samples, is_counted, |x| Ok(discriminator.apply(x)?.into()))?;
        Ok(Seen { score: outputs[0], features: outputs[usize::from(discriminator.has_head())] })
    }

    /// Real and generated samples in one pass.
    fn see_both<'g>(
        &self,
        trainee: &Trainee,
        frame: &Frame<'g>,
        real: Var<'g>,
        fake: Var<'g>,
    ) -> Result<[Seen<'g>; 2]> {
        let (Seen { score, features }, count) =
            (self.see(trainee, frame, Var::concat(&[real, fake], 0), true)?, real.size(0));
        Ok([0..count, count..2 * count]
            .map(|rows| Seen { score: score.narrow(0, rows.clone()), features: features.narrow(0, rows) }))
    }

    /// Replaces the latents whose time is up, and reads the real samples that morphing draws them toward.
    pub fn begin(&self, frame: &Frame) -> Result<()> {
        let is_fresh = self.rows(frame, IS_FRESH, 1);
        frame.write(LATENTS, self.latents(frame, FRESH) * is_fresh + self.latents(frame, LATENTS) * (1.0 - is_fresh));
        frame.write(REAL_FEATURES, self.see(&self.discriminator, frame, self.real(frame), false)?.features);
        Ok(())
    }

    /// One step of the KL flow within the batch.
    pub fn morph(&self, frame: &Frame) -> Result<()> {
        let z = self.latents(frame, LATENTS);
        let features = self.see(&self.discriminator, frame, self.generate(frame, z, false)?, false)?.features;
        let [real, features] = centred([self.rows(frame, REAL_FEATURES, features.size(1)), features]);
        let energy = Divergence::Kl
            .energy(log_density(features, real, None), log_density_of_others(features, features.detach()));
        let moved = z - unit_direction(gradient(energy, z)?) * self.rows(frame, STEP_SIZES, 1);
        frame.write(LATENTS, settle(self.pair.generator.moving_prior(), Some(z), moved));
        Ok(())
    }

    /// The discriminator's update and then, against the result, the generator's.
    pub fn descend(&self, frame: &Frame, with_generator: bool) -> Result<()> {
        let Settings { recipe, loss, kde_weight, generator_loss, .. } = self.settings;
        let (real, fake) = (self.real(frame), self.generate(frame, self.latents(frame, LATENTS), true)?);
        let [of_real, of_fake] = self.see_both(&self.discriminator, frame, real, fake.detach())?;
        let mut total = self.kernel_loss(frame, [real, fake], centred([of_real.features, of_fake.features]))?;
        if recipe.is_adversarial() {
            total = total * kde_weight + loss.both(of_real, of_fake)[0];
        }
        if loss == Loss::WganGp {
            let between = (real + (fake - real) * self.rows(frame, MIX, 1)).detach();
            let score = self.see(&self.discriminator, frame, between, false)?.score.mean(&[1]);
            total = total + losses::penalty(gradient(score, between)?);
        }
        log(frame, "discriminator", total);
        // A logit that the loss leaves out still learns to tell real from generated, since other methods read it.
        self.discriminator.descend(frame, &[total, Loss::NonSaturating.both(of_real, of_fake)[0]])?;

        let Some(generator) = self.generator.as_ref().filter(|_| with_generator) else { return Ok(()) };
        let [of_real, of_fake] = [real, fake].map(|samples| self.see(&self.discriminator, frame, samples, false));
        let (of_real, of_fake) = (of_real?, of_fake?);
        let own = match recipe {
            Recipe::Paper => generator_loss.loss(centred([of_real.features, of_fake.features])),
            _ => loss.both(of_real, of_fake)[1],
        };
        log(frame, "generator", own);
        generator.descend(frame, &[own])
    }

    /// The paper's equation 14. Its variational network takes its own step on the way.
    fn kernel_loss<'g>(&self, frame: &Frame<'g>, samples: [Var<'g>; 2], [real, fake]: [Var<'g>; 2]) -> Result<Var<'g>> {
        let Settings { kde_form, alpha, beta, divergence, morph_steps, .. } = self.settings;
        let kde = kde_form.loss(real, fake, alpha);
        log(frame, "kde", kde);
        let distance = match &self.variational {
            _ if morph_steps == 0 || beta == 0.0 => return Ok(kde),
            None => losses::kl_to_model(real, fake),
            Some(variational) => {
                let [of_real, of_fake] = self.see_both(variational, frame, samples[0], samples[1].detach())?;
                let bound = divergence.bound(of_real.score, of_fake.score);
                log(frame, "divergence", bound);
                variational.descend(frame, &[-bound])?;
                losses::theorem_four(divergence, real, fake, of_fake.score)
            }
        };
        Ok(kde + distance * beta)
    }
}

fn log<'g>(frame: &Frame<'g>, name: &str, loss: Var<'g>) {
    frame.write(&format!("{LOSS}{name}"), mean(loss));
}
