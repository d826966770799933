//! Tells an untrained network by its weights, which needs no real samples.
//!
//! The largest singular value of a matrix of independent entries lies at the edge of the Marchenko-Pastur law. Training
//! adds directions that stand out beyond it (Martin and Mahoney, arXiv 1810.01075).

use ndarray::Axis;

use crate::{
    fit::Leading,
    gan::matrix,
    onnx::{Model, Tensor},
};

/// Smaller matrices stray too far from the law.
const MIN_SIDE: usize = 32;
/// Random matrices of that size stay within a few percent of the edge.
const TRAINED: f32 = 1.1;

/// `None` where no layer is large enough to tell.
pub(in crate::flow) fn looks_trained(model: &Model) -> Option<bool> {
    let mut ratios = model.weights.values().filter_map(edge_ratio).peekable();
    ratios.peek().is_some().then(|| ratios.any(|ratio| ratio >= TRAINED))
}

fn edge_ratio(weight: &Tensor) -> Option<f32> {
    let mut matrix = matrix(weight).ok().filter(|matrix| matrix.nrows().min(matrix.ncols()) >= MIN_SIDE)?;
    matrix -= matrix.mean()?;
    // Rows of unit length, since a folded batch norm scales each on its own.
    matrix /= &(matrix.pow2().sum_axis(Axis(1)).sqrt().insert_axis(Axis(1)) + f32::MIN_POSITIVE);
    let stretch = Leading::of(matrix.view()).value;
    Some(stretch / (1.0 + (matrix.nrows() as f32 / matrix.ncols() as f32).sqrt())).filter(|ratio| ratio.is_finite())
}
