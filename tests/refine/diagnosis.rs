//! Mismatches between the models and the real samples, and what is done about them.

use gan_refine::{data::Picture, onnx::Model};
use ndarray::{Array1, Array2, ArrayD, Axis};

use crate::{command::assert_same, support::*};

fn log(desk: &Desk, options: &str) -> String {
    let output = desk.command(&format!("PAIR --out out --overwrite {options}")).assert().success();
    String::from_utf8_lossy(&output.get_output().stderr).into()
}

/// Pictures of 8 by 8 by 3 that differ from their own transpose, flip, inverse and swap of colours. They run from -1 to
/// 1 but stay bright, so that the range alone looks like 0 to 1. Returns real ones as levels, channels last.
fn bright_pictures() -> (Desk, ArrayD<u8>) {
    let usual = Array1::from_shape_fn(192, |at| 0.15 + 0.06 * (at / 24) as f32 + 0.15 * (at % 3) as f32);
    let nodes = vec![node("Gemm", "x w b", "flat"), node("Reshape", "flat shape", "y")];
    let weights =
        vec![("w", (random(1, &[4, 192]) * 0.02).into()), ("b", usual.into()), ("shape", vec![-1i64, 8, 8, 3].into())];
    let g = model(vec![port("x", &[0, 4])], nodes, weights, port("y", &[0, 8, 8, 3]));
    let real =
        run(&g, &random(2, &[400, 4]).into_dimensionality().unwrap()).mapv(|value| (value * 127.5 + 128.0) as u8);
    (Desk::with_models(&g, &perceptron(3, 192, 1)), real.into_shape_with_order(vec![400, 8, 8, 3]).unwrap())
}

#[test]
fn real_samples_correct_a_measured_range_and_contradict_a_given_one() {
    let (desk, real) = bright_pictures();
    desk.write("real.npy", npy_bytes(&real));
    assert!(log(&desk, "").contains("from 0 to 1"));
    assert!(log(&desk, "--real real.npy").contains("using --range -1,1"));
    let saved = Picture::decode(&desk.read("out/seed0000.png")).unwrap().pixels().mapv(f32::from).mean().unwrap();
    assert!((saved - real.mapv(f32::from).mean().unwrap()).abs() < 5.0);

    desk.fails("PAIR --out x --real real.npy --range 0,1", 2, "only if they run over -1,1");
    assert!(log(&desk, "--real real.npy --range 0,1 --no-diagnosis").contains("from 0 to 1"));
    desk.succeeds("reference PAIR --real real.npy --out ref.npz");
    assert!(log(&desk, "--real ref.npz").contains("from -1 to 1"));
}

#[test]
fn real_pictures_stored_another_way_are_converted() {
    let (desk, real) = bright_pictures();
    let options = "--real real.npy --range -1,1 --step-size 0.1 --steps 1";
    desk.write("real.npy", npy_bytes(&real));
    assert!(!log(&desk, options).contains("warning"));
    let expected = desk.refine(options).z;
    let reversed = |axis| {
        let mut view = real.view();
        view.invert_axis(Axis(axis));
        view.to_owned()
    };
    for (stored, finding) in [
        (real.clone().permuted_axes(vec![0, 2, 1, 3]), "transposed"),
        (reversed(1), "upside down"),
        (reversed(3), "red and blue"),
        (real.mapv(|level| 255 - level), "inverted"),
    ] {
        desk.write("real.npy", npy_bytes(&stored));
        assert!(log(&desk, options).contains(finding), "{finding}");
        assert_same(&desk.refine(options).z, &expected, finding);
    }
}

#[test]
fn real_samples_show_the_prior() {
    let g = perceptron(1, 3, 2);
    let desk = Desk::with_models(&g, &perceptron(3, 2, 1));
    let mut uniform = gan_refine::data::RandomState::new(4);
    let latents = Array2::from_shape_simple_fn((2000, 3), || 2.0 * uniform.uniform() as f32 - 1.0);
    desk.write("uniform.npy", npy_bytes(&run(&g, &latents).into_dyn()));
    desk.write("normal.npy", npy_bytes(&run(&g, &random(4, &[2000, 3]).into_dimensionality().unwrap()).into_dyn()));
    for prior in ["uniform", "normal"] {
        desk.refine(&format!("--real {prior}.npy --pilot 16"));
        assert_eq!(desk.json("out/report.json")["prior"], prior);
    }
    desk.fails("PAIR --out x --real uniform.npy --prior normal", 2, "with a uniform prior");
    desk.fails("PAIR --out x --real normal.npy --prior uniform", 2, "with a normal prior");
}

#[test]
fn an_untrained_discriminator_moves_nothing() {
    let with_first_layer = |weight: ArrayD<f32>| {
        let mut d: Model = perceptron(3, 64, 1);
        d.weights.extend([("u".into(), (weight * 0.1).into()), ("v".into(), random(2, &[48, 1]).into())]);
        Desk::with_models(&perceptron(1, 3, 64), &d)
    };
    let noise = random(1, &[64, 48]);
    let desk = with_first_layer(noise.clone());
    desk.write("real.npy", npy_bytes(&random(5, &[100, 64])));
    for options in ["", "--real real.npy"] {
        let latents = desk.refine(options);
        assert_eq!(latents.z, latents.z0);
        assert!(log(&desk, options).contains("weights look random"));
    }
    let trusted = desk.refine("--no-diagnosis");
    assert_ne!(trusted.z, trusted.z0);
    // Training leaves directions that stand out.
    let trained = with_first_layer(noise + random(3, &[64, 1]) * random(4, &[1, 48]) * 0.5).refine("");
    assert_ne!(trained.z, trained.z0);
}
