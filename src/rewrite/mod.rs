//! Graph to faster graph, one file a rewrite. Each keeps the values, up to rounding.

pub mod affine;
pub mod borders;
pub mod dense;
pub mod modulation;
pub mod subpixel;

use crate::{
    Result,
    graph::{Engine, Graph, Program},
    runtime::{Device, Precision},
};

/// Rewrites a forward graph in ways that make its gradient cheaper too.
pub fn before_differentiation(graph: &Graph) -> Result<Graph> {
    let passes = [modulation::unfuse, borders::fold, dense::replace_global_convolutions, affine::fold];
    passes.into_iter().try_fold(graph.clone(), |graph, pass| pass(&graph))
}

/// The form of a graph that is quickest on a device.
pub fn for_device(graph: &Graph, device: Device) -> Result<Graph> {
    match device {
        Device::Cpu => subpixel::replace_transposed_convolutions(graph)?.fold_constants(),
        // cuDNN has its own algorithms for transposed convolutions.
        Device::Cuda | Device::Tensorrt => graph.fold_constants(),
    }
}

/// Rewrites a graph for the engine's device and loads it there. See [`Engine::compile`].
pub fn compile(graph: &Graph, engine: &Engine, runs: usize, precision: Precision) -> Result<Program> {
    engine.compile(&for_device(graph, engine.device)?, runs, precision)
}
