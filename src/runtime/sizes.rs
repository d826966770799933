//! Refuses a model that would make a huge value. A few bytes can ask for one.

use super::{Session, SessionOptions};
use crate::{
    Error, Result,
    error::invalid,
    onnx::{Model, NodeProto, Port, Tensor},
};

/// StyleGAN3 at 1024 px needs under half of this.
const MAX_VALUES: u64 = 1 << 30;
/// The runtime reads the values of weights up to this size, since they may be shapes.
const MAX_SHAPE_VALUES: usize = 64;

/// Checks the shapes that the runtime can infer without running. A model that it cannot load fails later.
pub fn check_sizes(model: &Model, inputs: &[(&str, Tensor)]) -> Result<()> {
    let is_small = |weight: &Tensor| weight.len() <= MAX_SHAPE_VALUES;
    let large = model.weights.iter().filter(|(_, weight)| !is_small(weight)).map(|(name, w)| (name.as_str(), w));
    let given = inputs.iter().map(|(name, input)| (*name, input)).chain(large);
    let mut outline = Model {
        inputs: given.map(|(name, tensor)| Port::new(name, tensor.dtype(), tensor.shape())).collect(),
        outputs: model.nodes.iter().flat_map(NodeProto::results).map(Port::untyped).collect(),
        ..model.clone()
    };
    outline.weights.retain(|_, weight| is_small(weight));
    let options = SessionOptions { threads: 1, ..SessionOptions::default() };
    let Ok(session) = Session::new(&outline.to_bytes()?, &[], options) else { return Ok(()) };
    let count = |shape: &[i64]| shape.iter().fold(1u64, |count, &size| count.saturating_mul(size.unsigned_abs()));
    match session.output_shapes().find(|(_, shape)| count(shape) > MAX_VALUES) {
        Some((name, shape)) => Err(too_large(format_args!("`{name}` has the shape {shape:?}"))),
        None => Ok(()),
    }
}

/// For a first run, whose batch is as small as can be: a value that was too large is then the model's fault.
pub fn blame_size(error: Error) -> Error {
    let Error::OutOfMemory(message) = &error else { return error };
    let bytes = message.split_once("buffer of size ").map(|(_, rest)| rest.split(|c: char| !c.is_ascii_digit()));
    match bytes.and_then(|mut numbers| numbers.next()?.parse::<u64>().ok()) {
        Some(bytes) if bytes > 4 * MAX_VALUES => too_large(format_args!("one of its values takes {bytes} bytes")),
        _ => error,
    }
}

fn too_large(what: impl std::fmt::Display) -> Error {
    invalid!("{what}, over the limit of {MAX_VALUES} values. If its batch is fixed, export it with a smaller one")
}
