//! Understanding a pair.

use gan_refine::{
    gan::{Batching, Generator, Hints, Pair, PixelRange, Readout, SampleFormat},
    graph::Builder,
    onnx::{Model, Tensor},
};
use ndarray::{Array2, ArrayD};

use crate::support::*;

/// Makes one fixed picture, with a trace of the latent.
fn painter(picture: ArrayD<f32>) -> Model {
    let shape = [&[0], picture.shape()].concat();
    let nodes = vec![node("MatMul", "z w", "h"), node("Reshape", "h shape", "r"), node("Add", "r picture", "y")];
    let sizes: Vec<i64> = shape.iter().map(|&size| size as i64).collect();
    let weights = vec![
        ("w", (random(1, &[4, picture.len()]) * 1e-3).into()),
        ("shape", sizes.into()),
        ("picture", picture.into()),
    ];
    model(vec![port("z", &[0, 4])], nodes, weights, port("y", &shape))
}

fn format_of(picture: ArrayD<f32>) -> gan_refine::Result<SampleFormat> {
    Generator::new(&painter(picture), &Hints::default()).map(|generator| generator.format)
}

#[test]
fn the_pixel_range_is_measured() {
    let noise = random(2, &[3, 16, 16]);
    let unit = noise.mapv(|value| 1.0 / (1.0 + (-1.5 * value).exp()));
    let strokes_on_dark = noise.mapv(|value| if value > 1.0 { 0.95 } else { 0.1 * value });
    for (picture, range) in [
        (&unit * 2.0 - 1.0, PixelRange(-1.0, 1.0)),
        (&noise * 0.6, PixelRange(-1.0, 1.0)),
        (&noise * 0.02, PixelRange(-1.0, 1.0)),
        (&noise * 0.3 + 0.4, PixelRange(-1.0, 1.0)),
        (unit.clone(), PixelRange(0.0, 1.0)),
        (strokes_on_dark, PixelRange(0.0, 1.0)),
        (&unit * 255.0, PixelRange(0.0, 255.0)),
    ] {
        assert!(
            matches!(format_of(picture).unwrap(), SampleFormat::Pictures { range: found, .. } if found == range),
            "{range:?}"
        );
    }
    assert!(format_of(noise * 50.0).unwrap_err().to_string().contains("--range"));
}

#[test]
fn layouts_are_told_apart() {
    let blob =
        |side: usize| Array2::from_shape_fn((side, side), |(y, x)| (y as f32 / 4.0).sin() * (x as f32 / 3.0).cos());
    let flat = |values: Array2<f32>| values.flatten().into_owned().into_dyn();
    for (sample, described) in [
        (random(1, &[3, 8, 12]) * 0.5, "12x8 RGB images, channels first"),
        (random(1, &[8, 12, 3]) * 0.5, "12x8 RGB images, channels last"),
        (random(1, &[8, 12, 1]) * 0.5, "12x8 grey images"),
        (random(1, &[8, 12]) * 0.5, "12x8 grey images"),
        (flat(blob(28)), "28x28 grey images"),
        (random(1, &[784]), "vectors of 784"),
        (ndarray::Array::linspace(0.0f32, 8.0, 784).sin().into_dyn(), "vectors of 784"),
        (random(1, &[2, 30]), "vectors of 60"),
    ] {
        let format = format_of(sample).unwrap().to_string();
        assert!(format.starts_with(described), "{format}, not {described}");
    }
}

#[test]
fn a_discriminator_gets_the_layout_it_declares() {
    let picture = random(2, &[3, 8, 12]) * 0.5;
    let weight = random(3, &[288, 1]);
    let expected = |values: ArrayD<f32>| values.iter().zip(&weight).map(|(a, b)| a * b).sum::<f32>();
    for (shape, seen) in
        [(&[0, 8, 12, 3][..], picture.clone().permuted_axes(vec![1, 2, 0])), (&[0, 288], picture.clone())]
    {
        let nodes = vec![node("Flatten", "x", "f"), node("MatMul", "f w", "y")];
        let d = model(vec![port("x", shape)], nodes, vec![("w", weight.clone().into())], port("y", &[0, 1]));
        let (pair, builder) = (Pair::new(&painter(picture.clone()), &d, &Hints::default()).unwrap(), Builder::new());
        let score = pair.read(builder.full(&[1, 4], 0.0), Readout::Score).unwrap();
        let score = floats(&builder.finish([("score", score)]).evaluate(&[]).unwrap()[0]).sum();
        assert!((score - expected(seen)).abs() < 1e-3);
    }
}

