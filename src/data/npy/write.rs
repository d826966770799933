//! Writes arrays, whole or row by row.

use std::{
    fs::File,
    io::{self, BufWriter, Seek, Write},
    marker::PhantomData,
    path::{Path, PathBuf},
};

use ndarray::ArrayViewD;
use npyz::{AutoSerialize, WriteOptions, WriterBuilder};

use crate::{Result, error::FileContext};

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
