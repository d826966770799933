//! Ways in which a data set is often stored otherwise than a model saw it.

use itertools::Itertools;
use ndarray::s;

use super::{Picture, PictureShape};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Mending {
    #[default]
    None,
    Transpose,
    FlipVertically,
    SwapRedAndBlue,
    Invert,
}

impl Mending {
    pub const ALL: [Self; 5] = [Self::None, Self::Transpose, Self::FlipVertically, Self::SwapRedAndBlue, Self::Invert];

    pub fn apply(self, picture: Picture) -> Picture {
        let pixels = picture.pixels();
        let moved = match self {
            Self::Transpose => pixels.permuted_axes([1, 0, 2]),
            Self::FlipVertically => pixels.slice_move(s![..;-1, .., ..]),
            Self::SwapRedAndBlue if pixels.dim().2 == 3 => pixels.slice_move(s![.., .., ..;-1]),
            Self::Invert => pixels,
            Self::None | Self::SwapRedAndBlue => return picture,
        };
        let levels = moved.iter().map(|&level| if self == Self::Invert { !level } else { level }).collect_vec();
        let (height, width, channels) = moved.dim();
        Picture::from_values(&levels, PictureShape { height, width, channels }, false).expect("the sizes agree")
    }
}

/// How the pictures were found to differ.
impl std::fmt::Display for Mending {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::None => "alike",
            Self::Transpose => "transposed",
            Self::FlipVertically => "upside down",
            Self::SwapRedAndBlue => "swapped in red and blue",
            Self::Invert => "inverted",
        })
    }
}
