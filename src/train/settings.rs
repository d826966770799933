//! What a user can choose, as flags or in a TOML file, and the bounds of each.

use serde::{Deserialize, Serialize};

use super::{Conjugate, GeneratorLoss, KdeForm, Loss};
use crate::{
    Result,
    error::{ensure, invalid},
    gan::{Flight, MAX_FLIGHT},
    runtime::Precision,
};

pub(super) const MAX_STEPS: usize = 100_000_000;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Recipe {
    /// Keep the generator, and train the discriminator as a kernel for morphing
    #[default]
    Kernel,
    /// Train both networks with --loss and the kernel's regularizer
    Gan,
    /// Train both as the paper's own model: the kernel by its equation 14, and the generator under that kernel
    Paper,
    /// Train a kernel energy model, which has no generator
    Energy,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Architecture {
    /// Perceptrons with two hidden layers
    Mlp,
    /// SN-GAN's standard CNN
    Cnn,
    /// SN-GAN's ResNet
    Resnet,
}

/// Where batch norm uses each batch's statistics.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum BatchNorm {
    Generator,
    Both,
    Neither,
}

macro_rules! settings {
    ($($(#[doc = $doc:literal])* #[arg($($arg:tt)*)] $name:ident: $type:ty,)*) => {
        /// `None` leaves a choice to the recipe.
        #[derive(Clone, Debug, Default, clap::Args, Deserialize)]
        #[serde(deny_unknown_fields, rename_all = "kebab-case")]
        pub struct Choices {
            $($(#[doc = $doc])* #[arg(long, allow_negative_numbers = true, $($arg)*)] pub $name: Option<$type>,)*
        }

        /// The settings in force. [`Choices::settle`] makes them.
        #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
        #[serde(rename_all = "kebab-case")]
        pub struct Settings {
            $($(#[doc = $doc])* pub $name: $type,)*
            /// Whether the rate is a share of each tensor's RMS.
            pub is_rate_relative: bool,
            /// Whether the step size is to follow from how far the original discriminator morphs.
            pub is_step_measured: bool,
        }

        impl Choices {
            /// These, and the others where these leave a choice open.
            pub fn or(self, others: Self) -> Self {
                Self { $($name: self.$name.or(others.$name),)* }
            }

            pub(super) fn over(self, usual: Settings) -> Settings {
                Settings { $($name: self.$name.unwrap_or(usual.$name),)* ..usual }
            }
        }
    };
}

settings! {
    /// What is trained, and how [default: kernel]
    #[arg(value_enum, ignore_case = true, help_heading = "Recipe")]
    recipe: Recipe,
    /// kernel and gan: the adversarial loss [default: non-saturating]
    #[arg(value_enum, ignore_case = true)]
    loss: Loss,
    /// kernel and gan: the weight of the kernel's loss beside that one [default: 0.1]
    #[arg(value_name = "X")]
    kde_weight: f32,
    /// What L_kde asks of the generated density [default: released]
    #[arg(value_enum, ignore_case = true)]
    kde_form: KdeForm,
    /// The weight in L_kde of the kernel between generated and real samples [default: 1]
    #[arg(value_name = "X")]
    alpha: f32,
    /// With morphing: the weight of the divergence beside L_kde [default: 1 for paper and energy or with --divergence, else 0]
    #[arg(value_name = "X")]
    beta: f32,
    /// That divergence. All but kl train a variational network too [default: kl]
    #[arg(value_enum, ignore_case = true)]
    divergence: Conjugate,
    /// paper: what the generator minimises [default: mmd]
    #[arg(value_enum, ignore_case = true)]
    generator_loss: GeneratorLoss,
    /// The steps of morphing before each update [default: 1 for kernel, 20 for energy, else 0]
    #[arg(value_name = "N")]
    morph_steps: usize,
    /// The RMS length of a latent's first step, in deviations of the prior [default: measured for kernel, 0.3 for energy, else 0.1]
    #[arg(value_name = "X")]
    step_size: f32,
    /// The updates that a latent is kept and morphed further [default: 11 for kernel, else 1]
    #[arg(value_name = "N")]
    lifetime: usize,

    /// That of a network that is not given [default: cnn for images, else mlp]
    #[arg(value_enum, ignore_case = true, help_heading = "Networks")]
    architecture: Architecture,
    /// Its first layer's channels or units [default: 64 for cnn, 128 for resnet and mlp]
    #[arg(value_name = "N", help_heading = "Networks")]
    width: usize,
    /// The size of a new generator's latent [default: 128, or for vectors their size if less]
    #[arg(value_name = "N", help_heading = "Networks")]
    latent: usize,
    /// The outputs of the kernel head that the discriminator gains. With 0, its score is the kernel [default: 0 for kernel, else 16]
    #[arg(value_name = "N", help_heading = "Networks")]
    kernel_outputs: usize,
    /// Hold each of the discriminator's layers at its first spectral norm [default: true for images, but not with wgan-gp]
    #[arg(value_name = "true|false", help_heading = "Networks")]
    spectral_norm: bool,
    /// Where batch norm is in training mode [default: generator]
    #[arg(value_enum, ignore_case = true, help_heading = "Networks")]
    batch_norm: BatchNorm,
    /// Train only the tensors that match these patterns, like 'd/*.bias,g/*' [default: all]
    #[arg(value_name = "PATTERNS", value_delimiter = ',', help_heading = "Networks")]
    only: Vec<String>,
    /// Do not train the tensors that match these
    #[arg(value_name = "PATTERNS", value_delimiter = ',', help_heading = "Networks")]
    freeze: Vec<String>,

    /// The updates of the discriminator [default: 2000 for kernel, else 10000, or no limit with --minutes]
    #[arg(value_name = "N", help_heading = "Optimiser")]
    steps: usize,
    /// Stop after this long. The steps taken then depend on the machine
    #[arg(value_name = "X", help_heading = "Optimiser")]
    minutes: f32,
    /// The real samples in an update, and the generated ones [default: 64, fewer for large images]
    #[arg(value_name = "N", help_heading = "Optimiser")]
    batch: usize,
    /// Adam's learning rate [default: 0.0002 for a new discriminator, else 0.002 of each tensor's RMS]
    #[arg(value_name = "X", help_heading = "Optimiser")]
    rate: f32,
    /// Adam's first decay [default: 0.5]
    #[arg(value_name = "X", help_heading = "Optimiser")]
    beta1: f32,
    /// Adam's second decay [default: 0.999]
    #[arg(value_name = "X", help_heading = "Optimiser")]
    beta2: f32,
    /// The discriminator's updates for each of the generator's [default: 5 with wgan-gp, else 1]
    #[arg(value_name = "N", help_heading = "Optimiser")]
    critic_steps: usize,
    /// The decay of the weight average that is saved: the generator's if it trains, else the discriminator's [default: 0.995]
    #[arg(value_name = "X", help_heading = "Optimiser")]
    average: f32,
    /// How often in the run samples are drawn and the models saved [default: 6 for kernel, else 5]
    #[arg(value_name = "N", help_heading = "Optimiser")]
    checks: usize,
    /// Fixes the first weights, the order of the real samples and the latents [default: 0]
    #[arg(value_name = "N", help_heading = "Optimiser")]
    seed: u32,
    /// How far convolutions may round [default: half]
    #[arg(value_enum, ignore_case = true, help_heading = "Optimiser")]
    precision: Precision,
}

impl Recipe {
    pub fn trains_generator(self) -> bool {
        matches!(self, Self::Gan | Self::Paper)
    }

    /// Whether the kernel's loss is added to an adversarial one, or stands alone.
    pub(super) fn is_adversarial(self) -> bool {
        matches!(self, Self::Kernel | Self::Gan)
    }
}

impl Settings {
    pub(super) fn check(&self) -> Result<()> {
        let counts = [
            ("steps", self.steps, 1..=MAX_STEPS),
            ("batch", self.batch, 2..=4096),
            ("morph-steps", self.morph_steps, 0..=1000),
            ("lifetime", self.lifetime, 1..=1000),
            ("width", self.width, 1..=1024),
            ("latent", self.latent, 1..=4096),
            ("kernel-outputs", self.kernel_outputs, 0..=1024),
            ("critic-steps", self.critic_steps, 1..=100),
            ("checks", self.checks, 1..=1000),
        ];
        for (name, value, range) in counts {
            ensure!(range.contains(&value), "--{name} must be from {} to {}", range.start(), range.end());
        }
        for (name, value) in [("rate", self.rate), ("step-size", self.step_size)] {
            ensure!(value > 0.0 && value.is_finite(), "--{name} must be a finite number above zero");
        }
        for (name, value) in [("kde-weight", self.kde_weight), ("alpha", self.alpha), ("beta", self.beta)] {
            ensure!(value >= 0.0 && value.is_finite(), "--{name} must be a finite number, zero or more");
        }
        for (name, value) in [("beta1", self.beta1), ("beta2", self.beta2), ("average", self.average)] {
            ensure!((0.0..1.0).contains(&value), "--{name} must be at least 0, and below 1");
        }
        ensure!(
            self.flight().is_none_or(|flight| flight.steps <= MAX_FLIGHT),
            "--morph-steps and --lifetime may give a latent at most {MAX_FLIGHT} steps"
        );
        self.only.iter().chain(&self.freeze).try_for_each(|text| pattern(text).map(drop))
    }

    /// A latent's whole morphing. One that lives for several updates spends the first unmoved.
    pub fn flight(&self) -> Option<Flight> {
        let steps = (self.lifetime - 1).max(1) * self.morph_steps;
        (steps > 0).then_some(Flight { steps, first_step: self.step_size, from_noise: self.recipe == Recipe::Energy })
    }

    /// Whether the tensor of this name is trained.
    pub(super) fn chooses(&self, name: &str) -> bool {
        let any = |patterns: &[String]| patterns.iter().any(|text| matches(text, name));
        any(&self.only) && !any(&self.freeze)
    }
}

pub(super) fn matches(text: &str, name: &str) -> bool {
    pattern(text).is_ok_and(|pattern| pattern.matches(name))
}

fn pattern(text: &str) -> Result<glob::Pattern> {
    glob::Pattern::new(text.trim()).map_err(|cause| invalid!("`{text}` is not a pattern: {}", cause.msg))
}
