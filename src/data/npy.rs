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

/// NumPy itself reads no longer header. That of a plain array has two brackets, and more take long to parse.
pub(super) const MAX_HEADER_BYTES: usize = 10_000;
const MAX_BRACKETS: usize = 4;
const MAX_AXES: usize = 32;
/// No data backs the other sizes of an array with no elements.
const MAX_EMPTY_EXTENT: usize = 1 << 27;

/// An array of numbers in a file, of any numeric type, byte order and axis order.
pub struct NpyArray {
    map: Mmap,
    layout: Layout,
}

/// What a header says, once that is known to be numbers which the file holds.
pub(super) struct Layout {
    header: NpyHeader,
    data_start: usize,
    kind: TypeChar,
    width: usize,
    shape: Vec<usize>,
    /// For messages.
    path: PathBuf,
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
        let extent = shape.iter().fold(1usize, |extent, &size| extent.saturating_mul(size.max(1)));
        let available = if shape.contains(&0) { MAX_EMPTY_EXTENT } else { (size as usize - data_start) / width };
        if extent > available {
            return Err(truncated(&format!("its shape {shape:?}")));
        }
        Ok(Self { header, data_start, kind, width, shape, path: path.into() })
    }

    /// `map` has the whole file.
    pub fn over(self, map: Mmap) -> NpyArray {
        NpyArray { map, layout: self }
    }
}

pub(super) fn map(file: &File) -> io::Result<Mmap> {
    // SAFETY: the map is only read. As with any mapped input, the file must not shrink while it is open.
    unsafe { Mmap::map(file) }
}

impl NpyArray {
    pub fn open(path: &Path) -> Result<Self> {
        let map = File::open(path).and_then(|file| map(&file)).reading(path)?;
        Ok(Layout::parse(&map, map.len() as u64, path)?.over(map))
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
