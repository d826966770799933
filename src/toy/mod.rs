//! The paper's toy experiment (section 4.1): five small models of eight Gaussians, and what morphing makes of them.

mod target;

use std::time::Instant;

use ndarray::Array2;
use serde::Serialize;

use crate::{
    Progress, Result,
    data::{RandomState, Seeds, Stream},
    error::ensure,
    flow::{self, Real, Reference, Refiner, Starts},
    gan::{Hints, Prior},
    graph::Engine,
    runtime::DeviceChoice,
    train::{Choices, Layout, Loss, Models, Recipe, Trainer},
};
pub use target::Coverage;

pub const STEPS: usize = 15_000;
/// An energy model takes this many times fewer steps, since it morphs in each.
const ENERGY_STEP_COST: usize = 25;
const SAMPLES: usize = 2000;
/// Twice the usual, since points are cheap and a small gain needs many to show.
const PILOT: usize = 1024;
const REAL_SAMPLES: usize = 5 * PILOT;

/// One panel of the paper's figure 2.
#[derive(Clone, Debug, Serialize)]
pub struct Outcome {
    pub name: String,
    #[serde(flatten)]
    pub coverage: Coverage,
    /// Of training.
    pub seconds: f64,
    #[serde(skip)]
    pub samples: Array2<f32>,
    #[serde(skip)]
    pub latents: Array2<f32>,
}

/// The name of the paper's own model.
pub const OURS: &str = "Kernel model";

/// The slowest first, so that the cores finish together.
fn contestants(seed: u32, steps: usize) -> [(&'static str, Choices); 5] {
    let usual = Choices {
        width: Some(16),
        rate: Some(0.001),
        steps: Some(steps),
        batch: Some(128),
        seed: Some(seed),
        ..Choices::default()
    };
    let gan = |loss: Loss| Choices { recipe: Some(Recipe::Gan), loss: Some(loss), ..usual.clone() };
    let energy = |morph_steps: usize| Choices {
        recipe: Some(Recipe::Energy),
        morph_steps: Some(morph_steps),
        step_size: Some(0.1),
        beta: Some(0.1),
        steps: Some(steps.div_ceil(ENERGY_STEP_COST)),
        ..usual.clone()
    };
    let ours = Choices { recipe: Some(Recipe::Paper), ..usual.clone() };
    [
        ("MMD-GAN", gan(Loss::Mmd)),
        ("EBM-30", energy(30)),
        (OURS, ours),
        ("GAN", gan(Loss::NonSaturating)),
        ("EBM-10", energy(10)),
    ]
}

/// The target, and then each model's samples: a GAN's before and after morphing, and the others' after it.
pub fn run(seed: u32, steps: usize, engine: &Engine, progress: Progress) -> Result<Vec<Outcome>> {
    let real = target::sample(&mut RandomState::seeded(Stream::Draw, seed, 0), REAL_SAMPLES);
    let (contestants, bar) = (contestants(seed, steps), progress.bar("training", 5));
    // Each model has a core to itself.
    let outcomes = engine.map(&contestants, |(name, choices)| {
        contest(name, choices.clone(), &real, &Engine::open(DeviceChoice::Cpu, Some(1))?).inspect(|_| bar.inc(1))
    })?;
    let shown = real.slice_move(ndarray::s![..SAMPLES, ..]);
    let target = Outcome {
        name: "Target".into(),
        coverage: Coverage::of(shown.view()),
        seconds: 0.0,
        latents: Array2::default((0, 2)),
        samples: shown,
    };
    let mut all: Vec<Outcome> = outcomes.into_iter().flatten().collect();
    all.sort_by_key(|outcome| {
        ["GAN", "MMD", "EBM-1", "EBM", OURS].iter().position(|start| outcome.name.starts_with(start))
    });
    Ok([vec![target], all].concat())
}

fn contest(name: &str, choices: Choices, real: &Array2<f32>, engine: &Engine) -> Result<Vec<Outcome>> {
    let layout = Layout::from(real.view());
    let (settings, hints) =
        (choices.settle(false, &layout)?, Hints { prior: Some(Prior::Uniform), ..Hints::default() });
    let mut trainer = Trainer::new(&Models::new(None, None, &layout, &settings, &hints)?, &settings, engine)?;
    let (mut random, started) = (RandomState::seeded(Stream::Shuffle, settings.seed, 0), Instant::now());
    for step in 0..settings.steps {
        let losses = trainer.step(target::sample(&mut random, settings.batch))?;
        ensure!(losses.values().all(|loss| loss.is_finite()), "{name} diverged at its step {step}; give fewer --steps");
    }
    let (seconds, pair) = (started.elapsed().as_secs_f64(), trainer.models()?.pair);

    let reference = Reference::of_rows(&pair, engine, real.nrows(), |row| Ok(real.row(row).to_vec()))?;
    let (real, starts) = (Real::Reference(reference.into()), Starts::from_seeds(Seeds::from_each(0..SAMPLES as u32)?));
    let outcome = |name: String, steps: Option<usize>| {
        let settings = flow::Settings { steps, pilot: Some(PILOT), ..Default::default() };
        let refiner = Refiner::silent(&pair, &real, &settings, engine, SAMPLES)?;
        let latents = refiner.refine(&starts)?;
        let samples = pair.generator.compile(engine, refiner.tile, SAMPLES)?.run(latents.view())?.remove(0);
        Ok(Outcome { name, coverage: Coverage::of(samples.view()), seconds, samples, latents })
    };
    match settings.recipe {
        Recipe::Gan => [outcome(name.into(), Some(0)), outcome(format!("{name}, morphed"), None)].into_iter().collect(),
        _ => outcome(name.into(), None).map(|only| vec![only]),
    }
}
