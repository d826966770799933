//! The shape and type of each operator's result.

use super::{Node, Op, Window};
use crate::onnx::DType;

const PREDICATES: &[&str] =
    &["Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual", "IsNaN", "Not", "And", "Or", "Xor"];

/// `None` if the operands do not fit the operator.
pub(super) fn infer(op: &Op, operands: &[&Node]) -> Option<(Vec<usize>, DType)> {
    if let Op::Opaque(opaque, output) = op {
        let fits = operands.iter().map(|operand| &operand.shape).eq(&opaque.0.operand_shapes);
        return fits.then(|| opaque.0.results[*output].clone());
    }
    let dtype = match op {
        Op::Cast(dtype) => *dtype,
        Op::MaxPoolIndices(..) => DType::I64,
        Op::Pointwise("Where") => operands.get(1)?.dtype,
        Op::Pointwise(name) if PREDICATES.contains(name) => DType::Bool,
        _ => operands.first()?.dtype,
    };
    let shapes: Vec<&[usize]> = operands.iter().map(|operand| operand.shape.as_slice()).collect();
    Some((shape(op, &shapes)?, dtype))
}

fn shape(op: &Op, operands: &[&[usize]]) -> Option<Vec<usize>> {
    let x = *operands.first()?;
    let count = |shape: &[usize]| shape.iter().product::<usize>();
    let leading = |rows: usize| Some([&[rows], x.get(1..)?].concat());
    match op {
        Op::Input(_) | Op::Constant(_) | Op::Opaque(..) => None,
        Op::Native(kernel, output) => kernel.0.output_shapes().get(*output).cloned(),
        Op::LeakyRelu(_) | Op::Slope(_) | Op::Cast(_) | Op::Detach | Op::Named(_) => Some(x.into()),
        Op::Pointwise(_) => operands.iter().try_fold(Vec::new(), |shape, next| broadcast(&shape, next)),
        Op::Reshape(shape) => (count(shape) == count(x)).then(|| shape.clone()),
        Op::Expand(shape) => broadcast(x, shape).filter(|result| result == shape),
        Op::Transpose(order) => order.iter().map(|&axis| x.get(axis).copied()).collect(),
        Op::Concat(axis) => {
            let others = |shape: &[usize]| Some([shape.get(..*axis)?, shape.get(axis + 1..)?].concat());
            let mut shape = x.to_vec();
            *shape.get_mut(*axis)? = operands.iter().map(|part| part.get(*axis).copied()).sum::<Option<usize>>()?;
            operands.iter().all(|part| others(part) == others(x)).then_some(shape)
        }
        Op::Slice(spans) => zip_exact(x, spans, |size, span| {
            let inside = span.start < size && (0..size as isize).contains(&span.last());
            (inside || span.count == 0).then_some(span.count)
        }),
        Op::Pad(pads) => zip_exact(x, pads, |size, (before, after)| Some(before + size + after)),
        Op::GatherRows => leading(count(operands.get(1)?)),
        Op::ScatterRows(rows) => leading(*rows).filter(|_| operands.get(1) == Some(&&x[..1])),
        Op::Sum(axes) | Op::Max(axes) => (axes.iter().all(|&axis| axis < x.len()))
            .then(|| x.iter().enumerate().map(|(axis, &size)| if axes.contains(&axis) { 1 } else { size }).collect()),
        Op::MatMul => match (x, *operands.get(1)?) {
            ([left @ .., rows, inner], [right @ .., matching, columns]) if inner == matching => {
                Some([broadcast(left, right)?, vec![*rows, *columns]].concat())
            }
            _ => None,
        },
        Op::Conv(window) => match (x, *operands.get(1)?) {
            ([_, inputs, ..], [outputs, each, ..]) if *inputs == each * window.groups => slid(x, *outputs, window),
            _ => None,
        },
        Op::ConvTranspose(window) => match (x, *operands.get(1)?) {
            ([_, inputs, ..], [matching, each, ..]) if inputs == matching => slid(x, each * window.groups, window),
            _ => None,
        },
        Op::MaxPool(_, window) | Op::MaxPoolIndices(_, window) => slid(x, *x.get(1)?, window),
        Op::Upsample(factors) => spatial(x, factors, |size, factor| Some(size * factor)),
        Op::Downsample(factors) => spatial(x, factors, |size, factor| (size % factor == 0).then(|| size / factor)),
    }
}

/// NumPy's rule.
pub(super) fn broadcast(a: &[usize], b: &[usize]) -> Option<Vec<usize>> {
    let from_end = |shape: &[usize], back: usize| shape.len().checked_sub(back).map_or(1, |axis| shape[axis]);
    (1..=a.len().max(b.len()))
        .rev()
        .map(|back| match (from_end(a, back), from_end(b, back)) {
            (1, size) | (size, 1) => Some(size),
            (left, right) => (left == right).then_some(left),
        })
        .collect()
}

fn slid(x: &[usize], channels: usize, window: &Window) -> Option<Vec<usize>> {
    let mut shape = spatial(x, &window.axes, |_, axis| Some(axis.output))?;
    shape[1] = channels;
    Some(shape)
}

fn spatial<T: Copy>(x: &[usize], each: &[T], size: impl Fn(usize, T) -> Option<usize>) -> Option<Vec<usize>> {
    Some([x.get(..2)?, &zip_exact(&x[2..], each, size)?].concat())
}

fn zip_exact<T: Copy>(x: &[usize], each: &[T], size: impl Fn(usize, T) -> Option<usize>) -> Option<Vec<usize>> {
    (x.len() == each.len()).then(|| x.iter().zip(each).map(|(&a, &b)| size(a, b)).collect())?
}
