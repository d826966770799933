//! Bootstrap intervals from each sample's influence on a figure.
//!
//! Recomputing FID on a resample costs an eigendecomposition, and its repeated samples bias the result upward. To
//! first order a resample changes a figure by the mean influence of its members, so the influences are resampled.

use itertools::Itertools;

use crate::data::{RandomState, Stream};

const RESAMPLES: usize = 2000;

/// How much a figure would vary over fresh sets of the same size, with the real set held fixed.
#[derive(Clone, Copy, Debug)]
pub(super) struct Interval {
    pub standard_error: f64,
    /// The central 95%.
    pub bounds: [f64; 2],
}

/// Of the mean of two values or more.
pub(super) fn standard_error(values: impl Iterator<Item = f64>) -> f64 {
    let values = ndarray::Array1::from_iter(values);
    (values.var(1.0) / values.len() as f64).sqrt()
}

/// `influences` has the derivative of the figure in each sample's weight, where the weights sum to 1.
pub(super) fn interval(figure: f64, influences: &[f64]) -> Interval {
    // Sorted, so that the order of the samples does not matter.
    let influences = influences.iter().copied().sorted_by(f64::total_cmp).collect_vec();
    let (count, mut random) = (influences.len() as f64, RandomState::stream(Stream::Bootstrap, 0));
    let centre = influences.iter().sum::<f64>() / count;
    let mut resample =
        || influences.iter().map(|_| influences[(random.uniform() * count) as usize]).sum::<f64>() / count;
    let shifts = (0..RESAMPLES).map(|_| resample() - centre).sorted_by(f64::total_cmp).collect_vec();
    Interval {
        standard_error: standard_error(influences.iter().copied()),
        bounds: [RESAMPLES / 40, RESAMPLES - 1 - RESAMPLES / 40].map(|rank| figure + shifts[rank]),
    }
}
