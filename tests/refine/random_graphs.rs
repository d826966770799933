//! On random graphs, differentiation and each rewrite on its own agree with finite differences of the plain graph.

use std::{cell::RefCell, collections::BTreeSet};

use gan_refine::{
    Result,
    graph::{Builder, Graph, Op, Var},
    rewrite::{self, affine, borders, dense, fusion, kernels, layout, modulation, resampling, slopes, subpixel},
    runtime::{Device, Precision},
};
use ndarray::ArrayD;
use proptest::{
    prelude::*,
    sample::Index,
    test_runner::{RngSeed, TestRunner},
};

use crate::{
    kernels::combine,
    rewrites::{SHAPE, cotangent, decorate, layer, with_gradient},
    support::*,
};

/// Its kind, its other operand, and any scale or shift after it.
type Step = (u8, Index, Option<(u8, usize)>);
type Pass = (&'static str, fn(&Graph) -> Result<Graph>);

const BEFORE_DIFFERENTIATION: [Pass; 6] = [
    ("modulation", modulation::unfuse),
    ("borders", borders::fold),
    ("dense", dense::replace_global_convolutions),
    ("affine", affine::fold),
    ("resampling", resampling::fold),
    ("all early ones", rewrite::before_differentiation),
];

const AFTER_DIFFERENTIATION: [Pass; 6] = [
    ("slopes", slopes::as_comparisons),
    ("subpixel", subpixel::replace_transposed_convolutions),
    ("kernels", |graph| kernels::replace_layers(graph, Precision::Exact)),
    ("layout", layout::postpone_transposes),
    ("fusion", fusion::fuse),
    ("all late ones", |graph| rewrite::for_device(graph, Device::Cpu, Precision::Exact)),
];

/// Long ones cross kinks and short ones drown in rounding, so one must agree, on either side or across both.
const SPACINGS: [f32; 3] = [3e-3, 1e-3, 3e-4];

fn step<'g>(kind: u8, a: Var<'g>, b: Var<'g>, seed: u32) -> Var<'g> {
    let weight = |shape: &[usize]| a.builder().constant(random(seed, shape) * 0.1);
    match kind {
        0..10 => layer(a, kind, seed),
        10..24 => combine(kind - 10, a, b, seed),
        24 => a.conv(weight(&[8, 8, 4, 6]), a.window(&[4, 6], 1, &[0, 0])) + b,
        25 => (a.transpose(&[0, 2, 3, 1]).matmul(weight(&[8, 8])).transpose(&[0, 3, 1, 2]) + b).softmax(&[1]) * 4.0,
        26 => a.standardise(&[2, 3], 0.1).gelu(),
        _ => a.apply(Op::MaxPool(vec![3, 3], a.window(&[3, 3], 1, &[1, 1]))),
    }
}

fn outputs(graph: &Graph, x: &ArrayD<f32>) -> Vec<ArrayD<f32>> {
    graph.evaluate(&[("x", x.clone().into())]).unwrap().iter().map(floats).collect()
}

fn operators(graph: &Graph) -> Vec<Op> {
    graph.nodes().map(|(_, node)| node.op.clone()).collect()
}

#[test]
fn gradients_agree_with_finite_differences_under_every_rewrite() {
    let config =
        ProptestConfig { cases: 100, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() };
    let steps = prop::collection::vec((0..28u8, any::<Index>(), prop::option::of((0..9u8, 0..6usize))), 1..6);
    let fired = RefCell::new(BTreeSet::new());
    let check = |steps: Vec<Step>| {
        let builder = Builder::new();
        let mut values = vec![builder.input("x", &SHAPE)];
        for (seed, (kind, other, decoration)) in (0..).zip(steps) {
            let y = step(kind, values[values.len() - 1], *other.get(&values), seed);
            values.push(decoration.map_or(y, |decoration| decorate(y, decoration, seed + 10)));
        }
        let (plain, x) = (builder.finish([("y", values[values.len() - 1])]), random(5, &SHAPE));
        let differentiated = with_gradient(&plain).fold_constants().unwrap();
        let [y, slope] = outputs(&differentiated, &x).try_into().unwrap();

        // Half of it lies along the gradient, so that a wrong scale shows as well as a wrong element.
        let size = slope.pow2().sum().sqrt();
        let direction = random(7, &SHAPE) + &slope * ((x.len() as f32).sqrt() / size.max(1e-6));
        let difference =
            |shift: f32| ((outputs(&plain, &(&x + &direction * shift)).remove(0) - &y) * cotangent()).sum() / shift;
        let sides = SPACINGS.map(|spacing| [spacing, -spacing].map(difference));
        let measured = sides.map(|[ahead, behind]| [ahead, behind, ahead.midpoint(behind)]).concat();

        let changed = |graph: &Graph, (name, pass): Pass| {
            Some((name, pass(graph).unwrap())).filter(|(_, new)| operators(new) != operators(graph))
        };
        let early = BEFORE_DIFFERENTIATION.into_iter().filter_map(|pass| changed(&plain, pass));
        let late = AFTER_DIFFERENTIATION.into_iter().filter_map(|pass| changed(&differentiated, pass));
        let early = early.map(|(name, graph)| (name, with_gradient(&graph)));
        for (name, graph) in early.chain(late).chain([("none", differentiated.clone())]) {
            fired.borrow_mut().insert(name);
            let [fast_y, fast_slope] = outputs(&graph, &x).try_into().unwrap();
            assert_close(&fast_y, &y, tolerance::ROUNDING, name);
            assert_close(&fast_slope, &slope, tolerance::PYTORCH, name);
            let derived = (fast_slope * &direction).sum();
            let is_near = |measured: &f32| (measured - derived).abs() <= tolerance::FINITE * derived.abs();
            prop_assert!(measured.iter().any(is_near), "{name}: {derived}, and not one of {measured:?}");
        }
        Ok(())
    };
    TestRunner::new(config).run(&steps, check).unwrap();
    let idle =
        BEFORE_DIFFERENTIATION.iter().chain(&AFTER_DIFFERENTIATION).filter(|(name, _)| !fired.borrow().contains(name));
    assert_eq!(idle.map(|(name, _)| *name).collect::<Vec<_>>(), [""; 0]);
}
