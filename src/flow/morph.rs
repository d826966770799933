//! The default with real samples: the KL flow under a kernel on the discriminator's whitened features.
//!
//! A pilot of our own latents takes the steps first. Its features at each step are the *field* that stands for the
//! generated density, and users' seeds only follow it, so that no seed's result depends on another. The pilot
//! also shows how far to go, since a distance that suits one model harms another.

use itertools::Itertools;
use ndarray::{Array1, Array2, ArrayView2, Axis};

use super::{
    Divergence, Plan,
    kernel::log_density,
    real::RealReader,
    step::{Context, Feeds, Flow, Rule, Step, row_rms},
    validation::{Trial, Validation},
    whitening::Whitening,
};
use crate::{
    Result,
    data::{RandomState, Stream},
    error::ensure,
    gan::{Readout, Tiled},
    graph::Var,
    onnx::Tensor,
};

pub(super) const PILOT: usize = 512;
/// Of these, 2,048 define the flow and the rest are held out to judge it.
pub(super) const REAL_SAMPLES: usize = 2560;
const HELD_OUT_EVERY: usize = 5;
/// With fewer, the held-out samples cannot tell help from harm.
pub(super) const MIN_REAL_SAMPLES: usize = 50;
const STEPS: usize = 5;
/// The sums of the steps that are tried in turn, as an RMS in units of the prior's deviation. Steps shrink linearly.
const DISTANCES: [f32; 4] = [0.9, 0.3, 0.1, 0.03];
/// A distance that removes this share of the discrepancy plainly helps, and saves trying shorter ones.
const AMPLE_GAIN: f64 = 0.25;
/// No coordinate moves by more than this many times the step's RMS.
const CLIP: f32 = 3.0;
/// Whitening grows with the cube of this.
const MAX_FEATURES: usize = 8192;

struct FieldRule<'a> {
    divergence: Divergence,
    whitening: &'a Whitening,
    real: Tensor,
}

impl Rule for FieldRule<'_> {
    fn readout(&self) -> Readout {
        Readout::Features
    }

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

/// The flow has no steps if no distance helps.
pub(super) fn calibrate<'a>(context: &Context<'a>, real: &RealReader) -> Result<Flow<'a>> {
    let Context { pair, settings, engine, .. } = *context;
    let (prior, steps) = (pair.generator.hints.prior, settings.steps.unwrap_or(STEPS));
    let width = pair.discriminator.feature_size;
    ensure!(
        width <= MAX_FEATURES,
        "the discriminator's last layer reads {width} features, over the limit of {MAX_FEATURES}; use --method paper"
    );
    let features = real.draw(REAL_SAMPLES, 0)?.features;
    let (held_out, used): (Vec<_>, Vec<_>) = (0..features.nrows()).partition(|row| (row + 1) % HELD_OUT_EVERY == 0);
    let (held_out, real) = (features.select(Axis(0), &held_out), features.select(Axis(0), &used));
    let forward = pair.compile(Readout::Features, engine, context.tile, PILOT)?;
    let latents = prior.sample(Stream::Pilot, PILOT, pair.generator.latent_size());
    let features = forward.run(latents.view())?.remove(0);
    let whitening = Whitening::fit(real.view(), features.view())?;

    // The other divergences only rescale each latent's KL gradient, and a step of fixed length undoes that.
    let divergence = if settings.divergence == Divergence::Langevin { Divergence::Langevin } else { Divergence::Kl };
    let rule = FieldRule { divergence, whitening: &whitening, real: whitening.apply(real.view()).into() };
    let step = Step::compile(context, &rule, context.tile, PILOT.max(context.count))?;
    let pilot = Pilot { context, step: &step, forward, whitening: &whitening, latents, features };
    let plan = |first: f32| Plan {
        method: "morph",
        divergence: Some(divergence),
        step_sizes: (0..steps).map(|step| first * prior.deviation() * (steps - step) as f32 / steps as f32).collect(),
        noise: settings.noise.unwrap_or(0.0),
        real_samples: Some(real.nrows()),
        pilot_samples: Some(PILOT),
        bandwidth: Some(whitening.bandwidth),
        ..Plan::default()
    };
    let (plan, field) = match settings.step_size {
        Some(first) => (plan(first), pilot.fly(&plan(first), steps - 1)?.0),
        None => pilot.search(held_out.view(), steps, plan)?,
    };
    let outsiders =
        field[..plan.step_sizes.len()].iter().map(|pilot| feeds(pilot, vec![-1.0; step.rows])).collect_vec();
    Ok(Flow { plan, step, feeds: Box::new(move |_| Ok(outsiders.clone())) })
}

