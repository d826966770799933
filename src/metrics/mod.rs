//! Judging samples: feature networks, FID and the other metrics, saved statistics, and the regression gate.
//!
//! ```
//! use gan_refine::metrics::{Judge, Statistics};
//! use ndarray::array;
//!
//! let real = Statistics::from_features(array![[0.0, 0.0], [2.0, 0.0], [0.0, 2.0]], None)?;
//! let shifted = Statistics::from_features(array![[3.0, 0.0], [5.0, 0.0], [3.0, 2.0]], None)?;
//! assert!((Judge::new(&real)?.score(&shifted)?.fid - 9.0).abs() < 1e-9);
//! # Ok::<(), gan_refine::Error>(())
//! ```

mod bootstrap;
mod embedder;
mod fid;
mod gate;
mod gatherer;
mod hub;
mod judge;
mod lpips;
mod merge;
mod networks;
mod pairwise;
mod resize;
mod source;
mod statistics;

pub use embedder::{Embedder, Embedding};
pub use gate::{Baseline, Check, Protocol, Results, Tolerance};
pub use gatherer::Gatherer;
pub use judge::{Figures, Judge};
pub use lpips::Lpips;
pub use networks::{FeatureNetwork, NetworkChoice};
pub use resize::{ResizeRule, Resizer};
pub use source::Source;
pub use statistics::{Contents, Provenance, Recipe, Statistics};
