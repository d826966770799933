//! A field: all that calibration found, after which a seed's path depends on nothing but the seed.

use std::path::Path;

use ndarray::{Array2, Axis};

use super::{
    Context, Effort, Flow, Gradient, Method, Plan, Real, Settings, diagnosis, lift,
    morph::{self, MIN_REAL_SAMPLES},
    real::RealReader,
    recipe,
};
use crate::{
    Progress, Result,
    data::{Npz, NpzWriter, Overwrite, through_cache, write_atomically},
    digest,
    error::{ensure, invalid},
    fit::Weights,
    gan::{Pair, PixelRange, Prior, join},
    graph::Engine,
};

pub(super) const FORMAT: &str = "refine-field";
const VERSION: u32 = 1;
/// Part of the cache's keys. Raise it when calibration or diagnosis would choose otherwise.
pub(super) const REVISION: u32 = 6;

#[derive(Clone, Debug)]
pub struct Field {
    pub plan: Plan,
    /// One for each of the plan's stages.
    pub(super) charts: Vec<Chart>,
    made_for: MadeFor,
}

/// What one stage's steps follow. Values are rows of [`Readout::Features`](crate::gan::Readout::Features).
#[derive(Clone, Debug)]
pub(super) struct Chart {
    pub real: Array2<f32>,
    /// The pilot before each step.
    pub track: Vec<Array2<f32>>,
    /// Those of the discriminator that a refit changed.
    pub weights: Weights,
}

#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
struct MadeFor {
    models: String,
    prior: Prior,
    range: Option<PixelRange>,
}

#[derive(serde::Serialize, serde::Deserialize)]
struct Meta {
    #[serde(flatten)]
    made_for: MadeFor,
    plan: Plan,
    /// For each stage, the names of its weights.
    weights: Vec<Vec<String>>,
}

impl MadeFor {
    fn new(pair: &Pair) -> Self {
        Self { models: pair.fingerprint(), prior: pair.generator.prior, range: pair.generator.format.range() }
    }
}

impl Field {
    /// Calibrates the default method, or finds the result in the settings' cache.
    pub fn new(
        pair: &Pair,
        real: Option<&Real>,
        settings: &Settings,
        engine: &Engine,
        progress: Progress,
    ) -> Result<Self> {
        ensure!(
            settings.method == Method::Morph && settings.steps != Some(0),
            "only --method morph, with one step or more, has a field"
        );
        let context = Context::new(pair, real, settings, engine, 1, progress)?;
        let made_for = MadeFor::new(pair);
        let path = settings.cache.as_ref().map(|cache| Ok(cache.join(format!("{}.npz", key(&context)?))));
        let read = |path: &Path| {
            let field = Self::open(path).and_then(|field| field.check_fits(pair).map(|()| field))?;
            tracing::info!("the calibration comes from the cache");
            Ok(Some(field))
        };
        let make = || calibrate(&context).map(|(plan, charts)| Self { plan, charts, made_for: made_for.clone() });
        let field = through_cache(path.transpose()?, read, make, |field, path| field.save(path, Overwrite::Replace))?;
        match real {
            Some(real) if field.plan.lift.is_some() => tracing::warn!(
                "{} has too few samples to morph toward safely, so they are not used. Give {MIN_REAL_SAMPLES} at least, and better thousands",
                real.path().display()
            ),
            None if settings.effort == Effort::High => tracing::warn!("--effort high can refit only with --real"),
            _ => {}
        }
        Ok(field)
    }

    pub fn open(path: &Path) -> Result<Self> {
        ensure!(!path.is_dir(), "{} is a folder; a field is the npz file of `refine calibrate`", path.display());
        let mut npz = Npz::open(path)?;
        let Meta { made_for, plan, weights } = npz
            .meta(FORMAT, VERSION)?
            .ok_or_else(|| invalid!("{} is not a field; make one with `refine calibrate`", path.display()))?;
        let damaged = || invalid!("{} is damaged; make it again with `refine calibrate`", path.display());
        let mut charts = Vec::new();
        for ((number, stage), names) in plan.stages.iter().enumerate().zip(weights) {
            let [real, track] = ["real", "track"].map(|name| npz.array(&format!("{name}{number}"))?.read_matrix());
            let (real, track) = real.ok().zip(track.ok()).ok_or_else(damaged)?;
            let pilot =
                plan.pilot_samples.filter(|&pilot| pilot > 1 && pilot.checked_mul(stage.steps) == Some(track.nrows()));
            let is_whole =
                stage.steps > 0 && real.nrows() > 1 && real.ncols() == track.ncols() && stage.bandwidth > 0.0;
            let pilot =
                pilot.filter(|_| is_whole && real.iter().chain(&track).all(|v| v.is_finite())).ok_or_else(damaged)?;
            let weights = npz.tensors(&format!("weight{number}_"), names)?;
            let track = track.axis_chunks_iter(Axis(0), pilot).map(|rows| rows.to_owned()).collect();
            charts.push(Chart { real, track, weights });
        }
        let steps: usize = charts.iter().map(|chart| chart.track.len()).sum();
        let is_whole = charts.len() == plan.stages.len() && (plan.lift.is_some() || steps == plan.step_sizes.len());
        is_whole.then_some(Self { plan, charts, made_for }).ok_or_else(damaged)
    }

