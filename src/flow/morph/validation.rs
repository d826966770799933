//! Whether a change brought generated samples nearer to real ones that the flow never saw.
//!
//! The measure is the squared maximum mean discrepancy under a Gaussian kernel on all that is read of the
//! discriminator, standardised. Its estimate is unbiased, so unlike a Fréchet distance it does not reward a collapse
//! when samples are few.

use ndarray::{Array1, Array2, Axis};

use super::whitening::{Scaling, median_squared_distance, squared_distances};
use crate::{
    flow::Gain,
    gan::{Reading, join},
};

/// The score's part in the distances. It is the value that steps change most easily, so it must not decide alone.
const SCORE_SHARE: f32 = 0.1;

pub(crate) struct Validation {
    scaling: Scaling,
    real: Array2<f32>,
    bandwidth: f32,
    before: Terms,
    discrepancy: f64,
}

/// The parts of the discrepancy that change with the samples, as the mean of `by_sample` plus that of `by_real`.
struct Terms {
    by_sample: Array1<f64>,
    by_real: Array1<f64>,
}

impl Validation {
    /// `bandwidth` is a share of the median squared distance between samples.
    pub fn new(real: &Reading<Array2<f32>>, before: &Reading<Array2<f32>>, bandwidth: f32) -> Self {
        let (real, before) = (joined(real), joined(before));
        let mut scaling = Scaling::fit(real.view(), before.view());
        let score = real.ncols() - 1;
        scaling.scale[score] *= (SCORE_SHARE * score as f32).sqrt().max(1.0);
        let (real, before) = (scaling.apply(real.view()), scaling.apply(before.view()));
        // Over both sets, so that the kernel still reaches from one to the other where they lie far apart.
        let bandwidth = bandwidth * median_squared_distance(join(0, [&real, &before]).view()).unwrap_or(1.0);
        let before = Terms::new(&before, &real, bandwidth);
        let discrepancy = before.total() + mean(&likeness_to_others(&real, bandwidth));
        Self { scaling, real, bandwidth, before, discrepancy }
    }

    /// `after` has a row for each of the samples before.
    pub fn judge(&self, after: &Reading<Array2<f32>>) -> Gain {
        let after = Terms::new(&self.scaling.apply(joined(after).view()), &self.real, self.bandwidth);
        // Each term is half of its sample's influence on the total.
        let variance =
            |before: &Array1<f64>, after: &Array1<f64>| 4.0 * (before - after).var(1.0) / before.len() as f64;
        let variance =
            variance(&self.before.by_sample, &after.by_sample) + variance(&self.before.by_real, &after.by_real);
        let whole = self.discrepancy.max(f64::from(f32::EPSILON));
        Gain { gain: (self.before.total() - after.total()) / whole, standard_error: variance.sqrt() / whole }
    }
}

fn joined(reading: &Reading<Array2<f32>>) -> Array2<f32> {
    join(1, reading.layers.iter().chain([&reading.mean_score()]))
}

impl Terms {
    fn new(samples: &Array2<f32>, real: &Array2<f32>, bandwidth: f32) -> Self {
        let across = kernel(samples, real, bandwidth);
        let by_sample = likeness_to_others(samples, bandwidth) - across.sum_axis(Axis(1)) / real.nrows() as f64;
        Self { by_sample, by_real: -across.sum_axis(Axis(0)) / samples.nrows() as f64 }
    }

    fn total(&self) -> f64 {
        mean(&self.by_sample) + mean(&self.by_real)
    }
}

fn kernel(a: &Array2<f32>, b: &Array2<f32>, bandwidth: f32) -> Array2<f64> {
    squared_distances(a.view(), b.view()).mapv(|distance| f64::from(-distance / bandwidth).exp())
}

fn likeness_to_others(points: &Array2<f32>, bandwidth: f32) -> Array1<f64> {
    let all = kernel(points, points, bandwidth);
    (all.sum_axis(Axis(1)) - all.diag()) / (points.nrows() - 1) as f64
}

fn mean(values: &Array1<f64>) -> f64 {
    values.sum() / values.len() as f64
}
