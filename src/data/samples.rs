//! A set of samples, wherever it is stored. Samples are read when they are asked for.

use std::path::{Path, PathBuf};

use super::{NpyArray, Npz, Picture, PictureShape, array_set::ArraySet, file_set::FileSet};
use crate::{
    Result,
    error::{FileContext, ensure, invalid},
};

pub struct SampleSet {
    path: PathBuf,
    storage: Storage,
}

/// Both change whenever a sample does.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Digests {
    pub in_order: String,
    /// The same whatever the files are called.
    pub in_any_order: String,
}

enum Storage {
    Files(FileSet),
    Array(Box<ArraySet>),
}

impl SampleSet {
    /// Opens a folder of images (searched recursively), a zip of images, an `.npy` or an `.npz`. It is not empty.
    pub fn open(path: &Path) -> Result<Self> {
        let is_folder = path.metadata().reading(path)?.is_dir();
        let storage = match Self::extension(path).as_str() {
            _ if is_folder => Storage::Files(FileSet::folder(path)?),
            "zip" => Storage::Files(FileSet::zip(path)?),
            "npy" => Storage::Array(ArraySet::new(NpyArray::open(path)?, None, path)?.into()),
            "npz" => Storage::Array(ArraySet::from_npz(Npz::open(path)?)?.into()),
            _ => return Err(invalid!("{} is not a folder, zip, npy or npz of samples", path.display())),
        };
        let set = Self { path: path.into(), storage };
        ensure!(
            set.count() > 0,
            "{} holds no samples. Give a folder or zip of PNG, JPEG, WebP, BMP, GIF, TIFF or PNM images, or an array",
            path.display()
        );
        Ok(set)
    }

    /// In lower case.
    pub fn extension(path: &Path) -> String {
        path.extension().unwrap_or_default().to_string_lossy().to_lowercase()
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn count(&self) -> usize {
        match &self.storage {
            Storage::Files(files) => files.count(),
            Storage::Array(array) => array.count(),
        }
    }

    /// A sample as a picture. `expected` is how to read an array whose rows are flattened pictures.
    pub fn picture(&self, index: usize, expected: Option<PictureShape>) -> Result<Picture> {
        match &self.storage {
            Storage::Files(files) => files.picture(index),
            Storage::Array(array) => array.picture(index, expected),
        }
    }

    /// A sample of an array as it is stored, flattened. Image files have no such form.
    pub fn values(&self, index: usize) -> Option<Result<Vec<f64>>> {
        match &self.storage {
            Storage::Files(_) => None,
            Storage::Array(array) => Some(array.row(index)),
        }
    }

    /// The sizes of one sample, if the set is an array of floats.
    pub fn float_sizes(&self) -> Option<&[usize]> {
        if let Storage::Array(array) = &self.storage { array.float_sizes() } else { None }
    }

    /// It reads every file.
    pub fn digests(&self) -> Result<Digests> {
        let [in_order, in_any_order] = match &self.storage {
            Storage::Files(files) => {
                let mut each = files.digests(&Vec::from_iter(0..files.count()))?;
                let in_order = blake3::hash(each.as_flattened());
                each.sort_unstable();
                [in_order, blake3::hash(each.as_flattened())]
            }
            Storage::Array(array) => [array.digest(); 2],
        }
        .map(crate::digest::short);
        Ok(Digests { in_order, in_any_order })
    }

    /// Changes whenever one of the chosen samples does, or their order. It reads no other file.
    pub fn digest_of(&self, chosen: &[usize]) -> Result<String> {
        Ok(match &self.storage {
            Storage::Files(files) => crate::digest::short(blake3::hash(files.digests(chosen)?.as_flattened())),
            Storage::Array(array) => crate::digest::of(format_args!("{} {chosen:?}", array.digest())),
        })
    }

    /// The class of each sample: an npz's `labels`, those in a StyleGAN `dataset.json`, or its folder's.
    pub fn labels(&self) -> Result<Option<Vec<i64>>> {
        match &self.storage {
            Storage::Files(files) => files.labels(),
            Storage::Array(array) => array.labels(),
        }
    }
}
