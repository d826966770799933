//! Bytes to [`Model`].

use std::{
    collections::{BTreeMap, HashSet},
    path::Path,
};

use prost::{Message, bytes::Bytes};

use super::{
    DType, Model, OPSETS, Port, Tensor,
    decode::decode,
    external::internalise,
    limits::{self, MAX_BYTES},
    proto::{GraphProto, ModelProto, NodeProto, ValueInfoProto, tensor_shape_proto::dimension, type_proto},
    scope::{Inliner, MAX_DEPTH},
};
use crate::{
    Result,
    error::{ensure, invalid, unsupported},
    limit::read_bytes,
};

impl Model {
    /// Reads a file, and the external data that it names.
    pub fn load(path: &Path) -> Result<Self> {
        parse(read_bytes(path, MAX_BYTES as u64)?.into(), Some(path)).map_err(|error| error.about(path.display()))
    }

    /// Reads a model that has no external data.
    pub fn from_bytes(bytes: impl Into<Bytes>) -> Result<Self> {
        parse(bytes.into(), None)
    }

    /// Turns `Constant` nodes into weights.
    pub(super) fn hoist_constants(&mut self) -> Result<()> {
        for node in self.nodes.extract_if(.., |node| node.is("Constant")) {
            let value = match node.find("value").and_then(|attribute| attribute.t.as_ref()) {
                Some(tensor) => Some(decode(tensor)?),
                None => (node.get::<f32>("value_float").map(Tensor::from))
                    .or_else(|| node.get::<Vec<f32>>("value_floats").map(Tensor::from))
                    .or_else(|| node.get::<i64>("value_int").map(Tensor::from))
                    .or_else(|| node.get::<Vec<i64>>("value_ints").map(Tensor::from)),
            };
            let value = value.ok_or_else(|| unsupported!("{} is not a dense tensor of numbers", node.label()))?;
            self.weights.insert(node.output.concat(), value);
        }
        Ok(())
    }

    /// Rules out cycles and dangling names, on which later passes would stumble.
    fn check_order(&self) -> Result<()> {
        let mut defined: HashSet<&String> = self.weights.keys().chain(self.inputs.iter().map(|p| &p.name)).collect();
        for node in &self.nodes {
            if let Some(missing) = node.operands().iter().find(|name| !defined.contains(name)) {
                return Err(invalid!("{} reads `{missing}`, which no earlier node computes", node.label()));
            }
            for name in node.results() {
                ensure!(defined.insert(name), "{} computes `{name}`, which already has a value", node.label());
            }
        }
        match self.outputs.iter().find(|port| !defined.contains(&port.name)) {
            Some(port) => Err(invalid!("no node computes its output `{}`", port.name)),
            None => Ok(()),
        }
    }
}

