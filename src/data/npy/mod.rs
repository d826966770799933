//! NumPy's `.npy` arrays, read and written a row at a time so that none has to fit in memory.

mod layout;
mod write;

use std::{fs::File, io, path::Path};

use half::f16;
use memmap2::Mmap;
use ndarray::{Array2, ArrayD, Dimension};
use npyz::{NpyFile, Order, TypeChar};

use crate::{
    Result,
    error::{FileContext, invalid},
};
pub(super) use layout::{Layout, MAX_HEADER_BYTES};
pub use write::{NpySpool, write_npy};

/// An array of numbers in a file, of any numeric type, byte order and axis order.
pub struct NpyArray {
    /// The whole file.
    pub(super) map: Mmap,
    pub(super) layout: Layout,
}

pub(super) fn map(file: &File) -> io::Result<Mmap> {
    // SAFETY: the map is only read. As with any mapped input, the file must not shrink while it is open.
    unsafe { Mmap::map(file) }
}

impl NpyArray {
    pub fn open(path: &Path) -> Result<Self> {
        let map = File::open(path).and_then(|file| map(&file)).reading(path)?;
        Ok(Self { layout: Layout::parse(&map, map.len() as u64, path)?, map })
    }

    pub fn shape(&self) -> &[usize] {
        &self.layout.shape
    }

    pub fn is_float(&self) -> bool {
        self.layout.kind == TypeChar::Float
    }

    pub fn is_bytes(&self) -> bool {
        (self.layout.kind, self.layout.width) == (TypeChar::Uint, 1)
    }

    /// The elements under one index of the first axis, in row-major order.
    pub fn row(&self, index: usize) -> Result<Vec<f64>> {
        let inner = self.layout.shape.get(1..).unwrap_or_default();
        let length: usize = inner.iter().product();
        if self.layout.header.order() == Order::C {
            return self.elements(index * length..(index + 1) * length);
        }
        let strides = self.layout.header.strides().get(1..).unwrap_or_default();
        let offset = |at: ndarray::IxDyn| at.slice().iter().zip(strides).map(|(i, &s)| i * s as usize).sum::<usize>();
        self.elements(ndarray::indices(inner).into_iter().map(|at| index + offset(at)))
    }

    /// The whole array.
    pub fn read(&self) -> Result<ArrayD<f64>> {
        let values = self.elements(0..self.layout.shape.iter().product())?;
        let shape =
            ndarray::ShapeBuilder::set_f(self.layout.shape.as_slice(), self.layout.header.order() == Order::Fortran);
        Ok(ArrayD::from_shape_vec(shape, values).reading(&self.layout.path)?.as_standard_layout().into_owned())
    }

    /// A matrix in single precision, without a copy in double on the way.
    pub fn read_matrix(&self) -> Result<Array2<f32>> {
        let &[rows, columns] = self.shape() else {
            return Err(invalid!(
                "{} has the shape {:?}, not that of a matrix",
                self.layout.path.display(),
                self.layout.shape
            ));
        };
        let mut matrix = Array2::zeros((rows, columns));
        for (index, mut row) in matrix.rows_mut().into_iter().enumerate().filter(|_| columns > 0) {
            row.iter_mut().zip(self.row(index)?).for_each(|(to, from)| *to = from as f32);
        }
        Ok(matrix)
    }

    /// Of the header and the data.
    pub fn digest(&self) -> blake3::Hash {
        blake3::hash(&self.map)
    }

    fn elements(&self, indices: impl Iterator<Item = usize>) -> Result<Vec<f64>> {
        macro_rules! read_as {
            ($element:ty, $convert:expr) => {{
                let data = io::Cursor::new(&self.map[self.layout.data_start..]);
                let mut reader = NpyFile::with_header(self.layout.header.clone(), data)
                    .data::<$element>()
                    .reading(&self.layout.path)?;
                indices
                    .map(|index| reader.read_at(index as u64).map($convert))
                    .collect::<io::Result<_>>()
                    .reading(&self.layout.path)
            }};
        }
        match (self.layout.kind, self.layout.width) {
            (TypeChar::Float, 2) => read_as!(f16, f64::from),
            (TypeChar::Float, 4) => read_as!(f32, f64::from),
            (TypeChar::Float, 8) => read_as!(f64, f64::from),
            (TypeChar::Uint, 1) => read_as!(u8, f64::from),
            (TypeChar::Uint, 2) => read_as!(u16, f64::from),
            (TypeChar::Uint, 4) => read_as!(u32, f64::from),
            (TypeChar::Uint, 8) => read_as!(u64, |value| value as f64),
            (TypeChar::Int, 1) => read_as!(i8, f64::from),
            (TypeChar::Int, 2) => read_as!(i16, f64::from),
            (TypeChar::Int, 4) => read_as!(i32, f64::from),
            (TypeChar::Int, 8) => read_as!(i64, |value| value as f64),
            _ => read_as!(bool, f64::from),
        }
    }
}
