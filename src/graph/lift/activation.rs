//! Activation functions.

use std::f32::consts::FRAC_2_PI;

use super::{Family, Site};
use crate::graph::Var;

pub(super) const FAMILY: Family = &[
    (&["Relu"], |site| Some(site.x()?.relu())),
    (&["LeakyRelu"], |site| Some(site.x()?.leaky_relu(site.get("alpha").unwrap_or(0.01)))),
    (&["PRelu"], |site| Some(site.x()?.relu() + site.x()?.min(0.0) * site.input(1)?)),
    (&["Elu"], |site| Some(elu(site.x()?, site.get("alpha").unwrap_or(1.0), 1.0))),
    (&["Selu"], selu),
    (&["Celu"], |site| {
        let alpha = site.get("alpha").unwrap_or(1.0);
        Some(elu(site.x()?, alpha, alpha))
    }),
    (&["Gelu"], gelu),
    (&["Mish"], |site| site.x().map(|x| x * x.map("Softplus").map("Tanh"))),
    (&["Softsign"], |site| site.x().map(|x| x / (x.map("Abs") + 1.0))),
    (&["HardSigmoid"], |site| {
        Some((site.x()? * site.get("alpha").unwrap_or(0.2) + site.get("beta").unwrap_or(0.5)).clip(0.0, 1.0))
    }),
    (&["HardSwish"], |site| site.x().map(|x| x * (x / 6.0 + 0.5).clip(0.0, 1.0))),
    (&["Softmax", "LogSoftmax", "Hardmax"], softmax),
];

fn elu(x: Var<'_>, depth: f32, width: f32) -> Var<'_> {
    x.relu() + ((x.min(0.0) / width).exp() - 1.0) * depth
}

fn selu<'g>(site: &Site<'_, 'g>) -> Option<Var<'g>> {
    Some(elu(site.x()?, site.get("alpha").unwrap_or(1.673_263_2), 1.0) * site.get("gamma").unwrap_or(1.050_701))
}

fn gelu<'g>(site: &Site<'_, 'g>) -> Option<Var<'g>> {
    let x = site.x()?;
    Some(match site.text("approximate", "none").as_str() {
        "tanh" => x * (((x + x * x * x * 0.044_715) * FRAC_2_PI.sqrt()).map("Tanh") + 1.0) * 0.5,
        _ => x.gelu(),
    })
}

fn softmax<'g>(site: &Site<'_, 'g>) -> Option<Var<'g>> {
    let x = site.x()?;
    // Before opset 13, everything from the axis on is one distribution.
    let axes: Vec<_> =
        if site.opset < 13 { (site.axis("axis", 1)?..x.rank()).collect() } else { vec![site.axis("axis", -1)?] };
    Some(match site.name {
        "Softmax" => x.softmax(&axes),
        "LogSoftmax" => x - x.log_sum_exp(&axes),
        _ => first_maximum(x.merge_axes(axes[0]..axes[0] + axes.len()), axes[0]).reshape(site.shape()),
    })
}

fn first_maximum(x: Var<'_>, axis: usize) -> Var<'_> {
    let countdown = x.builder().constant(ndarray::Array1::range(x.size(axis) as f32, 0.0, -1.0)).along(axis, x.rank());
    let ranks = x.indicator("Equal", x.max_along(&[axis])) * countdown;
    ranks.indicator("Equal", ranks.max_along(&[axis]))
}
