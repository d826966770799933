//! A real set reduced to what one discriminator makes of it: small enough to ship beside a model.

use std::path::{Path, PathBuf};

use itertools::Itertools;
use ndarray::Array2;

use super::{Context, Real, Settings, morph::MIN_REAL_SAMPLES, real::RealReader};
use crate::{
    Progress, Result,
    data::{Npz, NpzWriter, Overwrite, RandomState, write_atomically},
    digest,
    error::ensure,
    gan::{Pair, PixelRange, Reading, agree},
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
    range: Option<PixelRange>,
    /// The scores and features of one fixed sample. Unlike a file's hash, they still match after a fresh export.
    signature: Vec<f32>,
}

impl Reference {
    /// Reads the same real samples that a run with `--real` would.
    pub fn new(real: &Real, pair: &Pair, settings: &Settings, engine: &Engine) -> Result<Self> {
        let Context { budget, tile, .. } = Context::new(pair, Some(real), settings, engine, 1, Progress::Hidden)?;
        real.remark(&pair.generator)?;
        let reading = RealReader::new(real, pair, engine, tile)?.draw(budget.real_samples(), 0)?;
        if reading.count() < MIN_REAL_SAMPLES {
            tracing::warn!("the default method will not use a reference of fewer than {MIN_REAL_SAMPLES} samples");
        }
        Self::of(reading, pair)
    }

    /// From `count` samples in the generator's format, each made only when it is needed.
    pub fn of_rows(
        pair: &Pair,
        engine: &Engine,
        count: usize,
        row: impl Fn(usize) -> Result<Vec<f32>> + Sync,
    ) -> Result<Self> {
        Self::of(pair.compile_discriminator(engine, pair.tile(engine, None)?, count)?.read(count, row)?, pair)
    }

    fn of(reading: Reading<Array2<f32>>, pair: &Pair) -> Result<Self> {
        let meta = Meta {
            class: pair.generator.hints.class,
            range: pair.generator.format.range(),
            signature: signature(pair)?,
        };
        Ok(Self { reading, meta, path: "the reference".into() })
    }

    /// `None` if the file is some other npz.
    pub fn read(mut npz: Npz) -> Result<Option<Self>> {
        let Some(meta) = npz.meta(FORMAT, VERSION)? else { return Ok(None) };
        let path = npz.path().to_owned();
        let names = (0..).map(layer_name).take_while(|name| npz.has(name)).collect_vec();
        let layers = names.iter().map(|name| npz.array(name)?.read_matrix()).collect::<Result<Vec<_>>>()?;
        let reading = Reading { score: npz.array("score")?.read_matrix()?, layers };
        let is_whole = |part: &Array2<f32>| part.nrows() == reading.count() && part.iter().all(|v| v.is_finite());
        let whole = !reading.score.is_empty() && reading.layers.iter().chain([&reading.score]).all(is_whole);
        ensure!(whole, "{} is damaged; make it again with `refine reference`", path.display());
        Ok(Some(Self { reading, meta, path }))
    }

    pub fn save(&self, path: &Path, overwrite: Overwrite) -> Result<()> {
        write_atomically(path, overwrite, |file| {
            let mut npz = NpzWriter::new(file, FORMAT, VERSION, &self.meta)?;
            npz.add("score", self.reading.score.view())?;
            for (index, layer) in self.reading.layers.iter().enumerate() {
                npz.add(&layer_name(index), layer.view())?;
            }
            npz.finish()
        })
    }

    pub fn count(&self) -> usize {
        self.reading.count()
    }

    pub(super) fn range(&self) -> Option<PixelRange> {
        self.meta.range
    }

    pub(super) fn digest(&self) -> String {
        let values = self.reading.layers.iter().chain([&self.reading.score]).flatten().copied().collect_vec();
        digest::short(blake3::hash(bytemuck::cast_slice(&values)))
    }

    pub(super) fn check_fits(&self, pair: &Pair) -> Result<()> {
        let (discriminator, Reading { score, layers }) = (&pair.discriminator, &self.reading);
        ensure!(
            discriminator.score_size == score.ncols()
                && layers.iter().map(Array2::ncols).eq(discriminator.layer_sizes.iter().copied())
                && self.meta.class == pair.generator.hints.class
                && agree(&signature(pair)?.into(), &self.meta.signature),
            "{} was made for another discriminator, pixel range or class. Make it again with `refine reference`",
            self.path.display()
        );
        Ok(())
    }
}

fn layer_name(index: usize) -> String {
    format!("layer{index}")
}

/// The sample is part of the format: `RandomState(0).uniform` over the pixel range, in the generator's layout.
fn signature(pair: &Pair) -> Result<Vec<f32>> {
    let PixelRange(low, high) = pair.generator.format.range().unwrap_or(PixelRange(-1.0, 1.0));
    let mut random = RandomState::new(0);
    let sample = Array2::from_shape_simple_fn((1, pair.generator.sample_size()), || {
        low + (high - low) * random.uniform() as f32
    });
    let builder = Builder::new();
    let reading = pair.discriminator.apply(builder.constant(sample))?;
    let joined = Var::concat(&Vec::from(reading), 1);
    Ok(joined.evaluate()?.floats()?.iter().copied().collect_vec())
}
