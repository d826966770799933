//! The default with real samples: the KL flow under a kernel on the discriminator's whitened features.
//!
//! A pilot of our own latents takes the steps first. Its features at each step are the *field* that stands for the
//! generated density, and users' seeds only follow it, so that no seed's result depends on another.

use itertools::Itertools;
use ndarray::{Array1, Axis};

use super::{
    Divergence, Plan,
    kernel::log_density,
    real::RealReader,
    step::{Context, Feeds, Flow, Rule, Step, row_rms},
    whitening::Whitening,
};
use crate::{
    Result,
    data::{RandomState, Stream},
    error::ensure,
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
/// Whitening grows with the cube of this.
const MAX_FEATURES: usize = 8192;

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

pub(super) fn calibrate<'a>(context: &Context<'a>, real: &RealReader) -> Result<Flow<'a>> {
    let Context { pair, settings, engine, .. } = *context;
    let (prior, steps) = (pair.generator.hints.prior, settings.steps.unwrap_or(STEPS));
    let width = pair.discriminator.feature_size;
    ensure!(
        width <= MAX_FEATURES,
        "the discriminator's last layer reads {width} features, over the limit of {MAX_FEATURES}; use --method paper"
    );
    let bar = context.progress.bar("calibrating", (PILOT * (steps - 1)) as u64);
    let real = real.draw(REAL_SAMPLES, 0)?.features;
    let forward = pair.compile(engine, context.tile, PILOT)?;
    let mut pilot = prior.sample(Stream::Pilot, PILOT, pair.generator.latent_size());
    let features = forward.run(pilot.view())?.remove(1);
    let whitening = Whitening::fit(real.view(), features.view())?;

    // The other divergences only rescale each latent's KL gradient, and a step of fixed length undoes that.
    let divergence = if settings.divergence == Divergence::Langevin { Divergence::Langevin } else { Divergence::Kl };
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

    let (mut field, tiles) =
        (vec![Tensor::from(whitening.apply(features.view()))], (0..PILOT).step_by(context.tile).collect_vec());
    for index in 0..steps - 1 {
        let moved = engine.map(&tiles, |&first| {
            let rows = (first..first + context.tile).map(|row| row % PILOT).collect_vec();
            let mut randoms =
                rows.iter().map(|row| RandomState::stream(Stream::Pilot, 1 + index * PILOT + row)).collect_vec();
            let feeds = feeds(&field[index], rows.iter().map(|&row| row as f32));
            step.run(&plan, index, pilot.select(Axis(0), &rows).view(), &mut randoms, &feeds)
                .inspect(|_| bar.inc(context.tile as u64))
        })?;
        for (mut row, moved) in pilot.rows_mut().into_iter().zip(moved.iter().flat_map(|tile| tile.rows())) {
            row.assign(&moved);
        }
        field.push(whitening.apply(forward.run(pilot.view())?[1].view()).into());
    }
    let outsiders = field.iter().map(|pilot| feeds(pilot, vec![-1.0; step.rows])).collect_vec();
    Ok(Flow { plan, step, feeds: Box::new(move |_| Ok(outsiders.clone())) })
}

/// `pilot` is its whitened features at one step, and `own` has each latent's index in it, or -1.
fn feeds(pilot: &Tensor, own: impl IntoIterator<Item = f32>) -> Feeds {
    vec![("pilot", pilot.clone()), ("own", Array1::from_iter(own).insert_axis(Axis(1)).into())]
}
