//! Every metric of a set against one real set.

use serde::{Deserialize, Serialize};

use super::{Statistics, bootstrap::interval, fid::Frechet, pairwise::Within};
use crate::{Result, error::ensure};

/// `None` where the statistics lack what a figure needs. `docs/eval.md` defines each.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Figures {
    pub fid: f64,
    pub fid_interval: Option<[f64; 2]>,
    pub fid_standard_error: Option<f64>,
    /// Each sample's influence on FID, in order. Empty without features.
    #[serde(skip)]
    pub fid_influences: Vec<f32>,
    pub kid: Option<f64>,
    pub kid_interval: Option<[f64; 2]>,
    pub inception_score: Option<f64>,
    pub precision: Option<f64>,
    pub recall: Option<f64>,
    pub density: Option<f64>,
    pub coverage: Option<f64>,
    /// Only where it was asked for, since it needs the pictures.
    pub lpips: Option<f64>,
}

pub struct Judge<'a> {
    width: usize,
    frechet: Frechet,
    within: Option<Within<'a>>,
}

impl<'a> Judge<'a> {
    pub fn new(real: &'a Statistics) -> Result<Self> {
        Ok(Self {
            width: real.width(),
            frechet: Frechet::new(&real.moments())?,
            within: real.features().map(Within::new),
        })
    }

    pub fn score(&self, set: &Statistics) -> Result<Figures> {
        let (real, other) = (self.width, set.width());
        ensure!(real == other, "the real set has {real} features and the other {other}; make both with one network");
        let (fid, influences) = self.frechet.distance(&set.moments(), set.features())?;
        let fid_noise = influences.as_ref().map(|influences| interval(fid, influences));
        let across =
            self.within.as_ref().zip(set.features()).map(|(real, features)| Within::new(features).against(real));
        let across = across.as_ref();
        let (precision, recall) = across.and_then(|across| across.precision_recall).unzip();
        let (density, coverage) = across.and_then(|across| across.density_coverage).unzip();
        Ok(Figures {
            fid,
            fid_interval: fid_noise.map(|noise| noise.bounds.map(|bound| bound.max(0.0))),
            fid_standard_error: fid_noise.map(|noise| noise.standard_error),
            fid_influences: influences.into_iter().flatten().map(|influence| influence as f32).collect(),
            kid: across.map(|across| across.kid),
            kid_interval: across.map(|across| interval(across.kid, &across.kid_influences).bounds),
            inception_score: set.provenance.as_ref().and_then(|provenance| provenance.inception_score),
            precision,
            recall,
            density,
            coverage,
            lpips: None,
        })
    }
}
