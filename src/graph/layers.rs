//! The layers of a network, on [`Var`].

use super::{Op, Var, Window, WindowAxis, infer::broadcast};

impl<'g> Var<'g> {
    #[track_caller]
    pub fn matmul(self, other: Self) -> Self {
        self.builder().add(Op::MatMul, &[self, other])
    }

    /// `weight` is `[outputs, inputs / groups, kernel...]`.
    #[track_caller]
    pub fn conv(self, weight: Self, window: Window) -> Self {
        self.builder().add(Op::Conv(window), &[self, weight])
    }

    /// `weight` is `[inputs, outputs / groups, kernel...]`.
    #[track_caller]
    pub fn conv_transpose(self, weight: Self, window: Window) -> Self {
        self.builder().add(Op::ConvTranspose(window), &[self, weight])
    }

    /// Inference with stored statistics, each a vector over the channels: one product and one sum, in the form that
    /// folds into the layer before.
    pub fn batch_norm(self, gain: Self, bias: Self, mean: Self, variance: Self) -> Self {
        let scale = gain / variance.sqrt();
        self * scale.along(1, self.rank()) + (bias - mean * scale).along(1, self.rank())
    }

    /// Zero mean and unit variance over some axes.
    pub fn standardise(self, axes: &[usize], epsilon: f32) -> Self {
        (self - self.mean(axes)).unit_power(axes, epsilon)
    }

    pub fn unit_power(self, axes: &[usize], epsilon: f32) -> Self {
        self * (self.square().mean(axes) + epsilon).sqrt().map("Reciprocal")
    }

    pub fn softmax(self, axes: &[usize]) -> Self {
        let weights = (self - self.max_along(axes).detach()).exp();
        weights / weights.sum(axes)
    }

    pub fn gelu(self) -> Self {
        self * ((self / std::f32::consts::SQRT_2).map("Erf") + 1.0) * 0.5
    }

    /// The sizes after the batch and channel axes.
    pub fn spatial(self) -> Vec<usize> {
        self.shape().split_off(2)
    }

    /// Whether this is the same for all of a picture's pixels, like a bias.
    pub fn is_per_channel_of(self, x: Self) -> bool {
        let is_flat = self.shape().iter().rev().take(x.rank().saturating_sub(2)).all(|&size| size == 1);
        is_flat && broadcast(&self.shape(), &x.shape()) == Some(x.shape())
    }

    /// The window of a kernel that slides over this value with equal padding at both ends.
    pub fn window(self, kernel: &[usize], stride: usize, padding: &[usize]) -> Window {
        let axis = |(size, (kernel, padding)): (usize, (&usize, &usize))| WindowAxis {
            stride,
            dilation: 1,
            offset: *padding as isize,
            output: (size + 2 * padding - kernel) / stride + 1,
        };
        Window { axes: self.spatial().into_iter().zip(kernel.iter().zip(padding)).map(axis).collect(), groups: 1 }
    }

    /// Turns `[groups * a, b, ...]` into `[groups * b, a, ...]`: a convolution's weight into that of its transpose.
    pub fn swap_within_groups(self, groups: usize) -> Self {
        self.split_axis(0, &[groups, self.size(0) / groups]).swap_axes(1, 2).merge_axes(0..2)
    }
}
