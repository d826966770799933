//! A product of two matrices that both vary. The runtime's own sums in an order that depends on the number of rows.

use super::vectorised;
use crate::runtime::{Kernel, Threads};

const ROWS: usize = 4;

#[derive(Debug)]
pub struct Product {
    shapes: [Vec<usize>; 1],
    inner: usize,
}

impl Product {
    pub fn new(rows: usize, inner: usize, columns: usize) -> Self {
        Self { shapes: [vec![rows, columns]], inner }
    }

    /// Computes a few rows' columns from `first` on in runs of `N`, and returns where it stopped.
    #[inline(always)]
    fn runs<const N: usize>(&self, left: &[f32], right: &[f32], results: &mut [f32], first: usize) -> usize {
        let (columns, last) = (self.shapes[0][1], left.len() / self.inner - 1);
        let rows: [_; ROWS] = std::array::from_fn(|row| &left[row.min(last) * self.inner..][..self.inner]);
        let end = columns - (columns - first) % N;
        for start in (first..end).step_by(N) {
            let mut sums = [[0.0; N]; ROWS];
            for term in 0..self.inner {
                let values = &right[term * columns + start..][..N];
                for (sums, row) in sums.iter_mut().zip(rows) {
                    for lane in 0..N {
                        sums[lane] = values[lane].mul_add(row[term], sums[lane]);
                    }
                }
            }
            for (result, sums) in results.chunks_mut(columns).zip(&sums) {
                result[start..][..N].copy_from_slice(sums);
            }
        }
        end
    }
}

impl Kernel for Product {
    fn name(&self) -> &'static str {
        "Product"
    }

    fn output_shapes(&self) -> &[Vec<usize>] {
        &self.shapes
    }

    fn run(&self, inputs: &[&[f32]], mut outputs: Vec<&mut [f32]>, threads: Threads) {
        let blocks = inputs[0].chunks(ROWS * self.inner).zip(outputs[0].chunks_mut(ROWS * self.shapes[0][1]));
        threads.each(blocks, |(left, results)| {
            vectorised!({
                let done = self.runs::<32>(left, inputs[1], results, 0);
                let done = self.runs::<8>(left, inputs[1], results, done);
                self.runs::<1>(left, inputs[1], results, done);
            });
        });
    }
}
