//! Rewrites keep values, and do fire where they should.

use gan_refine::{
    autodiff::gradient,
    gan::{Hints, Pair},
    graph::{Builder, Graph, Op, Span, Var, Window},
    rewrite,
    runtime::Device,
};
use proptest::{prelude::*, test_runner::RngSeed};

use crate::support::{assert_close, fixture, floats, random, tolerance};

fn count(graph: &Graph, test: impl Fn(&Op) -> bool) -> usize {
    graph.nodes().filter(|(_, node)| !node.constant && test(&node.op)).count()
}

pub const SHAPE: [usize; 4] = [2, 8, 4, 6];

/// Each layer gives [`SHAPE`].
pub fn layer<'g>(x: Var<'g>, kind: u8, seed: u32) -> Var<'g> {
    let weight = |shape: &[usize]| x.builder().constant(random(seed, shape) * 0.2);
    let same = x.window(&[3, 3], 1, &[1, 1]);
    match kind {
        0 => x.conv(weight(&[8, 8, 3, 3]), same),
        1 => x.conv_transpose(weight(&[8, 4, 3, 3]), Window { groups: 2, ..same }),
        2 => x.rows(2).matmul(weight(&[192, 192])).reshape(&x.shape()),
        3 => x.matmul(weight(&[6, 6])),
        4 => {
            let padded = x.pad(&[(0, 0), (0, 0), (5, 4), (seed as usize, 10)]);
            let spans = [
                Span::whole(2),
                Span::whole(8),
                Span { start: 1, count: 4, step: 3 },
                Span { start: 2, count: 6, step: 2 },
            ];
            padded.conv(weight(&[8, 8, 3, 3]), padded.window(&[3, 3], 1, &[0, 1])).slice(&spans)
        }
        5 | 6 => modulated(x, weight(&[1, 8, 8, 3, 3]), kind == 6),
        7 | 8 => {
            let (taps, factors) = (if kind == 7 { [3, 2] } else { [1, 1] }, vec![2, 3]);
            let up = x.apply(Op::Upsample(factors.clone())) * x.mean(&[2, 3]);
            let window = up.window(&taps, 1, &taps.map(|taps| taps / 2)).onto(&up.spatial());
            let y = up.conv(weight(&[8, 8, taps[0], taps[1]]), window.clone()).map("Tanh");
            (y.conv(weight(&[8, 4, taps[0], taps[1]]), Window { groups: 2, ..window }) + weight(&[8, 1, 1]))
                .apply(Op::Downsample(factors))
        }
        _ => {
            let halved = x.window(&[4, 4], 2, &[1, 1]);
            x.conv(weight(&[8, 8, 4, 4]), halved.clone()).conv_transpose(weight(&[8, 8, 4, 4]), halved.onto(&[4, 6]))
        }
    }
}

/// With `swapped`, the style lands on the output channels, which must not be taken for the usual form.
fn modulated<'g>(x: Var<'g>, kernel: Var<'g>, swapped: bool) -> Var<'g> {
    let each = kernel * (x.mean(&[2, 3]) + 1.0).reshape(&[2, 1, 8, 1, 1]);
    let each = each * (each.square().sum(&[2, 3, 4]) + 1e-2).sqrt().map("Reciprocal");
    let weight = if swapped { each.swap_axes(1, 2) } else { each }.merge_axes(0..2);
    let window = Window { groups: 2, ..x.window(&[3, 3], 1, &[1, 1]) };
    x.reshape(&[1, 16, 4, 6]).conv(weight, window).reshape(&x.shape())
}

pub fn decorate<'g>(y: Var<'g>, (operation, shape): (u8, usize), seed: u32) -> Var<'g> {
    let shapes: [&[usize]; 6] = [&[], &[8, 1, 1], &[1, 8, 1, 1], &[6], &[8, 4, 6], &[2, 8, 1, 1]];
    let constant = y.builder().constant(random(seed, shapes[shape]).abs() + 0.5);
    [
        y * constant,
        constant * y,
        y + constant,
        constant + y,
        y - constant,
        constant - y,
        y / constant,
        y.leaky_relu(0.2),
        y + y,
    ][operation as usize]
}

pub fn cotangent() -> ndarray::ArrayD<f32> {
    random(6, &SHAPE)
}

pub fn with_gradient(graph: &Graph) -> Graph {
    let builder = Builder::new();
    let x = builder.input("x", &SHAPE);
    let y = builder.inline(graph, &[x]).unwrap()[0];
    builder.finish([("y", y), ("slope", gradient(y * builder.constant(cotangent()), x).unwrap())])
}

#[test]
fn resampling_is_folded_into_convolutions() {
    let builder = Builder::new();
    let plain = builder.finish([("y", layer(builder.input("x", &SHAPE), 7, 1))]);
    let fast = rewrite::before_differentiation(&plain).unwrap();
    assert_eq!(count(&fast, |op| matches!(op, Op::Upsample(_) | Op::Downsample(_))), 0);
    assert!(2 * fast.multiply_adds() < plain.multiply_adds());
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 200, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn layers_with_scales_and_shifts_keep_their_values_and_gradients(
        layers in prop::collection::vec((0..10u8, prop::collection::vec((0..9u8, 0..6usize), 0..5)), 1..3)
    ) {
        let builder = Builder::new();
        let mut y = builder.input("x", &SHAPE);
        for (seed, (kind, decorations)) in (0..).zip(layers) {
            y = (10 * seed..).zip(decorations).fold(layer(y, kind, seed), |y, (seed, each)| decorate(y, each, seed));
        }
        let plain = builder.finish([("y", y)]);
        let early = with_gradient(&rewrite::before_differentiation(&plain).unwrap());
        let run = |graph: &Graph| graph.evaluate(&[("x", random(5, &SHAPE).into())]).unwrap();
        let expected = run(&with_gradient(&plain));
        for fast in [rewrite::for_device(&early, Device::Cpu, Default::default()), rewrite::subpixel::replace_transposed_convolutions(&early)] {
            for (fast, plain) in run(&fast.unwrap()).iter().zip(&expected) {
                assert_close(&floats(fast), &floats(plain), tolerance::ROUNDING, "rewritten");
            }
        }
    }
}

#[test]
fn a_dcgan_loses_its_batch_norm_and_transposed_convolutions() {
    let folder = fixture("exports/dcgan-opset9");
    let pair = Pair::load(&folder.join("g.onnx"), &folder.join("d.onnx"), &Hints::default()).unwrap();
    let graph = pair.generator.network.graph(4).unwrap();
    assert_eq!(count(&graph, |op| *op == Op::Pointwise("Mul")), 0);
    assert_eq!(count(&graph, |op| *op == Op::MatMul), 1);
    assert_eq!(count(&graph, |op| matches!(op, Op::ConvTranspose(_))), 2);

    let fast = rewrite::subpixel::replace_transposed_convolutions(&graph).unwrap().fold_constants().unwrap();
    // The one that makes the three colour channels is quicker as it is.
    assert_eq!(count(&fast, |op| matches!(op, Op::ConvTranspose(_))), 1);
    assert!(fast.nodes().all(|(_, node)| !node.constant || matches!(node.op, Op::Constant(_))));
}
