//! Checks a pair's derived gradient against finite differences.

use ndarray::{Array2, Axis};

use super::{
    finite::{FiniteDifferences, Trials, relative_error},
    source::differentiate,
};
use crate::{
    Result,
    data::{RandomState, Stream},
    gan::{Pair, Readout, Tiled},
    graph::Engine,
};

/// Finite differences in `f32` across the kinks of a network are themselves good to a few percent.
pub const GRADIENT_TOLERANCE: f32 = 0.1;

/// The relative difference between the two, along random directions and for a random mix of the scores.
pub fn gradient_error(pair: &Pair, engine: &Engine) -> Result<f32> {
    let (trials, tile) = (Trials::new(pair)?, pair.tile(engine, None)?);
    let mut random = RandomState::stream(Stream::Witness, 2);
    let mix = Array2::from_shape_simple_fn((1, pair.discriminator.score_size), || random.normal() as f32);
    let backward = Tiled::compile(engine, tile, trials.z.ncols(), trials.z.nrows(), |z| {
        let score = differentiate(pair, z, Readout::Score)?;
        Ok(vec![(score.pull_back)(z.builder().constant(mix.clone()).expand(&score.values.shape()))?])
    })?;
    let derived = (backward.run(trials.z.view())?.remove(0) * &trials.directions).sum_axis(Axis(1));
    let measured = FiniteDifferences::new(pair, Readout::Score, engine, tile)?.along(&trials)?.dot(&mix.t());
    Ok(relative_error(derived.insert_axis(Axis(1)).view(), measured.view()))
}
