//! Refuses a model that would make a huge value. A few bytes can ask for one.

use std::ptr::{null, null_mut};

use ort::{AsPointer, session::builder::GraphOptimizationLevel};

use super::Library;
use crate::{
    Error, Result,
    error::{ensure, unsupported},
    limit::extent,
    onnx::{Model, NodeProto, Port, Tensor},
};

/// Above StyleGAN3's largest feature map at 1024 px.
const MAX_VALUES: u64 = 1 << 30;
/// The runtime reads the values of weights up to this size, since they may be shapes.
const MAX_SHAPE_VALUES: usize = 64;
const OPEN: i64 = -1;

/// Checks the shapes that the runtime can infer without running. A model that it cannot load fails later.
///
/// Its outputs may have `max_output` values.
pub fn check_sizes(model: &Model, inputs: &[(&str, Tensor)], max_output: usize) -> Result<()> {
    let is_small = |weight: &Tensor| weight.len() <= MAX_SHAPE_VALUES;
    let large = model.weights.iter().filter(|(_, weight)| !is_small(weight)).map(|(name, w)| (name.as_str(), w));
    let given = inputs.iter().map(|(name, input)| (*name, input)).chain(large);
    let mut outline = Model {
        inputs: given.map(|(name, tensor)| Port::new(name, tensor.dtype(), tensor.shape())).collect(),
        outputs: model.nodes.iter().flat_map(NodeProto::results).map(Port::untyped).collect(),
        ..model.clone()
    };
    outline.weights.retain(|_, weight| is_small(weight));
    let (library, bytes) = (Library::get()?, outline.to_bytes()?);
    // Folding also shows the sizes that are computed from other sizes, but fails on more models.
    let inferred = [GraphOptimizationLevel::Disable, GraphOptimizationLevel::Level1]
        .into_iter()
        .filter_map(|level| output_shapes(library, &bytes, outline.outputs.len(), level).ok());
    for (Port { name, .. }, shape) in inferred.flat_map(|shapes| outline.outputs.iter().zip(shapes)) {
        let is_result = model.outputs.iter().any(|port| port.name == *name);
        let limit = if is_result { MAX_VALUES.min(max_output as u64) } else { MAX_VALUES };
        ensure!(
            !is_result || shape.iter().all(|&size| size >= OPEN),
            "its layers do not fit: `{name}` would have the shape {shape:?}"
        );
        if extent(shape.iter().map(|size| size.unsigned_abs() as usize)) as u64 > limit {
            return Err(too_large(format_args!("`{name}` has the shape {shape:?}"), limit));
        }
    }
    Ok(())
}

/// Through the C API, since `ort` panics at a negative size, and its time grows with the square of the outputs.
fn output_shapes(
    library: &Library,
    model: &[u8],
    count: usize,
    level: GraphOptimizationLevel,
) -> ort::Result<Vec<Vec<i64>>> {
    let options = ort::session::Session::builder(&library.environment)?
        .with_optimization_level(level)?
        .with_config_entry("optimization.constant_folding_max_output_size_in_bytes", "65536")?
        .with_intra_threads(1)?;
    let (api, environment, mut session) = (ort::api(), library.environment.ptr(), null_mut());
    // SAFETY: each pointer is live for its call, `shape` has the length that is passed, and what the runtime made is
    // released once, after its last use.
    unsafe {
        let check = |status| ort::Error::result_from_status(status);
        check((api.CreateSessionFromArray)(
            environment,
            model.as_ptr().cast(),
            model.len(),
            options.ptr(),
            &mut session,
        ))?;
        let shape_of = |index: usize| {
            let (mut described, mut tensor, mut rank, mut shape) = (null_mut(), null(), 0, Vec::new());
            check((api.SessionGetOutputTypeInfo)(session, index, &mut described))?;
            let mut read = check((api.CastTypeInfoToTensorInfo)(described, &mut tensor));
            if !tensor.is_null() {
                read = check((api.GetDimensionsCount)(tensor, &mut rank));
                shape.resize(rank, OPEN);
                read = read.and(check((api.GetDimensions)(tensor, shape.as_mut_ptr(), rank)));
            }
            (api.ReleaseTypeInfo)(described);
            read.map(|()| shape)
        };
        let shapes = (0..count).map(shape_of).collect();
        (api.ReleaseSession)(session);
        shapes
    }
}

/// For a first run, whose batch is as small as can be: a value that was too large is then the model's fault.
pub fn blame_size(error: Error) -> Error {
    let Error::OutOfMemory(message) = &error else { return error };
    let bytes = message.split_once("buffer of size ").map(|(_, rest)| rest.split(|c: char| !c.is_ascii_digit()));
    match bytes.and_then(|mut numbers| numbers.next()?.parse::<u64>().ok()) {
        Some(bytes) if bytes > 4 * MAX_VALUES => {
            too_large(format_args!("one of its values takes {bytes} bytes"), MAX_VALUES)
        }
        _ => error,
    }
}

/// Not `Invalid`, which would have a larger batch tried.
fn too_large(what: impl std::fmt::Display, limit: u64) -> Error {
    unsupported!("{what}, over the limit of {limit} values. If its batch is fixed, export it with a smaller one")
}
