//! Our CPU kernels against the runtime's own operators.

use std::sync::Arc;

use gan_refine::{
    autodiff::gradient,
    graph::{Builder, Engine, Graph, Op, Var, Window, WindowAxis},
    kernel::{Dense, Multiplier, Number, Sliding},
    rewrite,
    runtime::{Device, DeviceChoice, Precision},
};
use ndarray::{ArrayD, Axis, Ix4};
use proptest::{prelude::*, test_runner::RngSeed};

use crate::support::{assert_close, floats, random, tolerance};

fn run(graph: &Graph, x: &ArrayD<f32>) -> Vec<ArrayD<f32>> {
    graph.evaluate(&[("x", x.clone().into())]).unwrap().iter().map(floats).collect()
}

/// The input size, the kernel size and the window of one axis, which may reach far into the padding.
fn axis() -> impl Strategy<Value = (usize, usize, WindowAxis)> {
    (prop_oneof![1..7usize, 30..40usize], 1..5usize, 1..4usize, -2..4isize, 0..4usize).prop_map(
        |(size, kernel, stride, offset, spare)| {
            (size, kernel, WindowAxis { stride, dilation: 1, offset, output: size + spare })
        },
    )
}

fn channels() -> impl Strategy<Value = usize> {
    prop::sample::select(vec![1, 3, 8, 16, 21, 48, 113])
}

