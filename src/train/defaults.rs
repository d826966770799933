//! What each recipe takes where the user has not chosen.

use super::{
    Architecture, BatchNorm, Choices, Conjugate, GeneratorLoss, KdeForm, Layout, Loss, Recipe, Settings,
    settings::MAX_STEPS,
};
use crate::{Result, error::ensure, runtime::Precision};

impl Choices {
    /// Fills in what was left open, for a discriminator that `is_trained` already or new, and for such samples.
    pub fn settle(self, is_trained: bool, layout: &Layout) -> Result<Settings> {
        let (recipe, loss) = (self.recipe.unwrap_or_default(), self.loss.unwrap_or(Loss::NonSaturating));
        self.check_fits(recipe)?;
        let (is_picture, is_kernel) = (layout.is_picture(), recipe == Recipe::Kernel);
        let architecture = self.architecture.unwrap_or(if is_picture { Architecture::Cnn } else { Architecture::Mlp });
        let is_rate_relative = is_trained && self.rate.is_none();
        let usual = Settings {
            recipe,
            loss,
            kde_weight: 0.1,
            kde_form: KdeForm::Released,
            alpha: 1.0,
            beta: if recipe.is_adversarial() && self.divergence.is_none() { 0.0 } else { 1.0 },
            divergence: Conjugate::Kl,
            generator_loss: GeneratorLoss::Mmd,
            morph_steps: match recipe {
                Recipe::Kernel => 1,
                Recipe::Energy => 20,
                Recipe::Gan | Recipe::Paper => 0,
            },
            // Noise has further to go than a latent.
            step_size: if recipe == Recipe::Energy { 0.3 } else { 0.1 },
            lifetime: if is_kernel { 11 } else { 1 },
            architecture,
            width: if architecture == Architecture::Cnn { 64 } else { 128 },
            latent: if is_picture { 128 } else { layout.size().min(128) },
            kernel_outputs: if is_kernel { 0 } else { 16 },
            spectral_norm: is_picture && loss != Loss::WganGp,
            batch_norm: BatchNorm::Generator,
            only: vec!["*".into()],
            freeze: Vec::new(),
            steps: if self.minutes.is_some() {
                MAX_STEPS
            } else if is_kernel {
                2000
            } else {
                10_000
            },
            minutes: 0.0,
            batch: ((1 << 20) / layout.size()).clamp(4, 64),
            rate: if is_rate_relative { 0.002 } else { 0.0002 },
            beta1: 0.5,
            beta2: 0.999,
            critic_steps: if loss == Loss::WganGp { 5 } else { 1 },
            average: 0.995,
            checks: if is_kernel { 6 } else { 5 },
            seed: 0,
            precision: Precision::Half,
            is_rate_relative,
            is_step_measured: is_kernel && self.step_size.is_none(),
        };
        let settings = self.over(usual);
        settings.check().map(|()| settings)
    }

    /// A choice that would have no effect is a mistake.
    fn check_fits(&self, recipe: Recipe) -> Result<()> {
        ensure!(
            recipe.is_adversarial() || self.loss.is_none() && self.kde_weight.is_none(),
            "--loss and --kde-weight belong to --recipe kernel and gan"
        );
        ensure!(recipe == Recipe::Paper || self.generator_loss.is_none(), "--generator-loss belongs to --recipe paper");
        ensure!(
            recipe.trains_generator() || self.critic_steps.is_none(),
            "--critic-steps belongs to --recipe gan and paper"
        );
        ensure!(
            self.minutes.is_none_or(|minutes| minutes > 0.0 && minutes.is_finite()),
            "--minutes must be a finite number above zero"
        );
        let morphs = self.morph_steps.map_or(!recipe.trains_generator(), |steps| steps > 0);
        ensure!(
            morphs || recipe != Recipe::Energy,
            "an energy model makes its samples by morphing; give --morph-steps"
        );
        ensure!(
            morphs || self.beta.or(self.step_size).is_none() && self.divergence.is_none() && self.lifetime.is_none(),
            "--beta, --divergence, --step-size and --lifetime need --morph-steps. For an f-GAN, use --loss"
        );
        Ok(())
    }
}
