//! Gradients from forward passes alone, by central differences.

use itertools::Itertools;
use ndarray::{Array2, Array3, ArrayView1, ArrayView2, Axis, s};

use super::step::Feeds;
use crate::{
    Result,
    data::{RandomState, Stream},
    error::unsupported,
    gan::{Pair, Readout, Tiled},
    graph::Engine,
};

/// The half-widths that are tried, in units of the prior's deviation. Short ones drown in rounding and long ones
/// cross the kinks of the activations; where the best lies depends on the model.
const SPACINGS: [f32; 7] = [3e-4, 1e-3, 3e-3, 1e-2, 3e-2, 1e-1, 3e-1];

/// The number of directions that the spacings are compared along.
const TRIALS: usize = 16;

pub(super) struct FiniteDifferences {
    forward: Tiled,
    spacing: f32,
    /// The number of values for each latent.
    pub width: usize,
}

/// Latents with a direction of unit length for each.
pub(super) struct Trials {
    pub z: Array2<f32>,
    pub directions: Array2<f32>,
}

impl Trials {
    pub fn new(pair: &Pair) -> Result<Self> {
        let (size, moving) = (pair.generator.latent_size(), pair.generator.moving_size());
        let mut random = RandomState::stream(Stream::Witness, 1);
        let directions =
            Array2::from_shape_fn((TRIALS, size), |(_, column)| f32::from(column < moving) * random.normal() as f32);
        let lengths = directions.pow2().sum_axis(Axis(1)).sqrt().insert_axis(Axis(1));
        Ok(Self { z: pair.generator.own_latents(Stream::Witness, TRIALS)?, directions: directions / lengths })
    }
}

impl FiniteDifferences {
    /// Takes the spacing whose estimates agree best with those of the next longer one.
    pub fn new(pair: &Pair, readout: Readout, engine: &Engine, tile: usize) -> Result<Self> {
        let (forward, trials) = (pair.compile(readout, engine, tile, usize::MAX)?, Trials::new(pair)?);
        let mut finite = Self { forward, spacing: 0.0, width: pair.discriminator.size(readout) };
        let estimate = |spacing: f32| {
            finite.spacing = spacing * pair.generator.deviation();
            Ok((finite.spacing, finite.along(&trials)?))
        };
        let estimates: Vec<_> = SPACINGS.into_iter().map(estimate).collect::<Result<_>>()?;
        let scored = estimates
            .iter()
            .tuple_windows()
            .map(|((spacing, a), (_, b))| (relative_error(a.view(), b.view()), *spacing));
        let best = scored.filter(|(error, _)| error.is_finite()).min_by(|a, b| a.0.total_cmp(&b.0));
        finite.spacing =
            best.ok_or_else(|| unsupported!("the discriminator's output does not change with the latent"))?.1;
        Ok(finite)
    }

    /// The derivative at each latent along its direction.
    pub fn along(&self, trials: &Trials) -> Result<Array2<f32>> {
        self.differences(TRIALS, |index, shift| (&trials.z.row(index) + &trials.directions.row(index) * shift).to_vec())
    }

    /// What a step needs from outside its graph: the values, and their derivatives as `[latent, value, coordinate]`.
    pub fn feeds(&self, z: ArrayView2<f32>) -> Result<Feeds> {
        let (rows, size) = z.dim();
        let nudged = |z: ArrayView1<f32>, coordinate: usize, shift: f32| {
            let mut nudged = z.to_vec();
            nudged[coordinate] += shift;
            nudged
        };
        let slopes = self.differences(rows * size, |index, shift| nudged(z.row(index / size), index % size, shift))?;
        let jacobian =
            Array3::from_shape_fn((rows, self.width, size), |(row, value, i)| slopes[(row * size + i, value)]);
        Ok(vec![("finite_values", self.forward.run(z)?.remove(0).into()), ("finite_jacobian", jacobian.into())])
    }

    fn differences(&self, count: usize, shifted: impl Fn(usize, f32) -> Vec<f32> + Sync) -> Result<Array2<f32>> {
        let shifts = [self.spacing, -self.spacing];
        let ends = self.forward.run_with(2 * count, |index| Ok(shifted(index / 2, shifts[index % 2])))?.remove(0);
        Ok((&ends.slice(s![..;2, ..]) - &ends.slice(s![1..;2, ..])) / (2.0 * self.spacing))
    }
}

pub(super) fn relative_error(estimate: ArrayView2<f32>, truth: ArrayView2<f32>) -> f32 {
    ((&estimate - &truth).pow2().sum() / truth.pow2().sum()).sqrt()
}
