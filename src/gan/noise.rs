//! Random nodes, such as StyleGAN's noise, as constants. Otherwise a seed would not fix its sample.

use itertools::Itertools;
use ndarray::ArrayD;

use crate::{
    Result,
    data::{RandomState, Stream},
    onnx::{Model, NodeProto, Tensor},
    runtime,
};

/// Draws each node's values once, the same for every sample, and returns how many nodes there were.
///
/// `feeds` are inputs that the model can run on, with `rows` rows.
pub(super) fn freeze(model: &mut Model, feeds: &[(&str, Tensor)], rows: usize) -> Result<usize> {
    let is_random = |node: &NodeProto| node.domain().is_empty() && node.op_type().starts_with("Random");
    let places = model.nodes.iter().positions(is_random).collect_vec();
    if places.is_empty() {
        return Ok(0);
    }
    let drawn = runtime::evaluate(&model.computing(places.iter().map(|&at| model.nodes[at].output.concat())), feeds)?;
    // From the back, so that the earlier places stay valid.
    for (number, (&place, drawn)) in places.iter().zip(drawn).enumerate().rev() {
        let (node, mut row) = (model.nodes[place].clone(), drawn.shape().to_vec());
        row.iter_mut().take(1).filter(|size| **size == rows).for_each(|size| *size = 1);
        let [value, shape] = ["value", "shape"].map(|part| format!("{}/{part}", node.output.concat()));
        model.weights.insert(value.clone(), draw(&node, &row, number).into());
        if node.input.is_empty() {
            model.weights.insert(shape.clone(), drawn.shape().iter().map(|&size| size as i64).collect_vec().into());
        }
        let measure = node.input.first().map(|like| NodeProto::new("Shape", [like], [&shape]));
        let frozen = NodeProto::new("Expand", [&value, &shape], &node.output);
        model.nodes.splice(place..=place, measure.into_iter().chain([frozen]));
    }
    Ok(places.len())
}

fn draw(node: &NodeProto, shape: &[usize], number: usize) -> ArrayD<f32> {
    let mut random = RandomState::stream(Stream::FrozenNoise, number);
    let attribute = |name: &str, default: f32| node.get(name).unwrap_or(default);
    if node.op_type().contains("Normal") {
        return random.normals(shape) * attribute("scale", 1.0) + attribute("mean", 0.0);
    }
    let (low, high) = (attribute("low", 0.0), attribute("high", 1.0));
    ArrayD::from_shape_simple_fn(shape, || low + (high - low) * random.uniform() as f32)
}
