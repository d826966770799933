//! Eight weighted Gaussians on a circle, and how well some points cover them. The paper gives no figures for them.

use std::f64::consts::TAU;

use itertools::Itertools;
use ndarray::{Array2, ArrayView2};
use serde::Serialize;

use crate::data::RandomState;

const WEIGHTS: [f64; 8] = [0.2, 0.05, 0.15, 0.1, 0.2, 0.05, 0.15, 0.1];
const RADIUS: f64 = 2.0;
const DEVIATION: f64 = 0.1;
/// A good sample lies within this many deviations of a mode, as 98.9% of real ones do.
const GOOD: f64 = 3.0;
/// A mode is found if its good samples are this share of what its weight calls for.
const FOUND: f64 = 0.2;

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Coverage {
    pub modes: usize,
    /// The share of good samples.
    pub good: f64,
    /// The total variation between the weights and the modes' shares of the good samples.
    pub weight_error: f64,
}

fn centre(mode: usize) -> [f64; 2] {
    let (y, x) = (TAU * mode as f64 / WEIGHTS.len() as f64).sin_cos();
    [RADIUS * x, RADIUS * y]
}

pub(super) fn sample(random: &mut RandomState, count: usize) -> Array2<f32> {
    let mut point = || {
        let mut rest = random.uniform();
        let mode = WEIGHTS.iter().position(|weight| (rest -= weight, rest < 0.0).1).unwrap_or(0);
        centre(mode).map(|mean| (mean + DEVIATION * random.normal()) as f32)
    };
    (0..count).map(|_| point()).collect_vec().into()
}

impl Coverage {
    pub fn of(points: ArrayView2<f32>) -> Self {
        let share = |mode: usize| {
            let [x, y] = centre(mode);
            let is_good = |point: &ndarray::ArrayView1<f32>| {
                (f64::from(point[0]) - x).hypot(f64::from(point[1]) - y) < GOOD * DEVIATION
            };
            points.rows().into_iter().filter(is_good).count() as f64 / points.nrows() as f64
        };
        let shares = (0..WEIGHTS.len()).map(share).zip(WEIGHTS).collect_vec();
        let good: f64 = shares.iter().map(|(share, _)| share).sum();
        let errors = shares.iter().map(|(share, weight)| (share / good - weight).abs());
        Self {
            modes: shares.iter().filter(|(share, weight)| *share >= FOUND * weight).count(),
            good,
            weight_error: if good > 0.0 { errors.sum::<f64>() / 2.0 } else { 1.0 },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn coverage_tells_the_target_from_one_mode() {
        let whole = Coverage::of(sample(&mut RandomState::new(0), 20_000).view());
        assert!(whole.modes == 8 && (whole.good - 0.989).abs() < 0.003 && whole.weight_error < 0.02, "{whole:?}");
        let one = Coverage::of(ndarray::arr2(&[[2.0, 0.0], [0.0, 0.0]]).view());
        assert!(one.modes == 1 && one.good == 0.5 && (one.weight_error - 0.8).abs() < 1e-9, "{one:?}");
    }
}