/// The pilot's whitened features before each step.
type Field = Vec<Tensor>;

struct Pilot<'a> {
    context: &'a Context<'a>,
    step: &'a Step<'a>,
    forward: Tiled,
    whitening: &'a Whitening,
    latents: Array2<f32>,
    features: Array2<f32>,
}

impl Pilot<'_> {
    /// Backs off from the longest distance until one plainly helps or the gain starts to fall, and keeps the best.
    fn search(&self, held_out: ArrayView2<f32>, steps: usize, plan: impl Fn(f32) -> Plan) -> Result<(Plan, Field)> {
        let validation = Validation::new(self.whitening, held_out, self.features.view());
        let (mut trials, mut best) = (Vec::new(), None::<(Trial, Field)>);
        for first in DISTANCES.map(|distance| 2.0 * distance / (steps + 1) as f32) {
            let (field, moved) = self.fly(&plan(first), steps)?;
            let trial = validation.judge(first, moved.view());
            trials.push(trial);
            if best.as_ref().is_some_and(|(best, _)| best.gain >= trial.gain) {
                break;
            }
            if trial.helps() {
                best = Some((trial, field));
                if trial.gain >= AMPLE_GAIN {
                    break;
                }
            }
        }
        let (plan, field) = match best {
            Some((trial, field)) => (plan(trial.first_step), field),
            None => (Plan { method: "none", step_sizes: Vec::new(), ..plan(0.0) }, Field::new()),
        };
        Ok((Plan { trials, ..plan }, field))
    }

    /// Takes the first steps of a plan, and returns the field and the features at the end.
    fn fly(&self, plan: &Plan, steps: usize) -> Result<(Field, Array2<f32>)> {
        let (tile, bar) = (self.step.rows, self.context.progress.bar("calibrating", (PILOT * steps) as u64));
        let (mut latents, mut features) = (self.latents.clone(), self.features.clone());
        let mut field = vec![Tensor::from(self.whitening.apply(features.view()))];
        for index in 0..steps {
            let moved = self.context.engine.map(&(0..PILOT).step_by(tile).collect_vec(), |&first| {
                let rows = (first..first + tile).map(|row| row % PILOT).collect_vec();
                let random = |row: &usize| RandomState::stream(Stream::Pilot, 1 + index * PILOT + row);
                let (z, feeds) =
                    (latents.select(Axis(0), &rows), feeds(&field[index], rows.iter().map(|&row| row as f32)));
                let moved = self.step.run(plan, index, z.view(), &mut rows.iter().map(random).collect_vec(), &feeds);
                moved.inspect(|_| bar.inc(tile as u64))
            })?;
            for (mut row, moved) in latents.rows_mut().into_iter().zip(moved.iter().flat_map(|tile| tile.rows())) {
                row.assign(&moved);
            }
            features = self.forward.run(latents.view())?.remove(0);
            field.push(self.whitening.apply(features.view()).into());
        }
        Ok((field, features))
    }
}

/// `pilot` is its whitened features at one step, and `own` has each latent's index in it, or -1.
fn feeds(pilot: &Tensor, own: impl IntoIterator<Item = f32>) -> Feeds {
    vec![("pilot", pilot.clone()), ("own", Array1::from_iter(own).insert_axis(Axis(1)).into())]
}
