//! Transposed convolutions as plain ones, which the CPU provider runs much faster.
//!
//! Output `stride * m + phase` only meets the taps `first + stride * j`, where `phase + offset = stride * shift +
//! first`, and tap `j` reads input `m + shift - j`. So each phase is a plain convolution with those taps reversed, and
//! the phases are then interleaved.

use itertools::{Itertools, izip};

use crate::{
    Result,
    graph::{Graph, Id, Op, Rebuild, Span, Var, Window, WindowAxis},
};

/// The fast kernels compute 16 channels at once. With much fewer, the transposed form does less work.
const MIN_CHANNELS: usize = 8;

pub fn replace_transposed_convolutions(graph: &Graph) -> Result<Graph> {
    graph.rewrite(|rebuild, id| {
        Ok(phases(rebuild, id).map(|(phases, strides)| interleave(&phases, &strides, &graph.node(id).shape)))
    })
}

/// An old node's value phase by phase, with the strides. A bias and an activation are applied to each phase, where the
/// provider can fuse them into the convolution.
fn phases<'g>(rebuild: &Rebuild<'g>, id: Id) -> Option<(Vec<Var<'g>>, Vec<usize>)> {
    let (node, operands) = (rebuild.old.node(id), rebuild.operands(rebuild.old.node(id)));
    let inner = || phases(rebuild, node.inputs[0]).filter(|_| rebuild.used_once(node.inputs[0]));
    match (&node.op, operands.as_slice()) {
        (Op::ConvTranspose(window), &[x, weight]) => {
            let regular = window.axes.iter().all(|axis| axis.dilation == 1 || axis.stride == 1);
            let strides = window.axes.iter().map(|axis| axis.stride).collect_vec();
            let each = strides.iter().map(|&stride| 0..stride).multi_cartesian_product();
            (regular && node.shape[1] >= MIN_CHANNELS)
                .then(|| (each.map(|phase| one_phase(x, weight, window, &phase)).collect(), strides))
        }
        (Op::Pointwise("Add"), &[x, bias]) if bias.is_per_channel_of(x) => {
            inner().map(|(phases, strides)| (phases.into_iter().map(|phase| phase + bias).collect(), strides))
        }
        (Op::LeakyRelu(slope), _) => {
            inner().map(|(phases, strides)| (phases.into_iter().map(|p| p.leaky_relu(slope.0)).collect(), strides))
        }
        _ => None,
    }
}

fn one_phase<'g>(x: Var<'g>, weight: Var<'g>, window: &Window, phase: &[usize]) -> Var<'g> {
    let weight = weight.swap_within_groups(window.groups);
    let (taps, axes): (Vec<Span>, Vec<WindowAxis>) = izip!(&window.axes, weight.spatial(), phase)
        .map(|(axis, kernel, &phase)| {
            let (position, stride) = (phase as isize + axis.offset, axis.stride as isize);
            let (shift, first) = (position.div_euclid(stride), position.rem_euclid(stride) as usize);
            let count = kernel.saturating_sub(first).div_ceil(axis.stride);
            let offset = (count as isize - 1) * axis.dilation as isize - shift;
            let plain = WindowAxis { stride: 1, offset, output: axis.output.div_ceil(axis.stride), ..*axis };
            (Span { start: first, count, step: stride }.reversed(), plain)
        })
        .unzip();
    if taps.iter().any(|span| span.count == 0) {
        let shape = [x.size(0), weight.size(0)].into_iter().chain(axes.iter().map(|axis| axis.output)).collect_vec();
        return x.builder().full(&shape, 0.0);
    }
    let spans = [vec![Span::whole(weight.size(0)), Span::whole(weight.size(1))], taps].concat();
    x.conv(weight.slice(&spans), Window { axes, groups: window.groups })
}

/// With the channels last, interleaving is a few joins of long runs, and the provider merges both transposes into its
/// changes of layout.
fn interleave<'g>(phases: &[Var<'g>], strides: &[usize], shape: &[usize]) -> Var<'g> {
    let crop = shape.iter().copied().map(Span::whole).collect_vec();
    if let [only] = phases {
        return *only;
    }
    let (rank, sizes) = (shape.len(), phases[0].spatial());
    let channels_last = [0].into_iter().chain(2..rank).chain([1]).collect_vec();
    let rows = phases.chunks(strides[rank - 3]).map(|neighbours| Var::concat(neighbours, 1).transpose(&channels_last));
    let mut parts = rows.collect_vec();
    for axis in (1..rank - 2).rev() {
        // Flattening also stops the provider from moving the transposes past the join.
        let flat = parts.iter().map(|part| part.merge_axes(axis + 1..part.rank())).collect_vec();
        parts = flat.chunks(strides[axis - 1]).map(|neighbours| Var::concat(neighbours, axis + 1)).collect();
    }
    let whole = izip!(sizes, strides).map(|(size, stride)| size * stride);
    let joined = parts[0].reshape(&[shape[0]].into_iter().chain(whole).chain([shape[1]]).collect_vec());
    let channels_first = joined.transpose(&[0, rank - 1].into_iter().chain(1..rank - 1).collect_vec());
    // Pooling single pixels changes nothing, but returns the value to the blocked layout for all that reads it.
    channels_first.slice(&crop).apply(Op::Downsample(vec![1; rank - 2]))
}
