//! Style-based generators: NVIDIA's conventions, the spaces that latents move in, and the forms that exports take.

use gan_refine::{
    data::{Npz, Picture},
    gan::{Batching, Hints, Pair, Space},
    graph::Op,
    onnx::{DType, Model, NodeProto},
};
use ndarray::{ArrayD, Axis, s};

use crate::support::*;

fn expected(name: &str) -> ArrayD<f32> {
    read_npz(&fixture("exports/style-opset14/truncated.npz"), name)
}

/// With the generator changed.
fn desk(change: impl FnOnce(&mut Model)) -> Desk {
    let desk = Desk::with_pair(&fixture("exports/style-opset14"));
    let mut generator = Model::load(&desk.path("g.onnx")).unwrap();
    change(&mut generator);
    desk.write("g.onnx", generator.to_bytes().unwrap());
    desk
}

fn describe(model: &mut Model, facts: serde_json::Value) {
    model.metadata.insert("refine".into(), facts.to_string());
}

fn append(model: &mut Model, nodes: Vec<NodeProto>) {
    model.outputs[0].name = nodes.last().unwrap().output[0].clone();
    model.nodes.extend(nodes);
}

fn pixels(desk: &Desk, folder: &str) -> ArrayD<f32> {
    let names = desk.list(folder).into_iter().filter(|name| name.ends_with(".png"));
    let pictures: Vec<_> =
        names.map(|name| Picture::decode(&desk.read(&format!("{folder}/{name}"))).unwrap()).collect();
    let views: Vec<_> = pictures.iter().map(Picture::pixels).collect();
    ndarray::stack(Axis(0), &views).unwrap().mapv(f32::from).into_dyn()
}

/// Rounding may carry a rare value over to the next level.
#[track_caller]
fn assert_same_pixels(actual: &ArrayD<f32>, expected: &ArrayD<f32>) {
    let gaps = (actual - expected).abs();
    assert!(gaps.iter().all(|&gap| gap <= 1.0) && gaps.mean() < Some(0.02), "{gaps}");
}

fn arrays(desk: &Desk, folder: &str) -> Vec<String> {
    Npz::open(&desk.path(&format!("{folder}/latents.npz"))).unwrap().names().split_off(2)
}

#[test]
fn a_truncated_seed_gives_pytorchs_picture_and_styles_in_every_space() {
    let average: Vec<f32> = expected("average").into_iter().collect();
    let desk = desk(|g| describe(g, serde_json::json!({"version": 1, "range": [-1, 1], "w_average": average})));
    for space in ["z", "w", "w+"] {
        desk.succeeds(&format!("PAIR --out {space} --space {space} --trunc 0.5 --seeds 0-2 --steps 0"));
        assert_same_pixels(&pixels(&desk, space), &expected("pixels"));
        let w = read_npz(&desk.path(&format!("{space}/latents.npz")), "w");
        assert_close(&w, &expected("w"), tolerance::ROUNDING, space);
    }
}

#[test]
fn without_a_stated_average_truncation_uses_the_mean_style() {
    let desk = desk(|_| {});
    desk.succeeds("PAIR --out all --seeds 0-1999 --steps 0");
    desk.succeeds("PAIR --out mean --seeds 0 --steps 0 --trunc 0");
    let [all, mean] = ["all", "mean"].map(|name| read_npz(&desk.path(&format!("{name}/latents.npz")), "w"));
    let errors = (mean - all.mean_axis(Axis(0)).unwrap()) / all.std_axis(Axis(0), 1.0);
    assert!(errors.iter().all(|error| error.abs() < 0.2), "{errors}");
}

