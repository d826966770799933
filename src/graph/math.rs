//! Element-wise arithmetic and reductions on [`Var`].

use std::ops::{Add, Div, Mul, Neg, Sub};

use super::{Builder, Op, Var};
use crate::onnx::DType;

/// The other operand of an element-wise operation: a value of the graph, or a number.
pub trait Operand<'g> {
    fn into_var(self, builder: &'g Builder) -> Var<'g>;
}

impl<'g> Operand<'g> for Var<'g> {
    fn into_var(self, _: &'g Builder) -> Var<'g> {
        self
    }
}

impl<'g> Operand<'g> for f32 {
    fn into_var(self, builder: &'g Builder) -> Var<'g> {
        builder.constant(self)
    }
}

macro_rules! arithmetic {
    ($($trait:ident $method:ident $neutral:literal),*) => {$(
        impl<'g, Other: Operand<'g>> $trait<Other> for Var<'g> {
            type Output = Var<'g>;

            #[track_caller]
            fn $method(self, other: Other) -> Var<'g> {
                let other = other.into_var(self.builder());
                if other.literal().is_some_and(|value| value == f32::into($neutral)) {
                    return self;
                }
                self.zip(stringify!($trait), other)
            }
        }

        impl<'g> $trait<Var<'g>> for f32 {
            type Output = Var<'g>;

            fn $method(self, other: Var<'g>) -> Var<'g> {
                other.builder().constant(self).$method(other)
            }
        }
    )*};
}
arithmetic!(Add add 0.0, Sub sub 0.0, Mul mul 1.0, Div div 1.0);

impl<'g> Neg for Var<'g> {
    type Output = Var<'g>;

    fn neg(self) -> Var<'g> {
        self.map("Neg")
    }
}

impl<'g> Var<'g> {
    /// Applies the element-wise ONNX operator of this name.
    pub fn map(self, name: &'static str) -> Self {
        self.apply(Op::Pointwise(name))
    }

    /// Applies the element-wise ONNX operator of this name to two operands.
    #[track_caller]
    pub fn zip(self, name: &'static str, other: impl Operand<'g>) -> Self {
        self.builder().add(Op::Pointwise(name), &[self, other.into_var(self.builder())])
    }

    /// Where this condition holds, `then`; elsewhere `otherwise`.
    pub fn select(self, then: impl Operand<'g>, otherwise: impl Operand<'g>) -> Self {
        let builder = self.builder();
        builder.add(Op::Pointwise("Where"), &[self, then.into_var(builder), otherwise.into_var(builder)])
    }

    /// 1 where the comparison of this name holds, and 0 elsewhere.
    pub fn indicator(self, comparison: &'static str, other: impl Operand<'g>) -> Self {
        self.zip(comparison, other).cast(DType::F32)
    }

    pub fn exp(self) -> Self {
        self.map("Exp")
    }

    pub fn ln(self) -> Self {
        self.map("Log")
    }

    pub fn sqrt(self) -> Self {
        self.map("Sqrt")
    }

    pub fn square(self) -> Self {
        self * self
    }

    pub fn min(self, other: impl Operand<'g>) -> Self {
        self.zip("Min", other)
    }

    pub fn max(self, other: impl Operand<'g>) -> Self {
        self.zip("Max", other)
    }

    pub fn clip(self, low: f32, high: f32) -> Self {
        self.max(low).min(high)
    }

    pub fn relu(self) -> Self {
        self.leaky_relu(0.0)
    }

    pub fn leaky_relu(self, slope: f32) -> Self {
        self.apply(Op::LeakyRelu(slope.into()))
    }

    /// 1 where this value is positive, and `otherwise` elsewhere.
    pub fn slope(self, otherwise: f32) -> Self {
        if (0.0..=1.0).contains(&otherwise) {
            self.apply(Op::Slope(otherwise.into()))
        } else {
            self.slope(0.0) * (1.0 - otherwise) + otherwise
        }
    }

    pub fn cast(self, dtype: DType) -> Self {
        if self.dtype() == dtype { self } else { self.apply(Op::Cast(dtype)) }
    }

    /// The same value, held constant under differentiation.
    pub fn detach(self) -> Self {
        self.apply(Op::Detach)
    }

    /// Like every reduction, keeps the axes with size 1.
    pub fn sum(self, axes: &[usize]) -> Self {
        self.reduce(Op::Sum, axes)
    }

    pub fn mean(self, axes: &[usize]) -> Self {
        self.sum(axes) * (1.0 / axes.iter().map(|&axis| self.size(axis) as f32).product::<f32>())
    }

    pub fn max_along(self, axes: &[usize]) -> Self {
        self.reduce(Op::Max, axes)
    }

    pub fn log_sum_exp(self, axes: &[usize]) -> Self {
        // Any shift gives the same result, so none needs a gradient.
        let peak = self.max_along(axes).detach();
        (self - peak).exp().sum(axes).ln() + peak
    }

    /// Undoes broadcasting: sums over the axes along which a value of `shape` was repeated.
    pub fn sum_to(self, shape: &[usize]) -> Self {
        let added = self.rank() - shape.len();
        let axes: Vec<usize> = (0..self.rank()).filter(|&axis| axis < added || shape[axis - added] == 1).collect();
        self.sum(&axes).reshape(shape)
    }

    fn reduce(self, op: fn(Vec<usize>) -> Op, axes: &[usize]) -> Self {
        let axes: Vec<usize> = axes.iter().copied().filter(|&axis| self.size(axis) != 1).collect();
        if axes.is_empty() { self } else { self.apply(op(axes)) }
    }
}
