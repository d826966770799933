//! One typed graph with static shapes and a small set of operators.
//!
//! ONNX models of any supported opset are [imported](Graph::import) into it, new computations are written with a
//! [`Builder`], and a [`Program`] runs the result.
//!
//! ```
//! use gan_refine::graph::Builder;
//!
//! let builder = Builder::new();
//! let x = builder.input("x", &[3]);
//! let graph = builder.finish([("norm", (x * x).sum(&[0]).sqrt())]);
//! let norm = graph.evaluate(&[("x", vec![2.0f32, 3.0, 6.0].into())])?;
//! assert_eq!(norm[0].floats()?[0], 7.0);
//! # Ok::<(), gan_refine::Error>(())
//! ```

mod builder;
mod export;
mod fold;
mod import;
mod infer;
mod layers;
pub mod lift;
mod math;
mod memory;
mod op;
mod probe;
mod program;
mod rebuild;
mod shaping;
mod upgrade;

use std::sync::Arc;

use itertools::Itertools;

pub use builder::{Builder, Var};
pub use memory::Memory;
pub use op::{Constant, Native, Op, Opaque, Span, Window, WindowAxis};
pub use program::{Engine, Program, Schedule};
pub use rebuild::Rebuild;

use crate::{
    Result,
    onnx::{DType, Tensor},
    runtime::{self, Kernel},
};

/// The position of a node in its graph. Each node computes one value, so this names the value too.
pub type Id = usize;

#[derive(Clone, Debug)]
pub struct Node {
    pub op: Op,
    pub inputs: Vec<Id>,
    pub shape: Vec<usize>,
    pub dtype: DType,
    /// Whether the value is the same whatever the graph's inputs are.
    pub constant: bool,
    pub origin: Option<Origin>,
}

/// The node of the user's model that a node came from.
#[derive(Clone, Debug)]
pub struct Origin {
    /// For messages.
    pub label: Arc<str>,
    /// Whether it came by differentiation.
    pub is_gradient: bool,
}

/// A finished computation. Nodes come after their inputs, and every node but an input contributes to an output.
#[derive(Clone, Debug)]
pub struct Graph {
    nodes: Vec<Arc<Node>>,
    outputs: Vec<(String, Id)>,
}

impl Graph {
    pub fn node(&self, id: Id) -> &Node {
        &self.nodes[id]
    }

    pub fn nodes(&self) -> impl DoubleEndedIterator<Item = (Id, &Node)> {
        self.nodes.iter().map(Arc::as_ref).enumerate()
    }

    pub fn inputs(&self) -> impl Iterator<Item = (&str, &Node)> {
        self.nodes().filter_map(|(_, node)| match &node.op {
            Op::Input(name) => Some((name.as_str(), node)),
            _ => None,
        })
    }

    pub fn outputs(&self) -> &[(String, Id)] {
        &self.outputs
    }

    /// Runs the graph once on the CPU. A [`Program`] is quicker for repeated runs.
    pub fn evaluate(&self, inputs: &[(&str, Tensor)]) -> Result<Vec<Tensor>> {
        runtime::evaluate_with(&self.to_model(), &self.kernels(), inputs)
    }

    /// In the order in which its model numbers them.
    pub fn kernels(&self) -> Vec<Arc<dyn Kernel>> {
        let all =
            self.nodes().filter_map(|(_, node)| if let Op::Native(kernel, _) = &node.op { Some(kernel) } else { None });
        all.unique().map(|kernel| Arc::clone(&kernel.0)).collect()
    }

    /// The multiply-adds of the matrix products and convolutions in one run.
    pub fn multiply_adds(&self) -> usize {
        let cost = |node: &Node| {
            let operand = |index: usize| &self.node(node.inputs[index]).shape;
            let kernel = || operand(1)[1..].iter().product::<usize>();
            match node.op {
                Op::MatMul => node.len() * operand(0).last().unwrap_or(&1),
                Op::Conv(_) => node.len() * kernel(),
                Op::ConvTranspose(_) => self.node(node.inputs[0]).len() * kernel(),
                _ => 0,
            }
        };
        self.nodes().filter(|(_, node)| !node.constant).map(|(_, node)| cost(node)).sum()
    }
}

impl Node {
    pub fn len(&self) -> usize {
        self.shape.iter().product()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }
}
