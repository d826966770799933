//! The Fréchet distance between two Gaussians, in `f64` and with symmetric matrices only.
//!
//! With `F^T F = real covariance`, the trace of the root of the covariances' product is that of the root of the
//! symmetric `S = F covariance F^T`. Eigenvalues that are zero but for rounding are dropped, so sets with fewer
//! samples than dimensions need no special case, and nothing can turn complex.

use faer::{Accum, Col, Mat, MatRef, Side, linalg::matmul::triangular};
use itertools::Itertools;
use ndarray::{ArrayView2, Axis};

use crate::{Result, error::invalid};

/// Rows that are converted to `f64` at a time.
pub(super) const BLOCK: usize = 1024;

/// Eigenvalues below this share of the largest are rounding.
const NEGLIGIBLE: f64 = 16.0 * f64::EPSILON;

#[derive(Clone, Debug)]
pub(super) struct Moments {
    pub mean: Col<f64>,
    pub covariance: Mat<f64>,
}

impl Moments {
    /// The covariance is divided by one less than the count.
    pub fn of(features: ArrayView2<f32>) -> Self {
        let (count, width) = features.dim();
        let sums = features.fold_axis(Axis(0), 0.0, |sum, &value| sum + f64::from(value));
        let mean = Col::from_fn(width, |column| sums[column] / count as f64);
        let mut lower = Mat::zeros(width, width);
        for block in centred_blocks(features, &mean) {
            let (half, whole) = (triangular::BlockStructure::TriangularLower, triangular::BlockStructure::Rectangular);
            let (scale, threads) = (1.0 / (count - 1) as f64, faer::get_global_parallelism());
            triangular::matmul(&mut lower, half, Accum::Add, &block, whole, block.transpose(), whole, scale, threads);
        }
        Self { covariance: Mat::from_fn(width, width, |i, j| lower[(i.max(j), i.min(j))]), mean }
    }

    fn trace(&self) -> f64 {
        self.covariance.diagonal().column_vector().sum()
    }
}

/// The samples less the mean, as the columns of one matrix after another.
fn centred_blocks(features: ArrayView2<f32>, mean: &Col<f64>) -> impl Iterator<Item = Mat<f64>> {
    let centre =
        |rows: ArrayView2<f32>| Mat::from_fn(rows.ncols(), rows.nrows(), |i, row| f64::from(rows[(row, i)]) - mean[i]);
    features.into_axis_chunks_iter(Axis(0), BLOCK).map(centre)
}

/// The real side, factored once for any number of comparisons.
pub(super) struct Frechet {
    mean: Col<f64>,
    trace: f64,
    factor: Mat<f64>,
}

impl Frechet {
    pub fn new(real: &Moments) -> Result<Self> {
        let (_, factor) = eigen_power(real.covariance.as_ref(), 0.5)?;
        Ok(Self { mean: real.mean.clone(), trace: real.trace(), factor })
    }

    /// The distance and, given the features behind the moments, each sample's influence on it.
    pub fn distance(&self, set: &Moments, features: Option<ArrayView2<f32>>) -> Result<(f64, Option<Vec<f64>>)> {
        let gap = &set.mean - &self.mean;
        let product = &self.factor * &set.covariance * self.factor.transpose();
        let (eigenvalues, inverse_fourth_root) = eigen_power(product.as_ref(), -0.25)?;
        let shared: f64 = eigenvalues.iter().map(|value| value.sqrt()).sum();
        let distance = (gap.squared_norm_l2() + set.trace() + self.trace - 2.0 * shared).max(0.0);

        // More weight on a centred sample x adds x to the mean, x x^T to the covariance, and so
        // x^T F^T S^(-1/2) F x / 2 to the trace of the root of S.
        let influences = features.map(|features| {
            let transport = inverse_fourth_root * &self.factor;
            let each = |block: Mat<f64>| {
                let (moved, along_gap) = (&transport * &block, block.transpose() * &gap);
                let one =
                    |i: usize| 2.0 * along_gap[i] + block.col(i).squared_norm_l2() - moved.col(i).squared_norm_l2();
                (0..block.ncols()).map(one).collect_vec()
            };
            centred_blocks(features, &set.mean).flat_map(each).collect()
        });
        Ok((distance, influences))
    }
}

/// The eigenvalues that count, and a row for each: its eigenvector times the value to a power.
fn eigen_power(symmetric: MatRef<f64>, power: f64) -> Result<(Vec<f64>, Mat<f64>)> {
    if symmetric.norm_max() == 0.0 {
        return Ok((Vec::new(), Mat::zeros(0, symmetric.ncols())));
    }
    let eigen = symmetric
        .self_adjoint_eigen(Side::Lower)
        .map_err(|cause| invalid!("the covariance cannot be factored ({cause:?})"))?;
    let values = eigen.S().column_vector();
    let kept = values.iter().positions(|&value| value > NEGLIGIBLE * values[values.nrows() - 1].abs()).collect_vec();
    let scales = kept.iter().map(|&index| values[index].powf(power)).collect_vec();
    let rows = Mat::from_fn(kept.len(), symmetric.ncols(), |row, column| eigen.U()[(column, kept[row])] * scales[row]);
    Ok((kept.into_iter().map(|index| values[index]).collect(), rows))
}
