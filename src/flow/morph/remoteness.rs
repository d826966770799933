//! How far samples lie from real ones, as the discriminator sees them.

use itertools::izip;
use ndarray::{Array1, Array2};

use super::{
    MAX_FEATURES,
    whitening::{Whitening, squared_distances},
};
use crate::{
    Result,
    error::ensure,
    gan::{Reading, join},
};

const NEIGHBOURS: usize = 5;

/// The distance to the nearest few real samples, on all the whitened layers. Real samples lie about 1 apart.
pub(in crate::flow) struct Remoteness {
    /// One for each layer that varies.
    whitenings: Vec<Option<Whitening>>,
    real: Array2<f32>,
}

impl Remoteness {
    pub fn new(real: &Reading<Array2<f32>>, generated: &Reading<Array2<f32>>) -> Result<Self> {
        let fit = |(real, generated): (&Array2<f32>, &Array2<f32>)| {
            (real.ncols() <= MAX_FEATURES).then(|| Whitening::fit(real.view(), generated.view()))?
        };
        let whitenings: Vec<_> = izip!(&real.layers, &generated.layers).map(fit).collect();
        ensure!(
            whitenings.iter().any(Option::is_some),
            "the discriminator's features do not tell these real samples apart. Give more of them, or scan without --real"
        );
        Ok(Self { real: points(&whitenings, real), whitenings })
    }

    pub fn of(&self, samples: &Reading<Array2<f32>>) -> Array1<f32> {
        let (count, layers) = (NEIGHBOURS.min(self.real.nrows()), self.whitenings.iter().flatten().count());
        let nearest = |row: ndarray::ArrayView1<f32>| {
            let mut distances = row.to_vec();
            distances.select_nth_unstable_by(count - 1, f32::total_cmp);
            (distances[..count].iter().sum::<f32>() / (count * layers) as f32).abs().sqrt()
        };
        squared_distances(points(&self.whitenings, samples).view(), self.real.view())
            .rows()
            .into_iter()
            .map(nearest)
            .collect()
    }
}

fn points(whitenings: &[Option<Whitening>], reading: &Reading<Array2<f32>>) -> Array2<f32> {
    let layers = izip!(whitenings, &reading.layers);
    join(1, &layers.filter_map(|(whitening, layer)| Some(whitening.as_ref()?.apply(layer.view()))).collect::<Vec<_>>())
}
