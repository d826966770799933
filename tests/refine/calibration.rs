//! What the default chooses, and the field that keeps it.

use std::fs;

use gan_refine::{
    onnx::Model,
    runtime::{Library, evaluate},
};
use ndarray::{Array2, ArrayD, Axis};

use crate::{
    command::{assert_same, dcgan},
    support::*,
};

/// Perceptrons, with the `real.npy` that the generator would make if its prior were off centre.
pub fn shifted(count: usize, shift: f32) -> (Desk, Model, Array2<f32>) {
    let g = perceptron(1, 3, 2);
    let desk = Desk::with_models(&g, &perceptron(3, 2, 1));
    let real = run(&g, &(random(9, &[count, 3]) + shift).into_dimensionality().unwrap());
    desk.write("real.npy", npy_bytes(&real.clone().into_dyn()));
    (desk, g, real)
}

fn gap(g: &Model, z: &Array2<f32>, real: &Array2<f32>) -> f32 {
    (run(g, z).mean_axis(Axis(0)).unwrap() - real.mean_axis(Axis(0)).unwrap()).pow2().sum().sqrt()
}

#[test]
fn morphing_brings_samples_toward_the_real_ones() {
    let (desk, g, real) = shifted(1000, 0.8);
    let Latents { z0, z } = desk.refine("--real real.npy --seeds 0-999");
    assert!(gap(&g, &z, &real) < 0.5 * gap(&g, &z0, &real));
}

#[test]
fn the_default_backs_off_where_moving_does_not_help() {
    let report = |count: usize, shift: f32, options: &str| {
        let (desk, ..) = shifted(count, shift);
        let latents = desk.refine(&format!("--real real.npy {options}"));
        let report = desk.json("out/report.json");
        assert_eq!(latents.z == latents.z0, report["method"] == "none");
        report
    };
    assert_eq!(report(2000, 1.5, "")["method"], "morph");
    // The generator is right already.
    assert!(report(2000, 0.0, "")["reason"].as_str().unwrap().contains("cannot tell"));
    assert_eq!(report(2000, 0.0, "--step-size 0.25")["step_sizes"][0], 0.25);
    assert_eq!(report(10, 1.5, "")["method"], "lift");
}

#[test]
fn a_difference_that_no_latent_can_remove_leaves_samples_unrefined() {
    // The generator's second value is always zero, and the real one's is not.
    let weight = ndarray::array![[1.0f32, 0.0]];
    let g = model(
        vec![port("x", &[0, 1])],
        vec![node("MatMul", "x w", "y")],
        vec![("w", weight.into())],
        port("y", &[0, 2]),
    );
    let nodes = vec![node("Tanh", "x", "a"), node("MatMul", "a v", "y")];
    let d = model(
        vec![port("x", &[0, 2])],
        nodes,
        vec![("v", ndarray::array![[0.0f32], [1.0]].into())],
        port("y", &[0, 1]),
    );
    let desk = Desk::with_models(&g, &d);
    desk.write("real.npy", npy_bytes(&(random(2, &[2000, 2]) + ndarray::array![0.0, 2.0])));
    let latents = desk.refine("--real real.npy");
    assert_eq!(latents.z, latents.z0);
    assert!(desk.json("out/report.json")["reason"].as_str().unwrap().contains("no distance"));
}

#[test]
fn an_earlier_layer_is_taken_where_the_last_is_blind() {
    // The last hidden layer reads only the first value, and the real samples differ only in the second.
    let eye = Array2::<f32>::eye(2);
    let g = model(
        vec![port("x", &[0, 2])],
        vec![node("MatMul", "x w", "y")],
        vec![("w", eye.clone().into())],
        port("y", &[0, 2]),
    );
    let nodes = vec![
        node("MatMul", "x u", "h"),
        node("Tanh", "h", "a"),
        node("MatMul", "a v", "i"),
        node("Tanh", "i", "b"),
        node("MatMul", "b w", "y"),
    ];
    let weights = vec![
        ("u", (eye * 0.3).into()),
        ("v", ndarray::array![[1.0f32], [0.0]].into()),
        ("w", ndarray::array![[2.0f32]].into()),
    ];
    let desk = Desk::with_models(&g, &model(vec![port("x", &[0, 2])], nodes, weights, port("y", &[0, 1])));
    desk.write("real.npy", npy_bytes(&(random(2, &[2000, 2]) + ndarray::array![0.0, 1.0])));
    let Latents { z0, z } = desk.refine("--real real.npy --seeds 0-499");
    assert_eq!(desk.json("out/report.json")["stages"][0]["layer"], 1);
    assert!((z - z0).column(1).mean().unwrap() > 0.5);
}

