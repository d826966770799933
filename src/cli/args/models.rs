//! The options that name and describe the models.

use std::path::{Path, PathBuf};

use clap::Args;

use crate::{
    Result,
    error::{ensure, invalid},
    flow::{Real, Settings, diagnose},
    gan::{FeedFile, Generator, Guidance, Hints, Pair, PixelRange, Prior, Space},
    graph::Engine,
    job::Sources,
};

/// Commands that need a pair require the discriminator with [`requires_pair`].
#[derive(Args)]
#[command(next_help_heading = "Models")]
pub struct ModelArgs {
    /// The generator
    #[arg(id = "gen", long, value_name = "G.onnx")]
    pub generator: Option<PathBuf>,
    /// Its discriminator. With no --gen it is an energy model, and the samples themselves move
    #[arg(id = "disc", long, value_name = "D.onnx")]
    pub discriminator: Option<PathBuf>,
    /// The mapping network, if --gen is only a synthesis network
    #[arg(long, value_name = "M.onnx", requires = "gen")]
    mapping: Option<PathBuf>,
    /// The distribution that the generator was trained on [default: normal, unless --real shows otherwise]
    #[arg(long, value_enum, ignore_case = true)]
    prior: Option<Prior>,
    /// The values of black and white [default: measured]
    #[arg(long, value_name = "LO,HI", allow_hyphen_values = true)]
    range: Option<PixelRange>,
    /// For a generator with a flat output: the sizes of one picture [default: detected if square]
    #[arg(long, value_name = "C,H,W", value_parser = three_sizes)]
    image_shape: Option<[usize; 3]>,
    /// The class to generate, for conditional models
    #[arg(long, value_name = "N")]
    class: Option<u32>,
    /// StyleGAN: the truncation psi [default: 1]
    #[arg(long, value_name = "PSI", allow_negative_numbers = true)]
    trunc: Option<f32>,
    /// StyleGAN: what moves [default: z, or w+ if --latents holds styles]
    #[arg(long, value_enum, ignore_case = true)]
    space: Option<Space>,
    /// Feed an input of the generator from a folder, zip, npy or npz. Seed k takes row k. With no --gen, the input is `start`
    #[arg(long, value_name = "INPUT=PATH")]
    feed: Vec<FeedFile>,
    /// The generator's inputs or inner tensors that move [default: as its metadata says, else the latent]
    #[arg(id = "move", long, value_name = "NAMES", value_delimiter = ',', requires = "gen")]
    moving: Vec<String>,
}

fn three_sizes(text: &str) -> Result<[usize; 3]> {
    let sizes = text.split([',', 'x']).map(|size| size.trim().parse().ok()).collect::<Option<Vec<_>>>();
    sizes.and_then(|sizes| sizes.try_into().ok()).ok_or_else(|| invalid!("give three sizes, like 1,28,28"))
}

pub fn requires_pair(arg: clap::Arg) -> clap::Arg {
    if arg.get_id() == "disc" { arg.required(true) } else { arg }
}

/// The value of an option that the parser has already required.
pub fn given<'a>(path: &'a Option<PathBuf>, option: &str) -> Result<&'a Path> {
    path.as_deref().ok_or_else(|| invalid!("{option} is needed"))
}

impl ModelArgs {
    pub fn hints(&self) -> Hints {
        let Self { prior, range, image_shape, class, trunc, space, .. } = *self;
        Hints { prior, range, image_shape, class, trunc, space }
    }

    pub fn paths(&self) -> impl Iterator<Item = &PathBuf> {
        self.generator
            .iter()
            .chain(&self.discriminator)
            .chain(&self.mapping)
            .chain(self.feed.iter().map(|feed| &feed.path))
    }

    pub fn sources(&self, real: Option<&Path>) -> Sources {
        let name = |path: Option<&Path>| path.map(|path| path.display().to_string());
        Sources {
            generator: name(self.generator.as_deref()).unwrap_or_default(),
            discriminator: name(self.discriminator.as_deref()).unwrap_or_default(),
            real: name(real),
        }
    }

    pub fn guidance(&self) -> Guidance {
        Guidance { feeds: self.feed.clone(), moving: self.moving.clone() }
    }

    pub fn pair(&self) -> Result<Pair> {
        let (discriminator, guidance) = (given(&self.discriminator, "--disc")?, self.guidance());
        match &self.generator {
            Some(generator) => {
                Pair::load_with(generator, self.mapping.as_deref(), &guidance, discriminator, &self.hints())
            }
            None => Pair::without_generator(discriminator, &guidance, &self.hints()),
        }
    }

    pub fn generator_alone(&self) -> Result<Generator> {
        Generator::load_with(given(&self.generator, "--gen")?, self.mapping.as_deref(), &self.guidance(), &self.hints())
    }

    /// The pair and the real samples, corrected where they clearly do not match.
    pub fn diagnosed(&self, real: Option<&Path>, settings: &Settings, engine: &Engine) -> Result<(Pair, Option<Real>)> {
        // Forgetting --gen must not pass for a wish to morph noise.
        ensure!(
            self.generator.is_some() || real.is_some() || settings.field.is_some(),
            "give the generator with --gen or, for an energy model, real samples with --real"
        );
        let (mut real, mut pair) = (real.map(Real::open).transpose()?, engine.install(|| self.pair())?);
        if self.generator.is_some() {
            diagnose(&mut pair, real.as_mut(), settings, engine)?;
        } else if !pair.discriminator.flight.is_some_and(|flight| flight.from_noise) {
            tracing::warn!(
                "there is no --gen, so the discriminator is taken to be an energy model, and moves the samples themselves"
            );
        }
        Ok((pair, real))
    }
}
