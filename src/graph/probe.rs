//! Fixes a model's shapes by running it: static inference leaves most exported graphs unknown.

use std::collections::{HashMap, HashSet};

use itertools::Itertools;

use crate::{
    Result,
    error::{invalid, unsupported},
    onnx::{DType, Model, NodeProto, Tensor},
    runtime,
};

/// What one run shows of a model.
pub(super) struct Probe {
    /// The model without the `If`s whose conditions the shapes decide.
    pub model: Model,
    /// The values that do not change with the inputs' content, where a changing value or an output needs them.
    pub constants: HashMap<String, Tensor>,
    /// The shape and type of each value that does change.
    pub varying: HashMap<String, (Vec<usize>, DType)>,
}

pub(super) fn probe(model: &Model, examples: &[(&str, Tensor)]) -> Result<Probe> {
    let mut model = model.clone();
    model.weights.retain(|name, _| examples.iter().all(|(example, _)| example != name));
    let varying = loop {
        let outputs = model.outputs.iter().map(|port| port.name.clone()).collect_vec();
        model = model.computing(outputs);
        drop_unread_results(&mut model);
        let varying = varying_values(&model, examples)?;
        if !inline_static_branches(&mut model, &varying, examples)? {
            break varying;
        }
    };

    let changing = model.nodes.iter().filter(|node| node.results().any(|name| varying.contains(name)));
    let (stored, computed): (Vec<String>, Vec<String>) = (changing.clone().flat_map(NodeProto::operands))
        .chain(model.outputs.iter().map(|port| port.name.clone()))
        .filter(|name| !varying.contains(name))
        .unique()
        .partition(|name| model.weights.contains_key(name));

    // Asking for the values themselves would hold every activation in memory. An empty slice shows the type.
    // The runtime answers the last question first, so in this order it can free each value early.
    let measured = changing.flat_map(NodeProto::results).cloned().collect_vec().into_iter().rev().collect_vec();
    let mut instrumented = model.clone();
    instrumented.weights.insert("probe/none".into(), Vec::<i64>::new().into());
    let mut questions = computed.clone();
    for name in &measured {
        let [shape, row, empty] = ["shape", "row", "empty"].map(|part| format!("probe/{part}/{name}"));
        instrumented.nodes.extend([
            NodeProto::new("Shape", [name], [&shape]),
            NodeProto::new("Flatten", [name], [&row]).with("axis", 0),
            NodeProto::new("Gather", [row.as_str(), "probe/none"], [&empty]),
        ]);
        questions.extend([shape, empty]);
    }
    let mut answers = match questions.is_empty() {
        true => Vec::new().into_iter(),
        false => runtime::evaluate(&instrumented.computing(questions), examples)?.into_iter(),
    };

    let mut constants: HashMap<String, Tensor> = computed.into_iter().zip(answers.by_ref()).collect();
    constants.extend(stored.into_iter().map(|name| (name.clone(), model.weights[&name].clone())));
    let describe = |(shape, empty): (Tensor, Tensor)| {
        (shape.integers().unwrap_or_default().into_iter().map(|size| size as usize).collect(), empty.dtype())
    };
    let varying = measured.into_iter().zip(answers.tuples().map(describe)).collect();
    Ok(Probe { model, constants, varying })
}

/// These are translated only without their optional results.
fn drop_unread_results(model: &mut Model) {
    let outputs = model.outputs.iter().map(|port| port.name.clone());
    let read: HashSet<String> = model.nodes.iter().flat_map(NodeProto::operands).chain(outputs).collect();
    for node in model.nodes.iter_mut().filter(|node| node.is_any(&["Dropout", "LayerNormalization", "MaxPool"])) {
        if node.output.iter().skip(1).all(|name| !read.contains(name)) {
            node.output.truncate(1);
        }
    }
}

fn varying_values(model: &Model, examples: &[(&str, Tensor)]) -> Result<HashSet<String>> {
    let mut varying: HashSet<String> = examples.iter().map(|(name, _)| name.to_string()).collect();
    if let Some(port) = model.inputs.iter().find(|port| !varying.contains(&port.name)) {
        return Err(invalid!("its input {port} was given no value"));
    }
    for node in &model.nodes {
        let op_type = node.op_type();
        if op_type.starts_with("Random") || matches!(op_type, "Bernoulli" | "Multinomial") {
            return Err(unsupported!(
                "{} draws random numbers, so a seed would not fix its sample. Export the model in evaluation mode",
                node.label()
            ));
        }
        let varies = !node.is_any(&["Shape", "Size"]) && node.operands().iter().any(|name| varying.contains(name));
        if varies && node.is_any(&["NonZero", "Compress", "Unique", "NonMaxSuppression"]) {
            return Err(unsupported!(
                "the size of the result of {} depends on the sample. Use `where` in place of indexing by a mask",
                node.label()
            ));
        }
        if varies && (op_type.contains("Sequence") && op_type != "ReverseSequence" || op_type.starts_with("Optional")) {
            return Err(unsupported!("{} works on sequences, not tensors. Simplify the model first", node.label()));
        }
        // What is computed from a named weight must not be folded.
        if varies || node.is_naming() {
            varying.extend(node.results().cloned());
        }
    }
    Ok(varying)
}

/// Returns whether there were any.
fn inline_static_branches(model: &mut Model, varying: &HashSet<String>, examples: &[(&str, Tensor)]) -> Result<bool> {
    let is_static_if = |node: &NodeProto| node.is("If") && node.input.len() == 1 && !varying.contains(&node.input[0]);
    let indices = model.nodes.iter().positions(is_static_if).collect_vec();
    if indices.is_empty() {
        return Ok(false);
    }
    let question = |index: usize| format!("probe/condition/{index}");
    let mut instrumented = model.clone();
    instrumented
        .nodes
        .extend(indices.iter().map(|&i| NodeProto::new("Identity", &model.nodes[i].input, [question(i)])));
    let conditions = runtime::evaluate(&instrumented.computing(indices.iter().copied().map(question)), examples)?;
    // From the back, so that the earlier indices stay valid.
    for (&index, condition) in indices.iter().zip(conditions).rev() {
        model.take_branch(index, condition.bytes() == [1])?;
    }
    Ok(true)
}
