//! Element-wise operators that stay as they are, or nearly.

use super::{Family, Site};
use crate::graph::{Op, Var};

#[rustfmt::skip]
const UNCHANGED: &[&str] = &[
    "Add", "Sub", "Mul", "Div", "Pow", "Neg", "Abs", "Reciprocal", "Sqrt", "Exp", "Log", "Erf",
    "Sin", "Cos", "Tanh", "Sigmoid", "Softplus", "Where",
    "Sign", "Floor", "Ceil", "Round",
    "Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual", "IsNaN", "Not", "And", "Or", "Xor",
];

pub(super) const FAMILY: Family = &[
    (UNCHANGED, |site| site.input(0)?.builder().try_add(Op::Pointwise(site.name), &site.inputs()).ok()),
    (&["Min", "Max"], |site| site.inputs().into_iter().reduce(|a, b| a.zip(site.name, b))),
    (&["Sum"], sum),
    (&["Mean"], |site| Some(sum(site)? / site.inputs().len() as f32)),
    (&["Clip"], clip),
    (&["Cast", "CastLike"], cast),
    (&["Identity"], |site| site.input(0)),
    (&["Dropout"], dropout),
];

fn sum<'g>(site: &Site<'_, 'g>) -> Option<Var<'g>> {
    site.inputs().into_iter().reduce(|a, b| a + b)
}

fn clip<'g>(site: &Site<'_, 'g>) -> Option<Var<'g>> {
    let x = site.input(0)?;
    let bound = |name, index| site.scalar(name, index).filter(|bound| bound.node().constant && bound.rank() == 0);
    if let Some((low, high)) = bound("min", 1).zip(bound("max", 2)) {
        return Some(x.builder().add(Op::Pointwise("Clip"), &[x, low, high]));
    }
    let raised = site.scalar("min", 1).map_or(x, |low| x.max(low));
    Some(site.scalar("max", 2).map_or(raised, |high| raised.min(high)))
}

fn cast<'g>(site: &Site<'_, 'g>) -> Option<Var<'g>> {
    site.ignore(&["to", "saturate"]);
    Some(site.input(0)?.cast(site.results[0].1))
}

fn dropout<'g>(site: &Site<'_, 'g>) -> Option<Var<'g>> {
    site.ignore(&["ratio", "seed"]);
    let training = site.input(2).is_some_and(|mode| mode.literal() != Some(false.into()));
    let x = site.input(0).filter(|_| !training)?;
    Some(if site.result == 0 { x } else { x.builder().constant(true).expand(site.shape()) })
}
