//! The pair that is built into the program. `models/README.md` says how it was made.

use super::Sources;
use crate::{
    Result,
    data::Npz,
    error::invalid,
    flow::{Real, Reference},
    gan::{Hints, Pair},
    onnx::Model,
};

const GENERATOR: &[u8] = include_bytes!("../../models/demo/g.onnx");
const DISCRIMINATOR: &[u8] = include_bytes!("../../models/demo/d.onnx");
const REFERENCE: &[u8] = include_bytes!("../../models/demo/reference.npz");

/// A small CIFAR-10 GAN, and a saved reference in place of real images.
pub fn load() -> Result<(Pair, Real, Sources)> {
    let pair = Pair::new(&Model::from_bytes(GENERATOR)?, &Model::from_bytes(DISCRIMINATOR)?, &Hints::default())?;
    let real = "the built-in CIFAR-10 reference";
    let reference = Reference::read(Npz::from_static(REFERENCE, real.as_ref())?)?;
    let reference = reference.ok_or_else(|| invalid!("{real} is damaged; install refine again"))?;
    let sources = Sources {
        generator: "the built-in CIFAR-10 generator".into(),
        discriminator: "the built-in CIFAR-10 discriminator".into(),
        real: Some(real.into()),
    };
    Ok((pair, Real::Reference(reference.into()), sources))
}
