//! [`Model`] to bytes.

use std::collections::BTreeMap;

use blake3::Hasher;
use prost::{Message, bytes::Bytes};

use super::{
    Model, NodeProto, Port, Tensor,
    limits::MAX_BYTES,
    proto::{
        GraphProto, ModelProto, OperatorSetIdProto, StringStringEntryProto, TensorProto, TensorShapeProto, TypeProto,
        ValueInfoProto,
        tensor_shape_proto::{Dimension, dimension},
        type_proto,
    },
};
use crate::{Result, digest, error::unsupported};

/// New enough for every opset we write, and old enough for every runtime we load.
const IR_VERSION: i64 = 10;

impl Model {
    /// The model as one ONNX file.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        encode(&self.to_proto())
    }

    /// The same, with the inputs and outputs that its own file declared, so that it can take that file's place.
    pub fn to_bytes_as_declared(&self) -> Result<Vec<u8>> {
        let mut file = self.to_proto();
        let GraphProto { node: nodes, input: inputs, output: outputs, .. } = file.graph.get_or_insert_default();
        for (is_input, port) in
            inputs.iter_mut().map(|port| (true, port)).chain(outputs.iter_mut().map(|port| (false, port)))
        {
            let Some(declared) = self.declared.iter().find(|declared| declared.name == port.name) else { continue };
            if let Some((outer, inner)) = element_type(declared).zip(element_type(port)).filter(|(a, b)| a != b) {
                let (name, inside) = (port.name(), format!("{}/f32", port.name()));
                let renamed = |each: &str| if each == name { inside.clone() } else { each.into() };
                nodes.iter_mut().for_each(|node| node.rename(&renamed));
                match is_input {
                    true => nodes.insert(0, NodeProto::new("Cast", [name], [&inside]).with("to", inner)),
                    false => nodes.push(NodeProto::new("Cast", [&inside], [name]).with("to", outer)),
                }
            }
            *port = declared.clone();
        }
        encode(&file)
    }

    /// A digest of the computation and the weights, wherever and however they were stored.
    pub fn fingerprint(&self) -> String {
        let (mut hasher, outputs) = (Hasher::new(), Vec::from_iter(self.outputs.iter().map(|port| &port.name)));
        hasher.update(format!("{:?} {:?} {outputs:?}", self.opsets, self.inputs).as_bytes());
        for node in &self.nodes {
            hasher.update(&node.encode_length_delimited_to_vec());
        }
        digest::short(hash_weights(&mut hasher, &self.weights).finalize())
    }

    pub fn to_proto(&self) -> ModelProto {
        let graph = GraphProto {
            name: Some("main".into()),
            node: self.nodes.clone(),
            initializer: self.weights.iter().map(|(name, weight)| weight.to_proto(name)).collect(),
            input: self.inputs.iter().map(value_info).collect(),
            output: self.outputs.iter().map(value_info).collect(),
            ..Default::default()
        };
        let opset = |(domain, &version): (&String, _)| OperatorSetIdProto {
            domain: Some(domain.clone()),
            version: Some(version),
        };
        let entry = |(key, value): (&String, &String)| StringStringEntryProto {
            key: Some(key.clone()),
            value: Some(value.clone()),
        };
        ModelProto {
            ir_version: Some(IR_VERSION),
            producer_name: Some(env!("CARGO_PKG_NAME").into()),
            producer_version: Some(env!("CARGO_PKG_VERSION").into()),
            opset_import: self.opsets.iter().map(opset).collect(),
            metadata_props: self.metadata.iter().map(entry).collect(),
            graph: Some(graph),
            ..Default::default()
        }
    }
}

fn encode(file: &ModelProto) -> Result<Vec<u8>> {
    if file.encoded_len() > MAX_BYTES {
        return Err(unsupported!("the graph and its weights exceed the limit of 2 GiB"));
    }
    Ok(file.encode_to_vec())
}

fn element_type(port: &ValueInfoProto) -> Option<i64> {
    let Some(type_proto::Value::TensorType(tensor)) = &port.r#type.as_ref()?.value else { return None };
    tensor.elem_type.map(i64::from)
}

pub(crate) fn hash_weights<'a>(hasher: &'a mut Hasher, weights: &BTreeMap<String, Tensor>) -> &'a mut Hasher {
    weights.iter().fold(hasher, |hasher, (name, weight)| {
        hasher.update(format!("{name} {} {:?}", weight.dtype(), weight.shape()).as_bytes()).update(weight.bytes())
    })
}

/// Lends a tensor's memory to protobuf, which saves a copy of the weights.
struct SharedBytes(Tensor);

impl AsRef<[u8]> for SharedBytes {
    fn as_ref(&self) -> &[u8] {
        self.0.bytes()
    }
}

impl Tensor {
    pub fn to_proto(&self, name: &str) -> TensorProto {
        const { assert!(cfg!(target_endian = "little"), "ONNX stores raw data little-endian") };
        TensorProto {
            name: Some(name.into()),
            dims: self.shape().iter().map(|&size| size as i64).collect(),
            data_type: Some(self.dtype().to_onnx()),
            raw_data: Some(Bytes::from_owner(SharedBytes(self.clone()))),
            ..Default::default()
        }
    }
}

fn value_info(port: &Port) -> ValueInfoProto {
    let dimension = |size: &Option<usize>| Dimension {
        value: size.map(|size| dimension::Value::DimValue(size as i64)),
        denotation: None,
    };
    let shape = port.shape.as_ref().map(|shape| TensorShapeProto { dim: shape.iter().map(dimension).collect() });
    let tensor = port.dtype.map(|dtype| type_proto::Tensor { elem_type: Some(dtype.to_onnx()), shape });
    ValueInfoProto {
        name: Some(port.name.clone()),
        r#type: tensor.map(|tensor| TypeProto { value: Some(type_proto::Value::TensorType(tensor)), denotation: None }),
        ..Default::default()
    }
}
