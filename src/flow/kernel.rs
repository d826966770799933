//! Kernel density estimates under `K(a, b) = exp(-|a - b|^2)`, in logarithms because K underflows.

use ndarray::Array1;

use crate::graph::Var;

/// Up to this many dimensions, distances are taken directly. A matrix product is quicker beyond it, but loses digits
/// unless the points are centred, as whitened features are. Others go through [`centred`].
const MAX_DIRECT_WIDTH: usize = 2;

/// Both sets, moved so that the first lies around zero. Critics have any offset, and no distance depends on it.
pub(crate) fn centred(sets: [Var<'_>; 2]) -> [Var<'_>; 2] {
    let centre = sets[0].mean(&[0]).detach();
    sets.map(|set| set - centre)
}

/// For each row of `points`, the log of the mean kernel over the rows of `others`.
///
/// `own` has, for each point, the index of the row of `others` that is the point itself and is left out, or -1.
pub(crate) fn log_density<'g>(points: Var<'g>, others: Var<'g>, own: Option<Var<'g>>) -> Var<'g> {
    let count = others.size(0);
    let exponent = -squared_distances(points, others);
    let Some(own) = own else { return exponent.log_sum_exp(&[1]) - (count as f32).ln() };
    let indices = points.builder().constant(Array1::range(0.0f32, count as f32, 1.0));
    let is_own = own.indicator("Equal", indices);
    // Zero or infinity. A large factor would not fit 16-bit floats, and give NaN there.
    let left_out = is_own / (1.0 - is_own);
    (exponent - left_out).log_sum_exp(&[1]) - (count as f32 - is_own.sum(&[1])).ln()
}

/// The same where `others` are the points themselves, or a constant copy of them.
pub(crate) fn log_density_of_others<'g>(points: Var<'g>, others: Var<'g>) -> Var<'g> {
    let own = points.builder().constant(Array1::range(0.0f32, points.size(0) as f32, 1.0)).along(0, 2);
    log_density(points, others, Some(own))
}

pub(crate) fn squared_distances<'g>(a: Var<'g>, b: Var<'g>) -> Var<'g> {
    if a.size(1) <= MAX_DIRECT_WIDTH {
        return (a.split_axis(0, &[a.size(0), 1]) - b).square().sum(&[2]).rows(a.size(0));
    }
    a.square().sum(&[1]) + b.square().sum(&[1]).rows(1) - (a * 2.0).matmul(b.t())
}
