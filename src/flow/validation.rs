//! Whether moving the pilot brought it nearer to real samples that the flow never saw.
//!
//! The measure is the squared maximum mean discrepancy under a Gaussian kernel on standardised features. Its estimate
//! is unbiased, so unlike a Fréchet distance it does not reward a collapse when real samples are few.

use ndarray::{Array1, Array2, ArrayView2, Axis};

use super::whitening::{Whitening, median_squared_distance, squared_distances};

/// A gain must be this many standard errors to count.
const STANDARD_ERRORS: f64 = 2.0;

pub(super) struct Validation<'a> {
    whitening: &'a Whitening,
    real: Array2<f32>,
    bandwidth: f32,
    before: Terms,
    discrepancy: f64,
}

/// The parts of the discrepancy that change with the pilot, as the mean of `by_pilot` plus that of `by_real`.
struct Terms {
    by_pilot: Array1<f64>,
    by_real: Array1<f64>,
}

/// What one distance did to the discrepancy.
#[derive(Clone, Copy, Debug, serde::Serialize)]
pub struct Trial {
    pub first_step: f32,
    /// The share of the discrepancy that it removed.
    pub gain: f64,
    pub standard_error: f64,
}

impl Trial {
    /// Whether the gain is more than chance explains.
    pub fn helps(&self) -> bool {
        self.gain > STANDARD_ERRORS * self.standard_error
    }
}

impl<'a> Validation<'a> {
    pub fn new(whitening: &'a Whitening, held_out: ArrayView2<f32>, pilot: ArrayView2<f32>) -> Self {
        let (real, pilot) = (whitening.standardise(held_out), whitening.standardise(pilot));
        let bandwidth = median_squared_distance(real.view()).unwrap_or(real.ncols() as f32);
        let before = Terms::new(&pilot, &real, bandwidth);
        let discrepancy = before.total() + mean(&likeness_to_others(&real, bandwidth));
        Self { whitening, real, bandwidth, before, discrepancy }
    }

    /// `moved` has the features of the same pilot after the steps.
    pub fn judge(&self, first_step: f32, moved: ArrayView2<f32>) -> Trial {
        let after = Terms::new(&self.whitening.standardise(moved), &self.real, self.bandwidth);
        let gain = self.before.total() - after.total();
        // Each term is half of its sample's influence on the total.
        let variance =
            |before: &Array1<f64>, after: &Array1<f64>| 4.0 * (before - after).var(1.0) / before.len() as f64;
        let error =
            (variance(&self.before.by_pilot, &after.by_pilot) + variance(&self.before.by_real, &after.by_real)).sqrt();
        let whole = self.discrepancy.max(f64::from(f32::EPSILON));
        Trial { first_step, gain: gain / whole, standard_error: error / whole }
    }
}

impl Terms {
    fn new(pilot: &Array2<f32>, real: &Array2<f32>, bandwidth: f32) -> Self {
        let across = kernel(pilot, real, bandwidth);
        let by_pilot = likeness_to_others(pilot, bandwidth) - across.sum_axis(Axis(1)) / real.nrows() as f64;
        Self { by_pilot, by_real: -across.sum_axis(Axis(0)) / pilot.nrows() as f64 }
    }

    fn total(&self) -> f64 {
        mean(&self.by_pilot) + mean(&self.by_real)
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
