//! Folds zero padding before a convolution, and a crop or decimation after it, into its window.
//!
//! StyleGAN's filters are exported as all three, and would compute and keep four times the pixels that are used.

use itertools::izip;

use crate::{
    Result,
    graph::{Graph, Op, Span, Var, Window, WindowAxis},
};

pub fn fold(graph: &Graph) -> Result<Graph> {
    graph.rewrite(|rebuild, id| {
        let (node, operands) = (graph.node(id), rebuild.operands(graph.node(id)));
        Ok(match (&node.op, operands.as_slice()) {
            (Op::Conv(window), &[x, weight]) => unpadded(x, weight, window),
            (Op::Slice(spans), &[y]) if rebuild.used_once(node.inputs[0]) => thinned(y, spans),
            (Op::Pointwise("Add"), &[y, bias])
                if rebuild.used_once(node.inputs[0]) && is_zero(bias) && bias.is_per_channel_of(y) =>
            {
                Some(y)
            }
            _ => None,
        })
    })
}

/// One exporter gives each filter a bias of zeros, which would hide it.
fn is_zero(bias: Var) -> bool {
    let literal = if let Op::Reshape(_) = bias.node().op { bias.input(0) } else { bias }.literal();
    literal.is_some_and(|bias| bias.bytes().iter().all(|&byte| byte == 0))
}

fn unpadded<'g>(x: Var<'g>, weight: Var<'g>, window: &Window) -> Option<Var<'g>> {
    let Op::Pad(pads) = &x.node().op else { return None };
    let axes =
        izip!(&window.axes, &pads[2..]).map(|(axis, pad)| WindowAxis { offset: axis.offset + pad.0 as isize, ..*axis });
    (pads[..2] == [(0, 0); 2]).then(|| x.input(0).conv(weight, Window { axes: axes.collect(), groups: window.groups }))
}

fn thinned<'g>(y: Var<'g>, spans: &[Span]) -> Option<Var<'g>> {
    let Op::Conv(window) = &y.node().op else { return None };
    let keeps_channels = spans[..2] == [Span::whole(y.size(0)), Span::whole(y.size(1))];
    let axes = izip!(&window.axes, &spans[2..]).map(|(axis, span)| {
        let (stride, offset) =
            (axis.stride * usize::try_from(span.step).ok()?, axis.offset - (span.start * axis.stride) as isize);
        (keeps_channels && span.count > 0).then_some(WindowAxis { stride, offset, output: span.count, ..*axis })
    });
    let axes = axes.collect::<Option<_>>()?;
    Some(y.input(0).conv(y.input(1), Window { axes, groups: window.groups }))
}
