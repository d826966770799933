//! The regression gate: figures on record, and whether new ones are worse by more than noise.

use std::{collections::BTreeMap, f64::consts::SQRT_2, fs, path::Path, str::FromStr};

use base64::{Engine, engine::general_purpose::STANDARD};
use itertools::{Itertools, izip};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Figures, bootstrap::standard_error};
use crate::{
    Error, Result,
    data::{Overwrite, Stamped, write_atomically},
    error::{ensure, invalid},
    limit::read_text,
};

const FORMAT: &str = "refine-baseline";
const VERSION: u32 = 1;
const MAX_FILE_BYTES: u64 = 64 << 20;

/// The default tolerance, in standard errors of the difference. Chance alone passes it about once in 740 times.
const STANDARD_ERRORS: f64 = 3.0;

/// Everything but the generator that the figures depend on. `docs/eval.md` lists the keys.
pub type Protocol = BTreeMap<String, Value>;

/// The figures of one evaluation.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Results {
    /// Of the final samples.
    #[serde(flatten)]
    pub figures: Figures,
    /// Of the same seeds before refinement, if they were refined.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub before: Option<Figures>,
}

impl Results {
    /// Each stage's figures, with its name.
    pub fn stages(&self) -> Vec<(&'static str, &Figures)> {
        match &self.before {
            Some(before) => vec![("unrefined", before), ("refined", &self.figures)],
            None => vec![("samples", &self.figures)],
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Baseline {
    pub protocol: Protocol,
    pub results: Results,
    /// For each stage, its samples' influences on FID as little-endian `f32` in base64, which keeps them on one line.
    influences: Vec<String>,
}

/// How far FID may rise.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Tolerance {
    /// As far as sampling noise explains.
    #[default]
    Noise,
    Points(f64),
    Percent(f64),
}

/// One stage's FID against the baseline's.
#[derive(Clone, Debug, Serialize)]
pub struct Check {
    pub stage: &'static str,
    pub baseline: f64,
    pub fid: f64,
    pub tolerance: f64,
    pub passed: bool,
}

impl Baseline {
    pub fn new(protocol: Protocol, results: Results) -> Self {
        let encode = |(_, figures): (_, &Figures)| STANDARD.encode(bytemuck::cast_slice(&figures.fid_influences));
        Self { protocol, influences: results.stages().into_iter().map(encode).collect(), results }
    }

    pub fn load(path: &Path) -> Result<Self> {
        let shown = path.display();
        ensure!(path.exists(), "there is no baseline {shown}; record it with --update-baseline");
        let baseline = Stamped::parse(&read_text(path, MAX_FILE_BYTES)?, FORMAT, VERSION, path)?;
        baseline.ok_or_else(|| {
            invalid!("{shown} is not a baseline, or is damaged. Restore or remove it, or name another file")
        })
    }

    /// Replaces a baseline, and nothing else.
    pub fn check_replaceable(path: &Path) -> Result<()> {
        match fs::metadata(path) {
            Ok(found) if found.len() > 0 => Self::load(path).map(drop),
            _ => crate::data::check_writable(path, Overwrite::Replace),
        }
    }

    pub fn save(&self, path: &Path) -> Result<()> {
        Self::check_replaceable(path)?;
        write_atomically(path, Overwrite::Replace, |file| Stamped::new(FORMAT, VERSION, self).write(file))
    }

    /// Fails unless figures made under `protocol` can be compared with these. The keys in `ignored` may differ.
    pub fn check_protocol(&self, protocol: &Protocol, ignored: &[&str]) -> Result<()> {
        let value = |protocol: &Protocol, key: &str| protocol.get(key).cloned().unwrap_or_default();
        let keys = protocol.keys().chain(self.protocol.keys()).unique().filter(|key| !ignored.contains(&key.as_str()));
        let differing = keys.filter(|key| value(protocol, key) != value(&self.protocol, key)).collect_vec();
        let describe =
            |key: &&String| format!("{key} was {} and is {}", value(&self.protocol, key), value(protocol, key));
        let remedy = if differing == ["seeds"] {
            "Pass --any-seeds to compare all the same"
        } else {
            "Run it as it was recorded"
        };
        ensure!(
            differing.is_empty(),
            "the baseline was made under another protocol: {}. {remedy}, or record it again with --update-baseline",
            differing.iter().map(describe).join("; ")
        );
        Ok(())
    }

    pub fn compare(&self, results: &Results, tolerance: Tolerance) -> Result<Vec<Check>> {
        let check = |((_, old), (stage, new), influences): ((_, &Figures), (_, &Figures), &String)| {
            let tolerance = match tolerance {
                Tolerance::Points(points) => points,
                Tolerance::Percent(percent) => old.fid * percent / 100.0,
                Tolerance::Noise => {
                    let influences = bytemuck::pod_collect_to_vec(&STANDARD.decode(influences).unwrap_or_default());
                    noise_tolerance(&influences, &new.fid_influences)
                        .ok_or_else(|| invalid!("statistics without features show no noise; give --tolerance"))?
                }
            };
            Ok(Check { stage, baseline: old.fid, fid: new.fid, tolerance, passed: new.fid <= old.fid + tolerance })
        };
        let (old, new) = (self.results.stages(), results.stages());
        ensure!(
            old.len() == new.len() && old.len() == self.influences.len(),
            "the baseline has other stages; record it again"
        );
        izip!(old, new, &self.influences).map(check).collect()
    }

    /// The largest share by which the default lets FID rise, if the new samples have nothing in common with these.
    pub fn sensitivity(&self) -> Option<f64> {
        let share =
            |(_, figures): (_, &Figures)| Some(STANDARD_ERRORS * SQRT_2 * figures.fid_standard_error? / figures.fid);
        self.results.stages().into_iter().filter_map(share).reduce(f64::max)
    }
}

/// Samples are paired in order. Where a seed still gives much the same picture, its noise cancels in the difference,
/// and where the two sets are unrelated, pairing changes nothing.
fn noise_tolerance(old: &[f32], new: &[f32]) -> Option<f64> {
    if old.len() < 2 || old.len() != new.len() {
        return None;
    }
    let own = standard_error(old.iter().map(|&influence| influence.into()));
    let difference = standard_error(old.iter().zip(new).map(|(old, new)| f64::from(new - old)));
    // The floor forgives rounding on another machine. The cap keeps a few wild samples from excusing themselves.
    Some((STANDARD_ERRORS * difference.min(2.0 * own)).max(own))
}

impl FromStr for Tolerance {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (number, kind): (_, fn(f64) -> Self) = match text.trim().strip_suffix('%') {
            Some(number) => (number, Self::Percent),
            None => (text, Self::Points),
        };
        let number = number.trim().parse().ok().filter(|number: &f64| number.is_finite() && *number >= 0.0);
        number.map(kind).ok_or_else(|| invalid!("give FID points like 0.5, or a share of the baseline like 2%"))
    }
}
