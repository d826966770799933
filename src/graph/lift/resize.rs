//! Resizing in every mode.
//!
//! Each mode is one linear map an axis. Resizing the identity matrix shows that map exactly as the runtime applies
//! it, so none of the many coordinate and rounding rules is written again here.

use itertools::Itertools;
use ndarray::{Array2, Axis, Ix2};

use super::{Family, Site};
use crate::{
    graph::{Op, Var},
    onnx::{Model, NodeProto, Port, Tensor},
    runtime,
};

pub(super) const FAMILY: Family = &[(&["Resize", "Upsample"], resize)];

/// The matrices grow with the square of this.
const MAX_SIDE: usize = 8192;

const SAMPLING: &[&str] = &[
    "mode",
    "nearest_mode",
    "coordinate_transformation_mode",
    "cubic_coeff_a",
    "exclude_outside",
    "extrapolation_value",
    "antialias",
];

fn resize<'g>(site: &Site<'_, 'g>) -> Option<Var<'g>> {
    site.ignore(SAMPLING);
    let crops = site.text("coordinate_transformation_mode", "") == "tf_crop_and_resize";
    let mut x = site.x().filter(|_| !crops && site.text("keep_aspect_ratio_policy", "stretch") == "stretch")?;
    let scales = scales(site, x.rank())?;
    // The runtime copies a value whose shape stays, whatever the scales are.
    if x.shape() == site.shape() {
        return Some(x);
    }
    let mut repeats = vec![1; x.rank()];
    for (axis, (&output, scale)) in site.shape().iter().zip(scales).enumerate() {
        let size = x.size(axis);
        if size == output && scale.is_none_or(|scale| scale == 1.0) {
            continue;
        }
        let is_affordable = (1..=MAX_SIDE).contains(&size) && output <= MAX_SIDE;
        let matrix = is_affordable.then(|| interpolation_matrix(site, size, output, scale))??;
        let factor = (output / size).max(1);
        let only_repeats = matrix.indexed_iter().all(|((from, to), &weight)| weight == f32::from(to / factor == from));
        if only_repeats && axis >= 2 && output == size * factor {
            repeats[axis] = factor;
        } else {
            let (matrix, last) = (x.builder().constant(matrix), x.rank() - 1);
            x = match last - axis {
                1 => matrix.t().matmul(x),
                _ => x.swap_axes(axis, last).matmul(matrix).swap_axes(axis, last),
            };
        }
    }
    Some(if repeats.iter().all(|&factor| factor == 1) { x } else { x.apply(Op::Upsample(repeats.split_off(2))) })
}

/// The scale of each axis, where the node gives scales and not sizes.
fn scales(site: &Site, rank: usize) -> Option<Vec<Option<f32>>> {
    let axes = Some(site.axes("axes", usize::MAX)?).filter(|axes| !axes.is_empty()).unwrap_or((0..rank).collect());
    let mut scales = vec![None; rank];
    if let Some(listed) = site.input(if site.opset < 11 { 1 } else { 2 }) {
        axes.iter().zip(listed.literal()?.floats().ok()?).for_each(|(&axis, &scale)| scales[axis] = Some(scale));
    }
    (rank >= 2).then_some(scales)
}

/// `[size, output]`: the weight of each input element in each output element.
fn interpolation_matrix(site: &Site, size: usize, output: usize, scale: Option<f32>) -> Option<Array2<f32>> {
    // Another axis changes where this one does not, or the runtime would only copy.
    let across = if size == output { 2.0 } else { 1.0 };
    let (operands, target): (&[&str], Tensor) = match scale {
        Some(scale) if site.opset < 11 => (&["x", "target"], vec![1.0, 1.0, scale, across].into()),
        Some(scale) => (&["x", "none", "target"], vec![1.0, 1.0, scale, across].into()),
        None => (&["x", "none", "none", "target"], vec![size as i64, 1, output as i64, 1].into()),
    };
    let mut node = NodeProto::new(site.name, operands.iter().copied(), ["y"]);
    node.attribute = site.node.attribute.iter().filter(|a| SAMPLING.contains(&a.name())).cloned().collect_vec();
    let model = Model {
        nodes: vec![node],
        weights: [("target".into(), target), ("none".into(), Vec::<f32>::new().into())].into(),
        outputs: vec![Port::untyped("y")],
        opsets: [(String::new(), site.opset)].into(),
        ..Default::default()
    };
    let identity = Array2::<f32>::eye(size).into_shape_with_order((size, 1, size, 1)).ok()?;
    let resized = runtime::evaluate(&model, &[("x", identity.into())]).ok()?;
    resized[0].floats().ok()?.index_axis(Axis(3), 0).to_shape(Ix2(size, output)).ok().map(|matrix| matrix.into_owned())
}