/// One step of a random computation on pictures, from two earlier values.
pub fn combine<'g>(kind: u8, a: Var<'g>, b: Var<'g>, seed: u32) -> Var<'g> {
    let (constant, shape) = (|shape: &[usize]| a.builder().constant(random(seed, shape)), a.shape());
    let same = a.window(&[3, 3], 1, &[1, 1]);
    let axes: [&[usize]; 5] = [&[1], &[2, 3], &[1, 2, 3], &[3], &[0]];
    match kind {
        0 => a + b,
        1 => a * b * 0.5,
        2 => a / (b.square() + 1.0).sqrt() - constant(&[shape[1], 1, 1]),
        3 => a.leaky_relu(0.2) * constant(&shape[2..]),
        4 => a.max(b * 0.9 + 0.01).min(2.0).relu(),
        5 => a.builder().add(Op::Pointwise("Clip"), &[a, a.builder().constant(-0.7f32), a.builder().constant(0.9f32)]),
        6 => a * b.mean(axes[seed as usize % axes.len()]),
        7 => -a.zip("Pow", 2.0).map("Tanh") + b.map("Abs"),
        8 => a.conv(constant(&[shape[1], shape[1], 3, 3]) * (0.3 / (shape[1] as f32).sqrt()), same),
        9 => a.conv(constant(&[shape[1], 1, 3, 3]) * 0.3, Window { groups: shape[1], ..same }),
        10 => Var::concat(&[a, b], 1).narrow(1, 1..shape[1] + 1).pad_axis(3, 1, 0).narrow(3, 0..shape[3]),
        11 => a.apply(Op::Upsample(vec![2, 3])).map("Sin").apply(Op::Downsample(vec![2, 3])),
        12 => {
            a.rows(shape[0] * shape[1])
                .matmul(b.rows(shape[0] * shape[1]).t())
                .matmul(b.rows(shape[0] * shape[1]))
                .reshape(&shape)
                * (1.0 / a.element_count() as f32)
        }
        _ => a.max_along(&[1]).expand(&shape) + (b.map("Abs") + 1.0).map("Reciprocal"),
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 120, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn convolutions_match_in_every_number(is_transposed: bool, [down, across] in [axis(), axis()], [inputs, outputs] in [channels(), channels()]) {
        let (x, weights) = (random(1, &[2, inputs, down.0, across.0]), random(2, &[outputs, inputs, down.1, across.1]));
        let (builder, axes) = (Builder::new(), [down.2, across.2]);
        let (input, kernel, window) = (builder.input("x", x.shape()), builder.constant(weights.clone()), Window { axes: axes.into(), groups: 1 });
        // Padding first keeps the reference from windows that miss the input altogether.
        let padded = input.pad(&[(0, 0), (0, 0), (0, 3), (0, 3)]);
        let plain = if is_transposed { padded.conv_transpose(kernel.swap_axes(0, 1), window) } else { padded.conv(kernel, window) };
        let expected = run(&builder.finish([("y", plain.transpose(&[0, 2, 3, 1]))]), &x).remove(0);

        let sliding = Sliding { batch: 2, input: [down.0, across.0], axes, is_transposed };
        let weights = weights.into_dimensionality::<Ix4>().unwrap().permuted_axes([0, 2, 3, 1]);
        for multiplier in Multiplier::all() {
            let ours = builder.kernel(Arc::new(Dense::new(sliding, weights.view(), multiplier)), &[input.transpose(&[0, 2, 3, 1])]);
            let allowed = match multiplier.number { Number::F32 => tolerance::ROUNDING, Number::I16 => 3e-3, Number::I8 => 5e-2 };
            assert_close(&run(&builder.finish([("y", ours[0])]), &x)[0], &expected, allowed, &format!("{multiplier:?}"));
        }
    }

    #[test]
    fn varying_weights_and_their_gradients_match(
        (is_transposed, batch) in (any::<bool>(), 1..6usize),
        [down, across] in [axis(), axis()],
        [inputs, outputs] in [channels(), channels()],
    ) {
        let shape = if is_transposed { [inputs, outputs, down.1, across.1] } else { [outputs, inputs, down.1, across.1] };
        let (builder, values) = (Builder::new(), [random(1, &[batch, inputs, down.0 + 3, across.0 + 3]), random(2, &shape)]);
        let (x, w) = (builder.input("x", values[0].shape()), builder.input("w", &shape));
        let window = Window { axes: vec![down.2, across.2], groups: 1 };
        let y = if is_transposed { x.conv_transpose(w, window) } else { x.conv(w, window) };
        let origin = gan_refine::graph::Origin { label: "layer".into(), is_gradient: false };
        let slope = gradient((y + builder.constant(random(3, &y.shape()))).square(), w).unwrap();
        // Only the models' own layers are rounded.
        let plain = builder.finish([("y", y), ("slope", slope)]);
        let plain = plain.rewrite(|rebuild, id| {
            let node = plain.node(id);
            let copy = || rebuild.builder.add(node.op.clone(), &rebuild.operands(node));
            Ok((!node.inputs.is_empty()).then(|| rebuild.builder.attributed(Some(origin.clone()), copy)))
        }).unwrap();
        let feeds = [("x", values[0].clone().into()), ("w", values[1].clone().into())];
        let expected = plain.evaluate(&feeds).unwrap();
        for (precision, allowed) in [(Precision::Full, tolerance::ROUNDING), (Precision::Half, 3e-3)] {
            let fast = rewrite::for_device(&plain, Device::Cpu, precision).unwrap();
            prop_assert!(Multiplier::all().is_empty() || fast.nodes().all(|(_, node)| !matches!(node.op, Op::Conv(_))));
            for (fast, expected) in fast.evaluate(&feeds).unwrap().iter().zip(&expected) {
                assert_close(&floats(fast), &floats(expected), allowed, &format!("{precision:?}"));
            }
        }
    }

    #[test]
    fn random_computations_keep_their_values_and_gradients(
        (batch, channels, side) in (1..4usize, channels(), prop::sample::select(vec![1, 2, 5, 19])),
        steps in prop::collection::vec((0..14u8, any::<prop::sample::Index>()), 1..9),
    ) {
        let (builder, x) = (Builder::new(), random(0, &[batch, channels, side, side + 1]));
        let mut values = vec![builder.input("x", x.shape())];
        for (seed, (kind, other)) in (1..).zip([(8, steps[0].1)].into_iter().chain(steps)) {
            values.push(combine(kind, values[values.len() - 1], *other.get(&values), seed));
        }
        let y = values[values.len() - 1];
        let plain = builder.finish([("y", y), ("slope", gradient(y * builder.constant(random(20, x.shape())), values[0]).unwrap())]);
        let fast = rewrite::for_device(&plain, Device::Cpu, Precision::Exact).unwrap();
        prop_assert!(Multiplier::all().is_empty() || fast.nodes().all(|(_, node)| !matches!(node.op, Op::Conv(_))));
        for (fast, plain) in run(&fast, &x).iter().zip(run(&plain, &x)) {
            assert_close(fast, &plain, tolerance::PYTORCH, "fused");
        }
    }
}

/// A few layers of each kind over a batch, large enough to be split among threads.
fn layers(batch: usize) -> Graph {
    let builder = Builder::new();
    let x = builder.input("x", &[batch, 24, 40, 41]);
    let origin = gan_refine::graph::Origin { label: "layers".into(), is_gradient: false };
    let y = builder.attributed(Some(origin), || [8, 3, 9, 6, 8].into_iter().fold(x, |y, kind| combine(kind, y, x, 1)));
    builder.finish([("slope", gradient(y.square(), x).unwrap())])
}

fn run_layers(x: &ArrayD<f32>, threads: usize, precision: Precision) -> ArrayD<f32> {
    let engine = Engine::open(DeviceChoice::Cpu, Some(threads)).unwrap();
    let program = rewrite::compile(&layers(x.shape()[0]), &engine, 1, precision).unwrap();
    floats(&program.run(&[("x", x.clone().into())]).unwrap()[0])
}

#[test]
fn a_sample_gets_the_same_bits_in_any_batch_and_on_any_threads() {
    let mut x = random(3, &[3, 24, 40, 41]);
    // Neither a neighbour's scale nor its NaN may reach a sample, and the NaN must not vanish.
    x.index_axis_mut(Axis(0), 0).mapv_inplace(|value| value * 1e3);
    x[[2, 5, 5, 5]] = f32::NAN;
    for precision in [Precision::Exact, Precision::Half, Precision::Low] {
        let (together, alone) = (run_layers(&x, 3, precision), run_layers(&x.select(Axis(0), &[1]), 1, precision));
        assert_eq!(together.select(Axis(0), &[1]), alone, "{precision:?}");
        assert!(together[[2, 5, 5, 5]].is_nan());
    }
}

#[test]
fn sixteen_bit_sums_do_not_overflow() {
    let (builder, size) = (Builder::new(), 100_000);
    let x = builder.input("x", &[1, size]);
    let ones = ndarray::Array4::ones((1, 1, 1, size));
    for multiplier in Multiplier::all() {
        let sum = builder.kernel(Arc::new(Dense::new(Sliding::rows(1), ones.view(), multiplier)), &[x])[0];
        let sum = run(&builder.finish([("sum", sum)]), &ArrayD::ones(x.shape()))[0].sum();
        assert!((sum / size as f32 - 1.0).abs() < 0.15, "{multiplier:?}: {sum}");
    }
}
