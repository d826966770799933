//! Real samples, as the discriminator sees them.

use std::path::Path;

use itertools::Itertools;
use ndarray::{Array2, Axis};

use super::Reference;
use crate::{
    Result,
    data::{Npz, RandomState, SampleSet, Stream},
    error::ensure,
    gan::{Generator, Pair, Reading, SampleFormat, Tiled},
    graph::Engine,
};

const MAX_SCALE_RATIO: f32 = 50.0;

pub enum Real {
    Samples(SampleSet),
    Reference(Box<Reference>),
}

impl Real {
    /// Opens a folder, zip, npy or npz of samples, or a saved reference.
    pub fn open(path: &Path) -> Result<Self> {
        if path.is_file()
            && SampleSet::extension(path) == "npz"
            && let Some(reference) = Reference::read(Npz::open(path)?)?
        {
            return Ok(Self::Reference(reference.into()));
        }
        SampleSet::open(path).map(Self::Samples)
    }

    pub fn path(&self) -> &Path {
        match self {
            Self::Samples(set) => set.path(),
            Self::Reference(reference) => &reference.path,
        }
    }
}

/// Real samples that are known to fit a pair.
pub(super) enum RealReader<'a> {
    Samples { set: &'a SampleSet, members: Vec<usize>, format: SampleFormat, discriminator: Tiled },
    Reference(&'a Reference),
}

impl<'a> RealReader<'a> {
    pub fn new(real: &'a Real, pair: &Pair, engine: &Engine, tile: usize) -> Result<Self> {
        let set = match real {
            Real::Samples(set) => set,
            Real::Reference(reference) => return reference.check_fits(pair).map(|()| Self::Reference(reference)),
        };
        let (format, members) = (pair.generator.format, members(set, pair.generator.hints.class)?);
        compare_with_generated(set, &members, &pair.generator)?;
        let discriminator = Tiled::compile(engine, tile, pair.generator.sample_size(), members.len(), |samples| {
            Ok(pair.discriminator.apply(samples)?.into())
        })?;
        Ok(Self::Samples { set, members, format, discriminator })
    }

    pub fn count(&self) -> usize {
        match self {
            Self::Samples { members, .. } => members.len(),
            Self::Reference(reference) => reference.reading.score.nrows(),
        }
    }

    /// Reads `count` different samples, or all. The same `draw` gives the same ones.
    pub fn draw(&self, count: usize, draw: usize) -> Result<Reading<Array2<f32>>> {
        let chosen = RandomState::stream(Stream::Draw, draw).choose(count, self.count());
        match self {
            Self::Samples { set, members, format, discriminator } => {
                discriminator.read(chosen.len(), |index| format.read(set, members[chosen[index]]))
            }
            Self::Reference(reference) => {
                let Reading { score, features } = &reference.reading;
                Ok(Reading { score: score.select(Axis(0), &chosen), features: features.select(Axis(0), &chosen) })
            }
        }
    }
}

/// Pictures can be fitted to the generator's. Vectors are taken as they are, so they must be on its scale.
fn compare_with_generated(set: &SampleSet, members: &[usize], generator: &Generator) -> Result<()> {
    if let SampleFormat::Pictures { shape, .. } = generator.format {
        let found = set.picture(members[0], Some(shape))?.shape();
        if found != shape {
            tracing::warn!(
                "real images are {found} and generated ones {shape}; converting, scaling and cropping them to fit"
            );
        }
        return Ok(());
    }
    let some: Vec<Vec<f32>> = members.iter().take(32).map(|&index| generator.format.read(set, index)).try_collect()?;
    let largest =
        |values: &mut dyn Iterator<Item = &f32>| values.fold(1.0f32, |largest, value| largest.max(value.abs()));
    let (real, generated) = (largest(&mut some.iter().flatten()), largest(&mut generator.examples.iter()));
    ensure!(
        real < MAX_SCALE_RATIO * generated,
        "the values of {} reach {real:.0}, far beyond the generator's. Scale them as in training or, if they are pictures, give --image-shape",
        set.path().display()
    );
    Ok(())
}

/// The samples of the class that is generated.
fn members(set: &SampleSet, class: Option<u32>) -> Result<Vec<usize>> {
    let (path, all) = (set.path().display(), || (0..set.count()).collect());
    let Some(class) = class else { return Ok(all()) };
    let Some(labels) = set.labels()? else {
        tracing::warn!("{path} has no labels, so all its samples are taken to be of class {class}");
        return Ok(all());
    };
    let members = labels.iter().positions(|&label| label == i64::from(class)).collect_vec();
    ensure!(!members.is_empty(), "{path} has no samples of class {class}");
    Ok(members)
}