fn parse(bytes: Bytes, path: Option<&Path>) -> Result<Model> {
    // PyTorch checkpoints are zip files or pickles.
    let remedy = match bytes.as_ref() {
        [b'P', b'K', ..] | [0x80, 2..=5, ..] => "it looks like a PyTorch or pickle checkpoint. Export it to ONNX first",
        pointer if pointer.starts_with(b"version https://git-lfs") => "it is a Git LFS pointer. Run `git lfs pull`",
        _ => "it is truncated or in another format. Copy or export it again",
    };
    let not_onnx = || invalid!("not a complete ONNX model: {remedy}");
    limits::check_entries(&bytes)?;
    let file = ModelProto::decode(bytes).map_err(|cause| match cause.to_string().contains("recursion limit") {
        true => invalid!("its graphs nest deeper than the limit of {MAX_DEPTH}"),
        false => not_onnx(),
    })?;
    let mut graph = file.graph.filter(|graph| !graph.output.is_empty()).ok_or_else(not_onnx)?;

    let imports = file.functions.iter().flat_map(|function| &function.opset_import).chain(&file.opset_import);
    let mut opsets: BTreeMap<String, i64> = imports.map(|set| (standard(set.domain()).into(), set.version())).collect();
    let opset = *opsets.get("").ok_or_else(not_onnx)?;
    if !OPSETS.contains(&opset) {
        let (oldest, newest) = OPSETS.into_inner();
        return Err(unsupported!("it uses opset {opset}; export or convert it to one from {oldest} to {newest}"));
    }
    let inlined: HashSet<&str> = file.functions.iter().map(|function| function.domain()).collect();
    opsets.retain(|domain, _| domain.is_empty() || !inlined.contains(domain.as_str()));
    graph.node = Inliner::new(&file.functions).inline(graph.node, 0)?;
    let declared = [graph.input.clone(), graph.output.clone()].concat();
    limits::check_weights(&graph)?;
    normalise(&mut graph, path)?;

    let weights = graph.initializer.into_iter().map(|weight| Ok((weight.name().into(), decode(&weight)?)));
    let weights: BTreeMap<String, Tensor> = weights.collect::<Result<_>>()?;
    let mut model = Model {
        // Old exporters list every weight as an input too.
        inputs: graph.input.iter().filter(|input| !weights.contains_key(input.name())).map(port).collect(),
        outputs: graph.output.iter().map(port).collect(),
        nodes: graph.node,
        metadata: file.metadata_props.iter().map(|entry| (entry.key().into(), entry.value().into())).collect(),
        weights,
        opsets,
        declared,
    };
    model.hoist_constants()?;
    model.check_order()?;
    limits::check_loops(&model)?;
    Ok(model)
}

/// The standard domain has two spellings.
fn standard(domain: &str) -> &str {
    if domain == "ai.onnx" { "" } else { domain }
}

/// Reads external data and makes every floating-point type `f32`, in subgraphs too.
fn normalise(graph: &mut GraphProto, path: Option<&Path>) -> Result<()> {
    let is_float = |code: i32| DType::from_onnx(code) == Some(DType::F32);
    let float = DType::F32.to_onnx();
    let attributes = graph.node.iter_mut().flat_map(|node| &mut node.attribute);
    for tensor in graph.initializer.iter_mut().chain(attributes.filter_map(|attribute| attribute.t.as_mut())) {
        internalise(tensor, path)?;
        if is_float(tensor.data_type()) && tensor.data_type() != float {
            *tensor = decode(tensor)?.to_proto(tensor.name());
        }
    }
    graph.value_info.clear();
    for port in graph.input.iter_mut().chain(&mut graph.output) {
        if let Some(type_proto::Value::TensorType(tensor)) = port.r#type.as_mut().and_then(|t| t.value.as_mut()) {
            tensor.elem_type = tensor.elem_type.map(|code| if is_float(code) { float } else { code });
        }
    }
    for node in &mut graph.node {
        *node = NodeProto { domain: Some(standard(node.domain()).into()), ..std::mem::take(node) };
        for attribute in &mut node.attribute {
            if matches!(attribute.name(), "to" | "dtype" | "output_dtype") && is_float(attribute.i() as i32) {
                attribute.i = Some(float.into());
            }
        }
        node.subgraphs_mut().try_for_each(|subgraph| normalise(subgraph, path))?;
    }
    Ok(())
}

fn port(info: &ValueInfoProto) -> Port {
    let Some(type_proto::Value::TensorType(tensor)) = info.r#type.as_ref().and_then(|t| t.value.as_ref()) else {
        return Port::untyped(info.name());
    };
    let size = |value: &Option<dimension::Value>| match value {
        Some(dimension::Value::DimValue(size)) => usize::try_from(*size).ok(),
        _ => None,
    };
    Port {
        name: info.name().into(),
        dtype: DType::from_onnx(tensor.elem_type()),
        shape: tensor.shape.as_ref().map(|shape| shape.dim.iter().map(|dim| size(&dim.value)).collect()),
    }
}
