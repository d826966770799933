//! What can be checked of the GPU's path on a CPU. `benches/gpu.py` does the rest.

use std::{collections::HashMap, fs};

use gan_refine::{
    autodiff::gradient,
    flow::export_gradient,
    gan::{Hints, Pair, PixelRange},
    graph::{Builder, Graph},
    onnx::{Model, Tensor},
    rewrite,
    runtime::{Device, Library, Precision, Session, SessionOptions},
};

use crate::support::*;

/// Panics at a node that the CUDA provider would leave to the CPU.
pub fn lint(graph: &Graph, what: &str) {
    let listed = fs::read_to_string(fixture("cuda-operators.txt")).unwrap();
    let types: HashMap<_, Vec<_>> = (listed.lines().filter_map(|line| line.split_once(' ')))
        .map(|(name, types)| (name, types.split(' ').collect()))
        .collect();
    let model = graph.to_model();
    assert_eq!((model.opset(), model.opsets.len()), (18, 1), "{what}");
    let data = |node: &gan_refine::onnx::NodeProto| node.input[usize::from(node.is("Where"))].clone();
    let mut names: Vec<_> = model.nodes.iter().map(data).collect();
    names.sort();
    names.dedup();
    let zeros: Vec<_> = graph.inputs().map(|(name, input)| (name, Tensor::zeros(input.dtype, &input.shape))).collect();
    let mut probe = model.clone();
    probe.outputs = names.iter().map(gan_refine::onnx::Port::untyped).collect();
    let values: HashMap<_, _> = names.iter().zip(gan_refine::runtime::evaluate(&probe, &zeros).unwrap()).collect();
    for node in &model.nodes {
        let dtype = values[&data(node)].dtype().to_string().replace("f32", "float").replace('i', "int");
        assert!(
            types.get(node.op_type()).is_some_and(|types| types.contains(&&*dtype)),
            "{what}: {} of {dtype}",
            node.op_type()
        );
        if node.is("ConvTranspose") {
            let pads: Vec<i64> = node.get("pads").unwrap();
            assert_eq!(pads[..pads.len() / 2], pads[pads.len() / 2..], "{what}");
        }
    }
}

#[test]
fn passes_through_every_export_stay_on_the_gpu() {
    for folder in fs::read_dir(fixture("exports")).unwrap().map(|entry| entry.unwrap().path()) {
        let hints = Hints {
            class: folder.to_string_lossy().contains("conditional").then_some(2),
            range: Some(PixelRange(-1.0, 1.0)),
            ..Hints::default()
        };
        let pair = Pair::load(&folder.join("g.onnx"), &folder.join("d.onnx"), &hints).unwrap();
        let graph = imported(&export_gradient(&pair, 4).unwrap());
        for device in [Device::Cuda, Device::Tensorrt] {
            lint(&rewrite::for_device(&graph, device, Precision::Half).unwrap(), &folder.to_string_lossy());
        }
    }
}

fn imported(model: &Model) -> Graph {
    let zeros = |port: &gan_refine::onnx::Port| {
        Tensor::zeros(port.dtype.unwrap(), &port.shape.iter().flatten().flatten().copied().collect::<Vec<_>>())
    };
    Graph::import(model, &model.inputs.iter().map(|port| (port.name.as_str(), zeros(port))).collect::<Vec<_>>())
        .unwrap()
}

#[test]
#[should_panic = "Sinh"]
fn the_lint_finds_an_operator_that_the_provider_lacks() {
    let mut model = model(vec![port("x", &[2, 3])], vec![node("Sinh", "x", "y")], vec![], port("y", &[2, 3]));
    model.opsets.insert(String::new(), 18);
    lint(&imported(&model), "sinh");
}

#[test]
fn slopes_for_tensorrt_keep_their_values_and_fit_sixteen_bits() {
    let builder = Builder::new();
    let x = builder.input("x", &[50]);
    let plain = builder.finish([("slope", gradient(x.leaky_relu(0.2).square() + x.relu(), x).unwrap())]);
    let fitted = rewrite::for_device(&plain, Device::Tensorrt, Precision::Half).unwrap();
    assert!(fitted.to_model().nodes.iter().all(|node| !node.is("HardSigmoid")));
    let inputs = [("x", random(1, &[50]).into())];
    assert_eq!(fitted.evaluate(&inputs).unwrap(), plain.evaluate(&inputs).unwrap());
}

#[test]
fn fixed_buffers_follow_their_inputs_and_results_stay_as_returned() {
    Library::get().unwrap();
    let builder = Builder::new();
    let (x, k) = (builder.input("x", &[2]), builder.input("k", &[]));
    builder.input("unused", &[3]);
    let model = builder.finish([("product", x * k), ("sum", x + k)]).to_model().to_bytes().unwrap();
    let options = SessionOptions { is_bound: true, threads: 1, ..SessionOptions::default() };
    let mut session = Session::new(&model, &[], options).unwrap();
    let cases = [(1.0f32, 2.0f32), (1.0, 3.0), (5.0, 3.0), (1.0, 2.0)];
    let results = cases.map(|(x, k)| {
        session.run(&[("k", k.into()), ("x", vec![x; 2].into()), ("unused", vec![0.0f32; 3].into())]).unwrap()
    });
    assert_eq!(results, cases.map(|(x, k)| vec![Tensor::from(vec![x * k; 2]), vec![x + k; 2].into()]));
}
