//! Improves the samples of a pretrained ONNX GAN by moving its latents along a flow that a kernel on the
//! discriminator defines.
//!
//! Start at [`job`] to fill a folder as the `refine` command does, at [`flow`] to refine latents in memory, or at
//! [`autodiff`] to differentiate a graph. Each module uses only those declared before it.

mod digest;
mod error;
mod progress;

pub mod onnx;

pub mod runtime;

pub mod graph;

pub mod autodiff;

pub mod kernel;

pub mod rewrite;

pub mod data;

pub mod gan;

pub mod fit;

pub mod flow;

pub mod train;

pub mod toy;

pub mod metrics;

pub mod report;

pub mod job;

pub mod cli;

pub use error::{Error, Result};
pub use progress::Progress;
