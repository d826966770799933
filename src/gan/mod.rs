//! What a pair of models means: the latent, the samples, the score and the features.
//!
//! ```
//! use gan_refine::gan::{Hints, Pair};
//!
//! let pair = Pair::load("models/demo/g.onnx".as_ref(), "models/demo/d.onnx".as_ref(), &Hints::default())?;
//! assert_eq!(pair.generator.latent_shape, [128]);
//! assert_eq!(pair.generator.format.to_string(), "32x32 RGB images, channels first, from -1 to 1");
//! # Ok::<(), gan_refine::Error>(())
//! ```

mod batch_statistic;
mod cut;
mod discriminator;
mod feed;
mod format;
mod generator;
mod guide;
mod identity;
mod inputs;
mod levels;
mod metadata;
mod network;
mod noise;
mod pair;
mod parts;
mod prior;
mod rebatch;
mod style;
mod taps;
mod tiled;
mod untouched;

pub use discriminator::{Discriminator, KernelTensor, Reading, Readout};
pub use feed::FeedFile;
pub use format::{PixelRange, SampleFormat};
pub use generator::{Generator, Hints};
pub use guide::{Guidance, Guide};
pub use identity::{identity, identity_for};
pub use metadata::Flight;
pub(crate) use metadata::{MAX_FLIGHT, Metadata};
pub(crate) use network::agree;
pub use network::{Batching, Network};
pub use pair::Pair;
pub use prior::Prior;
pub use style::{Space, Style};
pub use tiled::{Tiled, matrix, tile_rows};
pub(crate) use tiled::{join, stack};
