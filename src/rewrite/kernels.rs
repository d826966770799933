//! Hands convolutions, their weight gradients, and products with constant weights to our CPU kernels, with the channels last.

use std::sync::Arc;

use ndarray::{Array3, Axis, Ix2, Ix4};

use super::layout::{channels_first, channels_last};
use crate::{
    Result,
    graph::{Graph, Node, Op, Origin, Var, Window, WindowAxis},
    kernel::{Correlation, Dense, Depthwise, Multiplier, Number, Product, Sliding, Varying},
    onnx::DType,
    runtime::{Kernel, Precision},
};

/// Constants must have been folded.
pub fn replace_layers(graph: &Graph, precision: Precision) -> Result<Graph> {
    graph.rewrite(|rebuild, id| {
        let (node, operands) = (graph.node(id), rebuild.operands(graph.node(id)));
        let is_plain = node.dtype == DType::F32 && !node.is_empty() && operands.iter().all(|x| x.element_count() > 0);
        Ok(Multiplier::best(number(node, precision)).filter(|_| is_plain).and_then(|best| layer(node, &operands, best)))
    })
}

/// What surrounds the models is rounded less, since a kernel's distances are small differences of large sums.
fn number(node: &Node, precision: Precision) -> Number {
    match (precision, &node.origin) {
        (Precision::Low, Some(_)) | (Precision::Mixed, Some(Origin { is_gradient: true, .. })) => Number::I8,
        (Precision::Low, None) | (Precision::Mixed | Precision::Half, Some(_)) => Number::I16,
        _ => Number::F32,
    }
}

fn layer<'g>(node: &Node, operands: &[Var<'g>], multiplier: Multiplier) -> Option<Var<'g>> {
    let (x, weights) = (*operands.first()?, operands.get(1).and_then(|weights| weights.literal()));
    let weights = weights.as_ref().and_then(|weights| weights.floats().ok());
    let sliding = |axes: &[WindowAxis]| {
        let is_transposed = matches!(node.op, Op::ConvTranspose(_) | Op::Upsample(_));
        Some(Sliding {
            batch: x.size(0),
            input: x.spatial().try_into().ok()?,
            axes: axes.try_into().ok()?,
            is_transposed,
        })
    };
    let kernel: Arc<dyn Kernel> = match &node.op {
        // The models' own are weight gradients or attention, which are larger than this kernel suits.
        Op::MatMul if weights.is_none() && node.shape.len() == 2 && node.origin.is_none() => {
            return Some(x.builder().kernel(Arc::new(Product::new(x.size(0), x.size(1), node.shape[1])?), operands)[0]);
        }
        Op::MatMul => {
            let matrix = weights?.into_dimensionality::<Ix2>().ok()?.reversed_axes();
            let rows = Sliding::rows(x.element_count() / matrix.ncols());
            let dense = Dense::new(rows, matrix.insert_axis(Axis(1)).insert_axis(Axis(1)), multiplier);
            return Some(x.builder().kernel(Arc::new(dense), &[x])[0].reshape(&node.shape));
        }
        Op::Conv(window) if weights.is_none() && is_weight_gradient(window, operands[1]) => {
            return weight_gradient(x.swap_axes(0, 1), operands[1].swap_axes(0, 1), window, multiplier);
        }
        Op::Conv(window) | Op::ConvTranspose(window) if weights.is_none() => {
            let sliding = sliding(&window.axes).filter(|_| is_dense(window))?;
            let varying = Varying::new(sliding, operands[1].shape().try_into().ok()?, order(sliding), multiplier);
            return Some(channels_first(x.builder().kernel(Arc::new(varying), &[channels_last(x), operands[1]])[0]));
        }
        Op::Conv(window) | Op::ConvTranspose(window) => {
            let (sliding, weights) = (sliding(&window.axes)?, weights?.into_dimensionality::<Ix4>().ok()?);
            if is_dense(window) {
                Arc::new(Dense::new(sliding, weights.permuted_axes(order(sliding)), multiplier))
            } else if [x.size(1), node.shape[1]] == [window.groups; 2] {
                Arc::new(Depthwise::new(sliding, weights.index_axis_move(Axis(1), 0)))
            } else {
                return None;
            }
        }
        Op::Upsample(factors) | Op::Downsample(factors) => {
            let axis = |(&stride, &output)| WindowAxis { stride, dilation: 1, offset: 0, output };
            let sliding = sliding(&factors.iter().zip(&node.shape[2..]).map(axis).collect::<Vec<_>>())?;
            let share = if sliding.is_transposed { 1.0 } else { 1.0 / (factors[0] * factors[1]) as f32 };
            Arc::new(Depthwise::new(sliding, Array3::from_elem((x.size(1), factors[0], factors[1]), share).view()))
        }
        _ => return None,
    };
    Some(channels_first(x.builder().kernel(kernel, &[channels_last(x)])[0]))
}

/// A dilated kernel would be multiplied with its gaps.
fn is_dense(window: &Window) -> bool {
    window.groups == 1 && window.axes.iter().all(|axis| axis.dilation == 1)
}

/// Brings the axes of ONNX's weights into the order of [`Dense`].
fn order(sliding: Sliding) -> [usize; 4] {
    if sliding.is_transposed { [1, 2, 3, 0] } else { [0, 2, 3, 1] }
}

/// Any convolution can be read as a weight gradient. That is quicker if its kernel is larger than its result.
fn is_weight_gradient(window: &Window, kernel: Var) -> bool {
    let result: usize = window.axes.iter().map(|axis| axis.output).product();
    window.groups == 1 && (!is_dense(window) || kernel.spatial().iter().product::<usize>() > result)
}

fn weight_gradient<'g>(wide: Var<'g>, narrow: Var<'g>, window: &Window, multiplier: Multiplier) -> Option<Var<'g>> {
    let axes: [WindowAxis; 2] = window.axes.as_slice().try_into().ok()?;
    let forward = |axis: usize| {
        let WindowAxis { stride, dilation, offset, .. } = axes[axis];
        WindowAxis { stride: dilation, dilation: stride, offset, output: narrow.size(2 + axis) }
    };
    let input = wide.spatial().try_into().ok()?;
    let sliding = Sliding { batch: wide.size(0), input, axes: [0, 1].map(forward), is_transposed: false };
    let shape = [narrow.size(1), wide.size(1), axes[0].output, axes[1].output];
    let kernel = Arc::new(Correlation::new(sliding, shape, Multiplier::best(multiplier.number.min(Number::I16))?));
    Some(wide.builder().kernel(kernel, &[channels_last(wide), channels_last(narrow)])[0].swap_axes(0, 1))
}
