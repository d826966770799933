//! ONNX files to and from memory.
//!
//! A loaded [`Model`] is self-contained: external data is read, local functions are inlined, `Constant` nodes have
//! become weights, and every floating-point type has become `f32`.
//!
//! ```
//! use gan_refine::onnx::Model;
//!
//! let generator = Model::load("models/demo/g.onnx".as_ref())?;
//! assert_eq!(generator.inputs[0].to_string(), "`z` f32 [?, 128]");
//! # Ok::<(), gan_refine::Error>(())
//! ```

mod decode;
mod external;
mod limits;
mod load;
mod node;
mod save;
mod scope;
mod tensor;

use std::{
    collections::{BTreeMap, HashSet},
    fmt,
};

use itertools::Itertools;

use crate::{Result, error::ensure};
pub use node::Attribute;
pub use proto::NodeProto;
pub(crate) use save::hash_weights;
pub(crate) use tensor::each_type;
pub use tensor::{DType, Tensor};

/// The types of the official schema, `onnx.proto`.
#[allow(clippy::all)]
pub mod proto {
    include!(concat!(env!("OUT_DIR"), "/onnx.rs"));
}

/// The versions of the standard operator set that can be read.
pub const OPSETS: std::ops::RangeInclusive<i64> = 9..=23;

/// An ONNX graph with its weights. Cloning shares the weights.
#[derive(Clone, Debug, Default)]
pub struct Model {
    /// In an order that can be run.
    pub nodes: Vec<NodeProto>,
    pub weights: BTreeMap<String, Tensor>,
    pub inputs: Vec<Port>,
    pub outputs: Vec<Port>,
    /// The version of each operator domain. The standard one is `""`.
    pub opsets: BTreeMap<String, i64>,
    pub metadata: BTreeMap<String, String>,
    /// The inputs and outputs as the file had them, with their own types and the names of their axes.
    pub declared: Vec<proto::ValueInfoProto>,
}

/// An input or output as declared. `None` stands for what the declaration leaves open.
#[derive(Clone, Debug, PartialEq)]
pub struct Port {
    pub name: String,
    pub dtype: Option<DType>,
    pub shape: Option<Vec<Option<usize>>>,
}

impl Model {
    /// The version of the standard operator set.
    pub fn opset(&self) -> i64 {
        self.opsets.get("").copied().unwrap_or_default()
    }

    pub fn weight_count(&self) -> usize {
        self.weights.values().map(Tensor::len).sum()
    }

    pub fn input(&self, name: &str) -> Option<&Port> {
        self.inputs.iter().find(|port| port.name == name)
    }

    /// A copy with other values for some of its weights.
    pub fn with_weights(&self, weights: &[(String, Tensor)]) -> Result<Model> {
        let mut model = self.clone();
        for (name, weight) in weights {
            let old = model.weights.insert(name.clone(), weight.clone());
            let fits = old.is_some_and(|old| (old.dtype(), old.shape()) == (weight.dtype(), weight.shape()));
            ensure!(fits, "it has no weight `{name}` of the shape {:?}", weight.shape());
        }
        Ok(model)
    }

    /// A copy that takes these values as inputs. The nodes that computed them stay, unread.
    pub fn given(&self, values: impl IntoIterator<Item = Port>) -> Model {
        let mut model = self.clone();
        for port in values {
            let results = model.nodes.iter_mut().flat_map(|node| &mut node.output);
            results.filter(|name| **name == port.name).for_each(|name| name.push_str("/replaced"));
            model.inputs.retain(|input| input.name != port.name);
            model.inputs.push(port);
        }
        model
    }

    /// The part of the model that computes the named values, which become its outputs.
    pub fn computing(&self, outputs: impl IntoIterator<Item = impl Into<String>>) -> Model {
        let outputs = outputs.into_iter().map(Port::untyped).collect_vec();
        let mut needed: HashSet<String> = outputs.iter().map(|port| port.name.clone()).collect();
        let mut nodes = Vec::new();
        for node in self.nodes.iter().rev() {
            if node.results().any(|name| needed.contains(name)) {
                needed.extend(node.operands());
                nodes.push(node.clone());
            }
        }
        nodes.reverse();
        let mut weights = self.weights.clone();
        weights.retain(|name, _| needed.contains(name));
        let inputs = self.inputs.iter().filter(|port| needed.contains(&port.name)).cloned().collect();
        Model { nodes, weights, inputs, outputs, opsets: self.opsets.clone(), ..Model::default() }
    }
}

impl Port {
    pub fn new(name: impl Into<String>, dtype: DType, shape: &[usize]) -> Self {
        Self { name: name.into(), dtype: Some(dtype), shape: Some(shape.iter().copied().map(Some).collect()) }
    }

    /// Rows of `f32` with these sizes. The `batch` may be open.
    pub fn rows(name: impl Into<String>, batch: Option<usize>, sizes: &[usize]) -> Self {
        let shape = [batch].into_iter().chain(sizes.iter().copied().map(Some)).collect();
        Self { name: name.into(), dtype: Some(DType::F32), shape: Some(shape) }
    }

    /// The size of the first axis, if that is fixed.
    pub fn batch(&self) -> Option<usize> {
        *self.shape.as_ref()?.first()?
    }

    pub fn untyped(name: impl Into<String>) -> Self {
        Self { name: name.into(), dtype: None, shape: None }
    }
}

impl fmt::Display for Port {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}`", self.name)?;
        if let Some(dtype) = self.dtype {
            write!(f, " {dtype}")?;
        }
        if let Some(shape) = &self.shape {
            write!(f, " [{}]", shape.iter().map(|size| size.map_or("?".into(), |size| size.to_string())).join(", "))?;
        }
        Ok(())
    }
}
