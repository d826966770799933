//! Whole models as PyTorch exports them, against PyTorch's own values and gradients. See `fixtures/make_exports.py`.

use std::fs;

use gan_refine::{
    autodiff::{gradient, pull_back},
    gan::{Hints, Pair, PixelRange},
    graph::{Builder, Engine, Graph},
    onnx::Model,
    rewrite,
    runtime::{DeviceChoice, Precision},
};

use crate::support::{assert_close, fixture, floats, read_npz, tolerance};

#[test]
fn samples_scores_and_latent_gradients_match_pytorch() {
    let engine = Engine::open(DeviceChoice::Cpu, Some(1)).unwrap();
    let folders: Vec<_> = fs::read_dir(fixture("exports")).unwrap().map(|entry| entry.unwrap().path()).collect();
    assert!(folders.len() >= 10);
    for folder in folders {
        let expected = |name| read_npz(&folder.join("expected.npz"), name);
        let class = folder.to_string_lossy().contains("conditional").then_some(2);
        let hints = Hints { class, range: Some(PixelRange(-1.0, 1.0)), ..Hints::default() };
        let pair = Pair::load(&folder.join("g.onnx"), &folder.join("d.onnx"), &hints)
            .unwrap_or_else(|error| panic!("{error}"));

        let builder = Builder::new();
        let z = builder.input("z", expected("z").shape());
        let (sample, reading) =
            (pair.generator.apply(z).unwrap(), pair.discriminator.apply(pair.generator.apply(z).unwrap()).unwrap());
        let slope = pull_back(&[(reading.score, builder.constant(expected("cotangent")))], &[z]).unwrap()[0];
        let graph = builder.finish([
            ("sample", sample),
            ("score", reading.score),
            ("features", reading.layers[0]),
            ("gradient", slope),
        ]);
        let program = rewrite::compile(&graph, &engine, 1, Precision::Exact).unwrap();
        for ((name, _), actual) in graph.outputs().iter().zip(program.run(&[("z", expected("z").into())]).unwrap()) {
            let expected = read_npz(&folder.join("expected.npz"), name);
            assert_close(&floats(&actual), &expected, tolerance::PYTORCH, &format!("{name} of {}", folder.display()));
        }
    }
}

/// The gradient penalty of WGAN-GP needs a weight gradient of an input gradient.
#[test]
fn weight_gradients_of_a_gradient_penalty_match_pytorch() {
    let folder = fixture("exports/resnet-opset13");
    let (model, expected) =
        (Model::load(&folder.join("d.onnx")).unwrap(), |name: &str| read_npz(&folder.join("penalty.npz"), name));
    let weights = model.weights.iter().filter(|(name, _)| name.ends_with(".weight"));
    let inputs: Vec<_> =
        [("x", expected("x").into())].into_iter().chain(weights.map(|(name, w)| (name.as_str(), w.clone()))).collect();
    assert!(inputs.len() > 4);

    let builder = Builder::new();
    let values: Vec<_> = inputs.iter().map(|(name, value)| builder.input(name, value.shape())).collect();
    let score = builder.inline(&Graph::import(&model, &inputs).unwrap(), &values).unwrap()[0];
    let penalty = (gradient(score, values[0]).unwrap().square().sum(&[1, 2, 3]).sqrt() - 1.0).square();
    let slopes =
        values[1..].iter().enumerate().map(|(index, &w)| (format!("slope{index}"), gradient(penalty, w).unwrap()));
    for ((name, _), actual) in inputs[1..].iter().zip(builder.finish(slopes).evaluate(&inputs).unwrap()) {
        assert_close(&floats(&actual), &expected(name), tolerance::PYTORCH, name);
    }
}