#[test]
fn a_last_layer_that_has_collapsed_onto_the_score_is_passed_over() {
    let g = perceptron(1, 40, 8);
    let real = run(&g, &(random(9, &[600, 40]) + 0.5).into_dimensionality().unwrap());
    let layer_for = |middle: Array2<f32>| {
        let mut d = perceptron(3, 8, 1);
        d.nodes.splice(2.., [node("MatMul", "a m", "i"), node("Tanh", "i", "b"), node("MatMul", "b v", "y")]);
        d.weights.insert("m".into(), middle.into());
        let desk = Desk::with_models(&g, &d);
        desk.write("real.npy", npy_bytes(&real.clone().into_dyn()));
        desk.refine("--real real.npy --seeds 0 --step-size 0.1 --no-diagnosis");
        desk.json("out/report.json")["stages"][0]["layer"].clone()
    };
    // Both keep all that the layer before knows, but the second stretches one direction far beyond the others.
    assert_eq!(layer_for(Array2::eye(12) * 0.3), 0);
    assert_eq!(layer_for(Array2::eye(12) * 0.03 + 0.1), 1);
}

#[test]
fn a_saved_field_gives_the_same_latents_without_the_real_samples() {
    let (desk, ..) = shifted(600, 0.8);
    for options in ["", "--real real.npy --prior uniform --no-diagnosis", "--real real.npy --pilot 64"] {
        desk.succeeds(&format!("calibrate PAIR --out field.npz --overwrite {options}"));
        let calibrated = desk.refine(options);
        assert_ne!(calibrated.z, calibrated.z0);
        assert_eq!(desk.refine("--field field.npz").z, calibrated.z, "{options}");
    }
    desk.fails("PAIR --out x --field field.npz --prior uniform", 2, "another prior or pixel range");
    desk.fails("PAIR --out x --field field.npz --real real.npy", 2, "leave out --real");
    desk.fails("PAIR --out x --real field.npz", 2, "with --field");
    desk.fails("PAIR --out x --field field.npz --method dgflow", 2, "--method morph");
    desk.fails("PAIR --out x --field out/latents.npz", 2, "not a field");
    desk.write("d.onnx", perceptron(7, 2, 1).to_bytes().unwrap());
    desk.fails("PAIR --out x --field field.npz", 2, "other models");
}

#[test]
fn high_effort_adds_stages_under_a_refitted_discriminator() {
    // Wide enough to be trained.
    let mut d = perceptron(3, 2, 1);
    d.weights
        .extend([("u".into(), (random(3, &[2, 80]) * 0.7).into()), ("v".into(), (random(4, &[80, 1]) * 0.1).into())]);
    let (desk, g, real) = shifted(1000, 1.5);
    desk.write("d.onnx", d.to_bytes().unwrap());
    let options = "--real real.npy --seeds 0-999 --steps 2 --pilot 128";
    let [normal, high] = ["normal", "high"].map(|effort| desk.refine(&format!("{options} --effort {effort}")).z);
    assert!(desk.json("out/report.json")["stages"].as_array().unwrap().len() > 1);
    assert!(gap(&g, &high, &real) < 0.7 * gap(&g, &normal, &real));
    desk.succeeds("calibrate PAIR --real real.npy --steps 2 --pilot 128 --effort high --out field.npz");
    assert_eq!(desk.refine("--field field.npz --seeds 0-999").z, high);
}