    pub fn save(&self, path: &Path, overwrite: Overwrite) -> Result<()> {
        let names = |chart: &Chart| chart.weights.iter().map(|(name, _)| name.clone()).collect();
        let weights = self.charts.iter().map(names).collect();
        let meta = Meta { made_for: self.made_for.clone(), plan: self.plan.clone(), weights };
        write_atomically(path, overwrite, |file| {
            let mut npz = NpzWriter::new(file, FORMAT, VERSION, meta)?;
            for (number, Chart { real, track, weights }) in self.charts.iter().enumerate() {
                npz.add(&format!("real{number}"), real.view())?;
                npz.add(&format!("track{number}"), join(0, track).view())?;
                npz.add_tensors(&format!("weight{number}_"), weights)?;
            }
            npz.finish()
        })
    }

    pub(super) fn digest(&self) -> String {
        let mut hasher = blake3::Hasher::new();
        for Chart { real, track, weights } in &self.charts {
            for rows in track.iter().chain([real]) {
                hasher.update(bytemuck::cast_slice(&rows.iter().copied().collect::<Vec<f32>>()));
            }
            crate::onnx::hash_weights(&mut hasher, &weights.iter().cloned().collect());
        }
        digest::of(format_args!("{:?} {}", self.plan, hasher.finalize()))
    }

    /// The prior and the pixel range that it was calibrated under.
    pub(super) fn assumptions(&self) -> (Prior, Option<PixelRange>) {
        (self.made_for.prior, self.made_for.range)
    }

    fn check_fits(&self, pair: &Pair) -> Result<()> {
        let (sizes, wanted) = (&pair.discriminator.layer_sizes, MadeFor::new(pair));
        let mut stages = self.plan.stages.iter().zip(&self.charts);
        ensure!(
            self.made_for.models == wanted.models
                && stages.all(|(stage, chart)| sizes.get(stage.layer).map(|size| size + 1) == Some(chart.real.ncols())),
            "the field was made for other models, or another --class, --trunc or --space. Give those that it had, or make it again with `refine calibrate`"
        );
        ensure!(
            self.made_for == wanted,
            "the field was made under another prior or pixel range; leave out --prior and --range"
        );
        Ok(())
    }

    pub(super) fn follow<'a>(&self, context: &Context) -> Result<Flow<'a>> {
        self.check_fits(context.pair)?;
        if let Some(reason) = &self.plan.reason {
            tracing::warn!("samples are left unrefined: {reason}");
        }
        let Settings { strength, precision, ref gradient, .. } = *context.settings;
        ensure!(
            strength.is_none() || self.plan.strength.is_some() || !self.plan.refines(),
            "this field moves samples freely. For a repair, make one with `refine calibrate --strength 1`"
        );
        let plan = Plan {
            step_sizes: self.plan.step_sizes.iter().map(|size| size * strength.unwrap_or(1.0)).collect(),
            strength: self.plan.strength.map(|usual| strength.unwrap_or(usual)),
            precision: precision.unwrap_or(self.plan.precision),
            ..self.plan.clone()
        };
        // The other sources have no gradient of the picture, so only their short steps keep the layout.
        let is_anchored = plan.strength.is_some() && matches!(gradient, Gradient::Graph);
        let context = &Context { precision: plan.precision, is_anchored, ..*context };
        match plan.lift {
            Some(measured) => lift::follow(context, plan, measured),
            None if self.charts.is_empty() => Ok(Flow::still(plan, context.tile)),
            None => morph::follow(context, plan, &self.charts),
        }
    }
}

/// Whatever can change a field by more than rounding.
fn key(context: &Context) -> Result<String> {
    // One field serves repairs of every strength.
    let settings = Settings { strength: context.settings.strength.map(|_| 1.0), ..context.settings.clone() };
    let machine = (env!("CARGO_PKG_VERSION"), REVISION, context.engine.device.rounded_precisions());
    Ok(digest::of(format_args!("{machine:?} {}", recipe(context.pair, context.real, &settings)?)))
}

/// The kernel flow if the real samples allow it, or else the lift.
fn calibrate(context: &Context) -> Result<(Plan, Vec<Chart>)> {
    let Context { pair, engine, tile, settings, .. } = *context;
    let real = context.real.map(|real| RealReader::new(real, pair, engine, tile)).transpose()?;
    if let Some(real) = &real {
        // A damaged set is an error even when it goes unused.
        real.draw(MIN_REAL_SAMPLES.min(context.budget.probe()), 0)?;
    }
    let forced = settings.step_size.is_some();
    if !forced
        && !settings.skip_diagnosis
        && pair.discriminator.kernel.is_none()
        && diagnosis::looks_trained(pair.discriminator.network.model()) == Some(false)
    {
        let reason = "the discriminator's weights look random, as before training. Export the trained one, or pass --no-diagnosis";
        return Ok((Plan::unrefined(reason), Vec::new()));
    }
    match real.filter(|real| real.count() >= if forced { morph::FEWEST_REAL_SAMPLES } else { MIN_REAL_SAMPLES }) {
        Some(real) => morph::calibrate(context, &real),
        None => Ok((lift::calibrate(context)?, Vec::new())),
    }
}
