//! Eight-bit pictures: decoding, fitting to a shape, and PNG.

use std::{fmt, io};

use image::{
    DynamicImage, GrayAlphaImage, GrayImage, ImageDecoder, ImageEncoder, ImageError, ImageReader, RgbImage, RgbaImage,
    codecs::png::{CompressionType, FilterType, PngEncoder},
    error::LimitErrorKind,
    imageops,
};
use ndarray::ArrayView3;

const MAX_SIDE: u32 = 65_535;
const MAX_PIXELS: u32 = 1 << 27;
const MAX_BYTES: u64 = 512 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
pub struct PictureShape {
    pub height: usize,
    pub width: usize,
    pub channels: usize,
}

impl PictureShape {
    /// Reads the sizes of one sample as a picture, if they can be one, and says whether the channels come first.
    pub fn of_sample(sizes: &[usize]) -> Option<(Self, bool)> {
        // Smaller than this, a matrix is more likely a table than a grey picture.
        const MIN_BARE_SIDE: usize = 8;
        let (height, width, channels, channels_first) = match *sizes {
            [channels @ (1 | 3 | 4), height, width] if width > 4 || channels <= width => {
                (height, width, channels, true)
            }
            [height, width, channels @ (1 | 3 | 4)] => (height, width, channels, false),
            [height, width] if height.min(width) >= MIN_BARE_SIDE => (height, width, 1, true),
            _ => return None,
        };
        (height > 1 && width > 1).then_some((Self { height, width, channels }, channels_first))
    }

    pub fn element_count(self) -> usize {
        self.height * self.width * self.channels
    }
}

impl fmt::Display for PictureShape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let colour = ["grey", "grey and alpha", "RGB", "RGBA"][self.channels.clamp(1, 4) - 1];
        write!(f, "{}x{} {colour}", self.width, self.height)
    }
}

/// One to four channels of eight bits.
#[derive(Clone, Debug, PartialEq)]
pub struct Picture(DynamicImage);

impl Picture {
    /// Takes the values of `shape` in row-major order, with the channels first or last.
    pub fn from_values(values: &[u8], shape: PictureShape, channels_first: bool) -> Option<Self> {
        let PictureShape { height, width, channels } = shape;
        let pixels = match channels_first {
            true => ArrayView3::from_shape((channels, height, width), values).ok()?.permuted_axes([1, 2, 0]),
            false => ArrayView3::from_shape((height, width, channels), values).ok()?,
        };
        let (width, height, pixels) = (width as u32, height as u32, pixels.iter().copied().collect());
        Some(Self(match channels {
            1 => GrayImage::from_raw(width, height, pixels)?.into(),
            2 => GrayAlphaImage::from_raw(width, height, pixels)?.into(),
            3 => RgbImage::from_raw(width, height, pixels)?.into(),
            _ => RgbaImage::from_raw(width, height, pixels)?.into(),
        }))
    }

    /// The largest image that is decoded, in words.
    pub const LIMIT: &str = "2^27 pixels, 65,535 a side and 512 MiB";

    /// Goes by the content, since files are often misnamed.
    pub fn decode(bytes: &[u8]) -> image::ImageResult<Self> {
        let decoder = ImageReader::new(io::Cursor::new(bytes)).with_guessed_format()?.into_decoder()?;
        let (width, height) = decoder.dimensions();
        if width.max(height) > MAX_SIDE || width * height > MAX_PIXELS || decoder.total_bytes() > MAX_BYTES {
            return Err(ImageError::Limits(LimitErrorKind::DimensionError.into()));
        }
        if width.min(height) == 0 {
            return Err(io::Error::other("it has no pixels").into());
        }
        let decoded = DynamicImage::from_decoder(decoder)?;
        let channels = decoded.color().channel_count().into();
        Ok(Self(decoded).with_channels(channels))
    }

    pub fn shape(&self) -> PictureShape {
        let channels = self.0.color().channel_count().into();
        PictureShape { height: self.0.height() as usize, width: self.0.width() as usize, channels }
    }

    /// Height, width, channels.
    pub fn pixels(&self) -> ArrayView3<'_, u8> {
        let PictureShape { height, width, channels } = self.shape();
        ArrayView3::from_shape((height, width, channels), self.0.as_bytes()).expect("a picture has 8-bit channels")
    }

    /// Grey is repeated, colour becomes luma, and alpha is dropped or made opaque.
    pub fn with_channels(self, channels: usize) -> Self {
        Self(match channels {
            1 => self.0.into_luma8().into(),
            2 => self.0.into_luma_alpha8().into(),
            3 => self.0.into_rgb8().into(),
            _ => self.0.into_rgba8().into(),
        })
    }

    /// Crops to the centre and scales to `shape`, as training sets are usually prepared.
    pub fn fit(self, shape: PictureShape) -> Self {
        let converted = self.with_channels(shape.channels);
        if converted.shape() == shape {
            return converted;
        }
        // Scaling first would make a long thin picture enormous.
        let PictureShape { height, width, .. } = converted.shape();
        let across = (height * shape.width).div_ceil(shape.height).min(width);
        let down = (width * shape.height).div_ceil(shape.width).min(height);
        let [left, top] = [width - across, height - down].map(|spare| spare as u32 / 2);
        let centre = converted.0.crop_imm(left, top, across as u32, down as u32);
        Self(centre.resize_exact(shape.width as u32, shape.height as u32, imageops::FilterType::Lanczos3))
    }

    pub fn write_png(&self, to: impl io::Write) -> io::Result<()> {
        PngEncoder::new_with_quality(to, CompressionType::Fast, FilterType::Adaptive)
            .write_image(self.0.as_bytes(), self.0.width(), self.0.height(), self.0.color().into())
            .map_err(io::Error::other)
    }
}
