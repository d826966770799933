//! Finds one stage's steps by flying our own latents.
//!
//! The *pilot* stands for the generated density, and its values before each step are the field. The *followers* only
//! follow that field, as users' seeds will, and are what gets judged.

use itertools::{Itertools, izip};
use ndarray::{Array2, ArrayView2, Axis, s};

use super::{
    Readings,
    choice::{BANDWIDTHS, choose, deepest_usable_layer, head_as_trained, score_alone},
    energy::{Energy, OUTSIDER, feeds},
    validation::Validation,
};
use crate::{
    Result,
    error::ensure,
    flow::{
        Context, Divergence, Stage, Trial, anchor,
        plan::{rounded, shrinking},
        precision,
        step::{Step, Stride},
    },
    gan::{Reading, Tiled},
    onnx::Tensor,
    runtime::Precision,
};

pub(super) const HELD_OUT_EVERY: usize = 5;
/// The lengths at which the energy is measured along the gradient, as an RMS in units of the prior's deviation.
const LENGTHS: [f32; 7] = [0.005, 0.01, 0.02, 0.04, 0.08, 0.16, 0.32];
/// The first steps that are flown in turn, as shares of the one that the energy suggests.
const BACK_OFF: [f32; 3] = [1.0, 1.0 / 3.0, 1.0 / 9.0];
/// A flight that removes this share of the discrepancy plainly helps, and saves trying shorter ones.
const AMPLE_GAIN: f64 = 0.5;

/// How a stage may move.
#[derive(Clone, Copy)]
pub(super) struct Pace {
    /// How often the discriminator has been refitted.
    pub refits: usize,
    pub steps: usize,
    /// The sum of the steps, as a multiple of the length at which the energy is lowest along the gradient.
    pub reach: f32,
    /// The longest first step, in units of the prior's deviation.
    pub longest: f32,
}

/// One stage's steps.
pub(super) struct Route {
    pub stage: Stage,
    pub sizes: Vec<f32>,
    pub precision: Precision,
    /// The values of the real samples that define the flow.
    pub real: Array2<f32>,
    /// The pilot's values before each step.
    pub track: Vec<Array2<f32>>,
    /// The pilot and the followers after the last step.
    pub end: Array2<f32>,
}

/// Why a stage takes no steps.
pub(super) enum Refusal {
    Indistinguishable,
    NoGain,
}

/// The pilot and then the followers, at one moment.
#[derive(Clone)]
struct Cloud {
    z: Array2<f32>,
    reading: Reading<Array2<f32>>,
}

struct Pilot<'a> {
    context: &'a Context<'a>,
    reader: Tiled,
    start: Cloud,
    energy: Energy,
    step: Step,
}

