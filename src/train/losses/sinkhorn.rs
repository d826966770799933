//! The Sinkhorn divergence (Genevay et al., arXiv 1706.00292), with the kernel's exponent as the cost.

use super::mean;
use crate::{flow::kernel::squared_distances, graph::Var};

const ITERATIONS: usize = 10;

pub(super) fn divergence([a, b]: [Var<'_>; 2]) -> Var<'_> {
    transport(a, b) * 2.0 - transport(a, a) - transport(b, b)
}

/// The cost of entropic transport. At the optimum the potentials need no gradient, so only the last step passes one.
fn transport<'g>(a: Var<'g>, b: Var<'g>) -> Var<'g> {
    let cost = squared_distances(a, b);
    let answer = |potential: Var<'g>, cost: Var<'g>, axis: usize| {
        (cost.size(axis) as f32).ln() - (potential - cost).log_sum_exp(&[axis])
    };
    let (held, zero) = (cost.detach(), a.builder().constant(0.0f32));
    let potential = (0..ITERATIONS).fold(zero, |potential, _| answer(answer(potential, held, 1), held, 0));
    mean(answer(potential, cost, 1)) + mean(potential)
}
