//! [`Graph`] to a standard ONNX [`Model`].

use std::collections::HashMap;

use itertools::{Itertools, izip};

use super::{Graph, Id, Native, Node, Op, Opaque, Span, Window, WindowAxis, upgrade::upgraded};
use crate::{
    onnx::{Model, NodeProto, Port, Tensor},
    runtime,
};

/// The opset that is written, unless an opaque node needs a later one. Nothing written changes from here to 23.
pub(super) const OPSET: i64 = 18;

/// Steep enough to make HardSigmoid a step. Unlike Sign or Where, the CPU provider runs it in its blocked layout.
const STEEP: f32 = 1e30;

impl Graph {
    pub fn to_model(&self) -> Model {
        let mut exporter = Exporter {
            graph: self,
            model: Model::default(),
            names: Vec::new(),
            calls: HashMap::new(),
            kernels: HashMap::new(),
        };
        let opaque =
            self.nodes().filter_map(|(_, node)| if let Op::Opaque(call, _) = &node.op { Some(call) } else { None });
        exporter.model.opsets.insert(String::new(), opaque.map(Opaque::opset).fold(OPSET, i64::max));
        for (_, node) in self.nodes() {
            let name = exporter.value(node);
            exporter.names.push(name);
        }
        let Exporter { mut model, names, .. } = exporter;
        for (name, id) in self.outputs() {
            model.nodes.push(NodeProto::new("Identity", [&names[*id]], [name]));
            model.outputs.push(Port::new(name, self.node(*id).dtype, &self.node(*id).shape));
        }
        model
    }
}

struct Exporter<'a> {
    graph: &'a Graph,
    model: Model,
    names: Vec<String>,
    /// The output names of each opaque node written so far.
    calls: HashMap<(&'a Opaque, &'a [Id]), Vec<String>>,
    kernels: HashMap<&'a Native, Vec<String>>,
}

fn onnx(op_type: &str, inputs: impl IntoIterator<Item = impl Into<String>>) -> NodeProto {
    NodeProto::new(op_type, inputs, None::<String>)
}

fn ints<T: TryInto<i64>>(values: impl IntoIterator<Item = T>) -> Vec<i64> {
    values.into_iter().map(|value| value.try_into().unwrap_or(i64::MAX)).collect()
}

impl<'a> Exporter<'a> {
    /// Writes a node and returns the name of its value.
    fn value(&mut self, node: &'a Node) -> String {
        let inputs = node.inputs.iter().map(|&input| self.names[input].clone()).collect_vec();
        let shape_of = |index: usize| &self.graph.node(node.inputs[index]).shape;
        let written = match &node.op {
            Op::Input(name) => {
                self.model.inputs.push(Port::new(name, node.dtype, &node.shape));
                return name.clone();
            }
            Op::Constant(constant) => return self.weight(constant.0.clone()),
            Op::Detach | Op::Named(_) => return inputs.concat(),
            Op::Opaque(opaque, output) => return self.opaque(opaque, node, inputs)[*output].clone(),
            Op::Native(kernel, output) => return self.native(kernel, inputs)[*output].clone(),

            Op::Pointwise(name) => onnx(name, inputs),
            Op::LeakyRelu(slope) if *slope == 0.0 => onnx("Relu", inputs),
            Op::LeakyRelu(slope) => onnx("LeakyRelu", inputs).with("alpha", slope.0),
            Op::Slope(otherwise) => {
                let x = if *otherwise == 0.0 { inputs.concat() } else { self.push(onnx("Relu", inputs)) };
                onnx("HardSigmoid", [x]).with("alpha", STEEP).with("beta", otherwise.0)
            }
            Op::Cast(dtype) => onnx("Cast", inputs).with("to", i64::from(dtype.to_onnx())),

            Op::Reshape(shape) if node.is_empty() => self.listing("Reshape", &inputs[0], shape).with("allowzero", 1),
            Op::Reshape(shape) => self.listing("Reshape", &inputs[0], shape),
            Op::Expand(shape) => self.listing("Expand", &inputs[0], shape),
            Op::Transpose(order) => onnx("Transpose", inputs).with("perm", ints(order.clone())),
            Op::Concat(axis) => onnx("Concat", inputs).with("axis", *axis as i64),
            Op::Slice(spans) => self.slice(&inputs[0], spans),
            Op::Pad(pads) => self.pad(&inputs[0], pads.iter().map(|&(a, b)| (a as isize, b as isize))),
            Op::GatherRows => onnx("Gather", inputs),
            Op::ScatterRows(_) => self.scatter_rows(node, &inputs, shape_of(0)),
            Op::Sum(axes) => self.listing("ReduceSum", &inputs[0], axes),
            Op::Max(axes) => self.listing("ReduceMax", &inputs[0], axes),

            Op::MatMul => onnx("MatMul", inputs),
            Op::Conv(window) => {
                let conv = self.sliding("Conv", inputs, &shape_of(0)[2..], &shape_of(1)[2..], window);
                conv.with("group", window.groups as i64)
            }
            Op::ConvTranspose(window) => {
                return self.conv_transpose(inputs, &shape_of(0)[2..], &shape_of(1)[2..], window);
            }
            Op::MaxPool(kernel, window) => self.sliding("MaxPool", inputs, &shape_of(0)[2..], kernel, window),
            Op::MaxPoolIndices(kernel, window) => {
                let mut pool = self.sliding("MaxPool", inputs, &shape_of(0)[2..], kernel, window);
                pool.output.push(format!("_unused{}", self.model.nodes.len()));
                pool
            }
            Op::Upsample(factors) => {
                let scales = self.weight([1, 1].iter().chain(factors).map(|&f| f as f32).collect_vec());
                onnx("Resize", [&inputs[0], "", &scales])
                    .with("coordinate_transformation_mode", String::from("asymmetric"))
                    .with("nearest_mode", String::from("floor"))
            }
            Op::Downsample(factors) => onnx("AveragePool", inputs)
                .with("kernel_shape", ints(factors.clone()))
                .with("strides", ints(factors.clone())),
        };
        self.push(written)
    }

