//! Results that are kept between runs, under names that their inputs' content decides.

use std::path::{Path, PathBuf};

use crate::Result;

/// The entry at `path`, or else what `make` gives, which is then saved there. With no path, nothing is kept.
pub(crate) fn through_cache<T>(
    path: Option<PathBuf>,
    read: impl FnOnce(&Path) -> Result<Option<T>>,
    make: impl FnOnce() -> Result<T>,
    save: impl FnOnce(&T, &Path) -> Result<()>,
) -> Result<T> {
    let Some(path) = path else { return make() };
    // An entry that is missing, damaged or from a later release is simply made again.
    if let Ok(Some(entry)) = read(&path) {
        return Ok(entry);
    }
    let made = make()?;
    if let Err(error) = save(&made, &path) {
        tracing::warn!("a result is not cached: {error}");
    }
    Ok(made)
}
