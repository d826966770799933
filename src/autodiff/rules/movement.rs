//! Operators that move, repeat or add up elements: the gradient moves them back.

use itertools::Itertools;

use crate::graph::{Op, Span, Var};

pub(super) fn rule<'g>(y: Var<'g>, g: Var<'g>, index: usize) -> Option<Var<'g>> {
    let x = y.input(index);
    Some(match &y.node().op {
        Op::Reshape(_) => g.reshape(&x.shape()),
        Op::Expand(_) | Op::Named(_) => g,
        Op::Sum(_) => g.expand(&x.shape()),
        Op::Transpose(order) => g.transpose(&(0..order.len()).sorted_by_key(|&axis| order[axis]).collect_vec()),
        Op::Concat(axis) => {
            let start: usize = (0..index).map(|earlier| y.input(earlier).size(*axis)).sum();
            g.narrow(*axis, start..start + x.size(*axis))
        }
        Op::Pad(pads) => {
            let inner = pads.iter().zip(x.shape()).map(|(&(start, _), count)| Span { start, count, step: 1 });
            g.slice(&inner.collect_vec())
        }
        Op::Slice(_) if y.element_count() == 0 => x.builder().full(&x.shape(), 0.0),
        Op::Slice(spans) => unslice(g, spans, &x.shape()),
        Op::GatherRows => g.scatter_rows(y.input(1), x.size(0)),
        Op::ScatterRows(_) => g.gather_rows(y.input(1)),
        _ => return None,
    })
}

/// Puts each element back where the slice took it from, with zeros between and around.
fn unslice<'g>(mut g: Var<'g>, spans: &[Span], shape: &[usize]) -> Var<'g> {
    let mut pads = Vec::new();
    for (axis, &span) in spans.iter().enumerate() {
        let mut span = span;
        if span.step < 0 {
            g = g.slice_axis(axis, Span::whole(span.count).reversed());
            span = span.reversed();
        }
        let covered = span.last() as usize + 1 - span.start;
        if span.step > 1 {
            let spaced = g.split_axis(axis, &[span.count, 1]).pad_axis(axis + 1, 0, span.step as usize - 1);
            g = spaced.merge_axes(axis..axis + 2).narrow(axis, 0..covered);
        }
        pads.push((span.start, shape[axis] - span.start - covered));
    }
    g.pad(&pads)
}
