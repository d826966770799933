//! Which of a model's stored tensors are parameters, as opposed to statistics, filters, noise and sizes.

use std::collections::{BTreeMap, HashMap};

use crate::onnx::{DType, Model, NodeProto, Tensor};

/// Operators through which a stored tensor may reach its layer.
const MOVING: &[&str] = &["Identity", "Cast", "Reshape", "Transpose", "Squeeze", "Unsqueeze", "Expand", "Slice", "Div"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    /// The weights of a product or a convolution.
    Matrix,
    /// A bias or a gain.
    Vector,
}

pub(super) fn find(model: &Model) -> BTreeMap<String, Role> {
    let producers: HashMap<&String, &NodeProto> =
        model.nodes.iter().flat_map(|node| node.results().map(move |name| (name, node))).collect();
    let mut found = BTreeMap::new();
    for (node, (slot, input)) in
        model.nodes.iter().flat_map(|node| node.input.iter().enumerate().map(move |at| (node, at)))
    {
        let (mut pending, mut seen) = (vec![input], Vec::new());
        while let Some(name) = pending.pop() {
            match (model.weights.get(name), producers.get(name)) {
                (Some(weight), _) => {
                    found.extend(role(node, slot, weight, name == input).map(|role| (name.clone(), role)))
                }
                _ if seen.contains(&name) => {}
                (_, Some(producer)) if producer.is("Mul") => pending.extend(&producer.input),
                (_, Some(producer)) if MOVING.contains(&producer.op_type()) => pending.extend(producer.input.first()),
                _ => {}
            }
            seen.push(name);
        }
    }
    found
}

/// Of a tensor that reaches an input of a node, directly or not.
fn role(node: &NodeProto, slot: usize, weight: &Tensor, is_direct: bool) -> Option<Role> {
    let long_axes = weight.shape().iter().filter(|&&size| size > 1).count();
    // A convolution of each channel alone is a blur.
    let spatial = node.get::<Vec<i64>>("kernel_shape").map_or(2, |kernel| kernel.len());
    let is_filter =
        node.get::<i64>("group") > Some(1) && weight.shape().iter().nth_back(spatial).is_none_or(|&each| each == 1);
    (weight.dtype() == DType::F32 && (long_axes > 0 || is_direct && !node.is("Add"))).then_some(())?;
    match (node.op_type(), slot) {
        ("Conv" | "ConvTranspose" | "Gemm" | "MatMul", 1) => {
            (weight.shape().len() > 1 && !is_filter).then_some(Role::Matrix)
        }
        ("Conv" | "ConvTranspose", 2) if is_filter => None,
        ("Conv" | "ConvTranspose" | "Gemm", 2) | ("PRelu", 1) | ("Add", _) => (long_axes <= 1).then_some(Role::Vector),
        (norm, 1 | 2) if norm.ends_with("Normalization") => Some(Role::Vector),
        _ => None,
    }
}

/// Gives each of the weights a name that survives import.
pub(super) fn name<'a>(model: &mut Model, weights: impl Iterator<Item = &'a String>) {
    for (name, weight) in weights.filter_map(|name| model.weights.remove_entry(name)).collect::<Vec<_>>() {
        let stored = format!("{name}/stored");
        model.nodes.insert(0, NodeProto::naming(&stored, &name));
        model.weights.insert(stored, weight);
    }
}
