//! NumPy's `.npz` archives. Ours carry a JSON description as the byte array `meta`.

use std::{
    env,
    fs::File,
    io::{self, BufWriter, Cursor, Read, Seek, Write},
    path::{Path, PathBuf},
};

use memmap2::MmapMut;
use ndarray::{ArrayView, Dimension, aview1};
use npyz::AutoSerialize;
use serde::{Serialize, de::DeserializeOwned};
use zip::{CompressionMethod, ZipArchive, ZipWriter, write::SimpleFileOptions};

use super::{
    NpyArray, NpySpool, Stamped, archive,
    npy::{self, Layout, MAX_HEADER_BYTES, write_npy},
};
use crate::{
    Result,
    error::{FileContext, ensure},
    onnx::Tensor,
};

/// The largest array, unpacked. A larger one can be given as `.npy`, which is read in place.
const MAX_ARRAY_BYTES: u64 = 32 << 30;
/// Larger arrays are unpacked into the temporary folder.
const MAX_BYTES_IN_MEMORY: u64 = 64 << 20;
const MAX_META_BYTES: u64 = 4 << 20;

trait Source: Read + Seek + Send {}
impl<T: Read + Seek + Send> Source for T {}

pub struct Npz {
    archive: ZipArchive<Box<dyn Source>>,
    path: PathBuf,
}

impl Npz {
    pub fn open(path: &Path) -> Result<Self> {
        Self::new(Box::new(io::BufReader::new(File::open(path).reading(path)?)), path)
    }

    /// `name` is for messages.
    pub fn from_static(bytes: &'static [u8], name: &Path) -> Result<Self> {
        Self::new(Box::new(Cursor::new(bytes)), name)
    }

    fn new(source: Box<dyn Source>, path: &Path) -> Result<Self> {
        Ok(Self { archive: archive::open(source, "npz").reading(path)?, path: path.into() })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn names(&self) -> Vec<String> {
        self.archive.file_names().flatten().filter_map(|name| name.strip_suffix(".npy").map(String::from)).collect()
    }

    pub fn has(&self, name: &str) -> bool {
        self.archive.index_for_name(&format!("{name}.npy")).is_some()
    }

    pub fn array(&mut self, name: &str) -> Result<NpyArray> {
        ensure!(self.has(name), "{} has no array `{name}`; it has {:?}", self.path.display(), self.names());
        let shown = self.path.join(name);
        let entry = self.archive.by_name(&format!("{name}.npy")).reading(&shown)?;
        let size = entry.size();
        ensure!(size <= MAX_ARRAY_BYTES, "{} is over the limit of 32 GiB; save it as .npy", shown.display());
        // One byte more than declared, so that the reader reaches its end and checks the CRC.
        let (mut rest, mut start) = (entry.take(size + 1), Vec::new());
        rest.by_ref().take(size.min(MAX_HEADER_BYTES as u64)).read_to_end(&mut start).reading(&shown)?;
        let layout = Layout::parse(&start, size, &shown)?;
        let mut unpack = |to: &mut dyn Write| match io::copy(&mut start.as_slice().chain(&mut rest), to) {
            Err(cause) if cause.kind() == io::ErrorKind::StorageFull => Err(cause).writing(&env::temp_dir()),
            Ok(copied) if copied != size => Err("it is not as long as the archive says").reading(&shown),
            copied => copied.reading(&shown),
        };
        let map = if size <= MAX_BYTES_IN_MEMORY {
            let mut memory = MmapMut::map_anon(size as usize).reading(&shown)?;
            unpack(&mut memory.as_mut()).map(|_| memory.make_read_only())?
        } else {
            let mut file = tempfile::tempfile().writing(&env::temp_dir())?;
            unpack(&mut file).map(|_| npy::map(&file))?
        };
        Ok(NpyArray { map: map.reading(&shown)?, layout })
    }

    /// Named tensors of `f32`, which are stored by their number after a `prefix`.
    pub fn tensors(&mut self, prefix: &str, names: Vec<String>) -> Result<Vec<(String, Tensor)>> {
        let read =
            |(index, name)| Ok((name, self.array(&format!("{prefix}{index}"))?.read()?.mapv(|v| v as f32).into()));
        names.into_iter().enumerate().map(read).collect()
    }

    /// The description, if this is one of our files of that format. A newer version than `version` is an error.
    pub fn meta<T: DeserializeOwned>(&mut self, format: &str, version: u32) -> Result<Option<T>> {
        let is_small = self.archive.by_name("meta.npy").is_ok_and(|entry| entry.size() <= MAX_META_BYTES);
        let array = is_small.then(|| self.array("meta").ok()).flatten().filter(NpyArray::is_bytes);
        let Some(array) = array else { return Ok(None) };
        let text: Vec<u8> = array.read()?.iter().map(|&byte| byte as u8).collect();
        Stamped::parse(&String::from_utf8_lossy(&text), format, version, &self.path)
    }
}

pub struct NpzWriter<W: Write + Seek>(ZipWriter<W>);

impl<W: Write + Seek> NpzWriter<W> {
    /// Starts a file of one of our formats. `content` must serialise as a JSON object.
    pub fn new(to: W, format: &str, version: u32, content: impl Serialize) -> io::Result<Self> {
        let mut writer = Self(ZipWriter::new(to));
        writer.add("meta", aview1(&serde_json::to_vec(&Stamped::new(format, version, content))?))?;
        Ok(writer)
    }

    pub fn add<T: AutoSerialize, D: Dimension>(&mut self, name: &str, array: ArrayView<T, D>) -> io::Result<()> {
        write_npy(array.into_dyn(), BufWriter::new(self.start(name)?))
    }

    /// As [`Npz::tensors`] reads them. Their names belong in the description.
    pub fn add_tensors(&mut self, prefix: &str, tensors: &[(String, Tensor)]) -> io::Result<()> {
        (0..).zip(tensors).try_for_each(|(index, (_, tensor))| self.add(&format!("{prefix}{index}"), tensor.floats()?))
    }

    pub fn add_spool<T: AutoSerialize + bytemuck::NoUninit>(
        &mut self,
        name: &str,
        spool: NpySpool<T>,
    ) -> io::Result<()> {
        spool.write_to(self.start(name)?)
    }

    pub fn finish(self) -> io::Result<()> {
        self.0.finish()?.flush()
    }

    fn start(&mut self, name: &str) -> io::Result<&mut ZipWriter<W>> {
        let options = SimpleFileOptions::default().compression_method(CompressionMethod::Stored).large_file(true);
        self.0.start_file(format!("{name}.npy"), options)?;
        Ok(&mut self.0)
    }
}
