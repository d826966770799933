//! What each method and each source of gradients computes.

use gan_refine::onnx::Model;
use ndarray::{Array2, ArrayView1, Axis, s};

use crate::{
    command::{assert_same, dcgan},
    support::*,
};

/// Perceptrons with latents of 3 and samples of 2, and `real.npy`.
fn toy(scores: usize) -> (Desk, Model, Model, Array2<f32>) {
    let (g, d) = (perceptron(1, 3, 2), perceptron(3, 2, scores));
    let (desk, real) = (Desk::with_models(&g, &d), random(5, &[6, 2]) * 0.5 + 0.3);
    desk.write("real.npy", npy_bytes(&real));
    (desk, g, d, real.into_dimensionality().unwrap())
}

/// The energies as the paper states them, with no logarithms, graphs or derivatives.
fn energy(divergence: &str, f: ArrayView1<f32>, real: &Array2<f32>, others: &Array2<f32>) -> f64 {
    let density =
        |set: &Array2<f32>| (set - &f).mapv(f64::from).pow2().sum_axis(Axis(1)).mapv(|d| (-d).exp()).mean().unwrap();
    let (q, r) = (density(real), density(others));
    match divergence {
        "kl" => r.ln() - q.ln(),
        "rkl" => -q / r,
        "js" => (r.ln() - (q + r).ln()) / 2.0,
        "sh" => -(q / r).sqrt(),
        "logd" => (1.0 + r / q).ln(),
        _ => -q.ln(),
    }
}

#[test]
fn the_papers_updates_for_scalar_and_vector_discriminators() {
    for (scores, batch) in [(1, 8), (1, 3), (4, 8), (4, 3), (40, 8)] {
        let (desk, g, d, real) = toy(scores);
        for divergence in ["kl", "rkl", "js", "sh", "logd", "langevin"] {
            let options = format!("--real real.npy --method paper --divergence {divergence} --batch {batch}");
            let Latents { z0, z } =
                desk.refine(&format!("{options} --group 8 --seeds 0-7 --steps 1 --noise 0 --step-size 0.1"));
            let (f, real) = (|z: &Array2<f32>| run(&d, &run(&g, z)), run(&d, &real));
            let (held, mut slope) = (f(&z0), Array2::zeros(z0.dim()));
            for coordinate in 0..3 {
                let shift =
                    Array2::from_shape_fn(z0.dim(), |(_, column)| if column == coordinate { 1e-2 } else { 0.0 });
                let (ahead, behind) = (f(&(&z0 + &shift)), f(&(&z0 - &shift)));
                for row in 0..8 {
                    let others = held.select(Axis(0), &(0..8).filter(|&other| other != row).collect::<Vec<_>>());
                    let [a, b] = [&ahead, &behind].map(|f| energy(divergence, f.row(row), &real, &others));
                    slope[(row, coordinate)] = ((a - b) / 2e-2) as f32;
                }
            }
            assert_close(&(z0 - z).into_dyn(), &(slope * 0.1).into_dyn(), tolerance::FINITE, &options);
        }
    }
}

#[test]
fn noise_has_the_stated_size() {
    let (desk, ..) = toy(1);
    let [quiet, noisy] = ["0", "0.5"].map(|noise| {
        desk.refine(&format!(
            "--real real.npy --method paper --seeds 0-1999 --steps 1 --step-size 0.08 --noise {noise}"
        ))
        .z
    });
    assert!(((noisy - quiet).std(0.0) / 0.2 - 1.0).abs() < 0.03);
}

#[test]
fn a_short_group_is_filled_up_and_leaves_earlier_groups_alone() {
    let (desk, ..) = toy(1);
    let [full, more] =
        ["0-3", "0-4"].map(|seeds| desk.refine(&format!("--real real.npy --method paper --group 4 --seeds {seeds}")));
    assert_same(&more.z.slice(s![..4, ..]).to_owned(), &full.z, "the first group");
    assert!(more.z.row(4) != more.z0.row(4));
}

#[test]
fn a_uniform_latent_is_numpys_and_stays_in_its_box() {
    let (desk, ..) = toy(1);
    for method in ["", "--real real.npy", "--real real.npy --method paper"] {
        let latents = desk.refine(&format!("{method} --prior uniform --step-size 3 --noise 0.2"));
        assert_eq!(latents.z0[(0, 0)], 0.097_627_01);
        assert_eq!(latents.z.abs().fold(0.0f32, |largest, &value| largest.max(value)), 1.0);
    }
}

