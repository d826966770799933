//! Graph to faster graph, one file a rewrite. Each keeps the values, up to rounding.

pub mod affine;
pub mod borders;
pub mod dense;
pub mod fusion;
pub mod kernels;
pub mod layout;
pub mod modulation;
pub mod resampling;
pub mod slopes;
pub mod subpixel;

use crate::{
    Result,
    graph::{Engine, Graph, Op, Program},
    runtime::{Device, Precision},
};

/// Rewrites a forward graph in ways that make its gradient cheaper too.
pub fn before_differentiation(graph: &Graph) -> Result<Graph> {
    let passes =
        [modulation::unfuse, borders::fold, dense::replace_global_convolutions, affine::fold, resampling::fold];
    passes.into_iter().try_fold(graph.clone(), |graph, pass| pass(&graph))
}

/// The form of a graph that is quickest on a device.
pub fn for_device(graph: &Graph, device: Device, precision: Precision) -> Result<Graph> {
    let graph = graph.fold_constants()?;
    if device != Device::Cpu {
        return if device == Device::Tensorrt { slopes::as_comparisons(&graph) } else { Ok(graph) };
    }
    let ours = layout::postpone_transposes(&kernels::replace_layers(&graph, precision)?)?;
    // The runtime fuses what surrounds its own convolutions, and keeps that in its own layout.
    match ours.nodes().any(|(_, node)| matches!(node.op, Op::Conv(_) | Op::ConvTranspose(_))) {
        true => subpixel::replace_transposed_convolutions(&graph)?.fold_constants(),
        false => fusion::fuse(&ours.fold_constants()?),
    }
}

/// Rewrites a graph for the engine's device and loads it there. See [`Engine::compile`].
pub fn compile(graph: &Graph, engine: &Engine, runs: usize, precision: Precision) -> Result<Program> {
    engine.compile(&engine.install(|| for_device(graph, engine.device, precision))?, runs, precision)
}
