//! Holds untrusted sizes and files to limits. A pipe or a device has no size to check beforehand.

use std::{
    fs::File,
    io::{self, Read},
    path::Path,
};

use crate::{Result, error::FileContext};

/// A 4096 px RGBA image.
pub(crate) const MAX_SAMPLE_VALUES: usize = 1 << 26;

/// The product of declared sizes. One that would overflow is past any limit.
pub(crate) fn extent(sizes: impl IntoIterator<Item = usize>) -> usize {
    sizes.into_iter().fold(1, usize::saturating_mul)
}

pub(crate) fn read_bytes(path: &Path, limit: u64) -> Result<Vec<u8>> {
    read_file(path, limit).reading(path)
}

/// In UTF-8, or as its byte order mark says.
pub(crate) fn read_text(path: &Path, limit: u64) -> Result<String> {
    Ok(encoding_rs::UTF_8.decode(&read_bytes(path, limit)?).0.into_owned())
}

pub(crate) fn read_file(path: &Path, limit: u64) -> io::Result<Vec<u8>> {
    let file = File::open(path)?;
    read_all(file.metadata()?.len(), file, limit)
}

/// `size` is what the source declares.
pub(crate) fn read_all(size: u64, from: impl Read, limit: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if size <= limit {
        bytes.try_reserve_exact(size as usize)?;
        from.take(limit + 1).read_to_end(&mut bytes)?;
    }
    if size.max(bytes.len() as u64) > limit {
        return Err(io::Error::other(format!(
            "it is over the limit of {} MiB for such a file",
            limit.div_ceil(1 << 20)
        )));
    }
    Ok(bytes)
}
