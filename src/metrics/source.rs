//! One side of a comparison: images to embed, or statistics that were saved.

use std::path::{Path, PathBuf};

use super::{Contents, Embedder, Recipe, Statistics};
use crate::{
    Progress, Result,
    data::{Digests, Npz, Overwrite, SampleSet, through_cache},
    digest,
    error::ensure,
    runtime::cache_dir,
};

/// Part of the cache's key. Raise it when a change to decoding, resizing or a network changes the features.
const FEATURES_REVISION: u32 = 1;

pub enum Source {
    Images { set: SampleSet, digests: Digests },
    Saved { statistics: Box<Statistics>, path: PathBuf },
}

impl Source {
    /// Opens a folder, zip, npy or npz of images, or an npz of statistics.
    pub fn open(path: &Path) -> Result<Self> {
        if path.is_file()
            && SampleSet::extension(path) == "npz"
            && let Some(statistics) = Statistics::read(&mut Npz::open(path)?)?
        {
            return Ok(Self::Saved { statistics: statistics.into(), path: path.into() });
        }
        let set = SampleSet::open(path)?;
        ensure!(
            set.count() >= 2,
            "{} holds a single image; a covariance needs at least 2, and a useful FID thousands",
            path.display()
        );
        set.picture(0, None)?;
        Ok(Self::Images { digests: set.digests()?, set })
    }

    pub fn path(&self) -> &Path {
        match self {
            Self::Images { set, .. } => set.path(),
            Self::Saved { path, .. } => path,
        }
    }

    pub fn saved(&self) -> Option<&Statistics> {
        if let Self::Saved { statistics, .. } = self { Some(statistics) } else { None }
    }

    /// Another tool's statistics do not say.
    pub fn count(&self) -> Option<usize> {
        match self {
            Self::Images { set, .. } => Some(set.count()),
            Self::Saved { statistics, .. } => statistics.provenance.as_ref().map(|provenance| provenance.count),
        }
    }

    /// The same for a folder, its zip and the statistics saved from either, whatever the files are called.
    pub fn digest(&self) -> String {
        match self {
            Self::Images { digests, .. } => digests.in_any_order.clone(),
            Self::Saved { statistics, .. } => statistics.digest(),
        }
    }

    /// The statistics, from `embedder` if the source is images.
    pub fn into_statistics(self, embedder: Option<&Embedder>, progress: Progress) -> Result<Statistics> {
        match self {
            Self::Images { set, digests } => {
                Embedder::required(embedder)?.embed_set(&set, digests.in_any_order, progress)
            }
            Self::Saved { statistics, .. } => Ok(*statistics),
        }
    }

    /// As [`Source::into_statistics`], through the user's cache.
    pub fn into_cached_statistics(self, embedder: Option<&Embedder>, progress: Progress) -> Result<Statistics> {
        let Self::Images { digests, .. } = &self else { return self.into_statistics(embedder, progress) };
        let Recipe { weights, resize, .. } = Embedder::required(embedder)?.recipe();
        let key = digest::of(format_args!("{FEATURES_REVISION} {weights} {resize} {}", digests.in_order));
        let (path, name) = (cache_dir()?.join("features").join(format!("{key}.npz")), self.path().to_owned());
        let read = |path: &Path| {
            let statistics = Statistics::read(&mut Npz::open(path)?)?;
            Ok(statistics.inspect(|_| tracing::info!("features of {} come from the cache", name.display())))
        };
        let save = |statistics: &Statistics, path: &Path| statistics.save(path, Overwrite::Replace, Contents::Features);
        through_cache(Some(path), read, || self.into_statistics(embedder, progress), save)
    }
}
