//! NumPy's legacy generator, so that a seed means the same latent here as in Python.

use rand_mt::Mt;

/// Gives the numbers of `numpy.random.RandomState`.
#[derive(Clone)]
pub struct RandomState {
    twister: Mt,
    spare: Option<f64>,
}

/// Randomness for our own use, apart from every seed that a user can name.
#[derive(Clone, Copy, Debug)]
pub enum Stream {
    /// Latents that show what a model does.
    Witness = 1,
    /// Latents that calibrate a flow.
    Pilot = 2,
    /// Latents that fill up a group.
    Spare = 3,
    /// Choices of real samples.
    Draw = 4,
    /// Resamples for intervals.
    Bootstrap = 5,
    /// Latents whose samples train a discriminator.
    Pool = 6,
    /// The batches of that training.
    Batches = 7,
    /// The noise of our own latents' steps.
    Noise = 8,
    /// The values of a model's own random nodes.
    FrozenNoise = 9,
    /// The first weights of a new network or head.
    Initial = 10,
    /// The order of the real samples in an epoch of training.
    Shuffle = 11,
    /// The latents and noise of a step of training.
    Training = 12,
}

impl RandomState {
    pub fn new(seed: u32) -> Self {
        Self { twister: Mt::new(seed), spare: None }
    }

    pub fn stream(stream: Stream, index: usize) -> Self {
        Self { twister: Mt::new_with_key([stream as u32, index as u32]), spare: None }
    }

    /// The same under a seed that a user chose.
    pub fn seeded(stream: Stream, seed: u32, index: usize) -> Self {
        Self { twister: Mt::new_with_key([stream as u32, index as u32, seed]), spare: None }
    }

    /// Seeds without end.
    pub fn seeds(mut self) -> impl Iterator<Item = u32> {
        std::iter::repeat_with(move || self.twister.next_u32())
    }

    /// The numbers below `total` in a random order.
    pub fn permutation(&mut self, total: usize) -> Vec<usize> {
        rand::seq::index::sample(&mut self.twister, total, total).into_vec()
    }

    /// Uniform on 0 to 1, with 53 random bits.
    pub fn uniform(&mut self) -> f64 {
        let (high, low) = (self.twister.next_u32() >> 5, self.twister.next_u32() >> 6);
        (f64::from(high) * f64::from(1 << 26) + f64::from(low)) / (1u64 << 53) as f64
    }

    /// Marsaglia's polar method, which yields two values a time.
    pub fn normal(&mut self) -> f64 {
        if let Some(spare) = self.spare.take() {
            return spare;
        }
        loop {
            let (a, b) = (2.0 * self.uniform() - 1.0, 2.0 * self.uniform() - 1.0);
            let radius = a * a + b * b;
            if radius < 1.0 && radius != 0.0 {
                let scale = (-2.0 * radius.ln() / radius).sqrt();
                self.spare = Some(scale * a);
                return scale * b;
            }
        }
    }

    /// An array of standard normal values.
    pub fn normals(&mut self, shape: &[usize]) -> ndarray::ArrayD<f32> {
        ndarray::ArrayD::from_shape_simple_fn(shape, || self.normal() as f32)
    }

    /// `count` different indices below `total`, or all of them, in ascending order.
    pub fn choose(&mut self, count: usize, total: usize) -> Vec<usize> {
        let mut chosen = rand::seq::index::sample(&mut self.twister, total, count.min(total)).into_vec();
        chosen.sort_unstable();
        chosen
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn matches_numpy() {
        for (seed, first) in [(0, 1.764052345967664), (85, 0.1768507210788626), (u32::MAX, 0.6484086742306527)] {
            assert!((RandomState::new(seed).normal() - first).abs() < 1e-15);
        }
        let mut state = RandomState::new(0);
        let values = [(); 3].map(|()| state.normal() as f32);
        assert_eq!(values, [1.7640524, 0.4001572, 0.978738]);
        assert_eq!(RandomState::new(0).uniform(), 0.5488135039273248);
    }
}
