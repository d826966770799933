//! Compares generated pictures with real ones by the mean and the deviation of each pixel.

use itertools::Itertools;
use ndarray::{Array1, Array2, Axis};

use super::looks_trained;
use crate::{
    Result,
    data::{Mending, Picture, SampleSet},
    error::ensure,
    flow::Context,
    gan::{PixelRange, SampleFormat},
};

/// A mismatch must be this many times what chance explains, and a correction must leave at most this share of it.
const CLEAR: f32 = 4.0;
const LEFT: f32 = 0.2;
/// A correction must also bring the sets this near, as a share of the real pixels' variance.
const FIT: f32 = 0.1;
/// Beyond this share, the generator did not learn from such pictures.
const UNRELATED: f32 = 0.5;

struct Moments {
    mean: Array1<f32>,
    deviation: Array1<f32>,
    count: usize,
}

/// The pixel range, or the mending of the real pictures, under which the two sets match, if they clearly do not as they are.
pub(super) fn compare(context: &Context, set: &SampleSet, chosen: &[usize]) -> Result<Option<(PixelRange, Mending)>> {
    let generator = &context.pair.generator;
    let SampleFormat::Pictures { shape, range, .. } = generator.format else { return Ok(None) };
    let pictures = context.engine.map(chosen, |&index| set.picture(index, Some(shape)))?;
    let z = context.pilot_latents(context.budget.followers())?;
    let samples = generator.compile(context.engine, context.tile, z.nrows())?.run(z.view())?.remove(0);
    let real =
        |mending: Mending| Moments::new(pictures.iter().map(|picture| mending.apply(picture.clone()).fit(shape)));
    let generated = |range: PixelRange| {
        Moments::new(samples.rows().into_iter().filter_map(|row| generator.format.with_range(range).to_picture(row)))
    };

    let (plain_real, plain_generated) = (real(Mending::None), generated(range));
    let (mismatch, chance) = plain_real.distance(&plain_generated);
    if mismatch < CLEAR * chance {
        return Ok(None);
    }
    let ranges = PixelRange::USUAL.map(|other| (plain_real.distance(&generated(other)).0, other, Mending::None));
    let mendings = Mending::ALL.map(|mending| (real(mending).distance(&plain_generated).0, range, mending));
    let allowed = (LEFT * mismatch).min(FIT * plain_real.variance());
    let best =
        ranges.into_iter().chain(mendings).filter(|(left, ..)| *left < allowed).min_by(|a, b| a.0.total_cmp(&b.0));
    tracing::debug!("pictures differ by {} of the real ones' variance", mismatch / plain_real.variance());
    // A pair that was never trained resembles no data at all.
    ensure!(
        best.is_some()
            || mismatch < UNRELATED * plain_real.variance()
            || looks_trained(context.pair.discriminator.network.model()) != Some(true),
        "the pictures of {} are unlike the generated ones in any usual range or layout. Give the data that the pair was trained on, prepared as it was then, or pass --no-diagnosis",
        set.path().display()
    );
    Ok(best.map(|(_, range, mending)| (range, mending)))
}

impl Moments {
    /// Of at least one picture, all of one shape.
    fn new(pictures: impl Iterator<Item = Picture>) -> Self {
        let rows = pictures.map(|picture| picture.pixels().iter().copied().collect_vec()).collect_vec();
        let levels = Array2::from_shape_fn((rows.len(), rows[0].len()), |(row, pixel)| f32::from(rows[row][pixel]));
        let mean = levels.mean_axis(Axis(0)).unwrap_or_default();
        Self { mean, deviation: levels.std_axis(Axis(0), 0.0), count: rows.len() }
    }

    fn variance(&self) -> f32 {
        self.deviation.pow2().mean().unwrap_or_default()
    }

    /// The mean squared difference beyond what chance explains, and what chance explains.
    fn distance(&self, other: &Self) -> (f32, f32) {
        let squares = (&self.mean - &other.mean).pow2() + (&self.deviation - &other.deviation).pow2();
        // A deviation's sampling variance is about half of a mean's.
        let chance = 1.5 * (self.variance() / self.count as f32 + other.variance() / other.count as f32);
        ((squares.mean().unwrap_or_default() - chance).max(0.0), chance)
    }
}
