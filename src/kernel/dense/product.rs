//! A product of two matrices that both vary. The runtime's own sums in an order that depends on the number of rows.

use bytemuck::{Zeroable, cast_slice, cast_slice_mut};

use super::multiplier::{LINE, Line, Multiplier, Number, Sums, Terms, WORD};
use crate::runtime::{Kernel, Threads};

#[derive(Debug)]
pub struct Product {
    shapes: [Vec<usize>; 1],
    inner: usize,
    multiplier: Multiplier,
}

impl Product {
    pub fn new(rows: usize, inner: usize, columns: usize) -> Option<Self> {
        Some(Self { shapes: [vec![rows, columns]], inner, multiplier: Multiplier::best(Number::F32)? })
    }
}

impl Kernel for Product {
    fn name(&self) -> &'static str {
        "Product"
    }

    fn output_shapes(&self) -> &[Vec<usize>] {
        &self.shapes
    }

    fn run(&self, inputs: &[&[f32]], mut outputs: Vec<&mut [f32]>, _: Threads) {
        let (columns, pixels, most) = (self.shapes[0][1], self.multiplier.pixels, self.multiplier.lines() * LINE);
        let mut sums = Sums::zeroed();
        for first in (0..columns).step_by(most) {
            let width = most.min(columns - first);
            let lines = width.div_ceil(LINE);
            let mut packed = vec![Line::zeroed(); self.inner * lines];
            for (lines, row) in packed.chunks_mut(lines).zip(inputs[1].chunks(columns)) {
                cast_slice_mut(lines)[..width].copy_from_slice(&row[first..][..width]);
            }
            let terms = Terms::new((0..self.inner).map(|term| (term * WORD) as u32).collect(), packed.into(), lines);
            for (left, results) in inputs[0].chunks(pixels * self.inner).zip(outputs[0].chunks_mut(pixels * columns)) {
                let starts = std::array::from_fn(|row| (row * self.inner).min(left.len() - self.inner) * WORD);
                self.multiplier.multiply(cast_slice(left), &starts, &terms, &mut sums);
                for (result, sums) in results.chunks_mut(columns).zip(&sums) {
                    result[first..][..width].copy_from_slice(&cast_slice(sums)[..width]);
                }
            }
        }
    }
}
