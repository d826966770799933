//! Real samples, as the discriminator sees them.

use std::path::Path;

use itertools::Itertools;
use ndarray::Array2;

use super::{Reference, field};
use crate::{
    Result,
    data::{Mending, Npz, RandomState, SampleSet, Stream},
    digest,
    error::ensure,
    gan::{Generator, Pair, Reading, SampleFormat, Tiled, stack},
    graph::Engine,
};

const MAX_SCALE_RATIO: f32 = 50.0;

pub enum Real {
    /// With what is done to each picture as it is read.
    Samples(SampleSet, Mending),
    Reference(Box<Reference>),
}

/// Some real samples, for a report.
pub struct Glimpse {
    pub scores: Vec<f32>,
    /// A reference has none.
    pub samples: Option<Array2<f32>>,
}

impl Real {
    /// Opens a folder, zip, npy or npz of samples, or a saved reference.
    pub fn open(path: &Path) -> Result<Self> {
        if path.is_file() && SampleSet::extension(path) == "npz" {
            let mut npz = Npz::open(path)?;
            let is_field = npz.meta::<serde::de::IgnoredAny>(field::FORMAT, u32::MAX)?.is_some();
            ensure!(!is_field, "{} is a field; give it with --field", path.display());
            if let Some(reference) = Reference::read(npz)? {
                return Ok(Self::Reference(reference.into()));
            }
        }
        SampleSet::open(path).map(|set| Self::Samples(set, Mending::None))
    }

    pub fn path(&self) -> &Path {
        match self {
            Self::Samples(set, _) => set.path(),
            Self::Reference(reference) => &reference.path,
        }
    }

    /// How the generator's pictures were found to differ from these, if they do.
    pub fn mending(&self) -> Option<Mending> {
        if let Self::Samples(_, mending) = self { Some(*mending).filter(|&how| how != Mending::None) } else { None }
    }

    pub fn glimpse(&self, pair: &Pair, engine: &Engine, tile: usize, count: usize) -> Result<Glimpse> {
        let reader = RealReader::new(self, pair, engine, tile)?;
        let scores = reader.draw(count, 0)?.mean_score().into_iter().collect();
        Ok(Glimpse { scores, samples: reader.samples(&reader.chosen(count, 0), engine)? })
    }

    /// Says what a user should know of how these samples are read.
    pub(crate) fn remark(&self, generator: &Generator) -> Result<()> {
        let Self::Samples(set, _) = self else { return Ok(()) };
        if let Some(class) = generator.hints.class
            && set.labels()?.is_none()
        {
            tracing::warn!(
                "{} has no labels, so all its samples are taken to be of class {class}",
                set.path().display()
            );
        }
        if let SampleFormat::Pictures { shape, .. } = generator.format
            && let found = set.picture(0, Some(shape))?.shape()
            && found != shape
        {
            tracing::warn!(
                "real images are {found} and generated ones {shape}; converting, scaling and cropping them to fit"
            );
        }
        Ok(())
    }

    /// The indices of `count` different samples of the pair's class, or of all.
    pub(super) fn chosen(&self, pair: &Pair, count: usize, draw: usize) -> Result<Vec<usize>> {
        Ok(choose(&self.members(pair)?, count, draw))
    }

    /// Of the samples that the first draw of `count` reads, so that a huge set need not be read whole.
    pub(super) fn digest(&self, pair: &Pair, count: usize) -> Result<String> {
        let chosen = self.chosen(pair, count, 0)?;
        Ok(match self {
            Self::Samples(set, mending) => digest::of(format_args!("{} {mending}", set.digest_of(&chosen)?)),
            Self::Reference(reference) => reference.check_fits(pair).map(|()| reference.digest())?,
        })
    }

    /// The samples of the class that is generated.
    pub(crate) fn members(&self, pair: &Pair) -> Result<Vec<usize>> {
        let set = match self {
            Self::Samples(set, _) => set,
            Self::Reference(reference) => return Ok((0..reference.count()).collect()),
        };
        let class = pair.generator.hints.class;
        let Some((class, labels)) = class.zip(class.map(|_| set.labels()).transpose()?.flatten()) else {
            return Ok((0..set.count()).collect());
        };
        let members = labels.iter().positions(|&label| label == i64::from(class)).collect_vec();
        ensure!(!members.is_empty(), "{} has no samples of class {class}", set.path().display());
        Ok(members)
    }
}

/// The same `draw` gives the same ones.
fn choose(members: &[usize], count: usize, draw: usize) -> Vec<usize> {
    RandomState::stream(Stream::Draw, draw).choose(count, members.len()).into_iter().map(|at| members[at]).collect()
}

/// Real samples that are known to fit a pair.
pub(super) struct RealReader<'a> {
    real: &'a Real,
    members: Vec<usize>,
    source: Source<'a>,
}

enum Source<'a> {
    Samples { set: &'a SampleSet, mending: Mending, format: SampleFormat, discriminator: Tiled },
    Reference(&'a Reference),
}

impl<'a> RealReader<'a> {
    pub fn new(real: &'a Real, pair: &Pair, engine: &Engine, tile: usize) -> Result<Self> {
        let members = real.members(pair)?;
        let source = match real {
            Real::Reference(reference) => reference.check_fits(pair).map(|()| Source::Reference(reference))?,
            Real::Samples(set, mending) => {
                check_scale(set, &members, &pair.generator)?;
                let discriminator = pair.compile_discriminator(engine, tile, members.len())?;
                Source::Samples { set, mending: *mending, format: pair.generator.format, discriminator }
            }
        };
        Ok(Self { real, members, source })
    }

    /// The same samples as another discriminator reads them.
    pub fn through(&self, pair: &Pair, engine: &Engine, tile: usize) -> Result<Self> {
        Self::new(self.real, pair, engine, tile)
    }

    pub fn mended(mut self, how: Mending) -> Self {
        if let Source::Samples { mending, .. } = &mut self.source {
            *mending = how;
        }
        self
    }

    pub fn count(&self) -> usize {
        self.members.len()
    }

    /// As [`Real::chosen`].
    pub fn chosen(&self, count: usize, draw: usize) -> Vec<usize> {
        choose(&self.members, count, draw)
    }

    /// Reads `count` different samples, or all.
    pub fn draw(&self, count: usize, draw: usize) -> Result<Reading<Array2<f32>>> {
        let chosen = self.chosen(count, draw);
        match &self.source {
            Source::Samples { set, mending, format, discriminator } => {
                discriminator.read(chosen.len(), |index| format.read(set, chosen[index], *mending))
            }
            Source::Reference(reference) => Ok(reference.reading.select(chosen)),
        }
    }

    /// The samples themselves, as rows in the generator's format. A reference has none.
    pub fn samples(&self, chosen: &[usize], engine: &Engine) -> Result<Option<Array2<f32>>> {
        let Source::Samples { set, mending, format, .. } = &self.source else { return Ok(None) };
        Ok(Some(stack(engine.map(chosen, |&index| format.read(set, index, *mending))?)))
    }
}

/// Pictures can be fitted to the generator's. Vectors are taken as they are, so they must be on its scale.
fn check_scale(set: &SampleSet, members: &[usize], generator: &Generator) -> Result<()> {
    if let SampleFormat::Pictures { .. } = generator.format {
        return Ok(());
    }
    let some: Vec<Vec<f32>> =
        members.iter().take(32).map(|&index| generator.format.read(set, index, Mending::None)).try_collect()?;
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