/// `latents` are the pilot's and then the followers'. Each flight is added to `trials`.
pub(super) fn find_route(
    context: &Context,
    real: &Reading<Array2<f32>>,
    latents: Array2<f32>,
    pace: Pace,
    divergence: Divergence,
    trials: &mut Vec<Trial>,
) -> Result<Result<Route, Refusal>> {
    let Context { pair, settings, budget, .. } = *context;
    let reader = pair.compile_reader(context.engine, context.tile, latents.nrows(), Precision::Exact)?;
    let start = Cloud { reading: reader.read_rows(latents.view())?, z: latents };
    ensure!(
        broken_rows(real).is_empty() && broken_rows(&start.reading).is_empty(),
        "the discriminator's features have NaN or infinite values. Check `refine inspect`"
    );
    let (held_out, used): (Vec<_>, Vec<_>) = (0..real.count()).partition(|row| (row + 1) % HELD_OUT_EVERY == 0);
    let readings = Readings {
        real: real.select(used),
        held_out: real.select(held_out),
        pilot: start.reading.select(0..budget.pilot),
        followers: start.reading.select(budget.pilot..start.z.nrows()),
    };
    let deepest = deepest_usable_layer(context, &readings);
    let (mut stage, tells_apart) = match pace.refits {
        0 if pair.discriminator.has_head() && pair.discriminator.flight.is_some() => head_as_trained(&readings),
        0 => choose(context, &readings, deepest),
        _ => score_alone(&readings),
    }?;
    // Chosen seeds can be far worse than the rest, so a repair does not ask whether all samples would gain.
    let is_repair = settings.strength.is_some();
    // Noise is never worth keeping, so an energy model's own flight needs no test.
    let own = pair.discriminator.flight.filter(|flight| flight.from_noise && pair.generator.guide.is_none());
    let forced = settings.step_size.or(own.map(|flight| flight.first_step));
    if !tells_apart && forced.is_none() && !is_repair {
        return Ok(Err(Refusal::Indistinguishable));
    }
    let real = readings.real.features(stage.layer);
    let energy = Energy::new(&stage, divergence, real.view(), readings.pilot.features(stage.layer).view())?;
    let field = energy.field(readings.pilot.features(stage.layer).view());
    let precision = precision::quickest(context, &energy, |rows| feeds(&field, vec![OUTSIDER; rows]))?;
    let step = Step::compile(&Context { precision, ..*context }, &energy, context.tile, start.z.nrows())?;
    // Sixteen bits read features well enough wherever a step can do with as few.
    let reader = match precision >= Precision::Half && !is_repair {
        true => pair.compile_reader(context.engine, context.tile, start.z.nrows(), Precision::Half)?,
        false => reader,
    };
    let (pilot, scale) = (Pilot { context, reader, start, energy, step }, pair.generator.deviation());
    let route = |stage: Stage, mut sizes: Vec<f32>, mut clouds: Vec<Cloud>| {
        clouds.truncate(stage.steps + 1);
        sizes.truncate(stage.steps);
        let end = clouds.pop().expect("a flight has a start").z;
        Route {
            stage,
            sizes,
            precision,
            real: real.clone(),
            track: clouds.iter().map(|cloud| pilot.values(cloud)).collect(),
            end,
        }
    };
    if is_repair {
        let first = match settings.step_size {
            Some(size) => size * scale,
            None => {
                let (z, downhill) = pilot.downhill(&field)?;
                anchor::first_step(context, z, downhill.view())?
            }
        };
        // Only a few seeds move, so the generated density stays as it is.
        let clouds = vec![pilot.start.clone(); pace.steps + 1];
        return Ok(Ok(route(Stage { steps: pace.steps, ..stage }, shrinking(first, pace.steps), clouds)));
    }
    if let Some(first) = forced {
        let sizes = shrinking(first * scale, pace.steps);
        let clouds = pilot.fly(&sizes)?;
        return Ok(Ok(route(Stage { steps: pace.steps, ..stage }, sizes, clouds)));
    }

    let longest = match pair.discriminator.flight.filter(|_| pace.refits == 0) {
        Some(flight) => flight.first_step * scale,
        None => {
            rounded((2.0 * pace.reach * pilot.best_length(&field)? / (pace.steps + 1) as f32).min(pace.longest * scale))
        }
    };
    let judged = |reading: &Reading<Array2<f32>>| Reading {
        score: reading.score.clone(),
        layers: reading.layers[deepest..].into(),
    };
    let validation =
        Validation::new(&judged(&readings.held_out), &judged(&readings.followers), stage.bandwidth / BANDWIDTHS[0]);
    let mut best: Option<(usize, Route)> = None;
    for share in BACK_OFF {
        let sizes = shrinking(longest * share, pace.steps);
        let clouds = pilot.fly(&sizes)?;
        let follow =
            |cloud: &Cloud| Ok(validation.judge(&judged(&cloud.reading.select(budget.pilot..cloud.z.nrows()))));
        let gains = context.engine.map(&clouds[1..], follow)?;
        // The last steps improve samples more than they show here, so they are dropped only if they clearly harm.
        let highest = gains.iter().fold(f64::MIN, |highest, each| highest.max(each.gain));
        let last = gains.iter().rposition(|each| each.gain + each.standard_error >= highest).unwrap_or(0);
        let outcome = gains[last];
        trials.push(Trial { stage: None, refits: pace.refits, first_step: sizes[0], steps: last + 1, outcome });
        if best.as_ref().is_some_and(|(trial, _)| trials[*trial].outcome.gain >= outcome.gain) {
            break;
        }
        if outcome.is_clear() {
            stage.steps = last + 1;
            best = Some((trials.len() - 1, route(stage, sizes, clouds)));
            if outcome.gain >= AMPLE_GAIN && stage.steps == pace.steps {
                break;
            }
        }
    }
    let Some((trial, route)) = best else { return Ok(Err(Refusal::NoGain)) };
    trials[trial].stage = Some(trials.iter().filter(|trial| trial.stage.is_some()).count());
    Ok(Ok(route))
}

