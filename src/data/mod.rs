//! Users' data in, and results out: seeds, pictures, NumPy arrays, sets of samples, and atomic files.
//!
//! ```
//! use gan_refine::data::{RandomState, Seeds};
//!
//! let seeds: Seeds = "0-2, 85".parse()?;
//! assert_eq!(seeds.iter().collect::<Vec<_>>(), [0, 1, 2, 85]);
//! assert_eq!(RandomState::new(85).normal(), 0.1768507210788626);
//! # Ok::<(), gan_refine::Error>(())
//! ```

mod archive;
mod array_set;
mod cache;
mod file_set;
mod lock;
mod mending;
mod npy;
mod npz;
mod output;
mod picture;
mod random;
mod samples;
mod seeds;
mod shard;
mod sheet;
mod stamp;

pub(crate) use cache::through_cache;
pub use lock::FolderLock;
pub(crate) use lock::in_use;
pub use mending::Mending;
pub use npy::{NpyArray, NpySpool, write_npy};
pub use npz::{Npz, NpzWriter};
pub(crate) use output::remove_if_there;
pub use output::{Overwrite, Staged, check_apart, check_writable, clear_partials, is_same_file, write_atomically};
pub use picture::{Picture, PictureShape};
pub use random::{RandomState, Stream};
pub use samples::{Digests, SampleSet};
pub use seeds::Seeds;
pub use shard::Shard;
pub(crate) use sheet::{contact_sheet, grid, thumbnail};
pub use stamp::Stamped;
pub(crate) use stamp::check_version;
