//! Matrix products.

use super::{Family, Site};
use crate::graph::Var;

pub(super) const FAMILY: Family = &[(&["MatMul"], matmul), (&["Gemm"], gemm)];

fn matmul<'g>(site: &Site<'_, 'g>) -> Option<Var<'g>> {
    let (a, b) = (site.x()?, site.input(1)?);
    let a = if a.rank() == 1 { a.rows(1) } else { a };
    let b = if b.rank() == 1 { b.along(0, 2) } else { b };
    Some(a.matmul(b).reshape(site.shape()))
}

fn gemm<'g>(site: &Site<'_, 'g>) -> Option<Var<'g>> {
    let oriented = |matrix: Var<'g>, flag| if site.flag(flag) { matrix.t() } else { matrix };
    let (alpha, beta) = (site.get("alpha").unwrap_or(1.0), site.get("beta").unwrap_or(1.0));
    let product = oriented(site.x()?, "transA").matmul(oriented(site.input(1)?, "transB")) * alpha;
    Some(site.input(2).map_or(product, |bias| product + bias * beta))
}
