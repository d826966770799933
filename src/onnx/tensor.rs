//! Tensors of the element types that GAN graphs use.

use std::fmt;

use ndarray::{ArcArray, Array, ArrayView, ArrayViewD, Dimension, IxDyn};

use super::proto::tensor_proto::DataType;
use crate::{Result, error::invalid};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum DType {
    F32,
    I64,
    I32,
    I8,
    U8,
    Bool,
}

impl DType {
    /// The type that holds values of an ONNX element type. All floating-point types map to `f32`.
    pub fn from_onnx(code: i32) -> Option<Self> {
        Some(match DataType::try_from(code).ok()? {
            DataType::Float | DataType::Double | DataType::Float16 | DataType::Bfloat16 => Self::F32,
            DataType::Int64 => Self::I64,
            DataType::Int32 => Self::I32,
            DataType::Int8 => Self::I8,
            DataType::Uint8 => Self::U8,
            DataType::Bool => Self::Bool,
            _ => return None,
        })
    }

    pub fn to_onnx(self) -> i32 {
        i32::from(match self {
            Self::F32 => DataType::Float,
            Self::I64 => DataType::Int64,
            Self::I32 => DataType::Int32,
            Self::I8 => DataType::Int8,
            Self::U8 => DataType::Uint8,
            Self::Bool => DataType::Bool,
        })
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

/// A row-major array. Cloning shares the data.
#[derive(Clone, Debug, PartialEq)]
pub enum Tensor {
    F32(ArcArray<f32, IxDyn>),
    I64(ArcArray<i64, IxDyn>),
    I32(ArcArray<i32, IxDyn>),
    I8(ArcArray<i8, IxDyn>),
    U8(ArcArray<u8, IxDyn>),
    Bool(ArcArray<bool, IxDyn>),
}

/// Evaluates one expression on the array inside a tensor, whatever its element type.
macro_rules! each_type {
    ($tensor:expr, $array:ident => $body:expr) => {
        match $tensor {
            $crate::onnx::Tensor::F32($array) => $body,
            $crate::onnx::Tensor::I64($array) => $body,
            $crate::onnx::Tensor::I32($array) => $body,
            $crate::onnx::Tensor::I8($array) => $body,
            $crate::onnx::Tensor::U8($array) => $body,
            $crate::onnx::Tensor::Bool($array) => $body,
        }
    };
}
pub(crate) use each_type;

macro_rules! element_types {
    ($($variant:ident: $element:ty),*) => {
        $(
            impl<D: Dimension> From<Array<$element, D>> for Tensor {
                fn from(array: Array<$element, D>) -> Self {
                    let row_major = if array.is_standard_layout() { array } else { array.as_standard_layout().into_owned() };
                    Self::$variant(row_major.into_dyn().into_shared())
                }
            }

            impl<D: Dimension> From<ArrayView<'_, $element, D>> for Tensor {
                fn from(view: ArrayView<'_, $element, D>) -> Self {
                    view.to_owned().into()
                }
            }

            impl From<Vec<$element>> for Tensor {
                fn from(values: Vec<$element>) -> Self {
                    Array::from_vec(values).into()
                }
            }

            impl From<$element> for Tensor {
                fn from(value: $element) -> Self {
                    ndarray::arr0(value).into()
                }
            }
        )*

        impl Tensor {
            pub fn dtype(&self) -> DType {
                match self {
                    $(Self::$variant(_) => DType::$variant,)*
                }
            }

            pub fn zeros(dtype: DType, shape: &[usize]) -> Self {
                match dtype {
                    $(DType::$variant => Array::<$element, _>::default(shape).into(),)*
                }
            }
        }
    };
}
element_types!(F32: f32, I64: i64, I32: i32, I8: i8, U8: u8, Bool: bool);

impl Tensor {
    pub fn shape(&self) -> &[usize] {
        each_type!(self, array => array.shape())
    }

    pub fn len(&self) -> usize {
        self.shape().iter().product()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The elements in the machine's byte order.
    pub fn bytes(&self) -> &[u8] {
        each_type!(self, array => bytemuck::cast_slice(array.as_slice().expect("tensors are row-major")))
    }

    pub fn floats(&self) -> Result<ArrayViewD<'_, f32>> {
        match self {
            Self::F32(array) => Ok(array.view()),
            other => Err(invalid!("expected floating-point values, found {}", other.dtype())),
        }
    }

    pub fn is_finite(&self) -> bool {
        self.floats().iter().flatten().all(|value| value.is_finite())
    }

    /// The elements of an integer tensor, flattened.
    pub fn integers(&self) -> Option<Vec<i64>> {
        match self {
            Self::I64(array) => Some(array.iter().copied().collect()),
            Self::I32(array) => Some(array.iter().copied().map(i64::from).collect()),
            _ => None,
        }
    }
}
