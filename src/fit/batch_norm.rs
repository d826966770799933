//! Batch norm in training mode: the batch's own statistics, and running ones for the exported model.

use itertools::Itertools;
use ndarray::Array1;

use super::Frame;
use crate::{
    graph::Var,
    onnx::{Model, NodeProto},
};

/// PyTorch's default.
const MOMENTUM: f32 = 0.1;

pub(super) struct BatchNorm {
    /// The name that its input has in the graph.
    pub input: String,
    /// The names of the stored mean and variance.
    pub statistics: [String; 2],
    epsilon: f32,
}

impl BatchNorm {
    /// Leaves each such layer only its gain and bias, after a named input that can be standardised.
    pub fn open(model: &mut Model) -> Vec<Self> {
        let (mut norms, mut nodes) = (Vec::new(), Vec::new());
        let reads = model.nodes.iter().flat_map(|node| node.input.clone()).counts();
        for mut node in std::mem::take(&mut model.nodes) {
            let is_own = |name: &String| model.weights.contains_key(name) && reads[name] == 1;
            let stored = node.input.get(3..).filter(|names| node.is("BatchNormalization") && names.iter().all(is_own));
            if let Some(statistics) = stored.and_then(|names| <[String; 2]>::try_from(names.to_vec()).ok()) {
                let input = format!("{}/standard", node.output[0]);
                nodes.push(NodeProto::naming(&std::mem::replace(&mut node.input[0], input.clone()), &input));
                for (name, neutral) in statistics.iter().zip([0.0f32, 1.0]) {
                    model.weights.insert(name.clone(), Array1::from_elem(model.weights[name].len(), neutral).into());
                }
                norms.push(Self { input, statistics, epsilon: node.get("epsilon").unwrap_or(1e-5) });
                node = node.with("epsilon", 0.0f32);
            }
            nodes.push(node);
        }
        model.nodes = nodes;
        norms
    }

    /// Given the statistics' names in the state, it also moves them toward the batch's.
    pub fn standardise<'g>(&self, frame: &Frame<'g>, x: Var<'g>, running: Option<[String; 2]>) -> Var<'g> {
        let axes = (0..x.rank()).filter(|&axis| axis != 1).collect_vec();
        let (mean, count) = (x.mean(&axes), (x.element_count() / x.size(1)) as f32);
        let unbiased = (x - mean).square().mean(&axes) * (count / (count - 1.0));
        for (name, value) in running.iter().flatten().zip([mean, unbiased]) {
            frame.blend(name, value.along(0, 1), frame.builder.constant(MOMENTUM));
        }
        x.standardise(&axes, self.epsilon)
    }
}
