//! The generator of an energy model: its latent is the sample itself, so a flow moves samples directly.

use ndarray::ArrayD;

use super::{Metadata, PixelRange, Prior};
use crate::onnx::{DType, Model, NodeProto, Port};

/// Maps latents from -1 to 1 onto samples of these `sizes` that span the `range`. They start as uniform noise.
pub fn identity(sizes: &[usize], range @ PixelRange(low, high): PixelRange) -> Model {
    let shape: Vec<_> = [None].into_iter().chain(sizes.iter().copied().map(Some)).collect();
    let port = |name: &str| Port { name: name.into(), dtype: Some(DType::F32), shape: Some(shape.clone()) };
    let weight = |name: &str, value: f32| (name.into(), ArrayD::from_elem(vec![], value).into());
    let mut model = Model {
        nodes: vec![
            NodeProto::new("Mul", ["z", "half"], ["scaled"]),
            NodeProto::new("Add", ["scaled", "middle"], ["sample"]),
        ],
        weights: [weight("half", (high - low) / 2.0), weight("middle", (high + low) / 2.0)].into(),
        inputs: vec![port("z")],
        outputs: vec![port("sample")],
        opsets: [(String::new(), 17)].into(),
        ..Model::default()
    };
    Metadata::set(&mut model, "prior", Prior::Uniform);
    Metadata::set(&mut model, "range", range);
    model
}
