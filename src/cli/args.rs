//! Options that several commands share.

use std::path::{Path, PathBuf};

use clap::Args;

use crate::{
    Result,
    data::{Overwrite, check_writable, is_same_file},
    error::{ensure, invalid},
    flow::{Divergence, Effort, Field, Gradient, Method, Real, Settings, diagnose},
    gan::{FeedFile, Generator, Guidance, Hints, Pair, PixelRange, Prior, Space},
    graph::Engine,
    job::Sources,
    onnx::Model,
    runtime::{DeviceChoice, Precision, cache_dir},
};

/// Commands that need a pair require the discriminator with [`requires_pair`].
#[derive(Args)]
#[command(next_help_heading = "Models")]
pub(super) struct ModelArgs {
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

pub(super) fn requires_pair(arg: clap::Arg) -> clap::Arg {
    if arg.get_id() == "disc" { arg.required(true) } else { arg }
}

/// The value of an option that the parser has already required.
pub(super) fn given<'a>(path: &'a Option<PathBuf>, option: &str) -> Result<&'a Path> {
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

#[derive(Args)]
#[command(next_help_heading = "Method")]
pub(super) struct MethodArgs {
    /// How latents move
    #[arg(long, value_enum, ignore_case = true, default_value_t)]
    method: Method,
    /// morph: how much work calibration may do
    #[arg(long, value_enum, ignore_case = true, default_value_t)]
    effort: Effort,
    /// The divergence whose flow is followed
    #[arg(long, value_enum, ignore_case = true, default_value_t)]
    divergence: Divergence,
    /// The number of steps; 0 gives the unrefined samples. reject: proposals a seed [default: measured for morph, else as published]
    #[arg(long, value_name = "N")]
    steps: Option<usize>,
    /// morph: the first step's RMS length, in deviations of the prior. Others: the gradient's factor [default: measured for morph, else as published]
    #[arg(long, value_name = "X", allow_negative_numbers = true)]
    step_size: Option<f32>,
    /// Each step adds X * sqrt(2 * step size) * N(0, 1) [default: 0 for morph, else as published]
    #[arg(long, value_name = "X", allow_negative_numbers = true)]
    noise: Option<f32>,
    /// morph: repair samples, keeping their layout and colours. Less keeps more, and more repairs harder [default: 1 for a list from `refine scan`; else samples move freely]
    #[arg(long, value_name = "X", allow_negative_numbers = true)]
    strength: Option<f32>,
    /// How far a step's arithmetic may round. Images are always exact [default: measured for morph, else full]
    #[arg(long, value_enum, ignore_case = true)]
    precision: Option<Precision>,
    /// paper: how many latents, and how many real samples, interact [default: 64]
    #[arg(long, value_name = "N")]
    group: Option<usize>,
    /// Follow this field, which `refine calibrate` saved, and do not calibrate
    #[arg(long, value_name = "FILE", conflicts_with_all = ["effort", "divergence", "step_size", "noise", "pilot"])]
    field: Option<PathBuf>,
    #[command(flatten)]
    calibration: CalibrationArgs,
    /// Where gradients come from
    #[arg(long, value_enum, ignore_case = true, default_value_t)]
    gradient: GradientChoice,
    /// Take gradients from this graph, as `refine grad` writes it
    #[arg(long, value_name = "FILE", conflicts_with = "gradient")]
    grad_graph: Option<PathBuf>,
}

#[derive(Args)]
#[command(next_help_heading = "Method")]
pub(super) struct CalibrationArgs {
    /// The latents that calibration moves, which also sets the real samples read [default: 512, fewer for a large pair]
    #[arg(long, value_name = "N")]
    pilot: Option<usize>,
    /// Neither read nor keep cached calibrations and diagnoses
    #[arg(long, env = "REFINE_NO_CACHE", value_parser = clap::builder::FalseyValueParser::new())]
    no_cache: bool,
    /// Do not look for a prior, pixel range or layout that does not match, or for an untrained discriminator
    #[arg(long)]
    no_diagnosis: bool,
}

