//! Checks a header that cannot be trusted.

use std::path::{Path, PathBuf};

use npyz::{DType, NpyHeader, TypeChar};

use crate::{
    Result,
    error::{FileContext, ensure, invalid},
    limit::extent,
};

/// NumPy itself reads no longer header. That of a plain array has two brackets, and more take long to parse.
pub const MAX_HEADER_BYTES: usize = 10_000;
const MAX_BRACKETS: usize = 4;
const MAX_AXES: usize = 32;
/// No data backs the other sizes of an array with no elements.
const MAX_EMPTY_EXTENT: usize = 1 << 27;

/// What a header says, once that is known to be numbers which the file holds.
pub struct Layout {
    pub(super) header: NpyHeader,
    pub(super) data_start: usize,
    pub(super) kind: TypeChar,
    pub(super) width: usize,
    pub(super) shape: Vec<usize>,
    /// For messages.
    pub(super) path: PathBuf,
}

impl Layout {
    /// From the `start` of a file of `size` bytes.
    pub fn parse(start: &[u8], size: u64, path: &Path) -> Result<Self> {
        let shown = path.display();
        let not_numbers = |found: &str| {
            invalid!("{shown} holds {found}, not numbers. Save one numeric array; pickled objects are never loaded")
        };
        let data_start = match *start.strip_prefix(b"\x93NUMPY").unwrap_or_default() {
            [1, _, a, b, ..] => 10 + usize::from(u16::from_le_bytes([a, b])),
            [_, _, a, b, c, d, ..] => 12 + u32::from_le_bytes([a, b, c, d]) as usize,
            _ => return Err(invalid!("{shown} is not a NumPy array. Save it with numpy.save")),
        };
        ensure!(data_start <= MAX_HEADER_BYTES, "the header of {shown} is over the limit of {MAX_HEADER_BYTES} bytes");
        let truncated =
            |needs: &str| invalid!("{shown} is truncated: it is too short for {needs}. Copy or save it again");
        let text = start.get(..data_start).ok_or_else(|| truncated("its header"))?;
        if text[10..].iter().filter(|byte| b"([{".contains(byte)).count() > MAX_BRACKETS {
            return Err(not_numbers("records"));
        }
        let header =
            NpyHeader::from_reader(text).map_err(|cause| format!("not a NumPy array ({cause})")).reading(path)?;
        let (kind, width) = match header.dtype() {
            DType::Plain(plain) => (plain.type_char(), plain.size_field() as usize),
            _ => (TypeChar::RawData, 0),
        };
        use TypeChar::{Bool, Float, Int, Uint};
        if !matches!((kind, width), (Float, 2 | 4 | 8) | (Int | Uint, 1 | 2 | 4 | 8) | (Bool, 1)) {
            return Err(not_numbers(&header.dtype().descr()));
        }
        let shape: Vec<usize> = header.shape().iter().map(|&size| size as usize).collect();
        ensure!(shape.len() <= MAX_AXES, "{shown} has over the limit of {MAX_AXES} axes");
        let available = if shape.contains(&0) { MAX_EMPTY_EXTENT } else { (size as usize - data_start) / width };
        if extent(shape.iter().map(|&size| size.max(1))) > available {
            return Err(truncated(&format!("its shape {shape:?}")));
        }
        Ok(Self { header, data_start, kind, width, shape, path: path.into() })
    }
}
