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
    ("kernels", |graph| kernels::replace_layers(&graph.fold_constants()?, Precision::Exact)),
    ("layout", layout::postpone_transposes),
    ("fusion", |graph| fusion::fuse(&graph.fold_constants()?)),
    ("all late ones", |graph| rewrite::for_device(graph, Device::Cpu, Precision::Exact)),
];

/// Long ones cross kinks and short ones drown in rounding, so one of them must agree.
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
    let check = |steps: Vec<(u8, Index, Option<(u8, usize)>)>| {
        let builder = Builder::new();
        let mut values = vec![builder.input("x", &SHAPE)];
        for (seed, (kind, other, decoration)) in (0..).zip(steps) {
            let y = step(kind, values[values.len() - 1], *other.get(&values), seed);
            values.push(decoration.map_or(y, |decoration| decorate(y, decoration, seed + 10)));
        }
        let (plain, x) = (builder.finish([("y", values[values.len() - 1])]), random(5, &SHAPE));
        let differentiated = with_gradient(&plain);
        let [y, slope] = outputs(&differentiated, &x).try_into().unwrap();

        // Half of it lies along the gradient, so that a wrong scale shows as well as a wrong element.
        let size = slope.pow2().sum().sqrt();
        let direction = random(7, &SHAPE) + &slope * ((x.len() as f32).sqrt() / size.max(1e-6));
        let measured = SPACINGS.map(|spacing| {
            let [ahead, behind] =
                [spacing, -spacing].map(|shift| outputs(&plain, &(&x + &direction * shift)).remove(0));
            ((ahead - behind) * cotangent()).sum() / (2.0 * spacing)
        });

        let early = BEFORE_DIFFERENTIATION.map(|(name, pass)| (name, with_gradient(&pass(&plain).unwrap())));
        let late = AFTER_DIFFERENTIATION.map(|(name, pass)| (name, pass(&differentiated).unwrap()));
        let changed = early.into_iter().chain(late).filter(|(_, graph)| operators(graph) != operators(&differentiated));
        for (name, graph) in changed.chain([("none", differentiated.clone())]) {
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
