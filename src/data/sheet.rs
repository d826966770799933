//! Small pictures in a grid: bare, or as a contact sheet with each above its number.

use ndarray::{Array3, s};

use super::{Picture, PictureShape};

/// The longer side of a picture on the sheet.
const SIDE: usize = 128;
const GAP: usize = 4;
/// The ten digits, as five rows of three dots.
const DIGITS: [u16; 10] = [0o75557, 0o26227, 0o71747, 0o71717, 0o55711, 0o74717, 0o74757, 0o71111, 0o75757, 0o75717];
const DOT: usize = 2;

/// `None` if there are no pictures. They have the shape of the first.
pub fn contact_sheet(pictures: &[(u32, Picture)]) -> Option<Picture> {
    let cell = pictures.first()?.1.shape();
    let columns = (pictures.len() - 1).isqrt() + 1;
    let (across, down) = (cell.width.max(SIDE) + GAP, cell.height + 5 * DOT + 3 * GAP);
    let shape = PictureShape {
        height: pictures.len().div_ceil(columns) * down + GAP,
        width: columns * across + GAP,
        channels: 3,
    };
    let mut sheet = Array3::from_elem((shape.height, shape.width, 3), u8::MAX);
    for (index, (number, picture)) in pictures.iter().enumerate() {
        let (top, left) = (GAP + index / columns * down, GAP + index % columns * across);
        sheet.slice_mut(s![top..top + cell.height, left..left + cell.width, ..]).assign(&picture.pixels());
        for (place, digit) in number.to_string().bytes().enumerate() {
            for dot in (0..15).filter(|dot| DIGITS[usize::from(digit - b'0')] >> (14 - dot) & 1 == 1) {
                let (y, x) = (top + cell.height + GAP + dot / 3 * DOT, left + (4 * place + dot % 3) * DOT);
                sheet.slice_mut(s![y..y + DOT, x..x + DOT, ..]).fill(0);
            }
        }
    }
    Picture::from_values(sheet.as_slice()?, shape, false)
}

/// The pictures side by side, none larger than on a sheet. `None` if there are none.
pub fn grid(pictures: &[Picture]) -> Option<Picture> {
    let small = |picture: &Picture| match picture.shape() {
        shape if shape.height.max(shape.width) > SIDE => thumbnail(picture.clone()),
        _ => picture.clone(),
    };
    let (PictureShape { height, width, channels }, columns) =
        (small(pictures.first()?).shape(), (pictures.len() - 1).isqrt() + 1);
    let shape = PictureShape { height: pictures.len().div_ceil(columns) * height, width: columns * width, channels };
    let mut all = Array3::zeros((shape.height, shape.width, channels));
    for (mut cell, picture) in all.exact_chunks_mut((height, width, channels)).into_iter().zip(pictures) {
        cell.assign(&small(picture).pixels());
    }
    Picture::from_values(all.as_slice()?, shape, false)
}

/// The picture at the size that it has on a sheet.
pub fn thumbnail(picture: Picture) -> Picture {
    let PictureShape { height, width, .. } = picture.shape();
    let scaled = |size: usize| (size * SIDE / height.max(width)).max(1);
    picture.fit(PictureShape { height: scaled(height), width: scaled(width), channels: 3 })
}