#[test]
fn the_saved_styles_render_the_result_of_each_space() {
    let desk = desk(|_| {});
    for (space, names, is_shared) in [("z", "z0 z w", true), ("w", "z0 w", true), ("w+", "z0 w", false)] {
        desk.succeeds(&format!("PAIR --out {space} --space {space} --seeds 3-7 --trunc 0.8"));
        let report = desk.json(&format!("{space}/report.json"));
        assert!(report["score"]["after"].as_f64() > report["score"]["before"].as_f64(), "{report}");
        assert_eq!(arrays(&desk, space).join(" "), names);

        let w = read_npz(&desk.path(&format!("{space}/latents.npz")), "w");
        assert_eq!(w.slice(s![.., 0, ..]) == w.slice(s![.., 3, ..]), is_shared);
        desk.write("projected_w.npz", zip_bytes(&[("w.npy".into(), npy_bytes(&w))]));
        for latents in ["projected_w.npz".into(), format!("{space}/latents.npz --trunc 0.8")] {
            desk.succeeds(&format!("PAIR --out again --steps 0 --latents {latents}"));
            assert_same_pixels(&pixels(&desk, "again"), &pixels(&desk, space));
            std::fs::remove_dir_all(desk.path("again")).unwrap();
        }
    }
    desk.fails("PAIR --out refused --latents z/latents.npz", 2, "`--trunc 0.8`");
    desk.succeeds("PAIR --out moved --latents projected_w.npz");
    assert_eq!(
        (arrays(&desk, "moved").join(" ").as_str(), &desk.json("moved/report.json")["space"]),
        ("w0 w", &"w+".into())
    );
    for (options, cause) in [("--trunc 0", "leave it out"), ("--space z", "--space w"), ("--space w", "--space w+")] {
        desk.fails(&format!("PAIR --out refused --latents projected_w.npz {options}"), 2, cause);
    }
    desk.fails("PAIR --out refused --space w --method reject", 2, "--space z");
}

#[test]
fn a_generator_in_two_files_is_the_same_generator() {
    let desk = desk(|_| {});
    desk.succeeds("PAIR --out one --seeds 0-4 --space w");
    desk.succeeds("--gen synthesis.onnx --mapping mapping.onnx --disc d.onnx --out two --seeds 0-4 --space w");
    assert_same_pixels(&pixels(&desk, "two"), &pixels(&desk, "one"));
    desk.fails("--gen synthesis.onnx --disc d.onnx --out none", 2, "--mapping");
    desk.fails("--gen synthesis.onnx --mapping g.onnx --disc d.onnx --out none", 2, "the mapping network makes 192");
}

#[test]
fn only_a_mapping_network_counts_as_one() {
    for entry in std::fs::read_dir(fixture("exports")).unwrap() {
        let folder = entry.unwrap().path();
        let name = folder.file_name().unwrap().to_string_lossy().into_owned();
        if !name.starts_with("conditional") {
            let hints = Hints { space: Some(Space::W), ..Hints::default() };
            let loaded = gan_refine::gan::Generator::load(&folder.join("g.onnx"), &hints);
            assert_eq!(loaded.is_ok(), name.starts_with("style") || name.starts_with("waves"), "{name}");
        }
    }
    crate::command::dcgan().fails("PAIR --out out --trunc 0.7", 2, "need a mapping network");
}

#[test]
fn modulation_leaves_no_weights_that_vary_and_filters_no_padding() {
    for name in
        ["style-opset14", "style-dynamo-opset18", "style-fused-batch1-opset13", "style-fused-dynamo-batch2-opset18"]
    {
        let folder = fixture(&format!("exports/{name}"));
        let pair = Pair::load(&folder.join("g.onnx"), &folder.join("d.onnx"), &Hints::default()).unwrap();
        assert!(!matches!(pair.generator.network.batching, Batching::Repeated(_)), "{name}");
        let graph = pair.generator.network.graph(3).unwrap();
        for (_, node) in graph.nodes().filter(|(_, node)| !node.constant) {
            assert!(node.shape.len() != 5 || node.shape[3..] == [1, 1], "{name}: {node:?}");
            assert!(!matches!(node.op, Op::Conv(_) | Op::ConvTranspose(_)) || graph.node(node.inputs[1]).constant);
        }
        let graph = pair.discriminator.network.graph(3).unwrap();
        assert!(
            graph.nodes().all(|(_, node)| node.constant || !matches!(node.op, Op::Pad(_) | Op::Slice(_))),
            "{name}"
        );
    }
}

