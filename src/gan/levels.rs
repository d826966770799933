//! A generator that ends in 8-bit pixels, as the smooth one that its discriminator was trained on.

use ndarray::Array0;

use super::PixelRange;
use crate::{
    onnx::{DType, Model, NodeProto, Tensor},
    runtime,
};

/// The model without its rounding, and the range that it had before it scaled its pixels to 0 to 255.
///
/// `None` if its one output does not come from a cast to `u8`.
pub(super) fn unrounded(model: &Model, range: Option<PixelRange>) -> Option<(Model, PixelRange)> {
    let mut smooth = model.clone();
    let (mut name, mut is_cast, mut is_rounded) = (model.outputs[0].name.clone(), false, false);
    // Black and white as they are at `name`, and the earliest usual range on the way.
    let (mut ends, mut found) = ([0.0f32, 255.0], PixelRange(0.0, 255.0));
    while let Some(node) = smooth.nodes.iter_mut().find(|node| node.output.first() == Some(&name)) {
        let scalar = |index: usize| constant(model, node.input.get(index)?);
        let (second, first) = (scalar(1), scalar(0));
        match (node.op_type(), second.or(first)) {
            ("Transpose" | "Reshape" | "Squeeze" | "Unsqueeze" | "Identity", _) => {}
            // They may have come after a cast to integers.
            ("Clip" | "Min" | "Max", _) => {
                for bound in &mut node.input {
                    if let Some(&[level]) = model.weights.get(bound).and_then(Tensor::integers).as_deref() {
                        bound.push_str("/f32");
                        smooth.weights.insert(bound.clone(), (level as f32).into());
                    }
                }
            }
            ("Cast", _) if is_cast || node.get::<i64>("to") == Some(DType::U8.to_onnx().into()) => {
                (*node, is_cast) = (NodeProto::new("Identity", &node.input, &node.output), true);
            }
            _ if !is_cast => return None,
            (op_type @ ("Round" | "Floor"), _) => {
                is_rounded |= op_type == "Round";
                *node = NodeProto::new("Identity", &node.input, &node.output);
            }
            ("Add", Some(shift)) => ends = ends.map(|end| end - shift),
            ("Mul", Some(factor)) => ends = ends.map(|end| end / factor),
            ("Sub", Some(shift)) if first.is_none() => ends = ends.map(|end| end + shift),
            ("Div", Some(divisor)) if first.is_none() => ends = ends.map(|end| end * divisor),
            _ => break,
        }
        let is_near = |usual: &PixelRange| (usual.0 - ends[0]).abs().max((usual.1 - ends[1]).abs()) < 0.01;
        found = PixelRange::USUAL.into_iter().find(is_near).unwrap_or(found);
        name = node.input.get(usize::from(first.is_some()))?.clone();
    }

    // Saving adds half a level before it truncates, as the cast does not.
    let range @ PixelRange(low, high) = range.unwrap_or(found);
    let (gain, half) = ((high - low) / 255.0, if is_rounded { 0.0 } else { 0.5 });
    let levels = smooth.outputs[0].name.clone();
    let [gain_name, shift_name, scaled, pixels] =
        ["gain", "shift", "scaled", "smooth"].map(|part| format!("{levels}/{part}"));
    smooth.nodes.push(NodeProto::new("Mul", [&levels, &gain_name], [&scaled]));
    smooth.nodes.push(NodeProto::new("Add", [&scaled, &shift_name], [&pixels]));
    smooth.weights.extend([(gain_name, gain.into()), (shift_name, (low - half * gain).into())]);
    is_cast.then(|| (smooth.computing([pixels]), range))
}

/// The value of `name`, if it is one float that no input changes.
fn constant(model: &Model, name: &str) -> Option<f32> {
    let part = Some(model.computing([name])).filter(|part| part.inputs.is_empty() && !name.is_empty())?;
    let value = runtime::evaluate(&part, &[]).ok()?.remove(0);
    let single: Array0<f32> = value.floats().ok()?.to_shape(()).ok()?.into_owned();
    Some(single.into_scalar())
}