#[test]
fn the_cache_follows_the_content_of_the_inputs() {
    let (desk, ..) = shifted(600, 0.8);
    let refine = |options: &str| {
        let mut command = desk.command(&format!("PAIR --out out --overwrite {options}"));
        command.env_remove("REFINE_NO_CACHE").env("REFINE_CACHE_DIR", desk.path("cache"));
        let output = command.env("ORT_DYLIB_PATH", &Library::get().unwrap().path).assert().success();
        let was_cached = String::from_utf8_lossy(&output.get_output().stderr).contains("from the cache");
        (was_cached, read_npz(&desk.path("out/latents.npz"), "z"))
    };
    let (was_cached, first) = refine("--real real.npy");
    assert!(!was_cached);
    fs::copy(desk.path("real.npy"), desk.path("renamed.npy")).unwrap();
    assert_eq!(refine("--real renamed.npy --threads 1"), (true, first.clone()));
    for other in ["--real real.npy --steps 2", "--real real.npy --pilot 64", "--real real.npy --no-cache", ""] {
        assert!(!refine(other).0, "{other}");
    }
    desk.list("cache/fields").iter().for_each(|name| desk.write(&format!("cache/fields/{name}"), "damaged"));
    assert_eq!(refine("--real real.npy"), (false, first));

    desk.write("real.npy", npy_bytes(&(read_npy(&desk.path("real.npy")) + 0.1)));
    assert!(!refine("--real real.npy").0);
    desk.write("g.onnx", perceptron(11, 3, 2).to_bytes().unwrap());
    assert!(!refine("--real real.npy").0);
}

#[test]
fn a_conditional_pair_morphs_toward_its_own_class() {
    // The label moves the sample by 4, and real samples of the two classes lie 1 to either side of that.
    let mut g = model(
        vec![port("z", &[0, 2]), port("label", &[0, 2])],
        vec![node("MatMul", "label w", "offset"), node("Add", "z offset", "y")],
        vec![],
        port("y", &[0, 2]),
    );
    g.weights.insert("w".into(), ndarray::array![[0.0f32, 0.0], [0.0, 4.0]].into());
    let mut d = perceptron(3, 2, 1);
    d.weights.insert("u".into(), (random(3, &[2, 12]) * 0.2).into());
    let desk = Desk::with_models(&g, &d);
    let labels = ArrayD::from_shape_fn(vec![2000], |at| at[0] as i64 % 2);
    let centres = ArrayD::from_shape_fn(vec![2000, 2], |at| [[-1.0, 0.0], [1.0, 4.0]][at[0] % 2][at[1]]);
    let samples = random(1, &[2000, 2]) + centres;
    desk.write(
        "real.npz",
        zip_bytes(&[("samples.npy".into(), npy_bytes(&samples)), ("labels.npy".into(), npy_bytes(&labels))]),
    );
    for (class, side) in [(0, -1.0), (1, 1.0)] {
        let Latents { z0, z } = desk.refine(&format!("--real real.npz --class {class} --seeds 0-499"));
        let moved = (z - z0).mean_axis(Axis(0)).unwrap();
        assert!(side * moved[0] > 0.5 && moved[1].abs() < 0.3, "class {class}: {moved}");
    }
}

#[test]
fn patch_and_multi_output_discriminators_morph() {
    let (desk, g, real) = shifted(1000, 0.8);
    let mut with_classes = perceptron(3, 2, 1);
    with_classes.nodes.push(node("MatMul", "a c", "classes"));
    with_classes.weights.insert("c".into(), random(5, &[12, 4]).into());
    with_classes.outputs.insert(0, port("classes", &[0, 4]));
    for d in [perceptron(3, 2, 4), with_classes] {
        desk.write("d.onnx", d.to_bytes().unwrap());
        let Latents { z0, z } = desk.refine("--real real.npy --seeds 0-499");
        assert!(gap(&g, &z, &real) < 0.5 * gap(&g, &z0, &real));
    }

    let desk = Desk::with_pair(&fixture("exports/assorted-opset14"));
    desk.write("shifted.npy", npy_bytes(&(random(1, &[300, 6]) + 3.0)));
    desk.succeeds("PAIR --latents shifted.npy --steps 0 --out real");
    let Latents { z0, z } = desk.refine("--real real --pilot 128 --no-diagnosis");
    assert_eq!(desk.json("out/report.json")["method"], "morph");
    assert!((z - z0).mean().unwrap() > 0.0);
}

