//! A generator's input that comes from a file, a row for each seed.

use std::{path::PathBuf, str::FromStr};

use itertools::Itertools;
use ndarray::ArrayD;

use super::{PixelRange, SampleFormat, inputs::row_shape};
use crate::{
    Error, Result,
    data::{Mending, PictureShape, SampleSet},
    error::{ensure, invalid},
    limit::extent,
    onnx::{DType, Model},
};

/// A 2048 px RGBA image.
const MAX_ROW_VALUES: usize = 1 << 24;

/// An input's name, and a folder, zip, npy or npz for it.
#[derive(Clone, Debug)]
pub struct FeedFile {
    pub input: String,
    pub path: PathBuf,
}

pub(super) struct Feed {
    pub input: String,
    pub set: SampleSet,
    /// Of one row.
    sizes: Vec<usize>,
    format: SampleFormat,
}

impl FromStr for FeedFile {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (input, path) =
            text.split_once('=').ok_or_else(|| invalid!("give an input's name and a path, like source=cats/"))?;
        Ok(Self { input: input.into(), path: path.into() })
    }
}

impl Feed {
    /// Pictures are fitted to the input and scaled to `range`. Arrays of floats that fit the input are taken as they are.
    pub fn open(file: &FeedFile, model: &Model, range: PixelRange) -> Result<Self> {
        let port = model.input(&file.input).filter(|port| port.dtype == Some(DType::F32));
        let inputs = model.inputs.iter().join(", ");
        let port = port.ok_or_else(|| invalid!("--feed needs an f32 input `{}`, and it has {inputs}", file.input))?;
        let (set, declared) = (SampleSet::open(&file.path)?, row_shape(port).unwrap_or_default());
        let first = set.picture(0, None).map(|picture| picture.shape());
        let sizes = match (declared, first) {
            ([Some(channels), None, None], Ok(shape)) => vec![*channels, shape.height, shape.width],
            ([None, None, Some(channels)], Ok(shape)) => vec![shape.height, shape.width, *channels],
            _ => declared.iter().map(|size| size.unwrap_or(0)).collect(),
        };
        let size = extent(sizes.iter().copied());
        ensure!((1..=MAX_ROW_VALUES).contains(&size), "its input {port} needs a fixed size to be fed");
        let format = match PictureShape::of_sample(&sizes).filter(|_| set.float_sizes() != Some(&sizes)) {
            Some((shape, channels_first)) => SampleFormat::Pictures { shape, channels_first, range },
            None => SampleFormat::Vectors { size },
        };
        Ok(Self { input: file.input.clone(), set, sizes, format })
    }

    /// Whether its rows go with any of so many `sources`, and do not each belong to one. A generator with no latent
    /// gets its variety from references.
    pub fn is_reference(&self, sources: usize, has_latent: bool) -> bool {
        self.set.count() != sources || !has_latent && !self.input.to_lowercase().contains("mask")
    }

    /// Changes with whatever changes a row.
    pub fn digest(&self) -> Result<String> {
        Ok(format!("{} {} {}", self.input, self.format, self.set.digests()?.in_order))
    }

    pub fn rows(&self, indices: impl ExactSizeIterator<Item = usize>) -> Result<ArrayD<f32>> {
        let shape = [&[indices.len()], &self.sizes[..]].concat();
        let read = |index: usize| self.format.read(&self.set, index % self.set.count(), Mending::None);
        let rows: Vec<Vec<f32>> =
            indices.map(read).try_collect().map_err(|error: Error| error.about(format!("--feed {}", self.input)))?;
        Ok(ArrayD::from_shape_vec(shape, rows.concat()).expect("the sizes agree"))
    }
}
