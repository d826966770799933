//! Files that ask for far more than they hold are refused with status 2, within 2 GB.

#![cfg(unix)]

use gan_refine::onnx::{
    Model, NodeProto, Tensor,
    proto::{AttributeProto, FunctionProto, GraphProto, ModelProto, StringStringEntryProto, TensorProto},
};
use prost::Message;

use crate::{command::dcgan, support::*};

#[track_caller]
fn check(desk: &Desk, line: &str, cause: &str) {
    assert_fails(&mut desk.limited("ulimit -v 2000000", &format!("{line} --threads 2 --out out")), 2, cause);
}

fn altered(alter: impl FnOnce(&mut ModelProto, &mut GraphProto)) -> Vec<u8> {
    let mut file = perceptron(1, 3, 2).to_proto();
    let mut graph = file.graph.take().unwrap();
    alter(&mut file, &mut graph);
    ModelProto { graph: Some(graph), ..file }.encode_to_vec()
}

/// Adds the sum of `big` to the output.
fn summing(nodes: Vec<NodeProto>, weights: Vec<(&str, Tensor)>) -> Vec<u8> {
    let sum = [node("ReduceSum", "big", "sum").with("keepdims", 0), node("Add", "y sum", "out")];
    let mut model: Model = followed_by(perceptron(1, 3, 2), [nodes, sum.into()].concat(), &[0, 2]);
    model.weights.extend(weights.into_iter().map(|(name, weight)| (name.into(), weight)));
    model.to_bytes().unwrap()
}

fn holding(name: &str, node: NodeProto, graph: GraphProto) -> NodeProto {
    NodeProto {
        attribute: vec![AttributeProto { name: Some(name.into()), g: Some(graph), ..Default::default() }],
        ..node
    }
}

fn calling(file: &mut ModelProto, graph: &mut GraphProto, levels: usize, last: NodeProto) {
    let call = |level: usize| NodeProto { domain: Some("local".into()), ..node(&format!("F{level}"), "", "") };
    file.functions.extend((0..levels).map(|level| FunctionProto {
        name: Some(format!("F{level}")),
        domain: Some("local".into()),
        node: vec![if level + 1 < levels { call(level + 1) } else { last.clone() }; 2],
        ..Default::default()
    }));
    graph.node.push(call(0));
}

#[test]
fn models() {
    let desk = Desk::with_models(&perceptron(1, 3, 2), &perceptron(3, 2, 1));
    std::fs::File::create(desk.path("w.bin")).unwrap().set_len(1 << 30).unwrap();
    let external = |number: usize| TensorProto {
        name: Some(format!("w{number}")),
        dims: vec![1 << 28],
        data_type: Some(1),
        data_location: Some(1),
        external_data: vec![StringStringEntryProto { key: Some("location".into()), value: Some("w.bin".into()) }],
        ..Default::default()
    };
    let nested = (0..40).fold(GraphProto::default(), |inner, _| GraphProto {
        node: vec![holding("then_branch", node("If", "c", "r"), inner)],
        ..Default::default()
    });
    let declaring =
        |shape: &[usize]| Model { inputs: vec![port("x", shape)], ..perceptron(1, 3, 2) }.to_bytes().unwrap();
    let (huge, scale) = (vec![1i64 << 20, 1 << 20], vec![1i64 << 18, 1 << 18]);
    let computed =
        vec![node("Shape", "y", "s"), node("Mul", "s scale", "size"), node("ConstantOfShape", "size", "big")];
    let measured = vec![
        node("IsNaN", "y", "no"),
        node("Not", "no", "yes"),
        node("Cast", "yes", "ones").with("to", 7),
        node("ReduceMax", "ones", "row").with("axes", vec![0]).with("keepdims", 0),
        node("Mul", "row scale", "size"),
        node("ConstantOfShape", "size", "big"),
    ];
    let only_alone = vec![
        node("Shape", "y", "s"),
        node("Sub", "two s", "lack"),
        node("Mul", "lack scale", "excess"),
        node("Add", "excess two", "size"),
        node("ConstantOfShape", "size", "big"),
    ];
    let mut wide = followed_by(perceptron(1, 3, 2), vec![node("Tile", "y times", "out")], &[0, 0]);
    wide.weights.insert("times".into(), vec![1i64, 1 << 28].into());
    let mut cropped = followed_by(perceptron(1, 3, 2), vec![node("Pad", "y pads", "out")], &[0, 0]);
    cropped.weights.insert("pads".into(), vec![0i64, 0, 0, -9].into());
    let endless = holding("body", node("Loop", "trips _ y", "big"), GraphProto::default());
    let heavy = node("Relu", "", "").with("ballast", vec![1i64; 1 << 20]);
    for (bytes, cause) in [
        (altered(|_, graph| graph.initializer.extend((0..9).map(external))), "weights, over the limit"),
        (altered(|_, graph| graph.initializer[0].dims = vec![1 << 40]), "weights, over the limit"),
        (altered(|_, graph| graph.node[0].output[0] = "x".into()), "already has a value"),
        (altered(|_, graph| graph.node.extend(nested.node)), "nest deeper"),
        (altered(|file, graph| calling(file, graph, 30, node("Relu", "", ""))), "limit of 100000 nodes"),
        (altered(|file, graph| calling(file, graph, 12, heavy)), "expand beyond"),
        ([altered(|_, _| ()), b"\xca\x01\x00".repeat(10_000_000)].concat(), "names and attributes"),
        (declaring(&[0, 1 << 40]), "elements"),
        (declaring(&[1 << 40, 3]), "batch is fixed above"),
        (declaring(&[4096, 1 << 20]), "batch is fixed above"),
        (summing(vec![node("ConstantOfShape", "size", "big")], vec![("size", huge.into())]), "`big` has the shape"),
        (
            summing(vec![node("Tile", "y times", "big")], vec![("times", vec![1i64 << 15; 2].into())]),
            "`big` has the shape",
        ),
        (cropped.to_bytes().unwrap(), "do not fit"),
        (wide.to_bytes().unwrap(), "`out` has the shape"),
        (summing(computed, vec![("scale", scale.clone().into())]), "`big` has the shape"),
        (summing(only_alone, vec![("two", 2i64.into()), ("scale", (1i64 << 40).into())]), "`big` has the shape"),
        (summing(measured, vec![("scale", scale.into())]), "one of its values takes"),
        (summing(vec![endless], vec![("trips", i64::MAX.into())]), "turns"),
    ] {
        desk.write("bad.onnx", bytes);
        check(&desk, "--gen bad.onnx --disc d.onnx", cause);
    }
}

