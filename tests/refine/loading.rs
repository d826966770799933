//! ONNX files in their less usual forms, and damaged ones.

use gan_refine::{
    graph::{Graph, Op},
    onnx::{
        Model, NodeProto, Port,
        proto::{
            AttributeProto, FunctionProto, GraphProto, ModelProto, OperatorSetIdProto, StringStringEntryProto,
            TensorProto, attribute_proto::AttributeType, tensor_proto::DataType,
        },
    },
};
use prost::Message;

use crate::{operators::case, support::*};

fn graph_of(file: &mut ModelProto) -> &mut GraphProto {
    file.graph.as_mut().unwrap()
}

fn first_weight(file: &mut ModelProto) -> &mut TensorProto {
    &mut graph_of(file).initializer[0]
}

fn altered(alter: impl FnOnce(&mut ModelProto)) -> Vec<u8> {
    let mut file = perceptron(1, 3, 2).to_proto();
    alter(&mut file);
    file.encode_to_vec()
}

fn outputs(model: &Model) -> ndarray::ArrayD<f32> {
    let inputs = [("x", random(2, &[4, 3]).into())];
    floats(&Graph::import(model, &inputs).unwrap().evaluate(&inputs).unwrap()[0])
}

fn external(location: &str, offset: &str) -> Vec<u8> {
    let entry =
        |(key, value): (&str, &str)| StringStringEntryProto { key: Some(key.into()), value: Some(value.into()) };
    altered(|file| {
        let weight = first_weight(file);
        (weight.raw_data, weight.data_location) = (None, Some(1));
        weight.external_data = [("location", location), ("offset", offset)].map(entry).into();
    })
}

#[test]
fn external_data_is_read_only_from_the_models_folder() {
    let (desk, plain) = (Desk::new(), perceptron(1, 3, 2));
    let data = [&[0; 8], plain.weights["u"].bytes()].concat();
    desk.write("m/w.bin", &data);
    desk.write("secret.bin", &data);
    let load = |location: &str, offset| {
        desk.write("m/g.onnx", external(location, offset));
        Model::load(&desk.path("m/g.onnx")).map_err(|error| error.to_string())
    };
    assert_eq!(load("w.bin", "8").unwrap().weights, plain.weights);
    assert!(load("w.bin", "9").unwrap_err().contains("truncated"));
    assert!(load("gone.bin", "8").unwrap_err().contains("keep both files together"));
    assert!(load("../secret.bin", "8").unwrap_err().contains("outside"));
    assert!(load(desk.path("secret.bin").to_str().unwrap(), "8").unwrap_err().contains("outside"));
    #[cfg(unix)]
    {
        use std::os::unix::fs::symlink;
        symlink(desk.path("secret.bin"), desk.path("m/link.bin")).unwrap();
        assert!(load("link.bin", "8").unwrap_err().contains("outside"));

        // A model hub's cache links both files into one folder of blobs.
        desk.write("blobs/a", external("w.bin", "8"));
        desk.write("blobs/b", &data);
        std::fs::create_dir(desk.path("snapshot")).unwrap();
        symlink("../blobs/a", desk.path("snapshot/g.onnx")).unwrap();
        symlink("../blobs/b", desk.path("snapshot/w.bin")).unwrap();
        assert_eq!(Model::load(&desk.path("snapshot/g.onnx")).unwrap().weights, plain.weights);
    }
}

#[test]
fn damaged_files_name_their_fault() {
    for (bytes, cause) in [
        (altered(|file| first_weight(file).dims = vec![1 << 40, 1 << 40]), "declares the shape"),
        (altered(|file| first_weight(file).dims = vec![-3, -12]), "declares the shape"),
        (altered(|file| graph_of(file).node[0].input[0] = "y".into()), "no earlier node"),
        (altered(|file| file.opset_import[0].version = Some(7)), "opset 7"),
        (Vec::new(), "not a complete ONNX model"),
        (b"PK\x03\x04 a checkpoint".to_vec(), "Export it to ONNX"),
    ] {
        let message = Model::from_bytes(bytes).unwrap_err().to_string();
        assert!(message.contains(cause), "{message}");
    }
    let whole = perceptron(1, 3, 2).to_bytes().unwrap();
    assert!((0..whole.len()).all(|length| Model::from_bytes(whole[..length].to_vec()).is_err()));
}

