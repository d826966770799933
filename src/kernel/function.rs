//! The element-wise functions that a chain can hold. Each rounds as the runtime's does.

/// Those of one value ignore the second.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Function {
    Add,
    Sub,
    Mul,
    Div,
    Max,
    Min,
    Neg,
    Abs,
    Sqrt,
    Reciprocal,
    LeakyRelu(f32),
    Slope(f32),
    /// Comparisons give 1 or 0.
    Equal,
    Less,
    LessOrEqual,
}

impl Function {
    /// That of an ONNX operator without attributes.
    pub fn named(operator: &str) -> Option<Self> {
        use Function::*;
        let plain = [Add, Sub, Mul, Div, Max, Min, Neg, Abs, Sqrt, Reciprocal, Equal, Less, LessOrEqual];
        plain.into_iter().find(|function| format!("{function:?}") == operator)
    }

    #[inline(always)]
    pub(super) fn apply(self, a: &[f32], b: &[f32], results: &mut [f32]) {
        macro_rules! each {
            ($function:expr) => {
                for ((result, &a), &b) in results.iter_mut().zip(a).zip(b) {
                    *result = $function(a, b);
                }
            };
        }
        match self {
            Self::Add => each!(|a, b| a + b),
            Self::Sub => each!(|a, b| a - b),
            Self::Mul => each!(|a, b| a * b),
            Self::Div => each!(|a, b| a / b),
            Self::Max => each!(|a, b: f32| if (a < b) | b.is_nan() { b } else { a }),
            Self::Min => each!(|a, b: f32| if (a > b) | b.is_nan() { b } else { a }),
            Self::Neg => each!(|a: f32, _| -a),
            Self::Abs => each!(|a: f32, _| a.abs()),
            Self::Sqrt => each!(|a: f32, _| a.sqrt()),
            Self::Reciprocal => each!(|a: f32, _| a.recip()),
            Self::LeakyRelu(0.0) => each!(|a, _| if a < 0.0 { 0.0 } else { a }),
            Self::LeakyRelu(slope) => each!(|a, _| if a < 0.0 { a * slope } else { a }),
            Self::Slope(slope) => each!(|a, _| if a > 0.0 { 1.0 } else { slope }),
            Self::Equal => each!(|a, b| f32::from(a == b)),
            Self::Less => each!(|a, b| f32::from(a < b)),
            Self::LessOrEqual => each!(|a, b| f32::from(a <= b)),
        }
    }
}
