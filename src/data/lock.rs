//! Keeps two runs out of one folder.

use std::{
    fs::{self, File, TryLockError},
    path::Path,
};

use super::clear_partials;
use crate::{
    Error, Result,
    error::{FileContext, invalid},
};

/// The system releases it when the process ends, however that happens.
pub struct FolderLock(#[expect(dead_code, reason = "it is only held")] File);

impl FolderLock {
    /// Makes the folder if need be, and clears away what a killed run left half written there.
    pub fn take(folder: &Path) -> Result<Self> {
        let path = folder.join(".lock");
        let file = fs::create_dir_all(folder).and_then(|()| File::create(&path)).writing(folder)?;
        // Some network file systems have no locks, and a run is better off there without one than refused.
        if let Err(TryLockError::WouldBlock) = file.try_lock() {
            return Err(in_use(folder));
        }
        clear_partials(folder).map(|()| Self(file))
    }
}

pub(crate) fn in_use(folder: &Path) -> Error {
    invalid!("another run is writing to {}; wait for it, or choose another --out", folder.display())
}
