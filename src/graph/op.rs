//! The operators of a [`Graph`](super::Graph). Each linear one has its transpose here too, so derivatives of any
//! order stay inside the set.

use std::{
    collections::BTreeMap,
    hash::{Hash, Hasher},
    sync::Arc,
};

use ordered_float::OrderedFloat;

use crate::{
    onnx::{DType, NodeProto, Tensor},
    runtime::Kernel,
};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    Input(String),
    Constant(Constant),
    /// The ONNX operator of this name. It has no attributes and works element by element, with broadcasting.
    Pointwise(&'static str),
    /// With a slope of zero, this is Relu.
    LeakyRelu(OrderedFloat<f32>),
    /// 1 where the input is positive, and elsewhere the given value, which lies in 0 to 1.
    Slope(OrderedFloat<f32>),
    Cast(DType),
    /// The identity, but no gradient passes.
    Detach,
    /// The identity, which no rewrite looks through, so that training can find a value and stand another in for it.
    Named(String),

    Reshape(Vec<usize>),
    Transpose(Vec<usize>),
    Expand(Vec<usize>),
    Concat(usize),
    Slice(Vec<Span>),
    /// Zeros before and after, for each axis.
    Pad(Vec<(usize, usize)>),
    /// Picks the rows that a vector of indices names.
    GatherRows,
    /// Adds rows into this many rows of zeros, at a vector of indices.
    ScatterRows(usize),

    /// Reductions keep their axes, with size 1.
    Sum(Vec<usize>),
    Max(Vec<usize>),

    /// Both operands have two axes or more, and the leading ones broadcast.
    MatMul,
    /// `y[i] = sum over k of x[i * stride + k * dilation - offset] * w[k]`, where `x` is zero beyond its ends.
    Conv(Window),
    /// `y[i * stride + k * dilation - offset] += x[i] * w[k]`, dropping what falls beyond the ends of `y`.
    ConvTranspose(Window),
    /// The maximum under a kernel of this size.
    MaxPool(Vec<usize>, Window),
    /// Where `MaxPool` found each maximum, as an index into the flattened input.
    MaxPoolIndices(Vec<usize>, Window),
    /// Repeats each pixel this often along each spatial axis.
    Upsample(Vec<usize>),
    /// Averages blocks of this size, which tile the input exactly.
    Downsample(Vec<usize>),

    /// One output of an ONNX node that can be run but not looked into.
    Opaque(Opaque, usize),
    /// One output of a CPU kernel. Only the last rewrites make these, and they have no gradient.
    Native(Native, usize),
}

/// `count` elements of one axis, from `start`, `step` apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Span {
    pub start: usize,
    pub count: usize,
    pub step: isize,
}

impl Span {
    pub fn whole(count: usize) -> Self {
        Self { start: 0, count, step: 1 }
    }

    pub fn reversed(self) -> Self {
        Self { start: self.last().max(0) as usize, step: -self.step, ..self }
    }

    pub fn last(self) -> isize {
        self.start as isize + (self.count as isize - 1) * self.step
    }
}

/// How a kernel slides over the spatial axes, which follow the batch and channel axes.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Window {
    pub axes: Vec<WindowAxis>,
    pub groups: usize,
}

/// The output size stands in for the padding at the far end, which spares the transposed forms their special cases.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct WindowAxis {
    pub stride: usize,
    pub dilation: usize,
    /// The padding at the near end.
    pub offset: isize,
    pub output: usize,
}

impl Window {
    /// The same sliding, with other output sizes.
    pub fn onto(&self, outputs: &[usize]) -> Self {
        let axes = self.axes.iter().zip(outputs).map(|(axis, &output)| WindowAxis { output, ..*axis }).collect();
        Self { axes, groups: self.groups }
    }
}

impl WindowAxis {
    /// The distance that `steps` positions of a kernel cover together.
    pub fn reach(self, steps: usize, kernel: usize) -> isize {
        (steps as isize - 1) * self.stride as isize + (kernel as isize - 1) * self.dilation as isize + 1
    }
}

/// A tensor that equals another if they share memory or, when small, have the same content.
#[derive(Clone, Debug)]
pub struct Constant(pub Tensor);

impl Constant {
    fn key(&self) -> (DType, &[usize], Result<&[u8], *const u8>) {
        let bytes = self.0.bytes();
        (self.0.dtype(), self.0.shape(), if bytes.len() <= 256 { Ok(bytes) } else { Err(bytes.as_ptr()) })
    }
}

#[derive(Debug)]
pub(super) struct OpaqueCall {
    /// Its `operands()` are the inputs of the graph node, in order.
    pub node: NodeProto,
    pub opsets: BTreeMap<String, i64>,
    pub operand_shapes: Vec<Vec<usize>>,
    pub results: Vec<(Vec<usize>, DType)>,
    /// Why it was not translated, as the end of a sentence.
    pub reason: String,
}

/// An ONNX node, shared by the graph nodes of its outputs.
#[derive(Clone, Debug)]
pub struct Opaque(pub(super) Arc<OpaqueCall>);

impl Opaque {
    pub fn reason(&self) -> &str {
        &self.0.reason
    }

    /// That of the model that it came from.
    pub(super) fn opset(&self) -> i64 {
        self.0.opsets.get("").copied().unwrap_or_default()
    }

    fn key(&self) -> *const OpaqueCall {
        Arc::as_ptr(&self.0)
    }
}

/// A kernel, shared by the graph nodes of its outputs.
#[derive(Clone, Debug)]
pub struct Native(pub Arc<dyn Kernel>);

impl Native {
    fn key(&self) -> *const () {
        Arc::as_ptr(&self.0).cast()
    }
}

macro_rules! compare_by_key {
    ($($keyed:ty),*) => {$(
        impl PartialEq for $keyed {
            fn eq(&self, other: &Self) -> bool {
                self.key() == other.key()
            }
        }

        impl Eq for $keyed {}

        impl Hash for $keyed {
            fn hash<H: Hasher>(&self, state: &mut H) {
                self.key().hash(state);
            }
        }
    )*};
}
compare_by_key!(Constant, Opaque, Native);
