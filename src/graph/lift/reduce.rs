//! Reductions and global pooling.

use itertools::Itertools;

use super::{Family, Site};
use crate::graph::Var;

pub(super) const FAMILY: Family = &[
    (&["ReduceSum"], |site| reduce(site, Var::sum)),
    (&["ReduceMean"], |site| reduce(site, Var::mean)),
    (&["ReduceMax"], |site| reduce(site, Var::max_along)),
    (&["ReduceMin"], |site| reduce(site, |x, axes| -(-x).max_along(axes))),
    (&["ReduceL1"], |site| reduce(site, |x, axes| x.map("Abs").sum(axes))),
    (&["ReduceL2"], |site| reduce(site, l2_norm)),
    (&["ReduceSumSquare"], |site| reduce(site, |x, axes| x.square().sum(axes))),
    (&["ReduceLogSum"], |site| reduce(site, |x, axes| x.sum(axes).ln())),
    (&["ReduceLogSumExp"], |site| reduce(site, Var::log_sum_exp)),
    (&["GlobalAveragePool"], |site| site.x().map(|x| x.mean(&(2..x.rank()).collect_vec()))),
    (&["GlobalMaxPool"], |site| site.x().map(|x| x.max_along(&(2..x.rank()).collect_vec()))),
];

fn reduce<'g>(site: &Site<'_, 'g>, reduction: fn(Var<'g>, &[usize]) -> Var<'g>) -> Option<Var<'g>> {
    site.ignore(&["keepdims"]);
    let (x, listed, empty_means_none) = (site.x()?, site.axes("axes", 1)?, site.flag("noop_with_empty_axes"));
    let axes = if listed.is_empty() && !empty_means_none { (0..x.rank()).collect() } else { listed };
    Some(reduction(x, &axes.into_iter().unique().collect_vec()).reshape(site.shape()))
}

/// The floor gives the zero vector a gradient of zero, as PyTorch does, where the bare root would give NaN.
pub(super) fn l2_norm<'g>(x: Var<'g>, axes: &[usize]) -> Var<'g> {
    x.square().sum(axes).max(f32::MIN_POSITIVE).sqrt()
}