#[test]
fn a_long_chain_of_nodes_does_not_overflow_a_stack() {
    let name = |index: usize| if index == 0 { "a".into() } else { format!("a{index}") };
    let mut critic = perceptron(3, 2, 1);
    let link = |index: usize| node(["Add", "Mul"][index % 2], &format!("{} gain", name(index)), &name(index + 1));
    critic.nodes[2].input[0] = name(3000);
    critic.nodes.splice(2..2, (0..3000).map(link));
    critic.weights.insert("gain".into(), 0.999f32.into());
    Desk::with_models(&perceptron(1, 3, 2), &critic).succeeds("PAIR --steps 0 --seeds 0 --out out");
}

fn npy(header: &str) -> Vec<u8> {
    [b"\x93NUMPY\x02\x00", &(header.len() as u32).to_le_bytes()[..], header.as_bytes(), &[0; 64]].concat()
}

/// The zip's directory claims this size for its one entry.
fn claiming(name: &str, content: Vec<u8>, size: u32) -> Vec<u8> {
    let mut zip = zip_bytes(&[(name.into(), content)]);
    let directory = zip.windows(4).rposition(|at| at == b"PK\x01\x02").unwrap();
    zip[directory + 24..][..4].copy_from_slice(&size.to_le_bytes());
    zip
}

#[test]
fn data() {
    let desk = dcgan();
    let array =
        |descr: &str, shape: &str| npy(&format!("{{'descr': {descr}, 'fortran_order': False, 'shape': {shape}}}"));
    let nested = "[".repeat(2000) + &"]".repeat(2000);
    for (name, bytes, cause) in [
        ("a.npy", array("'|O'", "(1,)"), "pickled objects are never loaded"),
        ("a.npy", array("'<f4'", "(4294967296, 4294967296, 3)"), "truncated"),
        ("a.npy", array("'<f4'", "(1000000000000, 0)"), "truncated"),
        ("a.npy", array(&nested, "(1,)"), "not numbers"),
        ("a.npy", b"\x93NUMPY\x02\x00\xff\xff\xff\xff{".to_vec(), "over the limit"),
        ("a.npz", zip_bytes(&[("images.npy".into(), array("'|O'", "(1,)"))]), "pickled objects are never loaded"),
        ("a.npz", claiming("images.npy", array("'|u1'", "(9000000, 8, 12, 3)"), 4_000_000_000), "200 times its size"),
        ("a.npz", claiming("images.npy", array("'|u1'", "(90, 8, 12, 3)"), 40_000), "cannot read"),
        ("a.zip", claiming("a.png", vec![0; 1000], 500_000_000), "200 times its size"),
        ("wide/a.ppm", b"P6 1000000 1 255 ".to_vec(), "Scale it down"),
        ("large/a.pgm", b"P5 20000 20000 255 ".to_vec(), "Scale it down"),
    ] {
        desk.write(name, bytes);
        check(&desk, &format!("PAIR --real {}", name.split('/').next().unwrap()), cause);
    }
    check(&desk, "PAIR --seeds /dev/zero", "over the limit of 64 MiB");
}

#[test]
fn a_thin_picture_is_cropped_before_it_is_scaled() {
    use gan_refine::data::{Picture, PictureShape};
    let levels = [vec![0; 30_000], vec![200; 5], vec![0; 30_000]].concat();
    let thin =
        Picture::from_values(&levels, PictureShape { height: 1, width: levels.len(), channels: 1 }, true).unwrap();
    assert!(
        thin.fit(PictureShape { height: 1024, width: 1024, channels: 1 }).pixels().iter().all(|&level| level == 200)
    );
}
