//! What a generator's output is: pictures in some layout and range, or plain vectors.

use std::{fmt, str::FromStr};

use itertools::Itertools;
use ndarray::{ArrayView1, ArrayView2};

use crate::{
    Error, Result,
    data::{Mending, Picture, PictureShape, SampleSet},
    error::{ensure, invalid},
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SampleFormat {
    Pictures { shape: PictureShape, channels_first: bool, range: PixelRange },
    Vectors { size: usize },
}

/// The values that stand for black and for white.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct PixelRange(pub f32, pub f32);

impl SampleFormat {
    /// How the description of vectors begins.
    pub const VECTORS: &str = "vectors";

    /// Decides from the shape of one sample and from some generated ones, flattened.
    pub(super) fn detect(sizes: &[usize], samples: ArrayView2<f32>, range: Option<PixelRange>) -> Result<Self> {
        let Some((shape, channels_first)) =
            PictureShape::of_sample(sizes).or_else(|| flattened_picture(sizes, samples))
        else {
            return Ok(Self::Vectors { size: samples.ncols() });
        };
        Ok(Self::Pictures { shape, channels_first, range: range.map_or_else(|| PixelRange::detect(samples), Ok)? })
    }

    pub fn range(self) -> Option<PixelRange> {
        if let Self::Pictures { range, .. } = self { Some(range) } else { None }
    }

    /// Vectors have no range, and stay as they are.
    pub fn with_range(self, range: PixelRange) -> Self {
        let Self::Pictures { shape, channels_first, .. } = self else { return self };
        Self::Pictures { shape, channels_first, range }
    }

    /// A flattened sample as the 8-bit picture that gets saved.
    pub fn to_picture(self, sample: ArrayView1<f32>) -> Option<Picture> {
        let Self::Pictures { shape, channels_first, range: PixelRange(low, high) } = self else { return None };
        // For -1 to 1 this is StyleGAN's 127.5 x + 128, truncated.
        let gain = 255.0 / (high - low);
        let levels = sample.iter().map(|value| (value * gain + (0.5 - low * gain)) as u8).collect_vec();
        Picture::from_values(&levels, shape, channels_first)
    }

    /// A picture as the generator would have made it, flattened.
    pub fn from_picture(self, picture: Picture) -> Option<Vec<f32>> {
        let Self::Pictures { shape, channels_first, range: PixelRange(low, high) } = self else { return None };
        let picture = picture.fit(shape);
        let pixels = if channels_first { picture.pixels().permuted_axes([2, 0, 1]) } else { picture.pixels() };
        Some(pixels.iter().map(|&level| f32::from(level) / 255.0 * (high - low) + low).collect())
    }

    /// A real sample as the generator would have made it, flattened.
    pub fn read(self, set: &SampleSet, index: usize, mending: Mending) -> Result<Vec<f32>> {
        let misfit = |found: &str| invalid!("the generator makes {self}, but {} holds {found}", set.path().display());
        match self {
            Self::Pictures { shape, .. } => {
                Ok(self.from_picture(mending.apply(set.picture(index, Some(shape))?)).unwrap_or_default())
            }
            Self::Vectors { size } => {
                match set.values(index).ok_or_else(|| misfit("image files; give an npy or npz"))?? {
                    values if values.len() == size => Ok(values.into_iter().map(|value| value as f32).collect()),
                    values => Err(misfit(&format!("samples of {} values", values.len()))),
                }
            }
        }
    }
}

/// Perceptrons often leave their pictures flat. A square one shows as a likeness between values one row apart.
fn flattened_picture(sizes: &[usize], samples: ArrayView2<f32>) -> Option<(PictureShape, bool)> {
    let &[size] = sizes else { return None };
    let roughness = |lag: usize| {
        let (early, late) = (samples.slice(ndarray::s![.., ..size - lag]), samples.slice(ndarray::s![.., lag..]));
        (&early - &late).pow2().mean().unwrap_or_default()
    };
    let candidates = [(1, true), (3, true), (3, false)].into_iter().filter_map(|(channels, channels_first)| {
        let side = (size / channels).isqrt();
        let row = if channels_first { side } else { side * channels };
        (side >= 8 && side * side * channels == size).then(|| {
            (roughness(row) / roughness(row / 2), PictureShape { height: side, width: side, channels }, channels_first)
        })
    });
    let (ratio, shape, channels_first) = candidates.min_by(|a, b| a.0.total_cmp(&b.0))?;
    (ratio < 0.5).then_some((shape, channels_first))
}

impl PixelRange {
    pub const USUAL: [Self; 3] = [Self(-1.0, 1.0), Self(0.0, 1.0), Self(0.0, 255.0)];

    /// Goes by where the values lie, since a final Tanh does not prove that the data ran from -1.
    fn detect(samples: ArrayView2<f32>) -> Result<Self> {
        let share =
            |test: &dyn Fn(f32) -> bool| samples.iter().filter(|&&v| test(v)).count() as f32 / samples.len() as f32;
        if share(&|value| value.abs() > 2.0) > 0.25 {
            let levels = share(&|value| (-32.0..288.0).contains(&value)) > 0.98 && share(&|value| value > 32.0) > 0.02;
            ensure!(levels, "its pixels lie in none of -1..1, 0..1 and 0..255. Give black and white as --range LO,HI");
            return Ok(Self(0.0, 255.0));
        }
        let reaches_white = share(&|value| value > 0.6) > 0.01;
        let never_negative = share(&|value| value < 0.0) == 0.0;
        let barely_negative = share(&|value| value < -0.1) < 0.002;
        // A network that could go below black leaves its dark background scattered about zero.
        let dark_at_zero = share(&|value| value < -0.5) < 0.01 && share(&|value| value.abs() < 0.1) > 0.4;
        let from_zero =
            never_negative && share(&|value| value > 0.25) > 0.01 || reaches_white && (barely_negative || dark_at_zero);
        Ok(Self(if from_zero { 0.0 } else { -1.0 }, 1.0))
    }
}

impl FromStr for PixelRange {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text.split(',').map(|bound| bound.trim().parse::<f32>()).collect_tuple() {
            Some((Ok(low), Ok(high))) if low < high && (high - low).is_finite() => Ok(Self(low, high)),
            _ => Err(invalid!("give the values of black and white, the lower first, like -1,1")),
        }
    }
}

impl fmt::Display for PixelRange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{},{}", self.0, self.1)
    }
}

impl fmt::Display for SampleFormat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Pictures { shape, channels_first, range: PixelRange(low, high) } => {
                write!(
                    f,
                    "{shape} images, channels {}, from {low} to {high}",
                    if *channels_first { "first" } else { "last" }
                )
            }
            Self::Vectors { size } => write!(f, "{} of {size} values", Self::VECTORS),
        }
    }
}
