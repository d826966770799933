//! Training: a discriminator as a kernel, both networks with the kernel's regularizer, the paper's own model, and
//! energy models. `job::Training` runs it into a folder, with checkpoints.
//!
//! ```
//! use gan_refine::{graph::Engine, runtime::DeviceChoice, train::{Choices, Models, Recipe, Trainer}};
//!
//! let engine = Engine::open(DeviceChoice::Cpu, None)?;
//! let real = ndarray::Array2::from_shape_fn((64, 2), |(row, _)| row as f32 / 64.0);
//! let settings = Choices { recipe: Some(Recipe::Paper), ..Choices::default() }.settle(false, &real.view().into())?;
//! let models = Models::new(None, None, &real.view().into(), &settings, &Default::default())?;
//! let mut trainer = Trainer::new(&models, &settings, &engine)?;
//! let losses = trainer.step(real)?;
//! assert!(losses["generator"].is_finite());
//! # Ok::<(), gan_refine::Error>(())
//! ```

mod architectures;
mod checkpoint;
mod config;
mod data;
mod defaults;
mod head;
mod layout;
mod losses;
mod models;
mod referee;
mod settings;
mod trainer;
mod updates;

pub use checkpoint::{Checkpoint, Entry, Journal, Verdict};
pub use data::Data;
pub use layout::Layout;
pub use losses::{Conjugate, GeneratorLoss, KdeForm, Loss};
pub use models::Models;
pub use referee::{Gains, Referee, Trial};
pub use settings::{Architecture, BatchNorm, Choices, Recipe, Settings};
pub use trainer::{Batch, Losses, Trainer};
