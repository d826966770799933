//! NumPy's `.npy` arrays, read and written a row at a time so that none has to fit in memory.

use std::{
    fs::File,
    io::{self, BufWriter, Seek, Write},
    marker::PhantomData,
    path::{Path, PathBuf},
};

use half::f16;
use memmap2::Mmap;
use ndarray::{Array2, ArrayD, ArrayViewD, Dimension};
use npyz::{AutoSerialize, DType, NpyFile, NpyHeader, Order, TypeChar, WriteOptions, WriterBuilder};

use crate::{
    Result,
    error::{FileContext, ensure, invalid},
};

/// An array of numbers in a file, of any numeric type, byte order and axis order.
pub struct NpyArray {
    map: Mmap,
    header: NpyHeader,
    data_start: usize,
    kind: TypeChar,
    width: usize,
    shape: Vec<usize>,
    path: PathBuf,
}

impl NpyArray {
    pub fn open(path: &Path) -> Result<Self> {
        Self::from_file(&File::open(path).reading(path)?, path)
    }

    /// `path` is for messages.
    pub(super) fn from_file(file: &File, path: &Path) -> Result<Self> {
        // SAFETY: the map is only read. As with any mapped input, the file must not shrink while it is open.
        let map = unsafe { Mmap::map(file) }.reading(path)?;
        let mut data = map.as_ref();
        let header =
            NpyHeader::from_reader(&mut data).map_err(|cause| format!("not a NumPy array ({cause})")).reading(path)?;
        let (kind, width) = match header.dtype() {
            DType::Plain(plain) => (plain.type_char(), plain.size_field() as usize),
            _ => (TypeChar::RawData, 0),
        };
        let shape: Vec<usize> = header.shape().iter().map(|&size| size as usize).collect();
        let bytes = shape.iter().try_fold(width, |bytes, &size| bytes.checked_mul(size));
        let (available, data_start) = (data.len(), map.len() - data.len());
        let array = Self { map, header, data_start, kind, width, shape, path: path.into() };
        array.elements(0..0)?;
        ensure!(
            bytes.is_some_and(|bytes| bytes <= available),
            "{} is truncated: it is too short for its shape {:?}. Copy or save it again",
            path.display(),
            array.shape
        );
        Ok(array)
    }

    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    pub fn is_float(&self) -> bool {
        self.kind == TypeChar::Float
    }

    pub fn is_bytes(&self) -> bool {
        (self.kind, self.width) == (TypeChar::Uint, 1)
    }

    /// The elements under one index of the first axis, in row-major order.
    pub fn row(&self, index: usize) -> Result<Vec<f64>> {
        let inner = self.shape.get(1..).unwrap_or_default();
        let length: usize = inner.iter().product();
        if self.header.order() == Order::C {
            return self.elements(index * length..(index + 1) * length);
        }
        let strides = self.header.strides().get(1..).unwrap_or_default();
        let offset = |at: ndarray::IxDyn| at.slice().iter().zip(strides).map(|(i, &s)| i * s as usize).sum::<usize>();
        self.elements(ndarray::indices(inner).into_iter().map(|at| index + offset(at)))
    }

    /// The whole array.
    pub fn read(&self) -> Result<ArrayD<f64>> {
        let values = self.elements(0..self.shape.iter().product())?;
        let shape = ndarray::ShapeBuilder::set_f(self.shape.as_slice(), self.header.order() == Order::Fortran);
        Ok(ArrayD::from_shape_vec(shape, values).reading(&self.path)?.as_standard_layout().into_owned())
    }

    /// A matrix in single precision, without a copy in double on the way.
    pub fn read_matrix(&self) -> Result<Array2<f32>> {
        let &[rows, columns] = self.shape() else {
            return Err(invalid!("{} has the shape {:?}, not that of a matrix", self.path.display(), self.shape));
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
                let data = io::Cursor::new(&self.map[self.data_start..]);
                let mut reader =
                    NpyFile::with_header(self.header.clone(), data).data::<$element>().reading(&self.path)?;
                indices
                    .map(|index| reader.read_at(index as u64).map($convert))
                    .collect::<io::Result<_>>()
                    .reading(&self.path)
            }};
        }
        match (self.kind, self.width) {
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
            (TypeChar::Bool, _) => read_as!(bool, f64::from),
            _ => Err(invalid!(
                "{} holds {}, not numbers. Save one numeric array; pickled objects are never loaded",
                self.path.display(),
                self.header.dtype().descr()
            )),
        }
    }
}

pub fn write_npy<T: AutoSerialize>(array: ArrayViewD<T>, to: impl Write) -> io::Result<()> {
    let shape: Vec<u64> = array.shape().iter().map(|&size| size as u64).collect();
    let mut writer = WriteOptions::new().default_dtype().shape(&shape).writer(to).begin_nd()?;
    array.iter().try_for_each(|value| writer.push(value))?;
    writer.finish()
}

/// An array that is gathered row by row in an unnamed file.
pub struct NpySpool<T> {
    file: BufWriter<File>,
    shape: Vec<u64>,
    folder: PathBuf,
    element: PhantomData<T>,
}

impl<T: AutoSerialize + bytemuck::NoUninit> NpySpool<T> {
    /// The file lies in `folder`, on the disk that the array is bound for.
    pub fn new(folder: &Path, row_shape: &[usize]) -> Result<Self> {
        let file = BufWriter::new(tempfile::tempfile_in(folder).writing(folder)?);
        let shape = [0].iter().chain(row_shape).map(|&size| size as u64).collect();
        Ok(Self { file, shape, folder: folder.into(), element: PhantomData })
    }

    pub fn push(&mut self, row: &[T]) -> Result<()> {
        self.shape[0] += 1;
        self.file.write_all(bytemuck::cast_slice(row)).writing(&self.folder)
    }

    /// Writes the `.npy` file.
    pub fn write_to(self, mut to: impl Write) -> io::Result<()> {
        WriteOptions::new_header_only()
            .dtype(T::default_dtype())
            .shape(&self.shape)
            .writer(&mut to)
            .write_header_only()?;
        let mut file = self.file.into_inner()?;
        file.rewind()?;
        io::copy(&mut file, &mut to).map(drop)
    }
}