    fn push(&mut self, mut node: NodeProto) -> String {
        let name = format!("_{}{}", node.op_type(), self.model.nodes.len());
        node.output.push(name.clone());
        node.name = Some(name.clone());
        self.model.nodes.push(node);
        name
    }

    fn weight(&mut self, value: impl Into<Tensor>) -> String {
        let name = format!("_weight{}", self.model.weights.len());
        self.model.weights.insert(name.clone(), value.into());
        name
    }

    /// An operator whose second input is a list of sizes or axes.
    fn listing(&mut self, op_type: &str, x: &str, list: &[usize]) -> NodeProto {
        onnx(op_type, [x, &self.weight(ints(list.iter().copied()))])
    }

    fn slice(&mut self, x: &str, spans: &[Span]) -> NodeProto {
        // A negative end would count from the back, so a span that runs down to 0 needs one far below.
        let end = |span: &Span| match span.last() + span.step.signum() {
            _ if span.count == 0 => span.start as i64,
            end if end < 0 => i64::MIN,
            end => end as i64,
        };
        let starts = self.weight(ints(spans.iter().map(|span| span.start)));
        let ends = self.weight(spans.iter().map(end).collect_vec());
        let axes = self.weight(ints(0..spans.len()));
        let steps = self.weight(ints(spans.iter().map(|span| span.step)));
        onnx("Slice", [x, &starts, &ends, &axes, &steps])
    }

    fn pad(&mut self, x: &str, pads: impl Iterator<Item = (isize, isize)>) -> NodeProto {
        onnx("Pad", [x, &self.weight(pad_list(pads))])
    }

    /// Pads the spatial axes, or crops them where a pad is negative.
    fn adjust_borders(&mut self, x: String, sizes: &[usize], borders: &[(isize, isize)]) -> String {
        let mut x = x;
        if borders.iter().any(|&(before, after)| before > 0 || after > 0) {
            let pads = [(0, 0); 2].iter().chain(borders).map(|&(before, after)| (before.max(0), after.max(0)));
            let pad = self.pad(&x, pads);
            x = self.push(pad);
        }
        if borders.iter().any(|&(before, after)| before < 0 || after < 0) {
            let starts = self.weight(ints(borders.iter().map(|(before, _)| -before.min(&0))));
            let end = |(&size, &(before, after)): (&usize, &(isize, isize))| size as isize + before.max(0) + after;
            let ends = self.weight(ints(sizes.iter().zip(borders).map(end)));
            let axes = self.weight(ints(2..2 + borders.len()));
            x = self.push(onnx("Slice", [x, starts, ends, axes]));
        }
        x
    }

    /// ScatterElements, because the CPU provider's ScatterND adds in parallel and races on repeated indices.
    fn scatter_rows(&mut self, node: &Node, inputs: &[String], updates: &[usize]) -> NodeProto {
        let column = self.listing("Reshape", &inputs[1], &[&updates[..1], &vec![1; updates.len() - 1]].concat());
        let column = self.push(column);
        let indices = self.listing("Expand", &column, updates);
        let zero = self.weight(0.0f32);
        let zeros = self.listing("Expand", &zero, &node.shape);
        onnx("ScatterElements", [self.push(zeros), self.push(indices), inputs[0].clone()])
            .with("reduction", String::from("add"))
    }

