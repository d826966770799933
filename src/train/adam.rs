//! The Adam optimiser (Kingma and Ba, arXiv 1412.6980).

use ndarray::{ArrayD, ArrayViewD, Zip};

const EPSILON: f32 = 1e-8;

/// One tensor under training.
pub struct Adam {
    pub value: ArrayD<f32>,
    rate: f32,
    betas: (f32, f32),
    mean: ArrayD<f32>,
    square: ArrayD<f32>,
    steps: i32,
}

impl Adam {
    pub fn new(value: ArrayD<f32>, rate: f32, betas: (f32, f32)) -> Self {
        let zeros = ArrayD::zeros(value.shape());
        Self { value, rate, betas, mean: zeros.clone(), square: zeros, steps: 0 }
    }

    pub fn step(&mut self, gradient: ArrayViewD<f32>) {
        self.steps += 1;
        let ((first, second), rate) = (self.betas, self.rate);
        let (mean_share, square_share) = (1.0 - first.powi(self.steps), 1.0 - second.powi(self.steps));
        Zip::from(&mut self.value).and(&mut self.mean).and(&mut self.square).and(gradient).for_each(
            |value, mean, square, &gradient| {
                *mean += (1.0 - first) * (gradient - *mean);
                *square += (1.0 - second) * (gradient * gradient - *square);
                *value -= rate * (*mean / mean_share) / ((*square / square_share).sqrt() + EPSILON);
            },
        );
    }
}

#[cfg(test)]
mod tests {
    use ndarray::arr1;

    use super::*;

    /// The values are those of `torch.optim.Adam`.
    #[test]
    fn matches_pytorch() {
        let mut adam = Adam::new(arr1(&[1.0]).into_dyn(), 0.1, (0.5, 0.999));
        for (gradient, expected) in [(2.0, 0.9), (-3.0, 0.952293), (0.5, 0.96589)] {
            adam.step(arr1(&[gradient]).into_dyn().view());
            assert!((adam.value[0] - expected).abs() < 1e-5);
        }
    }
}
