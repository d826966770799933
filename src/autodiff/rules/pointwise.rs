//! Element-wise operators.

use std::f32::consts::FRAC_2_SQRT_PI;

use crate::{
    graph::{Op, Var},
    onnx::DType,
};

pub(super) fn rule<'g>(y: Var<'g>, g: Var<'g>, index: usize) -> Option<Var<'g>> {
    let x = y.input(index);
    let name = match y.node().op {
        Op::Pointwise(name) => name,
        // Reading the sign off the result leaves the activation free to fuse into the layer before it.
        Op::LeakyRelu(slope) => return Some(g * if slope.0 >= 0.0 { y } else { x }.slope(slope.0)),
        _ => return None,
    };
    let other = || y.input(1 - index);
    Some(match (name, index) {
        ("Add", _) | ("Sub", 0) => g,
        ("Sub", _) | ("Neg", _) => -g,
        ("Mul", _) => g * other(),
        ("Div", 0) => g / other(),
        ("Div", _) => -(g * y / x),
        ("Pow", 0) => {
            let power = other().cast(DType::F32);
            // With a power of 0, the usual form is 0 times infinity at x = 0.
            g * power * x.zip("Pow", power - 1.0 + power.indicator("Equal", 0.0))
        }
        ("Pow", _) => g * y * other().max(f32::MIN_POSITIVE).ln(),
        // A tie goes to the first operand, so that a clipped value at its bound keeps its gradient.
        ("Max", 0) => g * x.indicator("GreaterOrEqual", other()),
        ("Max", _) => g * x.indicator("Greater", other()),
        ("Min", 0) => g * x.indicator("LessOrEqual", other()),
        ("Min", _) => g * x.indicator("Less", other()),
        ("Clip", 0) => g * x.indicator("Equal", y),
        ("Where", 1) => y.input(0).select(g, 0.0),
        ("Where", _) => y.input(0).select(0.0, g),
        ("Abs", _) => g * x.map("Sign"),
        ("Reciprocal", _) => -(g * y.square()),
        ("Sqrt", _) => g / (y * 2.0),
        ("Exp", _) => g * y,
        ("Log", _) => g / x,
        ("Erf", _) => g * (-x.square()).exp() * FRAC_2_SQRT_PI,
        ("Sin", _) => g * x.map("Cos"),
        ("Cos", _) => -(g * x.map("Sin")),
        ("Tanh", _) => g * (1.0 - y.square()),
        ("Sigmoid", _) => g * y * (1.0 - y),
        ("Softplus", _) => g * x.map("Sigmoid"),
        _ => return None,
    })
}
