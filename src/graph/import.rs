//! ONNX [`Model`] to [`Graph`], at the shapes of example inputs.

use std::{collections::HashMap, sync::Arc};

use itertools::Itertools;

use super::{
    Builder, Graph, Op, Opaque, Origin, Var,
    lift::lift,
    op::OpaqueCall,
    probe::{Probe, probe},
};
use crate::{
    Result,
    onnx::{Model, NodeProto, Tensor},
};

impl Graph {
    /// Translates a model for inputs shaped like `examples`, which become the graph's inputs in that order.
    ///
    /// An example named like a weight turns that weight into an input, so that it can be differentiated and trained.
    /// Shape arithmetic and constant subgraphs are folded away. A node that cannot be translated stays
    /// [opaque](Op::Opaque): it runs, but has no gradient.
    pub fn import(model: &Model, examples: &[(&str, Tensor)]) -> Result<Graph> {
        let probe = probe(model, examples)?;
        let builder = Builder::new();
        let mut values: HashMap<&str, Var> = HashMap::new();
        for (name, example) in examples {
            values.insert(name, builder.typed_input(name, example.dtype(), example.shape()));
        }
        for (name, constant) in probe.constants.iter().sorted_by_key(|(name, _)| *name) {
            values.insert(name, builder.constant(constant.clone()));
        }
        for node in &probe.model.nodes {
            if node.results().any(|name| probe.varying.contains_key(name)) {
                let origin = Origin { label: node.label().into(), is_gradient: false };
                let results = builder.attributed(Some(origin), || translate(&builder, node, &values, &probe));
                values.extend(node.results().map(String::as_str).zip(results));
            }
        }
        Ok(builder.finish(model.outputs.iter().map(|port| (&port.name, values[port.name.as_str()]))))
    }
}

fn translate<'g>(
    builder: &'g Builder,
    node: &NodeProto,
    values: &HashMap<&str, Var<'g>>,
    probe: &Probe,
) -> Vec<Var<'g>> {
    if node.is_naming() {
        return vec![values[node.input[0].as_str()].apply(Op::Named(node.output.concat()))];
    }
    let results = node.results().map(|name| probe.varying[name].clone()).collect_vec();
    let inputs = node.input.iter().map(|name| values.get(name.as_str()).copied()).collect();
    let reason = match lift(node, probe.model.opset(), inputs, &results) {
        Ok(lifted) => return lifted,
        Err(reason) => reason,
    };

    let operands = node.operands().iter().map(|name| values[name.as_str()]).collect_vec();
    let operand_shapes = operands.iter().map(|operand| operand.shape()).collect();
    let count = results.len();
    let opaque = Opaque(Arc::new(OpaqueCall {
        node: node.clone(),
        opsets: probe.model.opsets.clone(),
        operand_shapes,
        results,
        reason,
    }));
    (0..count).map(|output| builder.add(Op::Opaque(opaque.clone(), output), &operands)).collect()
}