#[test]
fn half_and_double_precision_are_promoted() {
    let convert = |data_type: DataType, encode: fn(f32) -> Vec<u8>| {
        altered(|file| {
            let values = floats(&perceptron(1, 3, 2).weights["u"]);
            let weight = first_weight(file);
            weight.raw_data = Some(values.iter().flat_map(|&value| encode(value)).collect());
            weight.data_type = Some(data_type.into());
            let nodes = &mut graph_of(file).node;
            nodes[0].input[0] = "cast".into();
            nodes.insert(0, node("Cast", "x", "cast").with("to", data_type as i64));
        })
    };
    let half = convert(DataType::Float16, |value| half::f16::from_f32(value).to_le_bytes().into());
    let double = convert(DataType::Double, |value| f64::from(value).to_le_bytes().into());
    for bytes in [half, double] {
        assert_close(&outputs(&Model::from_bytes(bytes).unwrap()), &outputs(&perceptron(1, 3, 2)), 1e-3, "promoted");
    }
}

#[test]
fn local_functions_are_inlined_but_not_for_ever() {
    let with_function = |body: NodeProto| {
        altered(|file| {
            let call = NodeProto { domain: Some("local".into()), ..node("Activate", "h", "a").with("leak", 0.3) };
            graph_of(file).node[1] = call;
            file.opset_import.push(OperatorSetIdProto { domain: Some("local".into()), version: Some(1) });
            let (name, domain) = (Some("Activate".into()), Some("local".into()));
            file.functions.push(FunctionProto {
                name,
                domain,
                input: vec!["x".into()],
                output: vec!["y".into()],
                node: vec![body],
                ..Default::default()
            });
        })
    };
    let mut body = node("LeakyRelu", "x", "y").with("alpha", 0.0);
    body.attribute[0].ref_attr_name = Some("leak".into());
    let mut expected = perceptron(1, 3, 2);
    expected.nodes[1] = node("LeakyRelu", "h", "a").with("alpha", 0.3);
    assert_eq!(outputs(&Model::from_bytes(with_function(body)).unwrap()), outputs(&expected));

    let recursive = NodeProto { domain: Some("local".into()), ..node("Activate", "x", "y") };
    assert!(Model::from_bytes(with_function(recursive)).unwrap_err().to_string().contains("limit"));
}

/// Both branches read `x` without listing it, and use the same inner name.
fn branching(condition: &str) -> NodeProto {
    let branch = |name: &str, op_type| {
        let nodes = vec![node(op_type, "x", "inner")];
        let mut file = Model { nodes, outputs: vec![Port::untyped("inner")], ..Default::default() }.to_proto();
        let (name, g) = (Some(name.into()), Some(graph_of(&mut file).clone()));
        AttributeProto { name, g, r#type: Some(AttributeType::Graph.into()), ..Default::default() }
    };
    NodeProto {
        attribute: vec![branch("then_branch", "Sin"), branch("else_branch", "Tanh")],
        ..node("If", condition, "y")
    }
}

#[test]
fn an_if_on_shapes_is_folded_and_one_on_values_still_runs() {
    for size in [3, 4] {
        let nodes = [node("Size", "x", "n"), node("Equal", "n three", "c"), branching("c")];
        case(nodes).input("x", &[size]).constant("three", 3i64).check();
    }
    let nodes = [node("ReduceSum", "x", "s").with("keepdims", 0), node("Less", "s zero", "c"), branching("c")];
    let graph = case(nodes).input("x", &[3]).constant("zero", 0.0f32).check_values();
    assert!(graph.nodes().any(|(_, node)| matches!(node.op, Op::Opaque(..))));
}