#[test]
fn random_noise_is_frozen_alike_for_every_seed_and_reported() {
    let noisy = desk(|g| {
        let noise = node("RandomNormalLike", "y", "noise").with("scale", 0.1);
        append(g, vec![noise, node("Add", "y noise", "noisy")]);
    });
    let log = noisy
        .command("PAIR --out all --seeds 0-8 --steps 0 --range -1,1")
        .assert()
        .success()
        .get_output()
        .stderr
        .clone();
    assert!(String::from_utf8_lossy(&log).contains("random nodes are frozen"));
    assert_eq!(noisy.json("all/report.json")["frozen_noise"], 1);
    noisy.succeeds("PAIR --out one --seeds 7 --steps 0 --range -1,1");
    assert_same_pixels(&pixels(&noisy, "one"), &pixels(&noisy, "all").select(Axis(0), &[7]));
    let plain = desk(|_| {});
    plain.succeeds("PAIR --out all --seeds 0-8 --steps 0 --range -1,1");
    let deviation = (pixels(&noisy, "all") - pixels(&plain, "all")).std(0.0) / 127.5;
    assert!((0.06..0.12).contains(&deviation), "{deviation}");
}

#[test]
fn an_eight_bit_output_is_refined_as_the_floats_behind_it() {
    let (plain, to_bytes) = (desk(|_| {}), i64::from(DType::U8.to_onnx()));
    let bytes = desk(|g| {
        let constants = [("gain", 127.5f32), ("shift", 128.0), ("black", 0.0), ("white", 255.0)];
        g.weights.extend(constants.map(|(name, value)| (name.into(), value.into())));
        let nodes = vec![
            node("Transpose", "y", "last").with("perm", vec![0, 2, 3, 1]),
            node("Mul", "gain last", "scaled"),
            node("Add", "scaled shift", "levels"),
            node("Clip", "levels black white", "clipped"),
            node("Cast", "clipped", "bytes").with("to", to_bytes),
        ];
        g.outputs[0] = gan_refine::onnx::Port { dtype: Some(DType::U8), ..port("y", &[0, 8, 8, 3]) };
        append(g, nodes);
    });
    let (expected, actual) =
        (plain.refine("--step-size 0.05 --steps 2 --range -1,1"), bytes.refine("--step-size 0.05 --steps 2"));
    assert!(expected.z != expected.z0 && expected.median_error(&actual.z) < 0.01);
    assert_same_pixels(&pixels(&bytes, "out"), &pixels(&plain, "out"));
}

#[test]
fn levels_may_be_clipped_as_integers() {
    let bytes = desk(|g| {
        g.weights.extend(
            [("gain", 127.5f32.into()), ("black", 0i32.into()), ("white", 255i32.into())]
                .map(|(name, value)| (name.into(), value)),
        );
        let levels = [node("Mul", "y gain", "scaled"), node("Add", "scaled gain", "levels")];
        let cast = |from, to, dtype: DType| node("Cast", from, to).with("to", i64::from(dtype.to_onnx()));
        let whole = [cast("levels", "whole", DType::I32), node("Clip", "whole black white", "clipped")];
        g.outputs[0].dtype = Some(DType::U8);
        append(g, [&levels[..], &whole, &[cast("clipped", "bytes", DType::U8)]].concat());
    });
    assert!(bytes.succeeds("inspect PAIR").contains("from -1 to 1"));
}

