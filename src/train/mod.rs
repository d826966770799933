//! Training a model's own weights, on the same differentiation and runtime as everything else.

mod adam;
mod refit;
mod weights;

pub use adam::Adam;
pub use refit::Refit;
pub use weights::{Weights, as_inputs, trainable};
