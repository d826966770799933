//! A real set reduced to what one discriminator makes of it: small enough to ship beside a model.

use std::path::{Path, PathBuf};

use itertools::Itertools;
use ndarray::Array2;

use super::{Real, morph::REAL_SAMPLES, real::RealReader};
use crate::{
    Result,
    data::{Npz, NpzWriter, Overwrite, RandomState, write_atomically},
    error::ensure,
    gan::{Pair, PixelRange, Reading, SampleFormat, agree},
    graph::{Builder, Engine, Var},
};

const FORMAT: &str = "refine-reference";
const VERSION: u32 = 1;

pub struct Reference {
    pub(super) reading: Reading<Array2<f32>>,
    meta: Meta,
    pub(super) path: PathBuf,
}

#[derive(serde::Serialize, serde::Deserialize)]
struct Meta {
    class: Option<u32>,
    /// The scores and features of one fixed sample. Unlike a file's hash, they still match after a fresh export.
    signature: Vec<f32>,
}

impl Reference {
    /// Reads the same real samples that a run with `--real` would.
    pub fn new(real: &Real, pair: &Pair, engine: &Engine) -> Result<Self> {
        let reading = RealReader::new(real, pair, engine, pair.tile(engine)?)?.draw(REAL_SAMPLES, 0)?;
        let meta = Meta { class: pair.generator.hints.class, signature: signature(pair)? };
        Ok(Self { reading, meta, path: "the reference".into() })
    }

    /// `None` if the file is some other npz.
    pub fn read(mut npz: Npz) -> Result<Option<Self>> {
        let Some(meta) = npz.meta(FORMAT, VERSION)? else { return Ok(None) };
        let path = npz.path().to_owned();
        let reading =
            Reading { score: npz.array("score")?.read_matrix()?, features: npz.array("features")?.read_matrix()? };
        let (score, features) = (&reading.score, &reading.features);
        let whole = score.nrows() == features.nrows()
            && !score.is_empty()
            && score.iter().chain(features).all(|v| v.is_finite());
        ensure!(whole, "{} is damaged; make it again with `refine reference`", path.display());
        Ok(Some(Self { reading, meta, path }))
    }

    pub fn save(&self, path: &Path, overwrite: Overwrite) -> Result<()> {
        write_atomically(path, overwrite, |file| {
            let mut npz = NpzWriter::new(file, FORMAT, VERSION, &self.meta)?;
            npz.add("score", self.reading.score.view())?;
            npz.add("features", self.reading.features.view())?;
            npz.finish()
        })
    }

    pub fn count(&self) -> usize {
        self.reading.score.nrows()
    }

    pub(super) fn check_fits(&self, pair: &Pair) -> Result<()> {
        let sizes = (pair.discriminator.score_size, pair.discriminator.feature_size);
        ensure!(
            sizes == (self.reading.score.ncols(), self.reading.features.ncols())
                && self.meta.class == pair.generator.hints.class
                && agree(&signature(pair)?.into(), &self.meta.signature),
            "{} was made for another discriminator, pixel range or class. Make it again with `refine reference`",
            self.path.display()
        );
        Ok(())
    }
}

/// The sample is part of the format: `RandomState(0).uniform` over the pixel range, in the generator's layout.
fn signature(pair: &Pair) -> Result<Vec<f32>> {
    let PixelRange(low, high) = match pair.generator.format {
        SampleFormat::Pictures { range, .. } => range,
        SampleFormat::Vectors { .. } => PixelRange(-1.0, 1.0),
    };
    let mut random = RandomState::new(0);
    let sample = Array2::from_shape_simple_fn((1, pair.generator.sample_size()), || {
        low + (high - low) * random.uniform() as f32
    });
    let builder = Builder::new();
    let reading = pair.discriminator.apply(builder.constant(sample))?;
    let joined = Var::concat(&Vec::from(reading), 1);
    Ok(joined.evaluate()?.floats()?.iter().copied().collect_vec())
}