#[test]
fn an_empty_label_and_an_open_truncation_are_filled() {
    let open = desk(|g| {
        g.inputs.extend([port("c", &[0, 1]), port("truncation_psi", &[1])]);
        g.inputs[1].shape = Some(vec![None, Some(0)]);
        g.nodes.iter_mut().for_each(|node| node.rename(&|name| if name == "z" { "both" } else { name }.into()));
        g.nodes.insert(0, node("Concat", "z c", "both").with("axis", 1));
        let scaled = NodeProto::new("Mul", ["y", "truncation_psi"], ["scaled"]);
        append(g, vec![scaled]);
    });
    let plain = desk(|_| {});
    assert!(plain.refine("").median_error(&open.refine("").z) < 0.01);
    open.fails("PAIR --out refused --class 1", 2, "no class label");
}

#[test]
fn metadata_that_cannot_be_followed_is_refused() {
    for (facts, cause) in [
        (serde_json::json!({"version": 2}), "Upgrade"),
        (serde_json::json!({"version": 1, "w": "nothing"}), "cannot be parted"),
        (serde_json::json!({"version": 1, "w_average": [0]}), "must have 6 values"),
        (serde_json::json!({"version": 1, "range": [1, 0]}), "black first"),
        (serde_json::json!({"version": 1, "range": "wide"}), "damaged"),
    ] {
        desk(|g| describe(g, facts)).fails("PAIR --out out", 2, cause);
    }
}

/// Scores each sample by the minibatch standard deviation alone, in StyleGAN's strided groups.
fn deviation_critic(batch: usize, group: i64) -> Model {
    let mean = |from: &str, to: &str, axis: i64| node("ReduceMean", from, to).with("axes", vec![axis]);
    let nodes = vec![
        node("Reshape", "x grouped", "groups"),
        mean("groups", "mean", 0),
        node("Sub", "groups mean", "centred"),
        node("Mul", "centred centred", "squares"),
        mean("squares", "variance", 0),
        node("Add", "variance epsilon", "floored"),
        node("Sqrt", "floored", "deviations"),
        mean("deviations", "deviation", 2),
        node("Tile", "deviation repeats", "each"),
        node("Reshape", "each column", "statistic"),
        node("Concat", "x statistic", "joined").with("axis", 1),
        node("MatMul", "joined w", "y"),
    ];
    let weights = vec![
        ("grouped", vec![group, -1, 20].into()),
        ("epsilon", 1e-8f32.into()),
        ("repeats", vec![group, 1, 1].into()),
        ("column", vec![-1i64, 1].into()),
        ("w", ArrayD::from_shape_fn(vec![21, 1], |at| if at[0] == 20 { 1.0f32 } else { 1e-3 }).into()),
    ];
    model(vec![port("x", &[batch, 20])], nodes, weights, port("y", &[batch, 1]))
}

#[test]
fn minibatch_deviation_is_that_of_training_whatever_the_files_batch() {
    let g = perceptron(1, 8, 20);
    let samples = run(&g, &random(9, &[4096, 8]).into_dimensionality().unwrap());
    for (batch, group, trained_with) in [(0, 4, 4), (4, 4, 4), (8, 8, 8), (32, 32, 32), (1, 1, 4), (0, 1, 4)] {
        let usual = run(&deviation_critic(0, trained_with), &samples).mean().unwrap();
        let desk = Desk::with_models(&g, &deviation_critic(batch, group));
        let (six, one) = (desk.refine("--seeds 0-5"), desk.refine("--seeds 3"));
        assert!(one.z != one.z0 && one.median_error(&six.z.select(Axis(0), &[3])) < 0.01);
        let report = desk.json("out/report.json");
        let score = report["score"]["before"].as_f64().unwrap() as f32;
        assert!((score / usual - 1.0).abs() < 0.12, "batch {batch}, group {group}: {score}, not {usual}");
        // No memory goes to companions.
        let pair = Pair::load(&desk.path("g.onnx"), &desk.path("d.onnx"), &Hints::default()).unwrap();
        assert_eq!(pair.discriminator.network.unit().unwrap().0, 1);
    }
}
