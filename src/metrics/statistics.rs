//! What the metrics need of a set, and its file: an npz with `mu` and `sigma`, as other FID tools read and write it.

use std::{borrow::Cow, fmt, path::Path};

use faer::{Col, Mat};
use ndarray::{Array1, Array2, ArrayView2};
use serde::{Deserialize, Serialize};

use super::{ResizeRule, fid::Moments};
use crate::{
    Result,
    data::{Npz, NpzWriter, Overwrite, write_atomically},
    error::ensure,
};

const FORMAT: &str = "refine-statistics";
const VERSION: u32 = 1;

/// The work grows with the cube of this.
pub(super) const MAX_WIDTH: usize = 8192;

/// How pictures become features. Figures compare only under one recipe.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Recipe {
    pub network: String,
    /// A digest of the network's weights.
    pub weights: String,
    pub resize: ResizeRule,
}

impl PartialEq for Recipe {
    /// A network's file may be renamed.
    fn eq(&self, other: &Self) -> bool {
        (&self.weights, self.resize) == (&other.weights, other.resize)
    }
}

impl fmt::Display for Recipe {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} (weights {:.8}) with the resize of {}", self.network, self.weights, self.resize)
    }
}

/// How statistics were made.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Provenance {
    #[serde(flatten)]
    pub recipe: Recipe,
    pub count: usize,
    /// A digest of the samples, if they came from files.
    pub content: Option<String>,
    pub inception_score: Option<f64>,
    /// The mean of the class probabilities, which merging that score needs.
    pub mean_classes: Option<Vec<f64>>,
}

pub struct Statistics {
    /// `None` for another tool's file, which does not say.
    pub provenance: Option<Provenance>,
    data: Data,
}

enum Data {
    Features(Array2<f32>),
    /// Enough for FID alone.
    Moments(Moments),
}

/// What goes into a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Contents {
    Everything,
    Moments,
    /// For the cache, which no other tool reads.
    Features,
}

impl Statistics {
    /// A row for each sample.
    pub fn from_features(features: Array2<f32>, provenance: Option<Provenance>) -> Result<Self> {
        ensure!(features.nrows() >= 2, "a covariance needs at least 2 samples, and there are {}", features.nrows());
        ensure!((1..=MAX_WIDTH).contains(&features.ncols()), "there must be from 1 to {MAX_WIDTH} features a sample");
        ensure!(features.iter().all(|value| value.is_finite()), "the features have NaN or infinite values");
        Ok(Self { provenance, data: Data::Features(features) })
    }

    pub(super) fn from_moments(moments: Moments, provenance: Option<Provenance>) -> Self {
        Self { provenance, data: Data::Moments(moments) }
    }

    /// `None` if the file is some other npz.
    pub fn read(npz: &mut Npz) -> Result<Option<Self>> {
        let (provenance, path) = (npz.meta::<Provenance>(FORMAT, VERSION)?, npz.path().display().to_string());
        if provenance.is_some() && npz.has("features") {
            let features = npz.array("features")?.read_matrix()?;
            return Self::from_features(features, provenance).map(Some).map_err(|error| error.about(path));
        }
        if !npz.has("mu") && !npz.has("sigma") {
            return Ok(None);
        }
        let (mean, covariance) = (npz.array("mu")?, npz.array("sigma")?);
        let width = mean.shape().iter().product();
        ensure!(
            (1..=MAX_WIDTH).contains(&width) && covariance.shape() == [width, width],
            "{path} has `mu` {:?} and `sigma` {:?}; they must be [D] and [D, D], with D at most {MAX_WIDTH}",
            mean.shape(),
            covariance.shape()
        );
        let (mean, covariance) = (Col::from_iter(mean.read()?), covariance.read()?);
        let covariance = Mat::from_fn(width, width, |i, j| covariance[[i, j]]);
        ensure!(mean.is_all_finite() && covariance.is_all_finite(), "{path} has NaN or infinite values; make it again");
        Ok(Some(Self::from_moments(Moments { mean, covariance }, provenance)))
    }

    pub fn save(&self, path: &Path, overwrite: Overwrite, contents: Contents) -> Result<()> {
        write_atomically(path, overwrite, |file| {
            let mut npz = NpzWriter::new(file, FORMAT, VERSION, &self.provenance)?;
            if contents != Contents::Features {
                let (moments, width) = (self.moments(), self.width());
                npz.add("mu", Array1::from_iter(moments.mean.iter().copied()).view())?;
                npz.add("sigma", Array2::from_shape_fn((width, width), |at| moments.covariance[at]).view())?;
            }
            if let Some(features) = self.features().filter(|_| contents != Contents::Moments) {
                npz.add("features", features)?;
            }
            npz.finish()
        })
    }

    pub fn features(&self) -> Option<ArrayView2<'_, f32>> {
        match &self.data {
            Data::Features(features) => Some(features.view()),
            Data::Moments(_) => None,
        }
    }

    /// The number of features of a sample.
    pub fn width(&self) -> usize {
        match &self.data {
            Data::Features(features) => features.ncols(),
            Data::Moments(moments) => moments.mean.nrows(),
        }
    }

    /// Identifies the set: by its samples where they are on record, and otherwise by its mean.
    pub(super) fn digest(&self) -> String {
        self.provenance.as_ref().and_then(|provenance| provenance.content.clone()).unwrap_or_else(|| {
            let mean: Vec<u8> = self.moments().mean.iter().flat_map(|value| value.to_le_bytes()).collect();
            crate::digest::short(blake3::hash(&mean))
        })
    }

    pub(super) fn moments(&self) -> Cow<'_, Moments> {
        match &self.data {
            Data::Features(features) => Cow::Owned(Moments::of(features.view())),
            Data::Moments(moments) => Cow::Borrowed(moments),
        }
    }
}