impl Pilot<'_> {
    fn values(&self, cloud: &Cloud) -> Array2<f32> {
        cloud.reading.select(0..self.energy.pilot_size).features(self.energy.layer)
    }

    /// Some of the followers, and how they would move.
    fn downhill(&self, field: &Tensor) -> Result<(ArrayView2<'_, f32>, Array2<f32>)> {
        let budget = self.context.budget;
        let z = self.start.z.slice(s![budget.pilot..budget.pilot + budget.probe(), ..]);
        Ok((z, self.step.downhill(self.context, z, |rows| feeds(field, vec![OUTSIDER; rows]))?))
    }

    /// The RMS length at which the followers' energy is lowest along their gradient.
    fn best_length(&self, field: &Tensor) -> Result<f32> {
        let ((z, downhill), scale) = (self.downhill(field)?, self.context.pair.generator.deviation());
        let mut energies = Vec::<f32>::new();
        for length in LENGTHS {
            energies.push(self.mean_energy((&z + &downhill * (length * scale)).view(), field)?);
            if energies.len() > 2 && energies.last() > energies.iter().nth_back(1) {
                break;
            }
        }
        Ok(lowest(&energies) * scale)
    }

    fn mean_energy(&self, z: ArrayView2<f32>, field: &Tensor) -> Result<f32> {
        let values = self.reader.read_rows(z)?.features(self.energy.layer);
        let energies = self.energy.of_outsiders(values.view(), field)?;
        let finite = energies.into_iter().filter(|energy| energy.is_finite()).collect_vec();
        Ok(if finite.is_empty() { f32::MAX } else { finite.iter().sum::<f32>() / finite.len() as f32 })
    }

    /// The cloud at the start and after each step. A latent that a step breaks stays where it was.
    fn fly(&self, sizes: &[f32]) -> Result<Vec<Cloud>> {
        let (noise, pilot) = (self.context.settings.noise.unwrap_or(0.0), self.energy.pilot_size);
        let mut clouds = vec![self.start.clone()];
        for (number, &size) in sizes.iter().enumerate() {
            let before = &clouds[number];
            let field = self.energy.field(self.values(before).view());
            let own =
                |rows: &[usize]| feeds(&field, rows.iter().map(|&row| if row < pilot { row as f32 } else { OUTSIDER }));
            let mut z = self.step.run_all(self.context, Stride { size, noise }, number, before.z.view(), own)?.z;
            let mut reading = self.reader.read_rows(z.view())?;
            for row in broken_rows(&reading) {
                z.row_mut(row).assign(&before.z.row(row));
                reading.score.row_mut(row).assign(&before.reading.score.row(row));
                izip!(&mut reading.layers, &before.reading.layers)
                    .for_each(|(new, old)| new.row_mut(row).assign(&old.row(row)));
            }
            clouds.push(Cloud { z, reading });
        }
        Ok(clouds)
    }
}

fn broken_rows(reading: &Reading<Array2<f32>>) -> Vec<usize> {
    let totals =
        reading.layers.iter().fold(reading.score.sum_axis(Axis(1)), |total, layer| total + layer.sum_axis(Axis(1)));
    totals.iter().positions(|total| !total.is_finite()).collect()
}

/// The length at which a parabola through the lowest energy and its neighbours has its minimum.
fn lowest(energies: &[f32]) -> f32 {
    let index = energies.iter().position_min_by(|a, b| a.total_cmp(b)).unwrap_or(0);
    let Some(&[before, at, after]) = index.checked_sub(1).and_then(|first| energies.get(first..first + 3)) else {
        return LENGTHS[index];
    };
    let octaves = (before - after) / (2.0 * (before - 2.0 * at + after));
    LENGTHS[index] * if octaves.is_finite() { octaves.exp2() } else { 1.0 }
}
