//! `TensorProto` to [`Tensor`], checking that the data backs the declared shape.

use std::array;

use half::{bf16, f16};
use ndarray::ArrayD;

use super::{
    Tensor,
    proto::{TensorProto, tensor_proto::DataType},
};
use crate::{
    Result,
    error::{invalid, unsupported},
};

pub(super) fn decode(proto: &TensorProto) -> Result<Tensor> {
    // Without raw bytes, every type narrower than 32 bits is stored one element to an int32.
    let narrow = proto.int32_data.iter();
    let float16 = |bits| f16::from_bits(bits).to_f32();
    let bfloat16 = |bits| bf16::from_bits(bits).to_f32();
    match data_type(proto) {
        DataType::Float => elements(proto, f32::from_le_bytes, proto.float_data.iter().copied()),
        DataType::Double => {
            elements(proto, |b| f64::from_le_bytes(b) as f32, proto.double_data.iter().map(|&v| v as f32))
        }
        DataType::Float16 => elements(proto, |b| float16(u16::from_le_bytes(b)), narrow.map(|&v| float16(v as u16))),
        DataType::Bfloat16 => elements(proto, |b| bfloat16(u16::from_le_bytes(b)), narrow.map(|&v| bfloat16(v as u16))),
        DataType::Int64 => elements(proto, i64::from_le_bytes, proto.int64_data.iter().copied()),
        DataType::Int32 => elements(proto, i32::from_le_bytes, narrow.copied()),
        DataType::Int8 => elements(proto, i8::from_le_bytes, narrow.map(|&v| v as i8)),
        DataType::Uint8 => elements(proto, u8::from_le_bytes, narrow.map(|&v| v as u8)),
        DataType::Bool => elements(proto, |[byte]| byte != 0, narrow.map(|&v| v != 0)),
        other => Err(unsupported!("tensor `{}` has the unsupported type {}", proto.name(), other.as_str_name())),
    }
}

/// The number of raw bytes that the declared shape needs, unless that overflows.
pub(super) fn byte_length(proto: &TensorProto) -> Option<usize> {
    let width: usize = match data_type(proto) {
        DataType::Double | DataType::Int64 => 8,
        DataType::Float | DataType::Int32 => 4,
        DataType::Float16 | DataType::Bfloat16 => 2,
        _ => 1,
    };
    element_count(proto)?.checked_mul(width)
}

pub(super) fn element_count(proto: &TensorProto) -> Option<usize> {
    proto.dims.iter().try_fold(1usize, |count, &size| count.checked_mul(size.try_into().ok()?))
}

fn data_type(proto: &TensorProto) -> DataType {
    DataType::try_from(proto.data_type()).unwrap_or(DataType::Undefined)
}

fn elements<T, const WIDTH: usize>(
    proto: &TensorProto,
    from_bytes: impl Fn([u8; WIDTH]) -> T,
    listed: impl Iterator<Item = T>,
) -> Result<Tensor>
where
    Tensor: From<ArrayD<T>>,
{
    let values: Vec<T> = match proto.raw_data() {
        [] => listed.collect(),
        raw => raw.chunks_exact(WIDTH).map(|bytes| from_bytes(array::from_fn(|i| bytes[i]))).collect(),
    };
    let count = values.len();
    let shape: Option<Vec<usize>> = proto.dims.iter().map(|&size| size.try_into().ok()).collect();
    shape.and_then(|shape| ArrayD::from_shape_vec(shape, values).ok()).map(Tensor::from).ok_or_else(|| {
        invalid!("tensor `{}` declares the shape {:?} but holds {count} values", proto.name(), proto.dims)
    })
}
