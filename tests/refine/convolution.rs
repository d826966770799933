//! Convolutions of random geometry: values, all derivatives, and the rewritten forms.

use proptest::{prelude::*, test_runner::RngSeed};

use crate::{operators::case, support::node};

#[derive(Clone, Debug)]
struct Axis {
    size: usize,
    kernel: usize,
    stride: i64,
    dilation: i64,
    pads: (i64, i64),
    extra: i64,
}

fn axis() -> impl Strategy<Value = Axis> {
    (1..6usize, 1..5usize, 1..4i64, 1..3i64, (0..4i64, 0..4i64), 0..3i64).prop_map(
        |(size, kernel, stride, dilation, pads, extra)| Axis {
            size,
            kernel,
            stride,
            dilation,
            pads,
            extra: extra % stride,
        },
    )
}

fn check(transposed: bool, groups: usize, axes: &[Axis; 2]) {
    let list = |field: fn(&Axis) -> i64| axes.iter().map(field).collect::<Vec<_>>();
    let conv = node(if transposed { "ConvTranspose" } else { "Conv" }, "x w", "y")
        .with("group", groups as i64)
        .with("strides", list(|axis| axis.stride))
        .with("dilations", list(|axis| axis.dilation))
        .with("pads", [list(|axis| axis.pads.0), list(|axis| axis.pads.1)].concat());
    let conv = if transposed { conv.with("output_padding", list(|axis| axis.extra)) } else { conv };
    // Eight channels on the input side bring the subpixel rewrite into the gradient.
    let weight = if transposed { [8, 8 / groups] } else { [2, 8 / groups] };
    case([conv])
        .input("x", &[2, 8, axes[0].size, axes[1].size])
        .input("w", &[weight[0], weight[1], axes[0].kernel, axes[1].kernel])
        .check();
}

fn has_output(transposed: bool, axis: &Axis) -> bool {
    let (extent, pads, size) =
        ((axis.kernel as i64 - 1) * axis.dilation + 1, axis.pads.0 + axis.pads.1, axis.size as i64);
    if transposed { (size - 1) * axis.stride + extent + axis.extra > pads } else { size + pads >= extent }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 150, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn any_geometry(transposed: bool, groups in 1..3usize, axes in [axis(), axis()]) {
        prop_assume!(axes.iter().all(|axis| has_output(transposed, axis)));
        check(transposed, groups, &axes);
    }
}
