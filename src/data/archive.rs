//! Opens zip files, but not those that would unpack to far more than any data does.

use std::io::{Read, Seek};

use zip::ZipArchive;

/// Pictures and features pack to a half or so, and sparse ones in double precision to a fortieth.
const MAX_RATIO: u64 = 200;
/// Up to this size any ratio is harmless.
const SMALL_BYTES: u64 = 256 << 20;

/// `kind` is for messages.
pub(super) fn open<R: Read + Seek>(mut source: R, kind: &str) -> Result<ZipArchive<R>, String> {
    let broken = |cause: &dyn std::fmt::Display| format!("not a complete {kind} file ({cause})");
    let packed = source.seek(std::io::SeekFrom::End(0)).map_err(|cause| broken(&cause))?;
    let archive = ZipArchive::new(source).map_err(|cause| broken(&cause))?;
    let sizes = (0..archive.len()).filter_map(|index| Some(archive.by_index_data(index).ok()?.size()));
    match sizes.fold(0, u64::saturating_add) {
        unpacked if unpacked > SMALL_BYTES.max(packed.saturating_mul(MAX_RATIO)) => Err(format!(
            "it unpacks to over the limit of {MAX_RATIO} times its size. If you trust it, save it without compression"
        )),
        _ => Ok(archive),
    }
}
