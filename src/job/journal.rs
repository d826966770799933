//! The latents that a run has refined so far, so that the same command need not refine them again.
//!
//! Each seed has a fixed slot with a checksum. So blocks can end in any order, and be of another size next time, and a
//! slot that a kill tore reads as empty. `docs/formats.md` has the layout.

use std::{
    fs::File,
    io::{Read, Seek, SeekFrom, Write},
    path::PathBuf,
    sync::{Mutex, PoisonError},
};

use itertools::{Itertools, izip};
use ndarray::{Array2, aview1};

use crate::{
    Result,
    error::FileContext,
    flow::{Block, Refiner, TRACED_SEEDS},
};

const CHECKSUM_BYTES: usize = 8;

pub(super) struct Journal<'a> {
    file: Mutex<&'a File>,
    path: PathBuf,
    /// Another machine or release may calibrate otherwise, and its slots must then read as empty too.
    key: [u8; 32],
    paths: Slots,
    latents: Slots,
}

#[derive(Clone, Copy)]
struct Slots {
    start: usize,
    values: usize,
}

impl Slots {
    fn bytes(self) -> usize {
        self.values * size_of::<f32>() + CHECKSUM_BYTES
    }

    fn offset(self, place: usize) -> usize {
        self.start + place * self.bytes()
    }
}

impl<'a> Journal<'a> {
    pub fn new(file: &'a File, path: PathBuf, refiner: &Refiner) -> Self {
        let (course, size) = (refiner.plan().course(), refiner.generator.latent_size());
        let paths = Slots { start: 0, values: refiner.stops() * size };
        let latents = Slots { start: paths.offset(TRACED_SEEDS), values: size + 1 };
        Self {
            file: Mutex::new(file),
            path,
            key: blake3::hash(format!("{} {course}", env!("CARGO_PKG_VERSION")).as_bytes()).into(),
            paths,
            latents,
        }
    }

    pub fn keep(&self, block: &Block) -> Result<()> {
        self.write(self.paths, block.place, block.paths.iter().map(|path| path.iter().copied().collect()))?;
        let row = |(z, seed): (ndarray::ArrayView1<f32>, _)| {
            z.iter().copied().chain([f32::from(block.failed.contains(seed))]).collect()
        };
        self.write(self.latents, block.place, izip!(block.z.rows(), &block.seeds).map(row))
    }

    /// Brings a block that has not moved yet to its end, if all its seeds were kept.
    pub fn recall(&self, block: &mut Block) -> bool {
        let Some(rows) = self.read(self.latents, block.place, block.seeds.len()) else { return false };
        let Some(paths) = self.read(self.paths, block.place, block.paths.len()) else { return false };
        let size = block.z.ncols();
        for (mut z, row, &seed) in izip!(block.z.rows_mut(), rows, &block.seeds) {
            z.assign(&aview1(&row[..size]));
            block.failed.extend((row[size] != 0.0).then_some(seed));
        }
        let path =
            |values: Vec<f32>| Array2::from_shape_vec((values.len() / size, size), values).expect("the sizes agree");
        block.paths = paths.into_iter().map(path).collect();
        true
    }

    fn checksum(&self, values: &[u8]) -> [u8; CHECKSUM_BYTES] {
        let hash = blake3::keyed_hash(&self.key, values);
        std::array::from_fn(|index| hash.as_bytes()[index])
    }

    fn write(&self, slots: Slots, place: usize, rows: impl Iterator<Item = Vec<f32>>) -> Result<()> {
        let slot =
            |row: Vec<f32>| [bytemuck::cast_slice(&row), &self.checksum(bytemuck::cast_slice(&row))[..]].concat();
        let (bytes, mut file) = (rows.map(slot).concat(), self.file.lock().unwrap_or_else(PoisonError::into_inner));
        file.seek(SeekFrom::Start(slots.offset(place) as u64)).and_then(|_| file.write_all(&bytes)).writing(&self.path)
    }

    fn read(&self, slots: Slots, place: usize, count: usize) -> Option<Vec<Vec<f32>>> {
        let (mut bytes, mut file) = (vec![0; count * slots.bytes()], self.file.lock().ok()?);
        file.seek(SeekFrom::Start(slots.offset(place) as u64)).and_then(|_| file.read_exact(&mut bytes)).ok()?;
        let row = |slot: &[u8]| {
            let (values, checksum) = slot.split_last_chunk()?;
            (self.checksum(values) == *checksum).then(|| bytemuck::pod_collect_to_vec(values))
        };
        bytes.chunks_exact(slots.bytes()).map(row).collect()
    }
}
