//! Generators that are fed from files and move inner tensors, energy models, and the toy experiment.

use gan_refine::onnx::Model;
use ndarray::{Array2, ArrayD, Axis, s};

use crate::support::{
    Desk, assert_close, model, node, npy_bytes, perceptron, port, random, read_npy, read_npz, tolerance,
};

/// `y = tanh(source e) d + (z m + domain) + source / 4`, through `content` and `style`. A batch of 0 is open.
fn translator(batch: usize) -> Model {
    let nodes = vec![
        node("MatMul", "source e", "h"),
        node("Tanh", "h", "content"),
        node("MatMul", "z m", "mapped"),
        node("Add", "mapped domain", "style"),
        node("MatMul", "content d", "decoded"),
        node("Mul", "source quarter", "skipped"),
        node("Sum", "decoded style skipped", "y"),
    ];
    let weights = [("e", random(1, &[2, 3])), ("m", random(2, &[4, 2]) * 0.3), ("d", random(3, &[3, 2]) * 0.3)];
    let weights = weights.map(|(name, value)| (name, value.into())).into_iter().chain([("quarter", 0.25f32.into())]);
    let inputs = vec![port("source", &[batch, 2]), port("z", &[batch, 4]), port("domain", &[batch, 2])];
    model(inputs, nodes, weights.collect(), port("y", &[batch, 2]))
}

fn desk(batch: usize) -> Desk {
    let desk = Desk::with_models(&translator(batch), &perceptron(3, 2, 1));
    desk.write("sources.npy", npy_bytes(&random(4, &[5, 2])));
    desk.write("real.npy", npy_bytes(&(random(5, &[1000, 2]) * 0.3 + 1.5)));
    desk
}

fn matrix(values: ArrayD<f32>) -> Array2<f32> {
    values.into_dimensionality().unwrap()
}

#[test]
fn the_chosen_tensors_move_and_the_source_is_held() {
    for batch in [0, 1] {
        let (desk, line) = (desk(batch), "PAIR --class 1 --feed source=sources.npy --move style,content --seeds 3-202");
        desk.succeeds(&format!("{line} --out still --steps 0"));
        desk.succeeds(&format!("{line} --out moved --real real.npy"));
        desk.succeeds("inspect PAIR --class 1 --feed source=sources.npy --move style");
        let (sources, z) = (matrix(random(4, &[5, 2])), read_npz(&desk.path("still/latents.npz"), "z0"));
        let sources = sources.select(Axis(0), &Vec::from_iter((3..203).map(|seed| seed % 5)));
        let domain = Array2::from_shape_fn((200, 2), |(_, column)| column as f32);
        let feeds = [("source", sources.clone().into()), ("z", z.into()), ("domain", domain.into())];
        let plain = crate::support::floats(&gan_refine::runtime::evaluate(&translator(0), &feeds).unwrap()[0]);
        assert_close(&read_npy(&desk.path("still/samples.npy")), &plain, tolerance::ROUNDING, "unrefined");

        let [before, after] =
            ["still", "moved"].map(|name| matrix(read_npz(&desk.path(&format!("{name}/latents.npz")), "moved")));
        assert!((&after - &before).abs().mean_axis(Axis(0)).unwrap().iter().all(|&change| change > 1e-3));
        let decoded =
            after.slice(s![.., 2..]).dot(&matrix(random(3, &[3, 2]) * 0.3)) + after.slice(s![.., ..2]) + sources / 4.0;
        let samples = read_npy(&desk.path("moved/samples.npy"));
        assert_close(&samples, &decoded.into_dyn(), tolerance::ROUNDING, "refined");
        assert!((samples - 1.5).pow2().sum() < 0.8 * (plain - 1.5).pow2().sum());
        assert_eq!(desk.json("moved/report.json")["moved"], serde_json::json!([["style", 2], ["content", 3]]));
    }
}

#[test]
fn a_second_feed_slips_against_the_first() {
    let desk = desk(0);
    desk.write("z.npy", npy_bytes(&random(6, &[5, 4])));
    desk.succeeds(
        "PAIR --class 0 --feed source=sources.npy --feed z=z.npy --move style --seeds 0-9 --steps 0 --out out",
    );
    let styles = matrix(random(6, &[5, 4])).dot(&matrix(random(2, &[4, 2]) * 0.3)) + ndarray::arr1(&[1.0, 0.0]);
    let expected = styles.select(Axis(0), &[0, 1, 2, 3, 4, 1, 2, 3, 4, 0]).into_dyn();
    assert_close(&read_npz(&desk.path("out/latents.npz"), "moved"), &expected, tolerance::ROUNDING, "styles");
}

