//! Gradient rules, one file a family of operators.
//!
//! A rule returns one input's share of the cotangent `g` of the result `y`. The driver sums the shares and undoes
//! broadcasting, and asks only about inputs on the differentiated path.

mod movement;
mod pointwise;
mod pool;
mod product;

use crate::graph::{Op, Var};

pub(super) fn contribution<'g>(y: Var<'g>, g: Var<'g>, index: usize) -> Option<Var<'g>> {
    [pointwise::rule, movement::rule, product::rule, pool::rule].iter().find_map(|rule| rule(y, g, index))
}

/// Whether the operator's derivative is zero wherever it has one.
pub(super) fn is_flat(op: &Op) -> bool {
    matches!(op, Op::Detach | Op::Slope(_) | Op::Pointwise("Sign" | "Floor" | "Ceil" | "Round"))
}
