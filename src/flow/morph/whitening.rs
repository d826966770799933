//! The spaces in which features are compared.

use faer::{Mat, Side};
use itertools::Itertools;
use ndarray::{Array1, Array2, ArrayView2, Axis, s};

use crate::graph::Var;

/// Added to every eigenvalue, as a share of their mean, so that directions with no variance are not blown up.
const MIN_RIDGE: f64 = 1e-3;
/// The median distance is taken over the pairs of at most this many samples.
const MEDIAN_SAMPLES: usize = 512;

/// Zero mean and unit variance for real and generated features together, with the correlations left in.
#[derive(Clone)]
pub(super) struct Scaling {
    mean: Array1<f32>,
    pub scale: Array1<f32>,
}

/// An affine map that also removes the correlations, and puts real samples a median distance of 1 apart.
#[derive(Clone)]
pub(super) struct Whitening {
    mean: Array1<f32>,
    matrix: Array2<f32>,
}

impl Scaling {
    pub fn fit(real: ArrayView2<f32>, generated: ArrayView2<f32>) -> Self {
        let pooled = ndarray::concatenate![Axis(0), real, generated].mapv(f64::from);
        let (mean, deviation) = (pooled.mean_axis(Axis(0)).unwrap_or_default(), pooled.std_axis(Axis(0), 0.0));
        // A unit that never fires varies only by rounding, which must not be scaled up into a signal.
        let floor = 1e-5 * deviation.fold(0.0f64, |largest, &value| largest.max(value));
        let scale = deviation.mapv(|deviation| if deviation > floor { deviation.recip() as f32 } else { 0.0 });
        Self { mean: mean.mapv(|value| value as f32), scale }
    }

    pub fn apply(&self, features: ArrayView2<f32>) -> Array2<f32> {
        (&features - &self.mean) * &self.scale
    }
}

impl Whitening {
    /// `None` if the real samples all have the same features.
    pub fn fit(real: ArrayView2<f32>, generated: ArrayView2<f32>) -> Option<Self> {
        let scaling = Scaling::fit(real, generated);
        let pooled = ndarray::concatenate![Axis(0), scaling.apply(real), scaling.apply(generated)];
        let (count, width) = pooled.dim();
        let standard = Mat::from_fn(count, width, |row, column| f64::from(pooled[(row, column)]));
        let mut covariance = standard.transpose() * &standard / count as f64;
        // With few samples for the width, small eigenvalues are mostly chance.
        let share = (width as f64 / count as f64).min(1.0).powi(3).max(MIN_RIDGE);
        let ridge = share * covariance.diagonal().column_vector().sum() / width as f64;
        covariance.diagonal_mut().column_vector_mut().iter_mut().for_each(|variance| *variance += ridge);

        // Distances ignore rotation, so the inverse Cholesky factor serves as well as principal components.
        let mut inverse = Mat::<f64>::identity(width, width);
        covariance.llt(Side::Lower).ok()?.L().solve_lower_triangular_in_place(&mut inverse);
        let matrix =
            Array2::from_shape_fn((width, width), |(from, to)| scaling.scale[from] * inverse[(to, from)] as f32);
        let whitening = Self { mean: scaling.mean, matrix };
        Some(whitening.with_bandwidth(median_squared_distance(whitening.apply(thinned(real)).view())?))
    }

    /// One that keeps all distances.
    pub fn centring(real: ArrayView2<f32>) -> Option<Self> {
        Some(Self { mean: real.mean_axis(Axis(0))?, matrix: Array2::eye(real.ncols()) })
    }

    /// Squared distances are divided by `bandwidth`.
    pub fn with_bandwidth(&self, bandwidth: f32) -> Self {
        Self { mean: self.mean.clone(), matrix: &self.matrix / bandwidth.sqrt() }
    }

    pub fn apply(&self, features: ArrayView2<f32>) -> Array2<f32> {
        (&features - &self.mean).dot(&self.matrix)
    }

    pub fn apply_in_graph<'g>(&self, features: Var<'g>) -> Var<'g> {
        let builder = features.builder();
        (features - builder.constant(self.mean.view())).matmul(builder.constant(self.matrix.view()))
    }
}

/// The number of directions in which the standardised features vary: the participation ratio of their spectrum.
pub(super) fn effective_rank(real: ArrayView2<f32>, generated: ArrayView2<f32>) -> f32 {
    let points = Scaling::fit(real, generated).apply(thinned(real));
    let products = points.dot(&points.t());
    products.diag().sum().powi(2) / products.pow2().sum().max(f32::MIN_POSITIVE)
}

pub(super) fn squared_distances(a: ArrayView2<f32>, b: ArrayView2<f32>) -> Array2<f32> {
    let lengths = |rows: ArrayView2<f32>| rows.pow2().sum_axis(Axis(1));
    a.dot(&b.t()) * -2.0 + lengths(a).insert_axis(Axis(1)) + lengths(b)
}

fn thinned(points: ArrayView2<f32>) -> ArrayView2<f32> {
    let stride = points.nrows().div_ceil(MEDIAN_SAMPLES);
    points.slice_move(s![..;stride, ..])
}

/// Over the pairs of rows that differ, so that duplicates in a data set cannot make it zero.
pub(super) fn median_squared_distance(points: ArrayView2<f32>) -> Option<f32> {
    let points = thinned(points);
    let (all, rounding) = (squared_distances(points, points), 1e-4 * points.pow2().sum() / points.nrows() as f32);
    let pairs = (0..points.nrows()).tuple_combinations::<(_, _)>();
    let mut distances = pairs.map(|pair| all[pair]).filter(|&distance| distance > rounding).collect_vec();
    let middle = distances.len() / 2;
    (!distances.is_empty()).then(|| *distances.select_nth_unstable_by(middle, f32::total_cmp).1)
}