impl CalibrationArgs {
    pub fn settings(&self) -> Result<Settings> {
        let cache = (!self.no_cache).then(cache_dir).transpose()?.map(|cache| cache.join("fields"));
        Ok(Settings { pilot: self.pilot, cache, skip_diagnosis: self.no_diagnosis, ..Settings::default() })
    }
}

#[derive(Clone, Copy, Default, clap::ValueEnum)]
enum GradientChoice {
    /// Derived from the models' graphs
    #[default]
    Graph,
    /// Finite differences: slow, but any operator will do
    Finite,
}

impl MethodArgs {
    pub fn settings(&self, batch: Option<usize>) -> Result<Settings> {
        let gradient = match (&self.grad_graph, self.gradient) {
            (Some(path), _) => Gradient::Supplied(Model::load(path)?),
            (None, GradientChoice::Graph) => Gradient::Graph,
            (None, GradientChoice::Finite) => Gradient::Finite,
        };
        let Self { method, effort, divergence, steps, step_size, noise, strength, precision, group, .. } = *self;
        let (field, others) = (self.field.as_deref().map(Field::open).transpose()?, self.calibration.settings()?);
        Ok(Settings {
            method,
            effort,
            divergence,
            steps,
            step_size,
            noise,
            strength,
            precision,
            group,
            field,
            gradient,
            batch,
            ..others
        })
    }
}

#[derive(Args)]
#[command(next_help_heading = "Machine")]
pub(super) struct MachineArgs {
    /// Where the models run
    #[arg(long, value_enum, ignore_case = true, default_value_t)]
    device: DeviceChoice,
    /// CPU threads [default: every core]
    #[arg(long, value_name = "N", value_parser = thread_count())]
    threads: Option<usize>,
    /// The memory to size batches for [default: what is free, or all of the GPUs']
    #[arg(long, value_name = "GB", value_parser = gigabytes)]
    memory: Option<usize>,
}

fn gigabytes(text: &str) -> Result<usize> {
    let size = text.parse().ok().filter(|&size: &f64| size > 0.0);
    size.map(|size| (size * f64::from(1 << 30)) as usize).ok_or_else(|| invalid!("give a number of GB, like 12 or 0.5"))
}

impl MachineArgs {
    pub fn engine(&self) -> Result<Engine> {
        let engine = Engine::open(self.device, self.threads)?;
        self.memory.inspect(|&bytes| engine.memory.set(bytes));
        Ok(engine)
    }
}

#[derive(Args)]
#[command(next_help_heading = "Output")]
pub(super) struct OutFile {
    /// The file to write
    #[arg(long, value_name = "FILE")]
    pub out: PathBuf,
    /// Replace it if it exists
    #[arg(long)]
    overwrite: bool,
}

impl OutFile {
    /// Fails before the work if the file may not be written. An input never may.
    pub fn check<'a>(&self, inputs: impl IntoIterator<Item = &'a PathBuf>) -> Result<Overwrite> {
        self.check_path(&self.out, inputs)
    }

    /// The same for a file that goes beside it.
    pub fn check_path<'a>(&self, path: &Path, inputs: impl IntoIterator<Item = &'a PathBuf>) -> Result<Overwrite> {
        let is_input = inputs.into_iter().any(|input| is_same_file(input, path));
        ensure!(!is_input, "{} is one of the inputs; choose another --out", path.display());
        check_writable(path, overwrite(self.overwrite)).map(|()| overwrite(self.overwrite))
    }
}

pub(super) fn thread_count() -> clap::builder::RangedU64ValueParser<usize> {
    (1..=1024).into()
}

pub(super) fn batch_size() -> clap::builder::RangedU64ValueParser<usize> {
    (1..=crate::flow::MAX_BATCH as u64).into()
}

pub(super) fn overwrite(asked: bool) -> Overwrite {
    if asked { Overwrite::Replace } else { Overwrite::Refuse }
}
