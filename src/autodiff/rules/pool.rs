//! Maxima, pooling and upsampling.

use crate::graph::{Op, Var};

pub(super) fn rule<'g>(y: Var<'g>, g: Var<'g>, _: usize) -> Option<Var<'g>> {
    let x = y.input(0);
    let area = |factors: &[usize]| factors.iter().product::<usize>() as f32;
    let flat = |value: Var<'g>| value.reshape(&[value.element_count()]);
    Some(match &y.node().op {
        Op::Max(axes) => {
            // Tied maxima share equally.
            let winners = x.indicator("Equal", y);
            winners * (g / winners.sum(axes))
        }
        Op::MaxPool(kernel, window) => {
            let winners = x.apply(Op::MaxPoolIndices(kernel.clone(), window.clone()));
            flat(g).scatter_rows(flat(winners), x.element_count()).reshape(&x.shape())
        }
        Op::Upsample(factors) => g.apply(Op::Downsample(factors.clone())) * area(factors),
        Op::Downsample(factors) => (g * (1.0 / area(factors))).apply(Op::Upsample(factors.clone())),
        _ => return None,
    })
}
