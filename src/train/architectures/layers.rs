//! Writes a new network as a plain ONNX model with an open batch and named weights.

use crate::{
    data::RandomState,
    onnx::{Model, NodeProto, Port, Tensor},
};

const OPSET: i64 = 17;

pub(super) struct Layers {
    model: Model,
    random: RandomState,
}

/// A value, with its channels or units.
#[derive(Clone)]
pub(super) struct Value {
    pub name: String,
    pub width: usize,
}

pub(super) fn ints(values: &[usize]) -> Vec<i64> {
    values.iter().map(|&value| value as i64).collect()
}

impl Layers {
    pub fn new(input: &str, sizes: &[usize], random: RandomState) -> (Self, Value) {
        let model = Model {
            inputs: vec![Port::rows(input, None, sizes)],
            opsets: [(String::new(), OPSET)].into(),
            ..Model::default()
        };
        (Self { model, random }, Value { name: input.into(), width: sizes[0] })
    }

    /// The last value becomes the output.
    pub fn finish(mut self, output: &str, sizes: &[usize]) -> Model {
        self.model.nodes.last_mut().into_iter().for_each(|node| node.output = vec![output.into()]);
        Model { outputs: vec![Port::rows(output, None, sizes)], ..self.model }
    }

    /// Adds a node that reads `x` and then some named constants. `attributes` completes it.
    pub fn node(
        &mut self,
        op_type: &str,
        x: &Value,
        constants: Vec<(&str, Tensor)>,
        attributes: impl FnOnce(NodeProto) -> NodeProto,
    ) -> Value {
        let name = format!("{}{}", op_type.to_lowercase(), self.model.nodes.len());
        let mut node = NodeProto::new(op_type, [&x.name], [&name]);
        for (part, value) in constants {
            // An input with no name is left out.
            node.input.push(if part.is_empty() { String::new() } else { format!("{name}.{part}") });
            self.model.weights.extend((!part.is_empty()).then(|| (format!("{name}.{part}"), value)));
        }
        self.model.nodes.push(attributes(node));
        Value { name, width: x.width }
    }

    pub fn plain(&mut self, op_type: &str, x: &Value) -> Value {
        self.node(op_type, x, Vec::new(), |node| node)
    }

    pub fn add(&mut self, a: &Value, b: &Value) -> Value {
        self.node("Add", a, Vec::new(), |node| NodeProto { input: vec![a.name.clone(), b.name.clone()], ..node })
    }

    pub fn reshape(&mut self, x: &Value, sizes: &[usize]) -> Value {
        let shape = [vec![-1], ints(sizes)].concat();
        Value { width: sizes[0], ..self.node("Reshape", x, vec![("shape", shape.into())], |node| node) }
    }

    pub fn leaky(&mut self, x: &Value, slope: f32) -> Value {
        self.node("LeakyRelu", x, Vec::new(), |node| node.with("alpha", slope))
    }

    /// A weight whose spectral norm is about 1, and a bias. `inputs` is the number of terms in each sum.
    fn parameters(&mut self, shape: &[usize], inputs: usize, outputs: usize) -> Vec<(&'static str, Tensor)> {
        let weight = self.random.normals(shape) / ((inputs as f32).sqrt() + (outputs as f32).sqrt());
        let bias = self.random.normals(&[outputs]) * (0.3 / (inputs as f32).sqrt());
        vec![("weight", weight.into()), ("bias", bias.into())]
    }

    pub fn dense(&mut self, x: &Value, width: usize) -> Value {
        let parameters = self.parameters(&[width, x.width], x.width, width);
        Value { width, ..self.node("Gemm", x, parameters, |node| node.with("transB", 1)) }
    }

    /// A kernel of 4 halves the picture, and others keep its size.
    pub fn conv(&mut self, x: &Value, width: usize, kernel: usize) -> Value {
        let parameters = self.parameters(&[width, x.width, kernel, kernel], x.width * kernel * kernel, width);
        Value { width, ..self.node("Conv", x, parameters, |node| sliding(node, kernel)) }
    }

    /// Doubles the picture.
    pub fn deconv(&mut self, x: &Value, width: usize) -> Value {
        let parameters = self.parameters(&[x.width, width, 4, 4], x.width * 16, width);
        Value { width, ..self.node("ConvTranspose", x, parameters, |node| sliding(node, 4)) }
    }

    /// Batch norm, and then Relu.
    pub fn normalise(&mut self, x: &Value) -> Value {
        let parts = [("weight", 1.0f32), ("bias", 0.0), ("running_mean", 0.0), ("running_var", 1.0)];
        let normal = self.node(
            "BatchNormalization",
            x,
            parts.map(|(part, value)| (part, vec![value; x.width].into())).into(),
            |node| node,
        );
        self.plain("Relu", &normal)
    }

    pub fn upsample(&mut self, x: &Value) -> Value {
        let constants = vec![("", 0.0f32.into()), ("scales", vec![1.0f32, 1.0, 2.0, 2.0].into())];
        self.node("Resize", x, constants, |node| node)
    }

    pub fn downsample(&mut self, x: &Value) -> Value {
        self.node("AveragePool", x, Vec::new(), |node| {
            node.with("kernel_shape", ints(&[2; 2])).with("strides", ints(&[2; 2]))
        })
    }
}

fn sliding(node: NodeProto, kernel: usize) -> NodeProto {
    (node.with("kernel_shape", ints(&[kernel; 2])))
        .with("strides", ints(&[if kernel == 4 { 2 } else { 1 }; 2]))
        .with("pads", ints(&[(kernel - 1) / 2; 4]))
}
