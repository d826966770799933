//! Training steps against PyTorch's, as `tests/fixtures/record_training.py` recorded them.

use std::{collections::BTreeMap, fs};

use gan_refine::{
    data::Npz,
    fit::Weights,
    gan::{Generator, Hints, matrix},
    graph::Engine,
    onnx::Model,
    runtime::{DeviceChoice, Precision},
    train::{Batch, Choices, Layout, Models, Trainer},
};
use ndarray::{Array1, ArrayD, Axis};

use crate::support::{assert_close, fixture, floats, read_npz, tolerance};

/// In the order of their names.
fn joined(weights: &Weights) -> ArrayD<f32> {
    let sorted: BTreeMap<_, _> = weights.iter().cloned().collect();
    Array1::from_iter(sorted.values().flat_map(floats)).into_dyn()
}

fn follow_pytorch(precision: Precision, [of_gradients, of_paths]: [f32; 2], is_chosen: impl Fn(usize) -> bool) {
    let (engine, path) = (Engine::open(DeviceChoice::Cpu, Some(1)).unwrap(), fixture("training/pytorch.npz"));
    let [g, d] = ["g", "d"].map(|name| Model::load(&fixture(&format!("training/{name}.onnx"))).unwrap());
    let (recorded, generator) = (Npz::open(&path).unwrap(), Generator::new(&g, &Hints::default()).unwrap());
    let (layout, batches) =
        (Layout::of_generator(&generator), ["real", "latents", "mix"].map(|name| read_npz(&path, name)));
    let cases: Vec<Choices> = serde_json::from_slice(&fs::read(fixture("training/cases.json")).unwrap()).unwrap();

    for (number, case) in cases.into_iter().enumerate().filter(|(number, _)| is_chosen(*number)) {
        let case = Choices { batch: Some(batches[0].shape()[1]), precision: Some(precision), ..case };
        let settings = case.settle(true, &layout).unwrap();
        let models =
            Models::new(Some((generator.clone(), g.clone())), Some(d.clone()), &layout, &settings, &Hints::default());
        let mut trainer = Trainer::new(&models.unwrap(), &settings, &engine).unwrap();
        let (first, mut gradients) = (trainer.weights().unwrap(), BTreeMap::new());
        for step in 0..batches[0].shape()[0] {
            let [real, latents, mix] =
                batches.each_ref().map(|all| matrix(&all.index_axis(Axis(0), step).into()).unwrap());
            trainer.step_on(Batch { real, latents, mix }).unwrap();
            for label in ["g", "d", "v"] {
                // After its first step, Adam's mean is half the gradient.
                let mut means = trainer.values().unwrap();
                means.retain(|(name, _)| name.starts_with(&format!("adam/mean/{label}/")));
                if joined(&means).iter().any(|&mean| mean != 0.0) {
                    gradients.entry(label).or_insert(joined(&means) * 2.0);
                }
            }
        }
        for label in ["g", "d", "v"] {
            let name = format!("gradient_{label}{number}");
            assert_eq!(gradients.contains_key(label), recorded.has(&name), "{name}");
            gradients.get(label).inspect(|ours| assert_close(ours, &read_npz(&path, &name), of_gradients, &name));
        }
        for ((label, last), first) in ["g", "d"].into_iter().zip(trainer.weights().unwrap()).zip(first) {
            let (name, first) = (format!("result_{label}{number}"), joined(&first));
            assert_eq!(!last.is_empty(), recorded.has(&name), "{name}");
            if !last.is_empty() {
                assert_close(&(joined(&last) - &first), &(read_npz(&path, &name) - &first), of_paths, &name);
            }
        }
    }
}

#[test]
fn gradients_and_ten_steps_of_every_loss_match_pytorch() {
    follow_pytorch(Precision::Full, [tolerance::PYTORCH; 2], |_| true);
}

#[test]
fn sixteen_bits_stay_near_pytorch() {
    follow_pytorch(Precision::Half, [0.03, 0.1], |number| number % 4 == 1);
}
