//! Each mistake gives one error that names its cause, status 2, and no output folder.

use std::fs;

use ndarray::ArrayD;

use crate::{command::dcgan, support::*};

fn check(desk: &Desk, mistakes: &[(&str, &str)]) {
    for (line, cause) in mistakes {
        desk.fails(&format!("{line} --out out"), 2, cause);
        assert!(!desk.path("out").exists(), "{line}");
    }
}

#[test]
fn models() {
    let desk = dcgan();
    desk.write("cut.onnx", &desk.read("g.onnx")[..3000]);
    desk.write("other.onnx", fs::read(fixture("exports/mlp-opset10/d.onnx")).unwrap());
    let noisy = vec![node("Bernoulli", "y", "n"), node("Add", "y n", "out")];
    desk.write("noisy.onnx", followed_by(perceptron(1, 3, 2), noisy, &[0, 2]).to_bytes().unwrap());
    let never = vec![node("Sub", "y y", "zero"), node("Log", "zero", "out")];
    desk.write("infinite.onnx", followed_by(perceptron(1, 3, 2), never, &[0, 2]).to_bytes().unwrap());
    desk.write("points.onnx", perceptron(1, 2, 2).to_bytes().unwrap());
    desk.write("critic.onnx", perceptron(3, 2, 1).to_bytes().unwrap());
    check(
        &desk,
        &[
            ("--gen gone.onnx --disc d.onnx", "gone.onnx"),
            ("--gen g.onnx --disc .", "directory"),
            ("--gen cut.onnx --disc d.onnx", "truncated"),
            ("--gen real.npy --disc d.onnx", "not a complete ONNX model"),
            ("--gen d.onnx --disc g.onnx", "swapped"),
            ("--gen critic.onnx --disc points.onnx", "swapped"),
            ("--gen g.onnx --disc g.onnx", "the same model"),
            (
                "--gen g.onnx --disc other.onnx",
                "[?, 1, 8, 10], but the generator makes samples of the shape [3, 8, 12]",
            ),
            ("--gen noisy.onnx --disc critic.onnx", "Bernoulli"),
            ("--gen infinite.onnx --disc critic.onnx", "NaN or infinity"),
            ("--gen g.onnx", "--disc"),
        ],
    );
}

#[test]
fn real_sets() {
    let desk = dcgan();
    desk.write("empty/readme.txt", "");
    desk.write("empty.zip", zip_bytes(&[]));
    desk.write("empty.npy", npy_bytes(&ArrayD::<u8>::zeros(vec![0, 8, 12, 3])));
    desk.write("same.npy", npy_bytes(&ArrayD::<u8>::zeros(vec![60, 8, 12, 3])));
    desk.write("cut.npy", &desk.read("real.npy")[..900]);
    desk.write("cut.zip", b"PK\x03\x04");
    desk.write("broken/a.png", b"\x89PNG");
    desk.write("table.npy", npy_bytes(&random(1, &[9, 2])));
    desk.write("odd.npy", npy_bytes(&(random(1, &[9, 8, 12, 3]) * 3.0)));
    desk.write("nan.npy", npy_bytes(&random(1, &[9, 8, 12, 3]).sqrt()));
    desk.write("two.npz", zip_bytes(&["a.npy", "b.npy"].map(|name| (name.into(), desk.read("real.npy")))));
    let header = b"\x93NUMPY\x01\x00\x38\x00{'descr': '|O', 'fortran_order': False, 'shape': (1,), }";
    desk.write("pickled.npy", header);
    check(
        &desk,
        &[
            ("PAIR --real gone", "gone"),
            ("PAIR --real empty", "holds no samples"),
            ("PAIR --real empty.zip", "holds no samples"),
            ("PAIR --real empty.npy", "holds no samples"),
            ("PAIR --real same.npy", "two different samples"),
            ("PAIR --real cut.npy", "truncated"),
            ("PAIR --real cut.zip", "not a complete zip"),
            ("PAIR --real broken", "a.png"),
            ("PAIR --real table.npy", "[N, H, W, C]"),
            ("PAIR --real odd.npy", "uint8"),
            ("PAIR --real nan.npy", "NaN"),
            ("PAIR --real two.npz", "`images`"),
            ("PAIR --real pickled.npy", "pickled.npy"),
            ("PAIR --real g.onnx", "not a folder, zip, npy or npz"),
            ("PAIR --method paper", "--real"),
        ],
    );
}

#[test]
fn options() {
    let desk = dcgan();
    desk.write("short.npy", npy_bytes(&random(1, &[4, 5])));
    check(
        &desk,
        &[
            ("--seeds 0-3 demo", "after `demo`"),
            ("PAIR --seeds 9-3", "write 3-9"),
            ("PAIR --seeds bad.txt", "no file bad.txt"),
            ("PAIR --range 1,0", "the lower first"),
            ("PAIR --step-size -1", "--step-size"),
            ("PAIR --noise nan", "--noise"),
            ("PAIR --batch 0", "--batch"),
            ("PAIR --group 8", "--method paper"),
            ("PAIR --real real.npy --method paper --group 1", "--group"),
            ("PAIR --latents short.npy", "[N, 6]"),
            ("PAIR --latents expected.npz --seeds 5", "no latent for seed 5"),
        ],
    );
}
