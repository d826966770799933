//! A convolution to or from a single pixel, as at both ends of a DCGAN, is one matrix product over the batch.

use itertools::izip;

use crate::{
    Result,
    graph::{Graph, Op, Var, Window},
};

pub fn replace_global_convolutions(graph: &Graph) -> Result<Graph> {
    graph.rewrite(|rebuild, id| {
        let node = graph.node(id);
        let (Op::Conv(window) | Op::ConvTranspose(window), &[x, w]) = (&node.op, rebuild.operands(node).as_slice())
        else {
            return Ok(None);
        };
        let (rows, matrix) = (x.rows(x.size(0)), w.rows(w.size(0)));
        let product = match node.op {
            Op::Conv(_) => is_global(window, w, &x.spatial(), &node.shape[2..]).then(|| rows.matmul(matrix.t())),
            _ => is_global(window, w, &node.shape[2..], &x.spatial()).then(|| rows.matmul(matrix)),
        };
        Ok(product.map(|product| product.reshape(&node.shape)))
    })
}

/// Whether the kernel covers the wide side exactly once.
fn is_global(window: &Window, weight: Var, wide: &[usize], narrow: &[usize]) -> bool {
    window.groups == 1
        && izip!(&window.axes, weight.spatial(), wide, narrow).all(|(axis, kernel, &wide, &narrow)| {
            axis.dilation == 1 && axis.offset == 0 && kernel == wide && narrow == 1
        })
}
