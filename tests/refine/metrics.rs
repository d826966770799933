//! The arithmetic and the resize rules, against other tools' results. See `fixtures/make_metrics.py`.

use gan_refine::{
    data::{Npz, Picture, PictureShape},
    graph::Engine,
    metrics::{
        Baseline, Embedding, Figures, Gatherer, Judge, Recipe, ResizeRule, Resizer, Results, Statistics, Tolerance,
    },
    runtime::DeviceChoice,
};
use ndarray::{Array2, Axis, s};

use crate::support::*;

fn features(seed: u32, count: usize, width: usize) -> Array2<f32> {
    random(seed, &[count, width]).into_dimensionality().unwrap()
}

fn statistics(features: Array2<f32>) -> Statistics {
    Statistics::from_features(features, None).unwrap()
}

fn score(real: Array2<f32>, set: Array2<f32>) -> Figures {
    Judge::new(&statistics(real)).unwrap().score(&statistics(set)).unwrap()
}

#[test]
fn every_metric_equals_torch_fidelity_or_prdc() {
    let (real, fake) = (statistics(features(1, 1100, 12)), features(2, 1100, 12) * 1.25 + 0.25);
    let mut gatherer = Gatherer::new(1100);
    for part in fake.axis_chunks_iter(Axis(0), 500) {
        gatherer.add(Embedding { features: part.to_owned(), logits: Some(part.to_owned()) });
    }
    let recipe = Recipe { network: "none".into(), weights: String::new(), resize: ResizeRule::PytorchFid };
    let figures = Judge::new(&real).unwrap().score(&gatherer.finish(&recipe, None).unwrap()).unwrap();
    let (figures, mut expected) = (serde_json::to_value(figures).unwrap(), Npz::open(&fixture("metrics.npz")).unwrap());
    assert_eq!(expected.names().len(), 7);
    for name in expected.names() {
        let (actual, expected) =
            (figures[&name].as_f64().unwrap(), expected.array(&name).unwrap().read().unwrap().sum());
        assert!((actual / expected - 1.0).abs() < 1e-6, "{name}: {actual}, not {expected}");
    }
}

#[test]
fn fid_is_exact_with_fewer_samples_than_dimensions() {
    // Scaling by 3 about the mean leaves (3 - 1)^2 times the total variance.
    let real = features(1, 10, 300);
    let mean = real.mean_axis(Axis(0)).unwrap();
    let variance = real.mapv(f64::from).var_axis(Axis(0), 1.0).sum();
    assert!((score(real.clone(), (&real - &mean) * 3.0 + &mean).fid / (4.0 * variance) - 1.0).abs() < 1e-6);
    assert!(score(real.clone(), real.clone()).fid < 1e-9);
    let other = features(2, 40, 300);
    assert!((score(real.clone(), other.clone()).fid / score(other, real.clone()).fid - 1.0).abs() < 1e-10);

    // A generator that has collapsed to one picture, on either side.
    let collapsed = mean.broadcast((8, 300)).unwrap().to_owned();
    for figures in [score(real.clone(), collapsed.clone()), score(collapsed, real.clone())] {
        assert!((figures.fid / variance - 1.0).abs() < 1e-6);
    }
    let tiny = score(real.slice(s![..2, ..]).to_owned(), real.slice(s![2..4, ..]).to_owned());
    assert!(tiny.kid.is_some() && tiny.precision.is_none() && tiny.coverage.is_none());
}

#[test]
fn intervals_are_as_wide_as_the_spread_over_fresh_sets() {
    for (count, width) in [(400, 16), (60, 100)] {
        let decay = ndarray::Array1::from_shape_fn(width, |axis| 3.0 / (1.0 + axis as f32).sqrt());
        let real = statistics(features(0, 500, width) * &decay);
        let judge = Judge::new(&real).unwrap();
        let sets =
            (1..=300).map(|seed| judge.score(&statistics(features(seed, count, width) * &decay * 1.3 + 0.5)).unwrap());
        let sets: Vec<Figures> = sets.collect();
        let column = |read: &dyn Fn(&Figures) -> f64| ndarray::Array1::from_iter(sets.iter().map(read));
        let width_of = |bounds: Option<[f64; 2]>| bounds.map(|[low, high]| (high - low) / 3.92).unwrap();
        for (name, claimed, actual) in [
            ("FID", column(&|f| f.fid_standard_error.unwrap()), column(&|f| f.fid)),
            ("FID interval", column(&|f| width_of(f.fid_interval)), column(&|f| f.fid)),
            ("KID interval", column(&|f| width_of(f.kid_interval)), column(&|f| f.kid.unwrap())),
        ] {
            let ratio = claimed.mean().unwrap() / actual.std(1.0);
            assert!((0.8..1.3).contains(&ratio), "{name} of {count} by {width}: {ratio}");
        }
    }
}

#[test]
fn the_default_tolerance_passes_fresh_seeds_and_fails_a_worse_generator() {
    let real = statistics(features(0, 500, 16));
    let judge = Judge::new(&real).unwrap();
    let results = |set| Results { figures: judge.score(&statistics(set)).unwrap(), before: None };
    let sample = |seed, shift: f32| features(seed, 2000, 16) + shift;
    let baseline = Baseline::new(Default::default(), results(sample(1, 2.0)));
    let passes = |set, tolerance| baseline.compare(&results(set), tolerance).unwrap()[0].passed;
    assert!((2..22).all(|seed| passes(sample(seed, 2.0), Tolerance::Noise)));
    // FID goes with the square of the shift, so this is 5% worse.
    assert!((2..22).all(|seed| !passes(sample(seed, 2.05), Tolerance::Noise)));
    assert!(passes(sample(1, 1.0), Tolerance::Noise));
    // On the baseline's own seeds the noise cancels, so 1.5% shows; a rounding error does not.
    assert!(!passes(sample(1, 2.015), Tolerance::Noise) && passes(sample(1, 2.0001), Tolerance::Noise));
    assert!(passes(sample(1, 2.05), "6%".parse().unwrap()) && !passes(sample(1, 2.05), "0.5".parse().unwrap()));

    let mut wild = sample(1, 2.0);
    wild.row_mut(0).fill(100.0);
    assert!(!passes(wild, Tolerance::Noise));
}

#[test]
fn each_resize_rule_equals_its_tool() {
    let engine = Engine::open(DeviceChoice::Cpu, Some(1)).unwrap();
    for rule in [ResizeRule::PytorchFid, ResizeRule::TorchFidelity, ResizeRule::CleanFid] {
        let resizer = Resizer::new(rule, [13, 17], &engine).unwrap();
        for index in 0..4 {
            let [levels, expected] = ["picture".into(), rule.to_string()]
                .map(|name| read_npz(&fixture("resize.npz"), &format!("{name}{index}")));
            let shape = PictureShape { height: levels.shape()[0], width: levels.shape()[1], channels: 3 };
            let picture =
                Picture::from_values(&levels.iter().map(|&level| level as u8).collect::<Vec<_>>(), shape, false);
            let resized =
                ndarray::ArrayD::from_shape_vec(vec![3, 13, 17], resizer.apply(picture.unwrap()).unwrap()).unwrap();
            assert_close(&resized, &expected, 1e-5, &format!("{rule} on picture {index}"));
        }
    }
}