#[test]
fn moving_a_held_input_is_another_job() {
    let (desk, job) = (desk(0), "PAIR --class 0 --feed source=sources.npy --steps 0 --out out --move z");
    desk.succeeds(job);
    desk.fails(&format!("{job},source"), 2, "holds a run with other");
}

#[test]
fn a_mask_stays_with_its_source() {
    let mut masked = translator(0);
    masked.nodes.iter_mut().for_each(|node| node.rename(&|name| if name == "z" { "mask" } else { name }.into()));
    masked.inputs[1].name = "mask".into();
    let desk = desk(0);
    desk.write("g.onnx", masked.to_bytes().unwrap());
    desk.write("m.npy", npy_bytes(&random(6, &[5, 4])));
    desk.succeeds(
        "PAIR --class 0 --feed source=sources.npy --feed mask=m.npy --move style --seeds 1,6 --steps 0 --out out",
    );
    let styles = matrix(read_npz(&desk.path("out/latents.npz"), "moved"));
    assert_eq!(styles.row(0), styles.row(1));
    desk.fails("train --real real.npy --recipe energy --feed start=m.npy --out energy", 2, "--feed");
}

#[test]
fn wrong_names_are_explained() {
    let desk = desk(0);
    for (options, cause) in [
        ("", "--feed"),
        ("--feed src=sources.npy", "it has `source` f32 [?, 2], `z`"),
        ("--feed source=sources.npy --move stlye", "`stlye` is neither"),
        ("--feed source=sources.npy --move mapped,style", "only through the others"),
        ("--feed z=sources.npy", "--feed z: "),
        ("--move style", "only one of its inputs"),
        ("--feed source=sources.npy --method reject", "prior's density"),
    ] {
        desk.fails(&format!("PAIR --class 0 --out out {options}"), 2, cause);
    }
    desk.fails("--disc d.onnx --out out", 2, "give the generator with --gen");
    desk.fails("--disc d.onnx --real real.npy --out out", 2, "--range");
}

#[test]
fn an_energy_model_moves_noise_or_given_samples_toward_the_real_ones() {
    let desk = desk(0);
    let corners = Array2::from_shape_fn((1000, 2), |(row, _)| if row % 2 == 0 { 1.0 } else { -1.0 });
    desk.write("real.npy", npy_bytes(&(random(5, &[1000, 2]) * 0.05 + &corners)));
    desk.write("rough.npy", npy_bytes(&(random(6, &[1000, 2]) * 0.3 + &corners)));
    let error = |folder: &str| {
        let samples = matrix(read_npy(&desk.path(&format!("{folder}/samples.npy"))));
        samples.map_axis(Axis(1), |point| (&point - point.sum().signum()).pow2().sum().sqrt()).mean().unwrap()
    };
    for divergence in ["kl", "js"] {
        desk.succeeds(&format!("train --real real.npy --recipe energy --width 16 --steps 150 --rate 0.003 --divergence {divergence} --out {divergence}"));
        assert!(!desk.path(&format!("{divergence}/g.onnx")).exists());
        for start in ["", "--feed start=rough.npy"] {
            let line = format!("--disc {divergence}/d.onnx --real real.npy --seeds 0-299 --overwrite {start}");
            desk.succeeds(&format!("{line} --out before --steps 0"));
            desk.succeeds(&format!("{line} --out after"));
            assert!(
                error("after") < 0.75 * error("before"),
                "{divergence} {start}: {} {}",
                error("before"),
                error("after")
            );
        }
    }
}

#[test]
fn the_toy_experiment_reports_every_model() {
    let desk = Desk::new();
    assert_eq!(desk.succeeds("toy --out out --steps 50").lines().count(), 10);
    let models = desk.json("out/toy.json")["models"].clone();
    assert_eq!(
        (&models[0]["modes"], &models[2]["name"], &models[7]["name"]),
        (&8.into(), &"GAN, morphed".into(), &"Kernel model".into())
    );
    assert_eq!(String::from_utf8(desk.read("out/report.html")).unwrap().matches("class=\"dots\"").count(), 9);
    desk.fails("toy --out out", 2, "already exists");
}

#[test]
fn the_picture_is_the_sample_beside_a_larger_map_of_features() {
    let mut generator = Model::load(&crate::support::fixture("training/g.onnx")).unwrap();
    generator.nodes.push(node("Concat", "active active", "deep").with("axis", 1));
    generator.nodes.push(node("Concat", "deep deep", "content").with("axis", 3));
    generator.outputs.push(port("content", &[0, 6, 4, 8]));
    let generator = gan_refine::gan::Generator::new(&generator, &Default::default()).unwrap();
    assert_eq!(generator.sample_shape, [1, 8, 8]);
}
