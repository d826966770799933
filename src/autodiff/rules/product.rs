//! Matrix products and convolutions.
//!
//! Conv, ConvTranspose and the weight gradient are the three partial derivatives of one sum,
//!
//! ```text
//! S(wide, narrow, w) = sum over i, k of wide[i * stride + k * dilation - offset] * narrow[i] * w[k]
//! ```
//!
//! Conv computes `dS/d narrow` and ConvTranspose `dS/d wide`, so each is the other's input gradient. `dS/dw` has the
//! form of Conv with `i` and `k` exchanged: `narrow` is the kernel, and stride and dilation trade places.

use crate::graph::{Op, Var, Window, WindowAxis};

pub(super) fn rule<'g>(y: Var<'g>, g: Var<'g>, index: usize) -> Option<Var<'g>> {
    let node = y.node();
    let (x, w) = (y.input(0), y.builder().var(*node.inputs.get(1)?));
    Some(match (&node.op, index) {
        (Op::MatMul, 0) => g.matmul(w.t()),
        (Op::MatMul, _) => x.t().matmul(g),
        (Op::Conv(window), 0) => g.conv_transpose(w, window.onto(&x.spatial())),
        (Op::Conv(window), _) => weight_gradient(x, g, window.onto(&w.spatial())),
        (Op::ConvTranspose(window), 0) => g.conv(w, window.onto(&x.spatial())),
        (Op::ConvTranspose(window), _) => weight_gradient(g, x, window.onto(&w.spatial())),
        _ => return None,
    })
}

/// The sum runs over the batch, so the batch takes the place of the channels within each group.
fn weight_gradient<'g>(wide: Var<'g>, narrow: Var<'g>, window: Window) -> Var<'g> {
    let Window { axes, groups } = window;
    let axes =
        axes.into_iter().map(|axis| WindowAxis { stride: axis.dilation, dilation: axis.stride, ..axis }).collect();
    // [batch, groups * each, ...] becomes [each, groups * batch, ...].
    let images = match groups {
        1 => wide.swap_axes(0, 1),
        _ => wide.split_axis(1, &[groups, wide.size(1) / groups]).swap_axes(0, 2).merge_axes(1..3),
    };
    images.conv(narrow.swap_axes(0, 1), Window { axes, groups }).swap_axes(0, 1)
}
