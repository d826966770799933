//! Operators that only move or repeat elements.

use itertools::{Itertools, izip};

use super::{Family, Site};
use crate::{
    graph::{Span, Var},
    onnx::DType,
};

pub(super) const FAMILY: Family = &[
    (&["Reshape", "Flatten", "Squeeze", "Unsqueeze"], |site| {
        site.ignore(&["axis", "axes", "allowzero"]);
        Some(site.input(0)?.reshape(site.shape()))
    }),
    (&["Expand"], |site| Some(site.input(0)?.expand(site.shape()))),
    (&["Concat"], |site| {
        let parts = site.inputs().into_iter().filter(|part| part.element_count() > 0).collect_vec();
        (!parts.is_empty()).then_some(Var::concat).zip(site.axis("axis", 0)).map(|(concat, axis)| concat(&parts, axis))
    }),
    (&["Transpose"], transpose),
    (&["Tile"], tile),
    (&["Split"], split),
    (&["Slice"], slice),
    (&["Gather"], gather),
    (&["DepthToSpace"], depth_to_space),
    (&["SpaceToDepth"], space_to_depth),
];

fn transpose<'g>(site: &Site<'_, 'g>) -> Option<Var<'g>> {
    let x = site.input(0)?;
    let order = site.axes("perm", usize::MAX)?;
    Some(x.transpose(&if order.is_empty() { (0..x.rank()).rev().collect() } else { order }))
}

fn tile<'g>(site: &Site<'_, 'g>) -> Option<Var<'g>> {
    let mut x = site.input(0)?;
    for (axis, &size) in site.shape().iter().enumerate().filter(|&(axis, &size)| x.size(axis) != size).collect_vec() {
        let spaced = x.split_axis(axis, &[1, x.size(axis)]);
        let mut repeated = spaced.shape();
        repeated[axis] = size.checked_div(x.size(axis))?;
        x = spaced.expand(&repeated).merge_axes(axis..axis + 2);
    }
    Some(x)
}

fn split<'g>(site: &Site<'_, 'g>) -> Option<Var<'g>> {
    site.ignore(&["split", "num_outputs"]);
    let axis = site.axis("axis", 0).filter(|_| site.results.len() == site.node.output.len())?;
    let start: usize = site.results[..site.result].iter().map(|(shape, _)| shape[axis]).sum();
    Some(site.input(0)?.narrow(axis, start..start + site.shape()[axis]))
}

fn slice<'g>(site: &Site<'_, 'g>) -> Option<Var<'g>> {
    let x = site.input(0)?;
    let starts = site.list("starts", 1)?;
    site.list("ends", 2)?;
    let axes = Some(site.axes("axes", 3)?).filter(|axes| !axes.is_empty()).unwrap_or((0..starts.len()).collect());
    let steps = site.list("steps", 4)?.into_iter().pad_using(starts.len(), |_| 1);
    let mut spans = x.shape().into_iter().map(Span::whole).collect_vec();
    for (axis, start, step) in izip!(axes, starts, steps) {
        let (size, count) = (x.size(axis) as i64, site.shape()[axis]);
        let start = if start < 0 { start + size } else { start }.min(size - 1).max(0);
        spans[axis] = Span { start: start as usize, count, step: if count > 1 { step as isize } else { 1 } };
    }
    Some(x.slice(&spans))
}

fn gather<'g>(site: &Site<'_, 'g>) -> Option<Var<'g>> {
    let (x, indices, axis) = (site.input(0)?, site.input(1)?, site.axis("axis", 0)?);
    let picked = match indices.literal().and_then(|indices| indices.integers()).as_deref() {
        Some(&[index]) => {
            let index = index.rem_euclid(x.size(axis) as i64) as usize;
            x.narrow(axis, index..index + 1)
        }
        _ => {
            let indices = indices.cast(DType::I64).reshape(&[indices.element_count()]);
            x.swap_axes(0, axis).gather_rows(indices).swap_axes(0, axis)
        }
    };
    Some(picked.reshape(site.shape()))
}

fn depth_to_space<'g>(site: &Site<'_, 'g>) -> Option<Var<'g>> {
    let (x, block, channels) = (site.input(0)?, site.get::<i64>("blocksize")? as usize, site.shape()[1]);
    let pixels = match site.text("mode", "DCR").as_str() {
        "DCR" => x.split_axis(1, &[block, block, channels]).transpose(&[0, 3, 4, 1, 5, 2]),
        _ => x.split_axis(1, &[channels, block, block]).transpose(&[0, 1, 4, 2, 5, 3]),
    };
    Some(pixels.reshape(site.shape()))
}

fn space_to_depth<'g>(site: &Site<'_, 'g>) -> Option<Var<'g>> {
    let (x, block, shape) = (site.input(0)?, site.get::<i64>("blocksize")? as usize, site.shape());
    let blocks = x.split_axis(3, &[shape[3], block]).split_axis(2, &[shape[2], block]);
    Some(blocks.transpose(&[0, 3, 5, 1, 2, 4]).reshape(shape))
}
