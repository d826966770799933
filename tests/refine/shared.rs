//! Trained pairs and real data, which are not in the repository. `cargo test -- --ignored` runs these, and they fail
//! without the folder that `REFINE_TEST_DATA` names (by default `../shared`).

use std::{env, fs, path::PathBuf};

use gan_refine::{
    data::{Picture, SampleSet},
    gan::matrix,
};
use ndarray::{ArrayD, Axis};

use crate::support::*;

const IMAGE_PAIRS: [(&str, &str); 3] =
    [("cifar10-sngan", "cifar10-train.zip"), ("fashion-dcgan", "fashion-train.npz"), ("mnist-mlp", "mnist-train.npz")];

pub fn data(name: &str) -> PathBuf {
    let default = PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("../shared");
    let path = env::var_os("REFINE_TEST_DATA").map_or(default, PathBuf::from).join(name);
    assert!(path.exists(), "{} is missing; set REFINE_TEST_DATA", path.display());
    path
}

fn desk(pair: &str, real: &str) -> Desk {
    let desk = Desk::with_pair(&data(&format!("pairs/{pair}")));
    desk.write(real, fs::read(data(&format!("data/{real}"))).unwrap());
    desk
}

/// With `first64/`, the first 64 real images.
fn desk_with_few(pair: &str, real: &str) -> Desk {
    let desk = desk(pair, real);
    let set = SampleSet::open(&desk.path(real)).unwrap();
    for index in 0..64 {
        let mut png = Vec::new();
        set.picture(index, None).unwrap().write_png(&mut png).unwrap();
        desk.write(&format!("first64/{index:02}.png"), png);
    }
    desk
}

#[test]
#[ignore = "needs the test data"]
fn every_pair_is_understood_and_refined() {
    let formats = [
        "32x32 RGB images, channels first, from -1",
        "28x28 grey images, channels first, from -1",
        "from 0 to 1",
        "vectors of 2",
    ];
    for ((pair, real), format) in
        IMAGE_PAIRS.into_iter().chain([("25gaussians-wgangp", "25gaussians.npy")]).zip(formats)
    {
        let desk = desk(pair, real);
        assert!(desk.succeeds("inspect PAIR").contains(format), "{pair}");
        for options in [String::new(), format!("--real {real}")] {
            let latents = desk.refine(&options);
            assert_eq!(latents.z.nrows(), 64);
            let report = desk.json("out/report.json");
            assert_eq!(report["failed_seeds"], serde_json::json!([]));
            assert_eq!(report["method"], if options.is_empty() { "lift" } else { "morph" }, "{pair}");
        }
    }
}

/// Under the independent judge, the first pair needs long steps on its features, and the second short ones with its score.
#[test]
#[ignore = "needs the test data"]
fn calibration_suits_each_pair() {
    for ((pair, real), (first, with_score)) in IMAGE_PAIRS.into_iter().zip([(0.2..0.31, false), (0.04..0.11, true)]) {
        let desk = desk(pair, real);
        desk.refine(&format!("--real {real} --seeds 0"));
        let report = desk.json("out/report.json");
        assert!(first.contains(&report["step_sizes"][0].as_f64().unwrap()), "{pair}: {report}");
        assert_eq!(report["stages"][0]["score_weight"].as_f64() > Some(0.0), with_score, "{pair}");
    }
}

#[test]
#[ignore = "needs the test data"]
fn the_bare_command_finds_the_prior_and_all_25_gaussians() {
    let desk = desk("25gaussians-wgangp", "25gaussians.npy");
    desk.refine("--real 25gaussians.npy --seeds 0-1999");
    assert_eq!(desk.json("out/report.json")["prior"], "uniform");
    let points = read_npy(&desk.path("out/samples.npy")) * 2.828;
    let good = points.outer_iter().filter_map(|point| {
        let mode = point.mapv(|value| (value / 2.0).round().clamp(-2.0, 2.0));
        ((&point - &mode * 2.0).pow2().sum().sqrt() < 0.2).then(|| (mode[0] as i32, mode[1] as i32))
    });
    let good: Vec<_> = good.collect();
    assert!(good.len() > 1860, "{}", good.len());
    assert_eq!(good.into_iter().collect::<std::collections::HashSet<_>>().len(), 25);
}

