//! Improves the samples of a pretrained ONNX GAN by moving its latents along a flow that a kernel on the
//! discriminator defines.
//!
//! Refine a pair:
//!
//! ```
//! use gan_refine::{Progress, flow::*, gan::{Hints, Pair}, graph::Engine, runtime::DeviceChoice};
//!
//! let (engine, settings) = (Engine::open(DeviceChoice::Auto, None)?, Settings { pilot: Some(64), ..Default::default() });
//! let mut pair = Pair::load("models/demo/g.onnx".as_ref(), "models/demo/d.onnx".as_ref(), &Hints::default())?;
//! let mut real = Real::open("models/demo/reference.npz".as_ref())?;
//! diagnose(&mut pair, Some(&mut real), &settings, &engine)?;
//! let refiner = Refiner::new(&pair, Some(&real), &settings, &engine, 4, Progress::Hidden)?;
//! let latents = refiner.refine(&Starts::from_seeds("0-3".parse()?))?;
//! let samples = pair.generator.compile(&engine, refiner.tile, 4)?.run(latents.view())?.remove(0);
//! assert_eq!(pair.generator.format.to_picture(samples.row(0)).unwrap().shape().to_string(), "32x32 RGB");
//! # Ok::<(), gan_refine::Error>(())
//! ```
//!
//! Differentiate a graph:
//!
//! ```
//! let builder = gan_refine::graph::Builder::new();
//! let x = builder.input("x", &[2]);
//! let slope = gan_refine::autodiff::gradient((x * x).sum(&[0]), x)?;
//! let values = builder.finish([("slope", slope)]).evaluate(&[("x", vec![1.0f32, 3.0].into())])?;
//! assert_eq!(values[0], vec![2.0f32, 6.0].into());
//! # Ok::<(), gan_refine::Error>(())
//! ```
//!
//! [`Graph::import`](graph::Graph::import) makes such a graph of an ONNX model, and [`job`] fills a folder as the
//! `refine` command does. Each module uses only those declared before it.

mod digest;
mod error;
mod limit;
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
