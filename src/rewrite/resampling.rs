//! Folds upsampling before a convolution, and average pooling after one, into its kernel.
//!
//! By two and with a kernel of 3 x 3, as in residual GANs, that leaves four products of nine.

use itertools::izip;

use crate::{
    Result,
    graph::{Graph, Id, Op, Rebuild, Span, Var, Window, WindowAxis},
};

pub fn fold(graph: &Graph) -> Result<Graph> {
    graph.rewrite(|rebuild, id| {
        let (node, operands) = (graph.node(id), rebuild.operands(graph.node(id)));
        Ok(match (&node.op, operands.as_slice()) {
            (Op::Conv(window), &[x, weight]) if is_plain(window, weight) => upsampled(x, weight, window),
            (Op::Downsample(factors), _) => pooled(rebuild, node.inputs[0], factors),
            // A style between the two scales fewer pixels before.
            (Op::Pointwise("Mul"), &[x, scale]) if scale.is_per_channel_of(x) && rebuild.used_once(node.inputs[0]) => {
                matches!(x.node().op, Op::Upsample(_)).then(|| (x.input(0) * scale).apply(x.node().op.clone()))
            }
            _ => None,
        })
    })
}

fn is_plain(window: &Window, weight: Var) -> bool {
    weight.node().constant && window.axes.iter().all(|axis| axis.stride == 1 && axis.dilation == 1)
}

fn is_pixelwise(window: &Window, x: Var, weight: Var) -> bool {
    izip!(&window.axes, x.spatial(), weight.spatial())
        .all(|(axis, size, taps)| (axis.offset, axis.output, taps) == (0, size, 1))
}

/// Each tap added to the next few, as a box filter does.
fn widened<'g>(mut weight: Var<'g>, factors: &[usize]) -> Var<'g> {
    for (axis, &factor) in (2..).zip(factors) {
        let shifted = (1..factor).map(|shift| weight.pad_axis(axis, shift, factor - 1 - shift));
        weight = shifted.fold(weight.pad_axis(axis, 0, factor - 1), |sum, next| sum + next);
    }
    weight
}

fn upsampled<'g>(x: Var<'g>, weight: Var<'g>, window: &Window) -> Option<Var<'g>> {
    let op @ Op::Upsample(factors) = &x.node().op.clone() else { return None };
    let small = x.input(0);
    if is_pixelwise(window, x, weight) {
        return Some(small.conv(weight, window.onto(&small.spatial())).apply(op.clone()));
    }
    let axes = izip!(&window.axes, weight.spatial(), factors).map(|(axis, taps, &stride)| WindowAxis {
        stride,
        offset: taps as isize - 1 - axis.offset,
        ..*axis
    });
    let reverse = |weight: Var<'g>, axis| weight.slice_axis(axis, Span::whole(weight.size(axis)).reversed());
    let kernel = (2..weight.rank()).fold(widened(weight, factors), reverse).swap_within_groups(window.groups);
    Some(small.conv_transpose(kernel, Window { axes: axes.collect(), groups: window.groups }))
}

/// An old node's value after pooling, if it is a convolution's and nothing else reads it.
fn pooled<'g>(rebuild: &Rebuild<'g>, id: Id, factors: &[usize]) -> Option<Var<'g>> {
    let (node, y) = (rebuild.old.node(id), rebuild.copy_of(id));
    let sizes = izip!(y.spatial(), factors).map(|(size, factor)| size / factor).collect::<Vec<_>>();
    match (&node.op, rebuild.operands(node).as_slice()) {
        _ if !rebuild.used_once(id) => None,
        (Op::Pointwise("Add"), &[x, bias]) if bias.is_per_channel_of(x) => {
            Some(pooled(rebuild, node.inputs[0], factors)? + bias)
        }
        (Op::Conv(window), &[x, weight]) if is_plain(window, weight) && is_pixelwise(window, x, weight) => {
            Some(x.apply(Op::Downsample(factors.into())).conv(weight, window.onto(&sizes)))
        }
        (Op::Conv(window), &[x, weight]) if is_plain(window, weight) => {
            let axes = izip!(&window.axes, factors, sizes).map(|(axis, &stride, output)| WindowAxis {
                stride,
                output,
                ..*axis
            });
            let kernel = widened(weight, factors) / factors.iter().product::<usize>() as f32;
            Some(x.conv(kernel, Window { axes: axes.collect(), groups: window.groups }))
        }
        _ => None,
    }
}