#[test]
fn the_lift_raises_low_scores_most_and_stays_near() {
    let (desk, g, d, _) = toy(1);
    let Latents { z0, z } = desk.refine("--seeds 0-499");
    let [before, after] = [&z0, &z].map(|z| run(&d, &run(&g, z)).remove_axis(Axis(1)));
    let middle = before.mean().unwrap();
    let rise = |low: bool| {
        (0..500).filter(|&row| (before[row] < middle) == low).map(|row| after[row] - before[row]).sum::<f32>()
    };
    assert!(rise(true) > rise(false) && rise(false) > 0.0);
    assert!((0.03..0.115).contains(&(z - z0).pow2().mean_axis(Axis(1)).unwrap().sqrt().mean().unwrap()));
}

#[test]
fn scores_that_vary_little_rise_by_their_variance() {
    let (g, mut d) = (perceptron(1, 40, 8), perceptron(3, 8, 1));
    d.weights.insert("v".into(), (random(4, &[12, 1]) * 0.05).into());
    let Latents { z0, z } = Desk::with_models(&g, &d).refine("--seeds 0-499");
    let [before, after] = [&z0, &z].map(|z| run(&d, &run(&g, z)));
    let rise = (after - &before).mean().unwrap() / before.var(1.0);
    assert!(before.std(1.0) < 0.2 && (0.3..1.3).contains(&rise), "{rise}");
}

#[test]
fn a_long_normal_latent_keeps_its_length() {
    let Latents { z0, z } = Desk::with_models(&perceptron(1, 40, 2), &perceptron(3, 2, 1)).refine("--step-size 0.5");
    let lengths = |z: &Array2<f32>| z.pow2().sum_axis(Axis(1)).into_dyn();
    assert!((&z - &z0).std(0.0) > 0.1);
    assert_close(&lengths(&z), &lengths(&z0), tolerance::ROUNDING, "lengths");
}

#[test]
fn all_three_gradient_sources_agree() {
    let desk = dcgan();
    // The samples exceed the second range, so that the default reads them clipped.
    for (batch, range) in [(1, "--range -1,1"), (5, "--range -0.2,0.2")] {
        let ports = desk.succeeds(&format!("grad PAIR --out step.onnx --overwrite --batch {batch} {range}"));
        assert_eq!(ports.contains("clipped_score"), batch == 5);
        for method in ["", "--real real.npy --step-size 0.1", "--real real.npy --method paper --batch 16"] {
            let refine = |source: &str| desk.refine(&format!("{method} {range} --steps 1 --pilot 64 {source}"));
            let built_in = refine("");
            assert_ne!(built_in.z, built_in.z0);
            assert_same(&refine("--grad-graph step.onnx").z, &built_in.z, method);
            assert!(built_in.median_error(&refine("--gradient finite").z) < 0.05, "{method}");
        }
    }
}

#[test]
fn the_default_gains_nothing_from_pixels_that_saving_clips() {
    // The first coordinate brightens pixels that are already beyond white, and the second changes visible ones.
    let weight = Array2::from_shape_fn((2, 64), |(row, pixel)| if pixel / 32 == row { 0.1f32 } else { 0.0 });
    let offset = ndarray::Array1::from_shape_fn(64, |pixel| if pixel < 32 { 3.0f32 } else { 0.0 });
    let g = model(
        vec![port("z", &[0, 2])],
        vec![node("Gemm", "z w b", "y")],
        vec![("w", weight.into()), ("b", offset.into())],
        port("y", &[0, 64]),
    );
    let d = model(
        vec![port("x", &[0, 64])],
        vec![node("MatMul", "x w", "y")],
        vec![("w", Array2::<f32>::ones((64, 1)).into())],
        port("y", &[0, 1]),
    );
    let Latents { z0, z } = Desk::with_models(&g, &d).refine("--image-shape 1,8,8 --range -1,1");
    assert_eq!(z.column(0), z0.column(0));
    assert_ne!(z.column(1), z0.column(1));
}