#[test]
#[ignore = "needs the test data"]
fn the_mnist_pair_refuses_the_range_of_its_tanh_and_other_data() {
    let desk = desk("mnist-mlp", "mnist-train.npz");
    desk.fails("PAIR --out out --real mnist-train.npz --range -1,1", 2, "only if they run over 0,1");
    desk.write("fashion.npz", fs::read(data("data/fashion-train.npz")).unwrap());
    desk.fails("PAIR --out out --real fashion.npz", 2, "unlike the generated ones");
}

/// `fixtures/record_peer.py` recorded the peer's results.
#[test]
#[ignore = "needs the test data"]
fn the_papers_method_and_dgflow_give_the_pytorch_peers_latents_and_pixels() {
    for (pair, real) in IMAGE_PAIRS {
        let (desk, recorded) =
            (desk_with_few(pair, real), |name: &str| read_npz(&fixture("peer.npz"), &format!("{pair}.{name}")));
        for divergence in ["kl", "rkl", "js", "sh", "langevin", "dgflow"] {
            let method = match divergence {
                "dgflow" => "dgflow --step-size 0.01".into(),
                _ => format!("paper --real first64 --divergence {divergence}"),
            };
            let Latents { z0, z } = desk.refine(&format!("--method {method} --noise 0 --steps 3"));
            let expected = matrix(&recorded(divergence).into()).unwrap();
            let kept = |z: ndarray::Array2<f32>| z.slice_move(ndarray::s![.., ..expected.ncols()]);
            let error = Latents { z0: kept(z0), z: kept(z) }.median_error(&expected);
            assert!(error < 0.01, "{pair}, {divergence}: {error}");
        }
        desk.refine("--steps 0");
        for (seed, expected) in recorded("pixels").axis_iter(Axis(0)).enumerate() {
            let pixels: ArrayD<f32> = Picture::decode(&desk.read(&format!("out/seed{seed:04}.png")))
                .unwrap()
                .pixels()
                .mapv(f32::from)
                .into_dyn();
            assert!((pixels - expected).iter().all(|difference| difference.abs() <= 1.0), "{pair}, seed {seed}");
        }
    }
}

#[test]
#[ignore = "needs the test data"]
fn the_other_gradient_sources_agree_on_trained_pairs() {
    for (pair, real) in IMAGE_PAIRS {
        let desk = desk_with_few(pair, real);
        desk.succeeds("grad PAIR --out step.onnx");
        let refine = |source: &str| desk.refine(&format!("--real first64 --method paper --noise 0 --steps 1 {source}"));
        let built_in = refine("");
        assert!(built_in.median_error(&refine("--grad-graph step.onnx").z) < 1e-4, "{pair}");
        assert!(built_in.median_error(&refine("--gradient finite").z) < 0.05, "{pair}");
    }
}

#[test]
#[ignore = "needs the trained pairs"]
fn a_seed_gets_the_same_bits_alone_and_in_any_batch() {
    let desk = Desk::with_pair(&data("pairs/fashion-dcgan"));
    let real = data("data/fashion-train.npz");
    desk.succeeds(&format!("calibrate PAIR --real {} --out field.npz", real.display()));
    let together = desk.refine("--field field.npz --seeds 0-22").z;
    for options in ["--seeds 0-22 --batch 1", "--seeds 0-22 --batch 5", "--seeds 0-1", "--seeds 0"] {
        let apart = desk.refine(&format!("--field field.npz {options}")).z;
        assert_eq!(apart, together.slice(ndarray::s![..apart.nrows(), ..]), "{options}");
    }
}
