//! The geometry of a convolution or its transpose over pictures `[batch, height, width, channels]`.

use crate::graph::WindowAxis;

#[derive(Clone, Copy, Debug)]
pub struct Sliding {
    pub batch: usize,
    /// The height and width of the input.
    pub input: [usize; 2],
    pub axes: [WindowAxis; 2],
    pub is_transposed: bool,
}

impl Sliding {
    /// Rows of a matrix, as pictures of one pixel.
    pub fn rows(count: usize) -> Self {
        let axis = WindowAxis { stride: 1, dilation: 1, offset: 0, output: 1 };
        Self { batch: count, input: [1; 2], axes: [axis; 2], is_transposed: false }
    }

    pub(super) fn output_shape(&self, channels: usize) -> Vec<usize> {
        vec![self.batch, self.axes[0].output, self.axes[1].output, channels]
    }

    /// The input position and the index in the kernel of each term of one output position. Some may lie in the padding.
    pub(super) fn taps(&self, axis: usize, kernel: usize, output: usize) -> Vec<(isize, usize)> {
        let WindowAxis { stride, dilation, offset, .. } = self.axes[axis];
        let (stride, output) = (stride as isize, output as isize);
        let tap = |index: usize| match (index * dilation) as isize - offset {
            shift if self.is_transposed => ((output - shift) % stride == 0).then(|| ((output - shift) / stride, index)),
            shift => Some((output * stride + shift, index)),
        };
        (0..kernel).filter_map(tap).collect()
    }
}
