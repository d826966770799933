//! `refine train` through the command line.

use std::{fs, process::Stdio, thread, time::Duration};

use gan_refine::{
    gan::{Hints, Pair},
    onnx::{Model, proto},
    train::Checkpoint,
};
use itertools::Itertools;
use ndarray::{Array2, ArrayD};
use prost::Message;

use crate::support::{Desk, fixture, npy_bytes, perceptron, random, read_npy, run};

const GAN: &str = "train PAIR --real real.npy --recipe gan --batch 8";

/// The small convolutional pair, with pictures.
fn pictures() -> Desk {
    let desk = Desk::with_pair(&fixture("training"));
    desk.write("real.npy", npy_bytes(&random(1, &[200, 8, 8]).mapv(|value| (128.0 + 50.0 * value) as u8)));
    desk
}

/// Two clusters in the plane.
fn clusters() -> ArrayD<f32> {
    random(2, &[1000, 2]) * 0.1 + Array2::from_shape_fn((1000, 2), |(row, _)| if row % 2 == 0 { 1.0 } else { -1.0 })
}

fn share_near_clusters(points: &ArrayD<f32>) -> [f32; 2] {
    let near =
        |centre: f32| points.rows().into_iter().filter(|point| point.iter().all(|x| (x - centre).abs() < 0.4)).count();
    [1.0, -1.0].map(|centre| near(centre) as f32 / points.shape()[0] as f32)
}

fn load(desk: &Desk, name: &str) -> Model {
    Model::load(&desk.path(name)).unwrap()
}

fn changed(desk: &Desk, name: &str) -> Vec<String> {
    let (before, after) = (load(desk, name).weights, load(desk, &format!("out/{name}")).weights);
    before.into_iter().filter(|(name, weight)| after[name] != *weight).map(|(name, _)| name).collect()
}

#[test]
fn the_papers_model_learns_two_clusters_from_scratch() {
    let desk = Desk::new();
    desk.write("real.npy", npy_bytes(&clusters()));
    desk.succeeds(
        "train --real real.npy --out new --recipe paper --width 16 --rate 0.0005 --steps 3000 --prior uniform",
    );
    desk.succeeds("--gen new/g.onnx --disc new/d.onnx --steps 0 --seeds 0-499 --out samples");
    let shares = share_near_clusters(&read_npy(&desk.path("samples/samples.npy")));
    assert!(shares.iter().all(|&share| share > 0.35), "{shares:?}");
    assert_eq!(desk.json("samples/report.json")["prior"], "uniform");
    assert_eq!(String::from_utf8(desk.read("new/report.html")).unwrap().matches("class=\"dots\"").count(), 5);
}

#[test]
fn built_in_networks_fit_any_picture() {
    for (architecture, shape) in [("cnn", [3, 15, 22]), ("resnet", [1, 18, 16]), ("mlp", [1, 8, 8])] {
        let (desk, sizes) = (pictures(), shape.iter().join(","));
        let options =
            format!("--architecture {architecture} --image-shape {sizes} --width 4 --batch 4 --steps 2 --checks 1");
        desk.succeeds(&format!("train --real real.npy --out out --recipe gan --loss hinge {options}"));
        let pair = Pair::load(&desk.path("out/g.onnx"), &desk.path("out/d.onnx"), &Hints::default()).unwrap();
        assert_eq!((pair.generator.sample_shape, pair.discriminator.layer_sizes[0]), (shape.into(), 16));
        assert_eq!(desk.list("out/samples"), ["step000002.png"]);
    }
}

