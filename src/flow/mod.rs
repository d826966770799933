//! Moving latents: the kernel, the methods built on it, and where their gradients come from.
//!
//! The [crate's first example](crate) refines latents with a [`Refiner`].

mod anchor;
mod budget;
mod check;
mod diagnosis;
mod divergence;
mod field;
mod finite;
mod grad_graph;
pub(crate) mod kernel;
mod lift;
mod method;
mod morph;
mod outline;
mod peers;
mod plan;
mod precision;
mod real;
mod recipe;
mod reference;
mod refiner;
mod scan;
mod settings;
mod source;
mod starts;
mod step;

pub(crate) use budget::Budget;
pub use budget::FULL_PILOT;
pub use check::{GRADIENT_TOLERANCE, gradient_error};
pub use diagnosis::diagnose;
pub use divergence::Divergence;
pub use field::Field;
pub use grad_graph::export_gradient;
use method::{Context, Flow};
pub(crate) use morph::Validation;
pub use plan::{Gain, Lift, Plan, Stage, Trial};
pub(crate) use plan::{rounded, shrinking};
pub use real::{Glimpse, Real};
pub use recipe::recipe;
pub use reference::Reference;
pub use refiner::{Block, Refiner, TRACED_SEEDS};
pub use scan::{Finding, scan};
pub use settings::{Effort, Gradient, MAX_BATCH, Method, Settings};
pub use starts::{LATENTS_FORMAT, LATENTS_VERSION, LatentsMeta, Starts};
pub(crate) use step::{settle, unit_direction};
