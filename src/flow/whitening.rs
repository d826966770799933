//! The space in which the default kernel measures distances.

use faer::{Mat, Side};
use itertools::Itertools;
use ndarray::{Array1, Array2, ArrayView2, Axis, s};

use crate::{
    Result,
    error::{ensure, invalid},
    graph::Var,
};

/// Added to every eigenvalue, as a share of their mean, so that directions with no variance are not blown up.
const RIDGE: f64 = 1e-3;
/// The bandwidth as a share of the median squared distance between real samples.
const BANDWIDTH: f32 = 0.3;
/// That median is taken over the pairs of at most this many samples.
const MEDIAN_SAMPLES: usize = 512;

/// An affine map of the features, after which the kernel is `exp(-|a - b|^2)`.
pub(super) struct Whitening {
    mean: Array1<f32>,
    scale: Array1<f32>,
    matrix: Array2<f32>,
    /// The squared distance between whitened features that the map scales to 1.
    pub bandwidth: f32,
}

impl Whitening {
    /// Standardises and whitens real and generated features together.
    pub fn fit(real: ArrayView2<f32>, generated: ArrayView2<f32>) -> Result<Self> {
        let pooled = ndarray::concatenate![Axis(0), real, generated].mapv(f64::from);
        ensure!(
            pooled.iter().all(|value| value.is_finite()),
            "the discriminator's features have NaN or infinite values"
        );
        let (mean, deviation) = (pooled.mean_axis(Axis(0)).unwrap_or_default(), pooled.std_axis(Axis(0), 0.0));
        // A unit that never fires varies only by rounding, which must not be scaled up into a signal.
        let floor = 1e-5 * deviation.fold(0.0f64, |largest, &value| largest.max(value));
        let scale = deviation.mapv(|deviation| if deviation > floor { deviation.recip() } else { 0.0 });
        let (count, width) = pooled.dim();
        let standard = Mat::from_fn(count, width, |row, column| (pooled[(row, column)] - mean[column]) * scale[column]);
        let mut covariance = standard.transpose() * &standard / count as f64;
        let ridge = RIDGE * covariance.diagonal().column_vector().sum() / width as f64;
        covariance.diagonal_mut().column_vector_mut().iter_mut().for_each(|variance| *variance += ridge);

        // Distances ignore rotation, so the inverse Cholesky factor serves as well as principal components.
        let factor = covariance
            .llt(Side::Lower)
            .map_err(|_| invalid!("the discriminator gives every sample the same features"))?;
        let mut inverse = Mat::<f64>::identity(width, width);
        factor.L().solve_lower_triangular_in_place(&mut inverse);
        let matrix = Array2::from_shape_fn((width, width), |(from, to)| (scale[from] * inverse[(to, from)]) as f32);

        let mut whitening = Self {
            mean: mean.mapv(|value| value as f32),
            scale: scale.mapv(|value| value as f32),
            matrix,
            bandwidth: 1.0,
        };
        let spread = real.slice(s![..;real.nrows().div_ceil(MEDIAN_SAMPLES), ..]);
        let median = median_squared_distance(whitening.apply(spread).view());
        whitening.bandwidth =
            BANDWIDTH * median.ok_or_else(|| invalid!("--real needs at least two different samples"))?;
        whitening.matrix /= whitening.bandwidth.sqrt();
        Ok(whitening)
    }

    /// Zero mean and unit variance, with the correlations left in.
    pub fn standardise(&self, features: ArrayView2<f32>) -> Array2<f32> {
        (&features - &self.mean) * &self.scale
    }

    pub fn apply(&self, features: ArrayView2<f32>) -> Array2<f32> {
        (&features - &self.mean).dot(&self.matrix)
    }

    pub fn apply_in_graph<'g>(&self, features: Var<'g>) -> Var<'g> {
        let builder = features.builder();
        (features - builder.constant(self.mean.view())).matmul(builder.constant(self.matrix.view()))
    }
}

pub(super) fn squared_distances(a: ArrayView2<f32>, b: ArrayView2<f32>) -> Array2<f32> {
    let lengths = |rows: ArrayView2<f32>| rows.pow2().sum_axis(Axis(1));
    a.dot(&b.t()) * -2.0 + lengths(a).insert_axis(Axis(1)) + lengths(b)
}

/// Over the pairs of rows that differ, so that duplicates in a data set cannot make it zero.
pub(super) fn median_squared_distance(points: ArrayView2<f32>) -> Option<f32> {
    let (all, rounding) = (squared_distances(points, points), 1e-4 * points.pow2().sum() / points.nrows() as f32);
    let pairs = (0..points.nrows()).tuple_combinations::<(_, _)>();
    let mut distances = pairs.map(|pair| all[pair]).filter(|&distance| distance > rounding).collect_vec();
    let middle = distances.len() / 2;
    (!distances.is_empty()).then(|| *distances.select_nth_unstable_by(middle, f32::total_cmp).1)
}
