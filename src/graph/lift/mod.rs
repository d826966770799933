//! Translates ONNX operators of opsets 9 to 23 into graph operators, one file a family.
//!
//! An operator that can be written with others needs only an entry here, and is differentiable at once. The model
//! has already run, so operands are known to fit and each result's shape is known.

mod activation;
mod dense;
mod einsum;
mod index;
mod movement;
mod norm;
mod pad;
mod pointwise;
mod reduce;
mod resize;
mod site;
mod sliding;

use site::Site;

use super::Var;
use crate::onnx::{DType, NodeProto};

/// Computes the result that [`Site::result`] names, or declines a form that it cannot translate.
type Lifter = for<'g> fn(&Site<'_, 'g>) -> Option<Var<'g>>;
type Family = &'static [(&'static [&'static str], Lifter)];

const FAMILIES: &[Family] = &[
    pointwise::FAMILY,
    activation::FAMILY,
    movement::FAMILY,
    pad::FAMILY,
    reduce::FAMILY,
    norm::FAMILY,
    dense::FAMILY,
    einsum::FAMILY,
    index::FAMILY,
    sliding::FAMILY,
    resize::FAMILY,
];

fn lifters() -> impl Iterator<Item = (&'static str, Lifter)> {
    FAMILIES.iter().copied().flatten().flat_map(|(names, lifter)| names.iter().map(|name| (*name, *lifter)))
}

/// The names of the ONNX operators that are translated.
pub fn operators() -> impl Iterator<Item = &'static str> {
    lifters().map(|(name, _)| name)
}

/// The node's results, or why it stays opaque.
pub(super) fn lift<'g>(
    node: &NodeProto,
    opset: i64,
    inputs: Vec<Option<Var<'g>>>,
    results: &[(Vec<usize>, DType)],
) -> Result<Vec<Var<'g>>, String> {
    let (name, lifter) = lifters().find(|(name, _)| node.is(name)).ok_or("that operator has no gradient rule")?;
    let mut site = Site::new(name, node, opset, inputs, results);
    let mut lifted = Vec::new();
    for (index, (shape, dtype)) in results.iter().enumerate() {
        site.result = index;
        let value = lifter(&site).filter(|value| value.shape() == *shape && value.dtype() == *dtype);
        lifted.push(value.ok_or("this form of the operator has no gradient rule")?);
    }
    match site.unread_attribute() {
        Some(attribute) => Err(format!("its attribute `{attribute}` is not supported")),
        None => Ok(lifted),
    }
}