#[test]
fn a_kernel_keeps_the_logit_and_gains_a_head_that_morph_finds() {
    let desk = Desk::with_models(&perceptron(1, 2, 2), &perceptron(3, 2, 1));
    desk.write("real.npy", npy_bytes(&clusters()));
    desk.write("out/g.onnx", "mine");
    desk.fails("train --gen g.onnx --real real.npy --out out", 2, "with --disc");
    desk.succeeds(
        "train PAIR --real real.npy --out out --overwrite --steps 600 --rate 0.01 --checks 2 --no-diagnosis --kernel-outputs 16",
    );
    let (report, tuned) = (desk.json("out/training.json"), load(&desk, "out/d.onnx"));
    assert_eq!((&report["training_samples"], &report["held_out_samples"]), (&900.into(), &100.into()));
    assert!(report["kept_step"].as_u64() > Some(0) && desk.read("out/g.onnx") == b"mine");
    assert_eq!(tuned.outputs.iter().map(ToString::to_string).collect_vec(), ["`y` f32 [?, 1]", "`kernel` f32 [?, 16]"]);
    let metadata: serde_json::Value = serde_json::from_str(&tuned.metadata["refine"]).unwrap();
    assert_eq!((&metadata["kernel"], &metadata["flight"]["steps"]), (&"kernel".into(), &10.into()));
    let scores = run(&tuned, &ndarray::arr2(&[[1.0, 1.0], [0.0, 0.0]]));
    assert!(scores[(0, 0)] > scores[(1, 0)], "{scores}");
    assert!(Pair::new(&perceptron(1, 2, 2), &tuned, &Hints::default()).unwrap().discriminator.has_head());
}

#[test]
fn the_original_is_kept_where_training_does_no_better() {
    let desk = Desk::with_models(&perceptron(1, 2, 2), &perceptron(3, 2, 1));
    // The generator's own samples, so that there is nothing to gain.
    desk.write(
        "real.npy",
        npy_bytes(&run(&perceptron(1, 2, 2), &random(5, &[1000, 2]).into_dimensionality().unwrap()).into_dyn()),
    );
    assert!(desk.succeeds("train PAIR --real real.npy --out out --steps 20 --checks 1").contains("is the original"));
    assert_eq!(load(&desk, "out/d.onnx").fingerprint(), load(&desk, "d.onnx").fingerprint());
}

#[test]
fn a_killed_run_resumes_to_the_same_bits() {
    let (desk, line) =
        (pictures(), format!("{GAN} --morph-steps 1 --lifetime 3 --divergence js --steps 400 --checks 40"));
    desk.succeeds(&format!("{line} --out whole"));
    let steps =
        || Checkpoint::open(&desk.path("parts/checkpoint.npz")).map_or(0, |checkpoint| checkpoint.journal.steps);
    for least in [10, 130] {
        let mut child = desk.process(&format!("{line} --out parts")).stderr(Stdio::null()).spawn().unwrap();
        while steps() < least && child.try_wait().unwrap().is_none() {
            thread::sleep(Duration::from_millis(2));
        }
        child.kill().and_then(|()| child.wait()).unwrap();
    }
    assert!((130..400).contains(&steps()));
    let log = desk.command(&format!("{line} --out parts --overwrite")).assert().success().get_output().stderr.clone();
    assert!(String::from_utf8(log).unwrap().contains("going on from step"));
    for name in ["g.onnx", "d.onnx", "samples/step000400.png"] {
        assert_eq!(desk.read(&format!("whole/{name}")), desk.read(&format!("parts/{name}")), "{name}");
    }
    let losses = |folder: &str| {
        let log = String::from_utf8(desk.read(&format!("{folder}/log.jsonl"))).unwrap();
        log.lines().map(|line| serde_json::from_str::<serde_json::Value>(line).unwrap()["losses"].clone()).collect_vec()
    };
    assert_eq!((losses("whole"), desk.list("whole")), (losses("parts"), desk.list("parts")));
}

