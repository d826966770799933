//! Keeps two runs out of one folder.

use std::{
    fs::{self, File, TryLockError},
    path::Path,
};

use crate::{
    Result,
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
            return Err(invalid!(
                "another run is writing to {}; wait for it, or choose another --out",
                folder.display()
            ));
        }
        for entry in fs::read_dir(folder).writing(folder)?.flatten() {
            if entry.file_name().to_string_lossy().starts_with(super::output::PARTIAL) {
                fs::remove_file(entry.path()).writing(&entry.path())?;
            }
        }
        Ok(Self(file))
    }
}
