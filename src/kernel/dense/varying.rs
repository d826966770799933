//! A convolution or its transpose whose weights are an input, as in training. They are packed on every run.

use ndarray::ArrayView4;

use super::{Dense, Multiplier};
use crate::{
    kernel::Sliding,
    runtime::{Kernel, Threads},
};

#[derive(Debug)]
pub struct Varying {
    dense: Dense,
    shape: [usize; 4],
    order: [usize; 4],
}

impl Varying {
    /// `order` brings the axes of weights of this `shape` into the order of [`Dense::new`].
    pub fn new(sliding: Sliding, shape: [usize; 4], order: [usize; 4], multiplier: Multiplier) -> Self {
        Self { dense: Dense::without_weights(sliding, &order.map(|axis| shape[axis]), multiplier), shape, order }
    }
}

impl Kernel for Varying {
    fn name(&self) -> &'static str {
        "Varying"
    }

    fn output_shapes(&self) -> &[Vec<usize>] {
        self.dense.output_shapes()
    }

    fn run(&self, inputs: &[&[f32]], mut outputs: Vec<&mut [f32]>, threads: Threads) {
        let weights =
            ArrayView4::from_shape(self.shape, inputs[1]).expect("the shape is fixed").permuted_axes(self.order);
        let panels = threads.map(self.dense.columns(), |columns| self.dense.panel(columns, weights));
        self.dense.convolve(&panels, inputs[0], outputs.remove(0), threads);
    }
}
