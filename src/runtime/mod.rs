//! ONNX Runtime: finding or installing the library, choosing a device, and running models.
//!
//! This is the only module that names `ort`.
//!
//! ```
//! use gan_refine::{onnx::{DType, Model, Tensor}, runtime};
//!
//! let generator = Model::load("models/demo/g.onnx".as_ref())?;
//! let images = runtime::evaluate(&generator, &[("z", Tensor::zeros(DType::F32, &[2, 128]))])?;
//! assert_eq!(images[0].shape(), [2, 3, 32, 32]);
//! # Ok::<(), gan_refine::Error>(())
//! ```

mod buffers;
mod captured;
mod custom;
mod device;
mod gpu;
mod install;
mod library;
mod precision;
mod python;
mod resident;
mod session;
mod sizes;

pub use captured::GpuSession;
pub use custom::{Kernel, Threads, calling};
pub use device::{Device, DeviceChoice};
pub use gpu::Gpu;
pub use install::{Build, PINNED_VERSION, cache_dir, install, offline};
pub use library::{Library, Origin};
pub use precision::Precision;
pub use resident::Resident;
pub use session::{Session, SessionOptions, evaluate, evaluate_with};
pub use sizes::{blame_size, check_sizes};
