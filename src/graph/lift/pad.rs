//! Padding in every mode, as slices and joins.

use itertools::{Itertools, izip};

use super::{Family, Site};
use crate::{
    graph::{Span, Var},
    onnx::DType,
};

pub(super) const FAMILY: Family = &[(&["Pad"], pad)];

fn pad<'g>(site: &Site<'_, 'g>) -> Option<Var<'g>> {
    let x = site.input(0)?;
    let list = site.list("pads", 1)?;
    let axes = Some(site.axes("axes", 3)?).filter(|axes| !axes.is_empty()).unwrap_or((0..x.rank()).collect());
    let mut kept = x.shape().into_iter().map(Span::whole).collect_vec();
    let mut pads = vec![(0, 0); x.rank()];
    for (&axis, &before, &after) in izip!(&axes, &list, list.get(axes.len()..)?) {
        // A negative pad crops.
        let (start, end) = ((-before).max(0) as usize, (-after).max(0) as usize);
        kept[axis] = Span { start, count: x.size(axis).checked_sub(start + end)?, step: 1 };
        pads[axis] = (before.max(0) as usize, after.max(0) as usize);
    }
    let x = x.slice(&kept);

    let (mode, value) = (site.text("mode", "constant"), site.scalar("value", 2));
    if mode != "constant" {
        return pads.iter().enumerate().try_fold(x, |x, (axis, &pad)| extend(x, axis, pad, &mode));
    }
    let is_zero = |value: &Var| value.literal().is_some_and(|value| value.bytes().iter().all(|&byte| byte == 0));
    Some(match value.filter(|value| !is_zero(value)) {
        // The runtime has no Where for these.
        Some(_) if matches!(x.dtype(), DType::Bool | DType::I8) => return None,
        Some(value) => x.builder().full(&x.shape(), 1.0).pad(&pads).zip("Greater", 0.0).select(x.pad(&pads), value),
        None => x.pad(&pads),
    })
}

/// Continues one axis with the value's own elements.
fn extend<'g>(x: Var<'g>, axis: usize, (before, after): (usize, usize), mode: &str) -> Option<Var<'g>> {
    let size = x.size(axis);
    let border = |count: usize, near: bool| match mode {
        "edge" if size > 0 => {
            let mut shape = x.shape();
            shape[axis] = count;
            Some(x.narrow(axis, if near { 0..1 } else { size - 1..size }).expand(&shape))
        }
        "reflect" if count < size => {
            Some(x.slice_axis(axis, Span { start: if near { count } else { size - 2 }, count, step: -1 }))
        }
        "wrap" if count <= size => Some(x.narrow(axis, if near { size - count..size } else { 0..count })),
        _ => None,
    };
    let parts = [(before > 0).then(|| border(before, true)), Some(Some(x)), (after > 0).then(|| border(after, false))];
    Some(Var::concat(&parts.into_iter().flatten().collect::<Option<Vec<_>>>()?, axis))
}
