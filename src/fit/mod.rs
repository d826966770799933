//! Fitting a model's own weights, on the same differentiation and runtime as everything else.
//!
//! One update is one graph, from named values to their next ones. Weights, Adam's moments and running statistics are
//! such values, and stay on the device in a [`State`].
//!
//! ```
//! use gan_refine::{fit::{Frame, State}, graph::{Builder, Engine}, runtime::{DeviceChoice, Precision}};
//!
//! let (engine, builder) = (Engine::open(DeviceChoice::Cpu, None)?, Builder::new());
//! let frame = Frame::new(&builder);
//! frame.write("x", frame.read("x", &[]) * 2.0);
//! let (mut double, mut state) = (frame.compile(&engine, Precision::Full)?, State::default());
//! state.set("x", 3.0f32)?;
//! double.run(&mut state)?;
//! double.run(&mut state)?;
//! assert_eq!(state.number("x")?, 12.0);
//! # Ok::<(), gan_refine::Error>(())
//! ```

mod adam;
mod batch_norm;
mod parameters;
mod refit;
mod spectral;
mod trainee;
mod update;

pub use adam::{Adam, Rate};
pub use refit::Refit;
pub use spectral::Leading;
pub use trainee::{Regime, Trainee};
pub use update::{Frame, State, Update};

/// Values by name, such as some of a model's weights.
pub type Weights = Vec<(String, crate::onnx::Tensor)>;
