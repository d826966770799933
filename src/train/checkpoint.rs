//! All that a run needs to go on: `checkpoint.npz`. `docs/formats.md` describes it.

use std::{io::Write, path::Path};

use ndarray::aview1;
use serde::{Deserialize, Serialize};

use super::{Gains, Losses, Settings};
use crate::{
    Result,
    data::{Npz, NpzWriter, Overwrite, write_atomically},
    error::{FileContext, ensure, invalid},
    fit::Weights,
};

const FORMAT: &str = "refine-checkpoint";
const VERSION: u32 = 1;

#[derive(Clone)]
pub struct Checkpoint {
    pub journal: Journal,
    pub log: Vec<Entry>,
    /// The trainer's.
    pub values: Weights,
    /// The discriminator's weights at the step that is kept, unless that is the last or the original.
    pub best: Weights,
}

/// What a run is, and how far it has come.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Journal {
    pub settings: Settings,
    /// Digests of the models that it began with, and of the real samples.
    pub models: String,
    pub real: String,
    pub steps: usize,
    pub seconds: f64,
    /// The step whose models are in the folder.
    pub kept_step: usize,
    /// For a kernel.
    pub gains: Option<Gains>,
    /// The step at which a loss diverged, after this checkpoint.
    pub diverged_at: Option<usize>,
}

/// A line of the log.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub step: usize,
    pub seconds: f64,
    /// Means over the steps since the last line.
    pub losses: Losses,
    /// The file of a grid of samples, from the folder.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub samples: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub validation: Option<Verdict>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Verdict {
    /// The share of the discrepancy to held-out samples that morphing removed.
    pub gain: f64,
    /// The same for the best discriminator until then.
    pub best: f64,
}

#[derive(Serialize, Deserialize)]
struct Meta {
    #[serde(flatten)]
    journal: Journal,
    values: Vec<String>,
    best: Vec<String>,
}

impl Checkpoint {
    pub fn save(&self, path: &Path) -> Result<()> {
        let names = |weights: &Weights| weights.iter().map(|(name, _)| name.clone()).collect();
        let meta = Meta { journal: self.journal.clone(), values: names(&self.values), best: names(&self.best) };
        write_atomically(path, Overwrite::Replace, |file| {
            let mut npz = NpzWriter::new(&mut *file, FORMAT, VERSION, meta)?;
            npz.add("log", aview1(&serde_json::to_vec(&self.log)?))?;
            npz.add_tensors("value", &self.values)?;
            npz.add_tensors("best", &self.best)?;
            // It replaces the only other copy, so it must outlast a power cut.
            npz.finish().and_then(|()| file.flush()).and_then(|()| file.get_ref().sync_all())
        })
    }

    pub fn open(path: &Path) -> Result<Self> {
        let mut npz = Npz::open(path)?;
        let meta = npz.meta(FORMAT, VERSION)?.ok_or_else(|| invalid!("{} is not a checkpoint", path.display()))?;
        let Meta { journal, values, best } = meta;
        let log = npz.array("log")?.read()?.mapv(|byte| byte as u8);
        let log = serde_json::from_slice(log.as_slice().unwrap_or_default()).reading(path)?;
        let checkpoint = Self { journal, log, values: npz.tensors("value", values)?, best: npz.tensors("best", best)? };
        ensure!(checkpoint.is_finite(), "{} has NaN or infinite values", path.display());
        Ok(checkpoint)
    }

    pub fn is_finite(&self) -> bool {
        self.values.iter().chain(&self.best).all(|(_, value)| value.is_finite())
    }
}

impl Journal {
    /// Whether this run was to be as long as the `settings` say, and was cut short.
    pub fn was_stopped_in(&self, Settings { steps, minutes, .. }: &Settings) -> bool {
        (self.settings.steps, self.settings.minutes, self.diverged_at) == (*steps, *minutes, None)
            && self.steps < *steps
            && (*minutes == 0.0 || self.seconds < 60.0 * f64::from(*minutes))
    }

    /// What keeps `wanted` from going on from here. The length of a run may change, and after a divergence its rate.
    pub fn obstacle(&self, wanted: &Self) -> Option<String> {
        let (had, has) = (&self.settings, &wanted.settings);
        let (rate, is_rate_relative) = if self.diverged_at.is_some() {
            (has.rate, has.is_rate_relative)
        } else {
            (had.rate, had.is_rate_relative)
        };
        let had = Settings {
            steps: has.steps,
            minutes: has.minutes,
            checks: has.checks,
            rate,
            is_rate_relative,
            step_size: if had.is_step_measured { has.step_size } else { had.step_size },
            ..had.clone()
        };
        let [had, has] =
            [&had, has].map(|settings| serde_json::to_string(settings).and_then(|text| serde_json::from_str(&text)));
        let [had, has]: [serde_json::Map<_, _>; 2] = [had.ok()?, has.ok()?];
        let differing = had.iter().rfind(|(name, value)| has.get(*name) != Some(value));
        let setting = differing.map(|(name, value)| format!("{} = {value}", name));
        let other = |what: &str, is_other: bool| is_other.then(|| format!("other {what}"));
        setting
            .or(other("models, or another --class, --prior or --range", self.models != wanted.models))
            .or(other("real samples", self.real != wanted.real))
    }
}
