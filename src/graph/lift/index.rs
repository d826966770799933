//! Gathering and scattering at constant indices.
//!
//! Gathering from a tensor of positions shows which element each index means, so the many index rules are not written
//! again here.

use ndarray::ArrayD;

use super::{Family, Site};
use crate::{
    graph::{Var, export::OPSET},
    onnx::{Model, NodeProto, Port},
    runtime,
};

pub(super) const FAMILY: Family = &[
    (&["GatherElements", "GatherND"], |site| {
        Some(site.input(0)?.along(0, 1).gather_rows(positions(site, site.name)?).reshape(site.shape()))
    }),
    (&["Scatter", "ScatterElements"], |site| scatter(site, "GatherElements")),
    (&["ScatterND"], |site| scatter(site, "GatherND")),
];

fn scatter<'g>(site: &Site<'_, 'g>, gather: &str) -> Option<Var<'g>> {
    let (x, updates, positions) = (site.x()?, site.input(2)?.along(0, 1), positions(site, gather)?);
    let spread = |values: Var<'g>| values.scatter_rows(positions, x.element_count()).reshape(&x.shape());
    match site.text("reduction", "none").as_str() {
        "add" => Some(x + spread(updates)),
        "none" => {
            let hits = spread(x.builder().full(&updates.shape(), 1.0));
            // The standard leaves open which of several updates wins. They are equal where an index is repeated on purpose.
            Some(hits.zip("Greater", 0.0).select(spread(updates) / hits.max(1.0), x))
        }
        _ => None,
    }
}

/// For each element that the operator `gather` would pick, its place in the flattened first input.
fn positions<'g>(site: &Site<'_, 'g>, gather: &str) -> Option<Var<'g>> {
    let (x, indices) = (site.input(0)?, site.input(1)?.literal()?);
    let attribute = if gather == "GatherND" { "batch_dims" } else { "axis" };
    let node = NodeProto::new(gather, ["x", "indices"], ["y"]).with(attribute, site.get::<i64>(attribute).unwrap_or(0));
    let opsets = [(String::new(), OPSET)].into();
    let model = Model { nodes: vec![node], outputs: vec![Port::untyped("y")], opsets, ..Default::default() };
    let places = ArrayD::from_shape_vec(x.shape(), (0..x.element_count() as i64).collect()).ok()?;
    let picked = runtime::evaluate(&model, &[("x", places.into()), ("indices", indices)]).ok()?;
    Some(x.builder().constant(picked[0].integers()?))
}
