//! Digests as text.

use sha2::{Digest, Sha256};

/// 128 bits: enough to tell contents apart, and short enough to read in a file.
pub(crate) fn short(hash: blake3::Hash) -> String {
    hash.to_hex()[..32].into()
}

/// Of some text.
pub(crate) fn of(text: impl std::fmt::Display) -> String {
    short(blake3::hash(text.to_string().as_bytes()))
}

/// The checksum that package indexes and model hubs publish.
pub(crate) fn sha256(bytes: &[u8]) -> String {
    Sha256::digest(bytes).iter().map(|byte| format!("{byte:02x}")).collect()
}
