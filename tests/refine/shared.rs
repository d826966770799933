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
            assert_eq!(desk.json("out/report.json")["failed_seeds"], serde_json::json!([]));
        }
    }
}

/// The full distance suits the first pair, and raises the FID of the second.
#[test]
#[ignore = "needs the test data"]
fn the_distance_suits_each_pair() {
    for ((pair, real), expected) in IMAGE_PAIRS.into_iter().zip([0.29..0.31, 0.01..0.11]) {
        let desk = desk(pair, real);
        desk.refine(&format!("--real {real} --seeds 0"));
        let first = desk.json("out/report.json")["step_sizes"][0].as_f64().unwrap_or_default();
        assert!(expected.contains(&first), "{pair}: {first}");
    }
}

/// `fixtures/record_peer.py` recorded the peer's results.
#[test]
#[ignore = "needs the test data"]
fn the_papers_method_gives_the_pytorch_peers_latents_and_pixels() {
    for (pair, real) in IMAGE_PAIRS {
        let (desk, recorded) =
            (desk_with_few(pair, real), |name: &str| read_npz(&fixture("peer.npz"), &format!("{pair}.{name}")));
        for divergence in ["kl", "rkl", "js", "sh", "langevin"] {
            let Latents { z0, z } =
                desk.refine(&format!("--real first64 --method paper --noise 0 --steps 3 --divergence {divergence}"));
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