#[test]
fn the_batch_axis_is_tested_not_trusted() {
    let variant = |batch: usize, nodes, weight: Tensor| {
        let mut model = followed_by(perceptron(1, 3, 2), nodes, &[batch, 2]);
        (model.inputs, _) = (vec![port("x", &[batch, 3])], model.weights.insert("k".into(), weight));
        model
    };
    let reshaped = || vec![node("Reshape", "y k", "out")];
    let first_row_for_all = vec![node("Gather", "y k", "first"), node("Add", "y first", "out")];
    for (model, batching) in [
        (perceptron(1, 3, 2), Batching::Dynamic),
        (variant(1, reshaped(), vec![-1i64, 2].into()), Batching::Dynamic),
        (variant(1, reshaped(), vec![1i64, 2].into()), Batching::Widened(1)),
        (variant(4, reshaped(), vec![4i64, 2].into()), Batching::Widened(4)),
        (variant(0, reshaped(), vec![2i64, 2].into()), Batching::Widened(2)),
        (variant(0, first_row_for_all, 0i64.into()), Batching::Repeated(1)),
    ] {
        let generator = Generator::new(&model, &Hints::default()).unwrap();
        assert_eq!(generator.network.batching, batching);
        let (builder, z) = (Builder::new(), random(4, &[7, 3]));
        let graph = builder.finish([("y", generator.apply(builder.constant(z.clone())).unwrap())]);
        let plain = floats(&gan_refine::runtime::evaluate(&perceptron(1, 3, 2), &[("x", z.into())]).unwrap()[0]);
        let expected = plain * if batching == Batching::Repeated(1) { 2.0 } else { 1.0 };
        assert_close(&floats(&graph.evaluate(&[]).unwrap()[0]), &expected, tolerance::ROUNDING, &batching.to_string());
    }
}

#[test]
fn a_generator_that_mixes_its_rows_is_refused() {
    let refusal = |nodes| {
        let mut model = followed_by(perceptron(1, 3, 2), nodes, &[2, 2]);
        (model.inputs, _) = (vec![port("x", &[2, 3])], model.weights.insert("k".into(), vec![1.0f32; 2].into()));
        Generator::new(&model, &Hints::default()).err().unwrap().to_string()
    };
    let centred = vec![node("ReduceMean", "y", "mean").with("axes", vec![0]), node("Sub", "y mean", "out")];
    assert!(refusal(centred).contains("evaluation mode"));
    assert!(
        refusal(vec![node("BatchNormalization", "y k k k k", "out m v").with("training_mode", 1)]).contains(".eval()")
    );
}

#[test]
fn inspect_prints_what_was_understood() {
    let desk = Desk::with_pair(&fixture("exports/dcgan-batch1-opset17"));
    let text = desk.succeeds("inspect PAIR");
    for fact in [
        "[6, 1, 1]",
        "12x8 RGB images, channels first, from -1 to 1",
        "before the final sigmoid",
        "features  8",
        "%: ok",
    ] {
        assert!(text.contains(fact), "{fact} in {text}");
    }
    assert!(desk.succeeds("inspect --gen g.onnx --range -2,2").contains("from -2 to 2"));
}

#[test]
fn inspect_fails_a_gradient_that_misses_part_of_the_change() {
    let staircase =
        vec![node("Mul", "y k", "s"), node("Floor", "s", "f"), node("Div", "f k", "d"), node("Add", "y d", "out")];
    let mut g = followed_by(perceptron(1, 3, 2), staircase, &[0, 2]);
    g.weights.insert("k".into(), 1e5f32.into());
    Desk::with_models(&g, &perceptron(3, 2, 1)).command("inspect PAIR").assert().code(1);
}

#[test]
fn a_conditional_pair_needs_a_class() {
    let desk = Desk::with_pair(&fixture("exports/conditional-opset15"));
    desk.fails("PAIR --out out", 2, "--class");
    desk.fails("PAIR --out out --class 9", 2, "--class 9");
    let samples = |class| (desk.refine(&format!("--class {class} --steps 0")), desk.read("out/samples.npy")).1;
    assert_ne!(samples(1), samples(2));
    crate::command::dcgan().fails("PAIR --out out --class 1", 2, "no class label");
}
