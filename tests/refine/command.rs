//! The main job through the binary: its outputs, and what must not change them.

use std::fs;

use gan_refine::data::{Picture, RandomState};
use ndarray::{Array2, s};

use crate::support::*;

/// A small DCGAN with images of 12 by 8, and `real.npy`.
pub fn dcgan() -> Desk {
    let desk = Desk::with_pair(&fixture("exports/dcgan-opset11"));
    desk.write("real.npy", npy_bytes(&random(1, &[200, 8, 12, 3]).mapv(|value| (128.0 + 40.0 * value) as u8)));
    desk
}

#[track_caller]
pub fn assert_same(actual: &Array2<f32>, expected: &Array2<f32>, what: &str) {
    assert_close(&actual.clone().into_dyn(), &expected.clone().into_dyn(), tolerance::ROUNDING, what);
}

#[test]
fn the_folder_holds_one_image_a_seed_and_no_other() {
    let desk = dcgan();
    let latents = desk.refine("--seeds 85,0-1,12345");
    let expected =
        ["latents.npz", "report.html", "report.json", "seed0000.png", "seed0001.png", "seed0085.png", "seed12345.png"];
    assert_eq!(desk.list("out"), expected);
    assert_eq!(read_npz(&desk.path("out/latents.npz"), "seeds").as_slice().unwrap(), [85.0, 0.0, 1.0, 12345.0]);
    assert_eq!(read_npz(&desk.path("out/latents.npz"), "z").shape(), [4, 6, 1, 1]);
    assert_eq!(latents.z0.row(0).to_vec(), RandomState::new(85).normals(&[6]).into_iter().collect::<Vec<_>>());

    let report = desk.json("out/report.json");
    assert_eq!((&report["version"], &report["count"], &report["method"]), (&1.into(), &4.into(), &"lift".into()));
    assert!(report["score"]["after"].as_f64() > report["score"]["before"].as_f64());
}

#[test]
fn zero_steps_give_pytorchs_pixels_in_either_layout() {
    for (name, channels_first) in [("dcgan-opset11", true), ("assorted-opset14", false)] {
        let desk = Desk::with_pair(&fixture(&format!("exports/{name}")));
        let latents = desk.refine("--latents expected.npz --steps 0 --range -1,1");
        assert_eq!(latents.z, latents.z0);
        let picture = Picture::decode(&desk.read("out/seed0003.png")).unwrap();
        let pixels = if channels_first { picture.pixels().permuted_axes([2, 0, 1]) } else { picture.pixels() };
        let samples = read_npz(&desk.path("expected.npz"), "sample");
        assert_eq!(pixels.len(), samples.shape()[1]);
        for (&level, value) in pixels.iter().zip(samples.slice(s![3, ..])) {
            assert!((f32::from(level) - (value + 1.0) * 127.5).abs() < 0.51);
        }
    }
}

#[test]
fn a_seed_does_not_depend_on_its_companions_the_batch_or_the_threads() {
    let (pictures, points) = (dcgan(), crate::calibration::shifted(1000, 0.8).0);
    for (desk, real) in
        [(&pictures, ""), (&pictures, "--real real.npy --step-size 0.1"), (&points, "--real real.npy --steps 3")]
    {
        let all = desk.refine(&format!("{real} --seeds 0-20 --noise 0.1"));
        assert!(all.median_error(&all.z0) > 0.99, "latents moved");
        let few = desk.refine(&format!("{real} --seeds 17-19 --noise 0.1 --batch 7 --threads 1"));
        assert_close(&few.z.into_dyn(), &all.z.slice(s![17..20, ..]).to_owned().into_dyn(), 1e-3, real);
    }
}

#[test]
fn saved_latents_render_the_same_images() {
    let desk = dcgan();
    desk.refine("--seeds 5,9,70");
    desk.succeeds("PAIR --latents out/latents.npz --seeds 70 --steps 0 --out again");
    assert_eq!(desk.read("again/seed0070.png"), desk.read("out/seed0070.png"));
    assert_eq!(desk.list("again").len(), 4);
}

#[test]
fn vectors_go_to_one_array() {
    let desk = Desk::with_models(&perceptron(1, 3, 2), &perceptron(3, 2, 1));
    let latents = desk.refine("--seeds 0-4999 --batch 16");
    assert_eq!(desk.list("out"), ["latents.npz", "report.html", "report.json", "samples.npy"]);
    let expected = gan_refine::runtime::evaluate(&perceptron(1, 3, 2), &[("x", latents.z.into())]).unwrap();
    assert_close(&read_npy(&desk.path("out/samples.npy")), &floats(&expected[0]), tolerance::ROUNDING, "samples");
}

#[test]
fn nothing_is_overwritten_unasked() {
    for name in ["seed0003.png", "latents.npz", "report.json", "report.html"] {
        let desk = dcgan();
        desk.write(&format!("out/{name}"), "mine");
        desk.write("out/notes.txt", "mine");
        desk.fails("PAIR --out out", 2, "--overwrite");
        assert_eq!((desk.list("out").len(), desk.read(&format!("out/{name}"))), (2, b"mine".into()));
        desk.succeeds("PAIR --out out --overwrite");
        assert_ne!(desk.read(&format!("out/{name}")), b"mine");
        assert_eq!(desk.read("out/notes.txt"), b"mine");
    }
    let desk = dcgan();
    desk.fails("grad PAIR --out real.npy", 2, "--overwrite");
    desk.fails("grad PAIR --out ./g.onnx --overwrite", 2, "one of the inputs");
    desk.fails("PAIR --out real.npy", 2, "is a file");
    desk.refine("--prior uniform");
    desk.fails("PAIR --out other --latents out/latents.npz", 2, "--prior uniform");
    for line in
        ["--out out --latents out/latents.npz --prior uniform", "--out out --real out", "--out out/new --real out"]
    {
        desk.fails(&format!("PAIR {line} --overwrite"), 2, "replace the input");
    }
}

#[cfg(unix)]
#[test]
fn file_names_stay_text_in_the_report() {
    let desk = dcgan();
    fs::rename(desk.path("g.onnx"), desk.path("<script>é.onnx")).unwrap();
    desk.succeeds("--gen <script>é.onnx --disc d.onnx --out out --seeds 0");
    let page = String::from_utf8(desk.read("out/report.html")).unwrap();
    assert!(page.contains("&lt;script&gt;é") && !page.contains("<script>"));
}

#[test]
fn the_demo_needs_no_files() {
    let desk = Desk::new();
    assert!(desk.succeeds("--quiet demo --out out --seeds 0-7").contains("8 samples"));
    let report = desk.json("out/report.json");
    assert_eq!((&report["method"], &report["real_samples"]), (&"morph".into(), &2560.into()));
    assert_eq!(Picture::decode(&desk.read("out/seed0007.png")).unwrap().shape().to_string(), "32x32 RGB");
}