#[test]
fn a_folder_is_continued_only_by_its_own_job() {
    let desk = pictures();
    desk.succeeds(&format!("{GAN} --out out --steps 4"));
    let before = desk.read("out/d.onnx");
    desk.fails(&format!("{GAN} --out out --steps 4 --loss hinge"), 2, "a run with loss = \"non-saturating\"");
    desk.fails(&format!("{GAN} --out out --steps 4 --prior uniform --no-diagnosis"), 2, "other models");
    for out in [".", "real.npy"] {
        desk.fails(&format!("{GAN} --out {out} --overwrite"), 2, "replace the input");
    }
    desk.succeeds(&format!("{GAN} --out out --steps 4"));
    assert_eq!(desk.read("out/d.onnx"), before);
    desk.succeeds(&format!("{GAN} --out out --steps 6"));
    desk.succeeds(&format!("{GAN} --out anew --steps 6 --threads 1"));
    assert_eq!(desk.read("out/g.onnx"), desk.read("anew/g.onnx"));

    desk.write("real.npy", npy_bytes(&ArrayD::<u8>::from_elem(vec![200, 8, 8], 9)));
    desk.fails(&format!("{GAN} --out out --no-diagnosis"), 2, "other real samples");
    fs::remove_file(desk.path("out/checkpoint.npz")).unwrap();
    desk.fails(&format!("{GAN} --out out --no-diagnosis"), 2, "already exists");
    desk.succeeds(&format!("{GAN} --out out --no-diagnosis --steps 1 --overwrite"));
    assert_eq!(desk.list("out/samples"), ["step000001.png"]);
}

#[test]
fn a_loss_that_diverges_keeps_the_last_good_state() {
    let (desk, line) =
        (pictures(), format!("{GAN} --out out --loss chi2 --spectral-norm false --steps 50 --checks 50"));
    desk.fails(&format!("{line} --rate 1e6"), 2, "The folder keeps step 0");
    assert!(changed(&desk, "d.onnx").is_empty() && changed(&desk, "g.onnx").is_empty());
    assert!(desk.json("out/training.json")["diverged_at"].as_u64() > Some(0));
    desk.succeeds(&format!("{line} --rate 0.001"));
    assert!(desk.json("out/training.json")["diverged_at"].is_null());
}

#[test]
fn settings_come_from_a_file_and_flags_come_first() {
    let desk = pictures();
    desk.write("run.toml", "\u{feff}# mine\r\nRecipe = 'GAN'\r\nsteps = 9\r\nbatch_norm = 'neither'\r\nalpha = 2\r\nonly = 'g/*, d/*bias'\r\n");
    desk.succeeds("train PAIR --real real.npy --out out --config run.toml --steps 3 --freeze g/dense,d/second*");
    let report = desk.json("out/training.json");
    assert_eq!((&report["steps"], &report["settings"]["alpha"]), (&3.into(), &2.0.into()));
    assert_eq!(
        (changed(&desk, "d.onnx"), changed(&desk, "g.onnx").join(" ")),
        (vec!["first_bias".into()], "bias gain shift up".into())
    );

    desk.write("typo.toml", "step = 9");
    for (options, cause) in [
        ("--config typo.toml", "unknown field `step`"),
        ("--only d/frist", "matches none of the tensors d/first,"),
        ("--recipe paper --loss hinge", "--loss and --kde-weight belong to"),
        ("--recipe gan --divergence js", "need --morph-steps"),
        ("--recipe energy", "leave out --gen"),
        ("--batch 190", "too few samples: 200"),
        ("--rate -1", "above zero"),
        ("--width 8", "describe new networks"),
    ] {
        desk.fails(&format!("train PAIR --real real.npy --out bad {options}"), 2, cause);
        assert!(!desk.path("bad").exists());
    }
}

#[test]
fn models_keep_the_inputs_and_outputs_that_they_declared() {
    let desk = pictures();
    let decode = |name: &str| proto::ModelProto::decode(&desk.read(name)[..]).unwrap();
    let mut half = decode("d.onnx");
    let graph = half.graph.as_mut().unwrap();
    for port in graph.input.iter_mut().chain(&mut graph.output) {
        let Some(proto::type_proto::Value::TensorType(tensor)) = &mut port.r#type.as_mut().unwrap().value else {
            panic!()
        };
        tensor.elem_type = Some(proto::tensor_proto::DataType::Float16.into());
    }
    desk.write("d.onnx", half.encode_to_vec());
    desk.succeeds(&format!("{GAN} --out out --steps 1"));
    for name in ["g.onnx", "d.onnx"] {
        let [before, after] = [name, &format!("out/{name}")].map(|name| decode(name).graph.unwrap());
        assert_eq!((before.input, before.output), (after.input, after.output));
    }
    gan_refine::runtime::Session::new(&desk.read("out/d.onnx"), &[], Default::default()).unwrap();
}