    fn sliding(
        &mut self,
        op: &str,
        mut inputs: Vec<String>,
        sizes: &[usize],
        kernel: &[usize],
        w: &Window,
    ) -> NodeProto {
        let needed = izip!(&w.axes, sizes, kernel)
            .map(|(axis, &size, &kernel)| axis.reach(axis.output, kernel) - size as isize - axis.offset)
            .collect_vec();
        // A pool's pad must be smaller than its kernel, so a dilated one may have to round its size up instead.
        let rounds_up = op == "MaxPool" && izip!(&needed, kernel).any(|(&pad, &kernel)| pad >= kernel as isize);
        let borders = izip!(&w.axes, needed, kernel).map(|(axis, least, &kernel)| {
            if rounds_up {
                return (axis.offset, least.min(kernel as isize - 1));
            }
            // Any far pad within one stride gives the same output. Devices are quickest with equal pads.
            (axis.offset, axis.offset.max(0).clamp(least, least + axis.stride as isize - 1))
        });
        let (mut pads, mut excess): (Vec<_>, Vec<_>) =
            borders.map(|(a, b)| ((a.max(0), b.max(0)), (a.min(0), b.min(0)))).unzip();
        // Cropping first could leave nothing to pad.
        for ((pad, excess), &size) in pads.iter_mut().zip(&mut excess).zip(sizes) {
            if size as isize + excess.0 + excess.1 <= 0 {
                *excess = (excess.0 + pad.0, excess.1 + pad.1);
                *pad = (0, 0);
            }
        }
        inputs[0] = self.adjust_borders(inputs[0].clone(), sizes, &excess);
        let node = windowed(onnx(op, inputs), kernel, w).with("pads", pad_list(pads.into_iter()));
        if rounds_up { node.with("ceil_mode", 1) } else { node }
    }

    /// Only equal pads are written, because the CUDA provider hands any others to the CPU.
    fn conv_transpose(&mut self, inputs: Vec<String>, sizes: &[usize], kernel: &[usize], window: &Window) -> String {
        let plan = |(axis, &size, &kernel): (&WindowAxis, &usize, &usize)| {
            let full = axis.reach(size, kernel);
            let (before, after) = (axis.offset, full - axis.offset - axis.output as isize);
            if before >= 0 && (0..axis.stride as isize).contains(&(before - after)) {
                return (before, before - after, axis.output, (0, 0));
            }
            let pad = before.min(after).max(0);
            (pad, 0, (full - 2 * pad) as usize, (pad - before, pad - after))
        };
        let (pads, extra, written, borders): (Vec<_>, Vec<_>, Vec<_>, Vec<_>) =
            izip!(&window.axes, sizes, kernel).map(plan).multiunzip();
        let conv = windowed(onnx("ConvTranspose", inputs), kernel, window)
            .with("group", window.groups as i64)
            .with("pads", ints(pads.repeat(2)))
            .with("output_padding", ints(extra));
        let y = self.push(conv);
        self.adjust_borders(y, &written, &borders)
    }

    fn native(&mut self, kernel: &'a Native, inputs: Vec<String>) -> &[String] {
        let (model, index) = (&mut self.model, self.kernels.len());
        self.kernels.entry(kernel).or_insert_with(|| {
            let name = format!("_{}_{index}", kernel.0.name());
            let results = (0..kernel.0.output_shapes().len()).map(|output| format!("{name}/{output}")).collect_vec();
            let call = runtime::calling(NodeProto { name: Some(name), ..NodeProto::new("", inputs, &results) }, index);
            model.opsets.insert(call.domain().into(), 1);
            model.nodes.push(call);
            results
        })
    }

    fn opaque(&mut self, opaque: &'a Opaque, node: &'a Node, inputs: Vec<String>) -> &[String] {
        let model = &mut self.model;
        self.calls.entry((opaque, &node.inputs)).or_insert_with(|| {
            let mut call = opaque.0.node.clone();
            let outer: HashMap<String, String> = call.operands().into_iter().zip(inputs).collect();
            let prefix = format!("_call{}", model.nodes.len());
            call.rename(&|name| outer.get(name).cloned().unwrap_or_else(|| format!("{prefix}/{name}")));
            call.name = Some(format!("{prefix}/{}", call.name()));
            let (call, gained) = upgraded(call, opaque.opset(), model.opset());
            model.weights.extend(call.input.last().cloned().zip(gained));
            for (domain, &version) in &opaque.0.opsets {
                let written = model.opsets.entry(domain.clone()).or_insert(version);
                *written = version.max(*written);
            }
            let results = call.results().cloned().collect();
            model.nodes.push(call);
            results
        })
    }
}

fn windowed(node: NodeProto, kernel: &[usize], window: &Window) -> NodeProto {
    node.with("kernel_shape", ints(kernel.iter().copied()))
        .with("strides", ints(window.axes.iter().map(|axis| axis.stride)))
        .with("dilations", ints(window.axes.iter().map(|axis| axis.dilation)))
}

/// ONNX lists all the near pads, then all the far ones.
fn pad_list(pads: impl Iterator<Item = (isize, isize)>) -> Vec<i64> {
    let (before, after): (Vec<_>, Vec<_>) = pads.unzip();
    ints(before.into_iter().chain(after))
}
