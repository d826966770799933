//! Samples along the first axis of a NumPy array.

use std::{
    path::{Path, PathBuf},
    sync::OnceLock,
};

use itertools::Itertools;

use super::{NpyArray, Npz, Picture, PictureShape};
use crate::{
    Result,
    error::{ensure, invalid},
    limit::MAX_SAMPLE_VALUES,
};

/// What people call the samples in an npz that holds several arrays, and the labels that go with them.
const USUAL_NAMES: &[(&str, &str)] = &[
    ("images", "labels"),
    ("samples", "labels"),
    ("x_train", "y_train"),
    ("x", "y"),
    ("data", "labels"),
    ("arr_0", "arr_1"),
];

/// How many rows are looked at to tell the range of the pixels.
const RANGE_ROWS: usize = 256;

pub(super) struct ArraySet {
    samples: NpyArray,
    labels: Option<Result<NpyArray>>,
    path: PathBuf,
    range: OnceLock<Result<(f64, f64)>>,
}

impl ArraySet {
    pub fn new(samples: NpyArray, labels: Option<Result<NpyArray>>, path: &Path) -> Result<Self> {
        ensure!(!samples.shape().is_empty(), "{} holds one number, not a set of samples", path.display());
        ensure!(
            samples.shape()[1..].iter().product::<usize>() <= MAX_SAMPLE_VALUES,
            "{} has the shape {:?}, over the limit of {MAX_SAMPLE_VALUES} values a sample. The first axis counts them",
            path.display(),
            samples.shape()
        );
        Ok(Self { samples, labels, path: path.into(), range: OnceLock::new() })
    }

    pub fn from_npz(mut npz: Npz) -> Result<Self> {
        let (names, path) = (npz.names(), npz.path().to_owned());
        let find = |wanted: &str| names.iter().find(|name| name.eq_ignore_ascii_case(wanted));
        let usual = USUAL_NAMES.iter().find_map(|(samples, labels)| Some((find(samples)?, find(labels))));
        let only =
            || Some((names.iter().filter(|name| Some(*name) != find("labels")).exactly_one().ok()?, find("labels")));
        let (samples, labels) = usual.or_else(only).ok_or_else(|| {
            invalid!("{} holds the arrays {names:?}; save the samples under the name `images`", path.display())
        })?;
        Self::new(npz.array(samples)?, labels.map(|name| npz.array(name)), &path)
    }

    pub fn count(&self) -> usize {
        if self.samples.shape().contains(&0) { 0 } else { self.samples.shape()[0] }
    }

    pub fn float_sizes(&self) -> Option<&[usize]> {
        self.samples.is_float().then(|| &self.samples.shape()[1..])
    }

    pub fn digest(&self) -> blake3::Hash {
        self.samples.digest()
    }

    pub fn row(&self, index: usize) -> Result<Vec<f64>> {
        let row = self.samples.row(index)?;
        ensure!(
            row.iter().all(|&value| (value as f32).is_finite()),
            "sample {index} of {} has NaN or infinite values",
            self.path.display()
        );
        Ok(row)
    }

    pub fn picture(&self, index: usize, expected: Option<PictureShape>) -> Result<Picture> {
        let sizes = &self.samples.shape()[1..];
        let flat = expected.filter(|shape| sizes == [shape.element_count()]).map(|shape| (shape, true));
        let not_pictures = || {
            let (path, shape) = (self.path.display(), self.samples.shape());
            invalid!("{path} has the shape {shape:?}, but images are [N, H, W, C], [N, C, H, W] or [N, H, W]")
        };
        let (shape, channels_first) = PictureShape::of_sample(sizes).or(flat).ok_or_else(not_pictures)?;
        let (low, high) = self.range.get_or_init(|| self.measure_range()).clone()?;
        let levels = self.row(index)?.iter().map(|v| ((v - low) / (high - low) * 255.0).round() as u8).collect_vec();
        Picture::from_values(&levels, shape, channels_first).ok_or_else(not_pictures)
    }

    pub fn labels(&self) -> Result<Option<Vec<i64>>> {
        let Some(labels) = &self.labels else { return Ok(None) };
        let labels = labels.as_ref().map_err(Clone::clone)?;
        ensure!(labels.shape().first() == Some(&self.count()), "{} needs one label a sample", self.path.display());
        let class = |row: ndarray::ArrayViewD<f64>| match row.len() {
            1 => row.sum() as i64,
            _ => row.iter().position_max_by(|a, b| a.total_cmp(b)).unwrap_or_default() as i64,
        };
        Ok(Some(labels.read()?.outer_iter().map(class).collect()))
    }

    /// The values of black and white.
    fn measure_range(&self) -> Result<(f64, f64)> {
        if self.samples.is_bytes() {
            return Ok((0.0, 255.0));
        }
        let (mut low, mut high) = (f64::INFINITY, f64::NEG_INFINITY);
        for index in (0..self.count()).step_by(self.count().div_ceil(RANGE_ROWS)) {
            self.row(index)?.into_iter().for_each(|value| (low, high) = (low.min(value), high.max(value)));
        }
        // Resampling overshoots both ends alike, and an unclamped generator does too.
        let range = match (low, high) {
            (-0.1.., ..=1.5) => (0.0, 1.0),
            (-0.5.., 1.05..=1.5) if -low < high - 0.9 => (0.0, 1.0),
            (-1.5..=-0.6, ..=1.5) | (-0.6.., ..=0.75) => (-1.0, 1.0),
            (-64.0.., 32.0..=320.0) if high > -2.0 * low => (0.0, 255.0),
            (0.0.., 8192.0..=65535.0) if !self.samples.is_float() => (0.0, 65535.0),
            _ => {
                let path = self.path.display();
                return Err(invalid!(
                    "the pixels of {path} run from {low:.3} to {high:.3}, which leaves black and white unclear. Save them as uint8"
                ));
            }
        };
        tracing::info!("the pixels of {} are taken to run from {} to {}", self.path.display(), range.0, range.1);
        Ok(range)
    }
}
