//! The default with real samples: the KL flow under a kernel on the discriminator's whitened features.
//!
//! A pilot of our own latents takes the steps first. Its features at each step are the *field* that stands for the
//! generated density, and users' seeds only follow it, so that no seed's result depends on another.

use itertools::Itertools;
use ndarray::{Array2, Axis};

use super::{
    Divergence, Plan,
    kernel::log_density,
    real::RealReader,
    refiner::Flow,
    step::{Context, Rule, Step, Stride, row_rms},
    whitening::Whitening,
};
use crate::{
    Result,
    data::{RandomState, Stream},
    gan::Readout,
    graph::Var,
    onnx::Tensor,
};

pub(super) const PILOT: usize = 512;
pub(super) const REAL_SAMPLES: usize = 2048;
const STEPS: usize = 5;
/// The sum of the steps, as an RMS in units of the prior's deviation. They shrink linearly.
const DISTANCE: f32 = 0.9;
/// No coordinate moves by more than this many times the step's RMS.
const CLIP: f32 = 3.0;

pub(super) struct Morph<'a> {
    step: Step<'a>,
    /// The pilot's whitened features before each step.
    field: Vec<Tensor>,
    plan: Plan,
}

struct FieldRule<'a> {
    divergence: Divergence,
    whitening: &'a Whitening,
    real: Tensor,
}

impl Rule for FieldRule<'_> {
    const READOUT: Readout = Readout::Features;

    fn energy<'g>(&self, features: Var<'g>) -> Var<'g> {
        let (builder, points) = (features.builder(), self.whitening.apply_in_graph(features));
        let (pilot, own) =
            (builder.input("pilot", &[PILOT, points.size(1)]), builder.input("own", &[points.size(0), 1]));
        self.divergence.energy(
            log_density(points, builder.constant(self.real.clone()), None),
            log_density(points, pilot, Some(own)),
        )
    }

    fn descent<'g>(&self, _: Var<'g>, gradient: Var<'g>, step_size: Var<'g>) -> Var<'g> {
        (gradient / row_rms(gradient)).clip(-CLIP, CLIP) * step_size
    }
}

impl<'a> Morph<'a> {
    pub fn new(context: &Context<'a>, real: &RealReader) -> Result<Self> {
        let Context { pair, settings, engine, .. } = *context;
        let (prior, steps) = (pair.generator.hints.prior, settings.steps.unwrap_or(STEPS));
        let bar = context.progress.bar("calibrating", (PILOT * steps) as u64);
        let real = real.draw(REAL_SAMPLES, 0)?.features;
        let forward = pair.compile(engine, context.tile, PILOT)?;
        let mut pilot = prior.sample(Stream::Pilot, PILOT, pair.generator.latent_size());
        let mut features = forward.run(pilot.view())?.remove(1);
        let whitening = Whitening::fit(real.view(), features.view())?;

        // The other divergences only rescale each latent's KL gradient, and a step of fixed length undoes that.
        let divergence =
            if settings.divergence == Divergence::Langevin { Divergence::Langevin } else { Divergence::Kl };
        let rule = FieldRule { divergence, whitening: &whitening, real: whitening.apply(real.view()).into() };
        let first = settings.step_size.unwrap_or(2.0 * DISTANCE / (steps + 1) as f32) * prior.deviation();
        let plan = Plan {
            method: "morph",
            divergence: Some(divergence),
            step_sizes: (0..steps).map(|step| first * (steps - step) as f32 / steps as f32).collect(),
            noise: settings.noise.unwrap_or(0.0),
            real_samples: Some(real.nrows()),
            pilot_samples: Some(PILOT),
            bandwidth: Some(whitening.bandwidth),
            ..Plan::default()
        };
        let step = Step::compile(context, &rule, context.tile, PILOT.max(context.count))?;
        let mut morph = Self { step, field: Vec::new(), plan };

        let tiles = (0..PILOT).step_by(context.tile).collect_vec();
        for step in 0..steps {
            morph.field.push(whitening.apply(features.view()).into());
            if step + 1 == steps {
                break;
            }
            let moved = engine.map(&tiles, |&first| {
                let rows = (first..first + context.tile).map(|row| row % PILOT).collect_vec();
                let mut randoms =
                    rows.iter().map(|row| RandomState::stream(Stream::Pilot, 1 + step * PILOT + row)).collect_vec();
                let own = rows.iter().map(|&row| row as f32).collect();
                bar.inc(context.tile as u64);
                morph.take_step(step, &pilot.select(Axis(0), &rows), own, &mut randoms)
            })?;
            for (mut row, moved) in pilot.rows_mut().into_iter().zip(moved.iter().flat_map(|tile| tile.rows())) {
                row.assign(&moved);
            }
            features = forward.run(pilot.view())?.remove(1);
        }
        Ok(morph)
    }

    /// `own` has each latent's index in the pilot, or -1.
    fn take_step(
        &self,
        step: usize,
        z: &Array2<f32>,
        own: Vec<f32>,
        randoms: &mut [RandomState],
    ) -> Result<Array2<f32>> {
        let feeds =
            [("pilot", self.field[step].clone()), ("own", ndarray::Array1::from(own).insert_axis(Axis(1)).into())];
        self.step.run(
            z.view(),
            randoms,
            Stride { size: self.plan.step_sizes[step], noise: self.plan.noise, feeds: &feeds },
        )
    }
}

impl Flow for Morph<'_> {
    fn plan(&self) -> &Plan {
        &self.plan
    }

    fn rows(&self) -> usize {
        self.step.rows
    }

    fn advance(&self, _: usize, z: Array2<f32>, randoms: &mut [RandomState], tick: &dyn Fn()) -> Result<Array2<f32>> {
        (0..self.field.len())
            .try_fold(z, |z, step| self.take_step(step, &z, vec![-1.0; z.nrows()], randoms).inspect(|_| tick()))
    }
}