#[test]
fn a_statistic_over_the_batch_does_not_tie_seeds_together() {
    // The deviation over the batch joins each sample's hidden values, as in StyleGAN.
    let mut d = perceptron(3, 2, 1);
    d.nodes.splice(
        2..,
        [
            node("ReduceMean", "a", "mean").with("axes", vec![0]),
            node("Sub", "a mean", "centred"),
            node("ReduceL2", "centred", "norm").with("axes", vec![0]),
            node("Shape", "a", "shape"),
            node("Expand", "norm shape", "spread"),
            node("Concat", "a spread", "joined").with("axis", 1),
            node("MatMul", "joined w", "i"),
            node("Tanh", "i", "b"),
            node("MatMul", "b v", "y"),
        ],
    );
    d.weights.insert("w".into(), (random(6, &[24, 12]) * 0.2).into());
    d.inputs = vec![port("x", &[4, 2])];
    let desk = Desk::with_models(&perceptron(1, 3, 2), &d);
    let (all, alone) = (desk.refine("--seeds 0-10"), desk.refine("--seeds 6"));
    assert_ne!(alone.z, alone.z0);
    assert_same(&alone.z, &all.z.select(Axis(0), &[6]), "seed 6");
    // The statistic has a value like those of training, and not the zero of a batch of one.
    let samples = run(&perceptron(1, 3, 2), &all.z0.select(Axis(0), &[6, 1, 2, 3]));
    let score_among =
        |rows: &[usize]| floats(&evaluate(&d, &[("x", samples.select(Axis(0), rows).into())]).unwrap()[0])[[0, 0]];
    let score = desk.json("out/report.json")["score"]["before"].as_f64().unwrap() as f32;
    assert!((score - score_among(&[0, 1, 2, 3])).abs() < (score - score_among(&[0; 4])).abs());
}

#[test]
fn the_report_shows_paths_scores_and_planes() {
    let page = |desk: &Desk| String::from_utf8(desk.read("out/report.html")).unwrap();
    let desk = dcgan();
    desk.refine("--real real.npy --step-size 0.1 --steps 3 --seeds 0-9");
    // Ten pairs, and six paths of four stops.
    assert_eq!(page(&desk).matches("<img").count(), 20 + 24);
    for set in ["real", "original", "refined"] {
        assert!(page(&desk).contains(&format!("<path class=\"{set}\" d=\"M0 1000")), "{set}");
    }
    let (desk, ..) = shifted(300, 0.8);
    desk.refine("--real real.npy --seeds 0-49999 --steps 1");
    assert_eq!(page(&desk).matches("h0").count(), 300 + 2 * 2048);
    assert!(page(&desk).len() < 100_000 && !page(&desk).contains("http"));
}

#[test]
#[cfg(target_arch = "x86_64")]
fn steps_are_rounded_only_as_far_as_the_model_tolerates() {
    let precision = |offset: f32| {
        // The first layer's result shares its levels with a value that is `offset` times as large, and is never read.
        let mut g = perceptron(1, 20_000, 8);
        g.nodes.splice(2.., [node("Concat", "a big", "c").with("axis", 1), node("MatMul", "c v", "y")]);
        g.nodes.splice(2..2, [node("MatMul", "x zero", "z"), node("Add", "z k", "big")]);
        let padded = ndarray::concatenate![Axis(0), random(2, &[12, 8]), ArrayD::zeros(vec![1, 8])];
        g.weights.extend([
            ("v".into(), padded.into()),
            ("zero".into(), ArrayD::<f32>::zeros(vec![20_000, 1]).into()),
            ("k".into(), offset.into()),
        ]);
        let desk = Desk::with_models(&g, &perceptron(3, 8, 1));
        desk.refine("--step-size 0.1 --pilot 32 --seeds 0");
        desk.json("out/report.json")["precision"].clone()
    };
    assert_eq!([precision(1.0), precision(1e6)], ["low", "full"]);
}

#[test]
fn the_lift_holds_back_where_it_would_cost_variety() {
    // The score falls or rises with each pixel's distance from grey, so lifting it flattens or sharpens the pictures.
    let distance = |sign: f32| {
        let g = followed_by(perceptron(1, 40, 64), vec![node("Reshape", "y s", "p")], &[0, 1, 8, 8]);
        let g =
            Model { weights: g.weights.into_iter().chain([("s".into(), vec![-1i64, 1, 8, 8].into())]).collect(), ..g };
        let nodes = vec![node("Flatten", "x", "f"), node("Mul", "f f", "a"), node("MatMul", "a v", "y")];
        let weights = vec![("v", Array2::from_elem((64, 1), sign * 0.3).into())];
        let desk = Desk::with_models(&g, &model(vec![port("x", &[0, 1, 8, 8])], nodes, weights, port("y", &[0, 1])));
        desk.refine("--range=-3,3");
        desk.json("out/report.json")["distance"].as_f64().unwrap()
    };
    assert!(distance(-1.0) < 0.1 * distance(1.0), "{} against {}", distance(-1.0), distance(1.0));
}
