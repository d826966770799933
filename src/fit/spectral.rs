//! Spectral normalisation (Miyato et al., arXiv 1802.05957), which holds a layer at the norm that it began with.

use ndarray::{Array1, ArrayView2, Axis};

use super::{Frame, Weights};
use crate::{
    data::{RandomState, Stream},
    graph::Var,
};

const POWER_STEPS: usize = 30;

/// A matrix's largest singular value, with its vectors.
pub struct Leading {
    pub value: f32,
    left: Array1<f32>,
    right: Array1<f32>,
}

fn vectors(name: &str) -> [String; 2] {
    ["left", "right"].map(|side| format!("spectral/{side}/{name}"))
}

impl Leading {
    pub fn of(matrix: ArrayView2<f32>) -> Self {
        let mut random = RandomState::stream(Stream::Witness, 3);
        let unit = |vector: Array1<f32>| &vector / vector.dot(&vector).sqrt();
        let mut right = unit(Array1::from_shape_simple_fn(matrix.ncols(), || random.normal() as f32));
        for _ in 1..POWER_STEPS {
            right = unit(matrix.dot(&right).dot(&matrix));
        }
        let image = matrix.dot(&right);
        Self { value: image.dot(&image).sqrt(), left: unit(image), right }
    }

    /// What is kept for the weight of this name.
    pub(super) fn initial(&self, name: &str) -> Weights {
        let values = [self.left.view().insert_axis(Axis(1)).into(), self.right.view().insert_axis(Axis(0)).into()];
        vectors(name).into_iter().zip(values).collect()
    }

    /// The weight, scaled to this singular value.
    pub(super) fn hold<'g>(&self, frame: &Frame<'g>, name: &str, weight: Var<'g>) -> Var<'g> {
        let (matrix, [left, right]) = (weight.rows(weight.size(0)), vectors(name));
        let (left, right) = (frame.read(&left, &[matrix.size(0), 1]), frame.read(&right, &[1, matrix.size(1)]));
        let norm = ((matrix * right).sum(&[1]) * left).sum(&[0]).reshape(&[]);
        weight * (self.value / norm)
    }

    /// One step of the power method.
    pub(super) fn follow<'g>(frame: &Frame<'g>, name: &str, weight: Var<'g>) {
        let (matrix, [left, right]) = (weight.rows(weight.size(0)), vectors(name));
        let unit = |vector: Var<'g>| vector / vector.square().sum(&[0, 1]).sqrt();
        let across = unit((matrix * frame.read(&left, &[matrix.size(0), 1])).sum(&[0]));
        frame.write(&left, unit((matrix * across).sum(&[1])));
        frame.write(&right, across);
    }
}
