//! The generator of an energy model: its latent is the sample itself, so a flow moves samples directly.

use super::{
    Hints, Metadata, PixelRange, Prior,
    inputs::{main_input, row_shape},
};
use crate::{
    Result,
    data::PictureShape,
    error::invalid,
    onnx::{Model, NodeProto, Port},
};

/// Keeps samples of these `sizes` within a `range`. Its input `start` spans that range from -1 to 1, and is uniform.
pub fn identity(sizes: &[usize], range @ PixelRange(low, high): PixelRange) -> Model {
    clipping(sizes, range, [(high - low) / 2.0, low.midpoint(high)])
}

fn clipping(sizes: &[usize], range @ PixelRange(low, high): PixelRange, [gain, shift]: [f32; 2]) -> Model {
    let port = |name: &str| Port::rows(name, None, sizes);
    let weights = [("gain", gain), ("shift", shift), ("low", low), ("high", high)];
    let mut model = Model {
        nodes: vec![
            NodeProto::new("Mul", ["start", "gain"], ["scaled"]),
            NodeProto::new("Add", ["scaled", "shift"], ["shifted"]),
            NodeProto::new("Clip", ["shifted", "low", "high"], ["sample"]),
        ],
        weights: weights.map(|(name, value)| (name.into(), value.into())).into(),
        inputs: vec![port("start")],
        outputs: vec![port("sample")],
        opsets: [(String::new(), 17)].into(),
        ..Model::default()
    };
    Metadata::set(&mut model, "prior", Prior::Uniform);
    Metadata::set(&mut model, "range", range);
    model
}

/// The one whose samples an energy network takes. With `is_fed`, its input is the sample as it is.
pub fn identity_for(energy: &Model, is_fed: bool, hints: &Hints) -> Result<Model> {
    let input = main_input(energy)?;
    let declared = row_shape(input).and_then(|sizes| sizes.iter().copied().collect::<Option<Vec<_>>>());
    let sizes = hints.image_shape.map(Vec::from).or(declared).filter(|sizes| !sizes.is_empty());
    let sizes = sizes.ok_or_else(|| invalid!("its input {input} leaves the samples' size open; give --image-shape"))?;
    let usual = PictureShape::of_sample(&sizes).map(|_| PixelRange(-1.0, 1.0));
    let range = hints.range.or(Metadata::of(energy)?.range).or(usual);
    let range =
        range.ok_or_else(|| invalid!("with no --gen, give the span of the samples' values as --range LO,HI"))?;
    if !is_fed {
        return Ok(identity(&sizes, range));
    }
    let mut model = clipping(&sizes, range, [1.0, 0.0]);
    Metadata::set(&mut model, "moving", ["start"]);
    Ok(model)
}
