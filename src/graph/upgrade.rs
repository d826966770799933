//! An opaque node is written at a later opset than its model's, where some operators have another form or default.

use crate::onnx::{NodeProto, Tensor};

/// The node that means at opset `to` what `node` meant at `from`, and the value of a last input that it has gained.
pub(super) fn upgraded(mut node: NodeProto, from: i64, to: i64) -> (NodeProto, Option<Tensor>) {
    let crosses = |opset: i64| from < opset && opset <= to;
    let text = String::from;
    let op_type = if node.domain().is_empty() { node.op_type().to_owned() } else { String::new() };
    let (attribute, place, value): (_, _, Option<Tensor>) = match op_type.as_str() {
        "TopK" => ("k", 1, node.get::<i64>("k").map(|k| vec![k].into())),
        "Pad" if node.find("value").is_none() => ("pads", 1, node.get::<Vec<i64>>("pads").map(Tensor::from)),
        "DFT" if crosses(20) => ("axis", 2, Some(node.get::<i64>("axis").unwrap_or(1).into())),
        name if name.starts_with("Reduce") => ("axes", 1, node.get::<Vec<i64>>("axes").map(Tensor::from)),
        "Scatter" => return (NodeProto { op_type: Some(text("ScatterElements")), ..node }, None),
        "Upsample" | "Resize" if crosses(11) => {
            node.input.insert(1, String::new());
            let resize = NodeProto { op_type: Some(text("Resize")), ..node };
            return (resize.with(COORDINATES, text("asymmetric")).with("nearest_mode", text("floor")), None);
        }
        "RoiAlign" if crosses(16) => return (node.with(COORDINATES, text("output_half_pixel")), None),
        "GridSample" if crosses(20) => {
            let mode = node.get("mode").unwrap_or(text("bilinear"));
            return (node.with("mode", text(mode.trim_start_matches("bi"))), None);
        }
        _ => return (node, None),
    };
    if value.is_some() {
        node.attribute.retain(|each| each.name() != attribute);
        node.input.resize(place, String::new());
        node.input.push(format!("{}/{attribute}", node.output.concat()));
    }
    (node, value)
}

const COORDINATES: &str = "coordinate_transformation_mode";
