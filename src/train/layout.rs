//! The sizes and the range of the samples that new networks are made for.

use itertools::Itertools;
use ndarray::ArrayView2;

use super::data::samples;
use crate::{
    Result,
    data::{Mending, PictureShape, RandomState, Stream},
    error::invalid,
    flow::Real,
    gan::{Generator, Hints, PixelRange, SampleFormat, stack},
};

/// So many vectors show the range of all.
const RANGE_EVIDENCE: usize = 4096;

/// What a new network must know of the samples.
#[derive(Clone, Debug)]
pub struct Layout {
    /// Channels, height and width, or the size of a vector.
    pub sizes: Vec<usize>,
    /// For vectors, a range that holds them with room to spare.
    pub range: PixelRange,
}

impl Layout {
    /// That of a generator's samples.
    pub fn of_generator(generator: &Generator) -> Self {
        match generator.format {
            SampleFormat::Pictures { shape, range, .. } => Self::of_picture(shape, range),
            SampleFormat::Vectors { .. } => generator.examples.view().into(),
        }
    }

    /// That of the first real sample, unless the hints name another.
    pub fn of_real(real: &Real, hints: &Hints) -> Result<Self> {
        let (set, range) = (samples(real)?.0, hints.range.unwrap_or(PixelRange(-1.0, 1.0)));
        if let Some(sizes) = hints.image_shape {
            let shape =
                PictureShape::of_sample(&sizes).ok_or_else(|| invalid!("--image-shape {sizes:?} is not a picture"))?;
            return Ok(Self::of_picture(shape.0, range));
        }
        match (set.picture(0, None).map(|picture| picture.shape()), set.values(0)) {
            // Alpha is dropped.
            (Ok(shape), _) => {
                Ok(Self::of_picture(PictureShape { channels: if shape.channels < 3 { 1 } else { 3 }, ..shape }, range))
            }
            (Err(error), None) => Err(error),
            (Err(_), Some(first)) => {
                let (size, chosen) =
                    (first?.len(), RandomState::stream(Stream::Draw, 0).choose(RANGE_EVIDENCE, set.count()));
                let read = |&index: &usize| SampleFormat::Vectors { size }.read(set, index, Mending::None);
                let measured = Self::from(stack(chosen.iter().map(read).try_collect()?).view());
                Ok(Self { range: hints.range.unwrap_or(measured.range), ..measured })
            }
        }
    }

    fn of_picture(PictureShape { height, width, channels }: PictureShape, range: PixelRange) -> Self {
        Self { sizes: vec![channels, height, width], range }
    }

    pub fn is_picture(&self) -> bool {
        self.sizes.len() == 3
    }

    pub fn size(&self) -> usize {
        self.sizes.iter().product()
    }
}

impl From<ArrayView2<'_, f32>> for Layout {
    fn from(vectors: ArrayView2<f32>) -> Self {
        let (low, high) = vectors.iter().copied().minmax().into_option().unwrap_or_default();
        let margin = (0.1 * (high - low)).max(f32::EPSILON.sqrt());
        Self { sizes: vec![vectors.ncols().max(1)], range: PixelRange(low - margin, high + margin) }
    }
}