#[test]
fn a_users_own_gradient_graph_needs_only_a_score_and_its_gradient() {
    let (u, v) = (random(1, &[3, 2]), random(2, &[2, 1]));
    let linear = |inputs, weight: &ndarray::ArrayD<f32>, outputs| {
        model(
            vec![port("x", &[0, inputs])],
            vec![node("MatMul", "x w", "y")],
            vec![("w", weight.clone().into())],
            port("y", &[0, outputs]),
        )
    };
    let desk = Desk::with_models(&linear(3, &u, 2), &linear(2, &v, 1));
    let nodes = vec![
        node("MatMul", "u v", "w"),
        node("MatMul", "z w", "score"),
        node("Transpose", "w", "row"),
        node("Shape", "z", "shape"),
        node("Expand", "row shape", "gradient"),
    ];
    let mut own =
        model(vec![port("z", &[0, 3])], nodes, vec![("u", u.into()), ("v", v.into())], port("score", &[0, 1]));
    own.outputs.push(port("gradient", &[0, 3]));
    desk.write("own.onnx", own.to_bytes().unwrap());
    desk.write("real.npy", npy_bytes(&random(3, &[9, 2])));
    for method in ["", "--real real.npy --method paper --steps 2"] {
        assert_same(&desk.refine(&format!("{method} --grad-graph own.onnx")).z, &desk.refine(method).z, method);
    }
    desk.fails("PAIR --out x --real real.npy --step-size 0.1 --grad-graph own.onnx", 2, "the output `features`");
    desk.fails("PAIR --out x --grad-graph g.onnx", 2, "the input `z`");
    let mut downhill = own.clone();
    downhill.nodes.splice(4.., [node("Neg", "row", "minus"), node("Expand", "minus shape", "gradient")]);
    desk.write("downhill.onnx", downhill.to_bytes().unwrap());
    desk.fails("PAIR --out x --grad-graph downhill.onnx", 2, "check its sign");
    own.weights.insert("v".into(), random(4, &[2, 1]).into());
    desk.write("other.onnx", own.to_bytes().unwrap());
    desk.fails("PAIR --out x --grad-graph other.onnx", 2, "not that of this generator");
}

#[test]
fn finite_differences_serve_where_there_is_no_rule() {
    let unknown = gan_refine::onnx::NodeProto { name: Some("bend".into()), ..node("Atan", "y", "bent") };
    let rounded =
        vec![node("Mul", "y k", "scaled"), node("Round", "scaled", "whole"), node("Div", "whole k", "rounded")];
    for (nodes, cause) in [(vec![unknown], "node `bend` (Atan)"), (rounded, "round or quantise")] {
        let mut g = followed_by(perceptron(1, 3, 2), nodes, &[0, 2]);
        g.weights.insert("k".into(), 200.0f32.into());
        let desk = Desk::with_models(&g, &perceptron(3, 2, 1));
        desk.fails("PAIR --out out", 2, cause);
        desk.fails("PAIR --out out", 2, "--gradient finite");
        assert!(!desk.path("out").exists());
        desk.refine("--gradient finite");
        let score = &desk.json("out/report.json")["score"];
        assert!(score["after"].as_f64().unwrap() > score["before"].as_f64().unwrap() + 0.03, "{score}");
    }
}

#[test]
fn a_seed_that_turns_nan_keeps_its_original() {
    // The root has no value once a latent is pushed below -6.
    let mut g = model(
        vec![port("x", &[0, 1])],
        vec![node("Add", "x six", "s"), node("Sqrt", "s", "y")],
        vec![],
        port("y", &[0, 1]),
    );
    g.weights.insert("six".into(), 6.0f32.into());
    let desk = Desk::with_models(&g, &perceptron(3, 1, 1));
    let latents = desk.refine("--noise 20 --steps 1");
    let failed: Vec<usize> = serde_json::from_value(desk.json("out/report.json")["failed_seeds"].clone()).unwrap();
    assert!((1..40).contains(&failed.len()));
    assert_eq!(latents.z.select(Axis(0), &failed), latents.z0.select(Axis(0), &failed));
    assert!(read_npy(&desk.path("out/samples.npy")).iter().all(|value| value.is_finite()));
}

#[test]
fn without_real_samples_patches_are_lifted_and_other_vectors_left_alone() {
    let latents = toy(4).0.refine("");
    assert_eq!(latents.z, latents.z0);
    let patches = Desk::with_pair(&fixture("exports/assorted-opset14")).refine("");
    assert_ne!(patches.z, patches.z0);
}
