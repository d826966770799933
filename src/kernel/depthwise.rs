//! A filter for each channel, as in StyleGAN's blurs, pooling and upsampling.

use itertools::iproduct;
use ndarray::ArrayView3;

use super::{Sliding, vectorised};
use crate::runtime::{Kernel, Threads};

#[derive(Debug)]
pub struct Depthwise {
    shapes: [Vec<usize>; 1],
    sample_size: usize,
    /// `[height, width, channels]`
    weights: Vec<f32>,
    /// For each axis and output position, the offsets in the sample and in the weights of the terms that exist.
    terms: [Vec<Vec<(usize, usize)>>; 2],
}

impl Depthwise {
    /// `weights` is `[channels, height, width]`.
    pub fn new(sliding: Sliding, weights: ArrayView3<f32>) -> Self {
        let (channels, height, width) = weights.dim();
        let terms = |axis: usize, kernel: usize, (input_pitch, weight_pitch): (usize, usize)| {
            let inside = |(at, tap): (isize, usize)| {
                (0..sliding.input[axis] as isize).contains(&at).then(|| (at as usize * input_pitch, tap * weight_pitch))
            };
            let of = |output| sliding.taps(axis, kernel, output).into_iter().filter_map(inside).collect();
            (0..sliding.axes[axis].output).map(of).collect()
        };
        Self {
            shapes: [sliding.output_shape(channels)],
            sample_size: sliding.input[0] * sliding.input[1] * channels,
            weights: weights.permuted_axes([1, 2, 0]).iter().copied().collect(),
            terms: [
                terms(0, height, (sliding.input[1] * channels, width * channels)),
                terms(1, width, (channels, channels)),
            ],
        }
    }

    /// Computes the pixel's channels from `first` on in runs of `N`, and returns where it stopped.
    #[inline(always)]
    fn runs<const N: usize>(
        &self,
        sample: &[f32],
        terms: [&[(usize, usize)]; 2],
        pixel: &mut [f32],
        first: usize,
    ) -> usize {
        let (runs, _) = pixel[first..].as_chunks_mut::<N>();
        for (run, channel) in runs.iter_mut().zip((first..).step_by(N)) {
            let mut sums = [0.0; N];
            for row in terms[0] {
                let (line, filter) = (&sample[row.0 + channel..], &self.weights[row.1 + channel..]);
                for column in terms[1] {
                    let (values, weights) = (&line[column.0..][..N], &filter[column.1..][..N]);
                    for lane in 0..N {
                        sums[lane] = values[lane].mul_add(weights[lane], sums[lane]);
                    }
                }
            }
            *run = sums;
        }
        first + runs.len() * N
    }
}

impl Kernel for Depthwise {
    fn name(&self) -> &'static str {
        "Depthwise"
    }

    fn output_shapes(&self) -> &[Vec<usize>] {
        &self.shapes
    }

    fn run(&self, inputs: &[&[f32]], mut outputs: Vec<&mut [f32]>, threads: Threads) {
        let (channels, [rows, columns]) = (self.shapes[0][3], &self.terms);
        let lines = iproduct!(inputs[0].chunks(self.sample_size), rows);
        threads.each(lines.zip(outputs[0].chunks_mut(columns.len() * channels)), |((sample, row), line)| {
            vectorised!(for (column, pixel) in columns.iter().zip(line.chunks_mut(channels)) {
                let done = self.runs::<64>(sample, [row, column], pixel, 0);
                let done = self.runs::<32>(sample, [row, column], pixel, done);
                let done = self.runs::<16>(sample, [row, column], pixel, done);
                let done = self.runs::<3>(sample, [row, column], pixel, done);
                self.runs::<1>(sample, [row, column], pixel, done);
            });
        });
    }
}
