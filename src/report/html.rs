//! `report.html`. Its pictures are embedded, so that the folder holds no image but the samples.

use std::io;

use base64::{Engine, engine::general_purpose::STANDARD};
use itertools::Itertools;
use minijinja::{context, value::Serde};
use ndarray::{Array2, ArrayView1};

use super::{
    Report,
    charts::{Histogram, Scatter},
    page,
};
use crate::{data::PictureShape, gan::SampleFormat};

const THUMBNAIL_SIDE: usize = 256;
const SHOWN_SEEDS: usize = 32;
/// The seeds that turned NaN are all in the JSON.
const LISTED_FAILURES: usize = 100;

/// What the page shows of the first seeds.
pub struct Gallery {
    pub format: SampleFormat,
    pub seeds: Vec<u32>,
    pub original: Exhibit,
    pub refined: Exhibit,
    pub real: Option<Exhibit>,
    pub paths: Vec<SeedPath>,
}

/// The discriminator's score for each of some samples. `samples` may have fewer rows, or none.
pub struct Exhibit {
    pub scores: Vec<f32>,
    pub samples: Array2<f32>,
}

/// One seed after some of its steps.
pub struct SeedPath {
    pub seed: u32,
    pub steps: Vec<usize>,
    pub stops: Exhibit,
}

impl Report {
    pub fn write_html(&self, gallery: &Gallery, to: impl io::Write) -> io::Result<()> {
        let Gallery { format, seeds, original, refined, real, paths } = gallery;
        let sets =
            real.iter().map(|real| ("real", real)).chain([("original", original), ("refined", refined)]).collect_vec();
        let histogram = Histogram::new(&sets.iter().map(|(name, set)| (*name, &set.scores[..])).collect_vec());
        let points =
            sets.iter().map(|(name, set)| (*name, set.samples.view())).filter(|(_, points)| !points.is_empty());
        let trails = paths.iter().map(|path| &path.stops.samples).collect_vec();
        let is_plane = *format == SampleFormat::Vectors { size: 2 };
        let scatter = is_plane.then(|| Scatter::new(&points.collect_vec(), &trails)).flatten();

        let pictures = |set: &Exhibit| {
            let shown = set.samples.rows().into_iter().zip(&set.scores).take(SHOWN_SEEDS);
            shown.filter_map(|(sample, &score)| Some((thumbnail(*format, sample)?, score))).collect_vec()
        };
        let comparisons = itertools::izip!(seeds, pictures(original), pictures(refined)).collect_vec();
        let films = paths.iter().map(|path| (path.seed, path.steps.iter().zip(pictures(&path.stops)).collect_vec()));
        let values = context! {
            report => Serde(self),
            failures => Serde(self.failed_seeds.iter().take(LISTED_FAILURES).collect_vec()),
            histogram => Serde(histogram),
            scatter => Serde(scatter),
            comparisons => Serde(comparisons),
            films => Serde(films.filter(|(_, frames)| frames.len() > 1).collect_vec()),
        };
        page(include_str!("report.html"), values, to)
    }
}

/// A PNG in base64, if the sample is a picture.
fn thumbnail(format: SampleFormat, sample: ArrayView1<f32>) -> Option<String> {
    let picture = format.to_picture(sample)?;
    let PictureShape { height, width, channels } = picture.shape();
    let factor = height.max(width).div_ceil(THUMBNAIL_SIDE);
    let shape = PictureShape { height: height.div_ceil(factor), width: width.div_ceil(factor), channels };
    let mut png = Vec::new();
    picture.fit(shape).write_png(&mut png).expect("memory takes any picture");
    Some(STANDARD.encode(png))
}
