//! StyleGAN's modulated convolutions with constant weights.
//!
//! A style scales a kernel `[1, O, I, ...]` by `s[n, i]`, and demodulation scales it by `d[n, o]`. Scaling the input by
//! `s` and the output by `d` gives the same, and needs no weights for each sample and no weight gradient. The sum of
//! squares behind `d` is a matrix product.

use itertools::Itertools;
use ndarray::Array1;

use crate::{
    Result,
    graph::{Graph, Op, Var, Window},
};

/// Whole numbers up to this are exact in `f32`.
const MAX_TAG: usize = 1 << 24;

pub fn unfuse(graph: &Graph) -> Result<Graph> {
    graph.rewrite(|rebuild, id| {
        let (node, operands) = (graph.node(id), rebuild.operands(graph.node(id)));
        Ok(match (&node.op, operands.as_slice()) {
            _ if node.constant => None,
            (Op::Sum(_), &[squares]) => sum_of_squares(squares, &node.shape),
            (Op::Conv(_) | Op::ConvTranspose(_), &[x, weight]) => {
                convolve(&node.op, x, weight).map(|y| y.reshape(&node.shape))
            }
            _ => None,
        })
    })
}

/// A weight `[N, O, I, ...]` as a product.
struct Factors<'g> {
    kernel: Var<'g>,
    /// `[N, I]`
    inputs: Var<'g>,
    /// `[N, O]`, unless it is all ones.
    outputs: Option<Var<'g>>,
}

impl<'g> Factors<'g> {
    fn of(weight: Var<'g>) -> Option<Self> {
        let (shape, mut pending) = (weight.shape(), vec![weight]);
        let [rows, outputs, inputs, _, ..] = shape[..] else { return None };
        let mut found: [Option<Var>; 3] = [None; 3];
        while let Some(factor) = pending.pop() {
            let sizes = [vec![1; shape.len() - factor.rank()], factor.shape()].concat();
            let is_flat = sizes[3..].iter().all(|&size| size == 1);
            let matrix = |width| factor.rows(sizes[0]).expand(&[rows, width]);
            let (kind, part) = match sizes[..3] {
                [1, ..] if factor.node().constant => (0, factor),
                [_, 1, _] if is_flat => (1, matrix(inputs)),
                [_, _, 1] if is_flat => (2, matrix(outputs)),
                _ if factor.node().op == Op::Pointwise("Mul") => {
                    pending.extend([factor.input(0), factor.input(1)]);
                    continue;
                }
                _ => return None,
            };
            found[kind] = Some(found[kind].map_or(part, |earlier| earlier * part));
        }
        let kernel = found[0]?.expand(&[&[1], &shape[1..]].concat());
        Some(Self { kernel, inputs: found[1]?, outputs: found[2] })
    }
}

fn sum_of_squares<'g>(squares: Var<'g>, shape: &[usize]) -> Option<Var<'g>> {
    let is_two = |power: Var| power.literal().is_some_and(|power| power == 2.0f32.into() || power == 2i64.into());
    let is_square = match squares.node().op {
        Op::Pointwise("Mul") => squares.input(0).id() == squares.input(1).id(),
        Op::Pointwise("Pow") => is_two(squares.input(1)),
        _ => false,
    };
    let Factors { kernel, inputs, outputs } = is_square.then(|| Factors::of(squares.input(0)))??;
    let keeps_outputs = shape[..2] == squares.shape()[..2] && shape[2..].iter().all(|&size| size == 1);
    let power = kernel.square().sum(&(3..kernel.rank()).collect_vec()).rows(kernel.size(1));
    (keeps_outputs && outputs.is_none()).then(|| inputs.square().matmul(power.t()).reshape(shape))
}

/// A convolution with one group for each sample, all in one row.
fn convolve<'g>(op: &Op, x: Var<'g>, weight: Var<'g>) -> Option<Var<'g>> {
    let (Op::Conv(window) | Op::ConvTranspose(window)) = op else { return None };
    let is_move = |value: &Var| matches!(value.node().op, Op::Reshape(_) | Op::Transpose(_) | Op::Slice(_));
    let mut moves = std::iter::successors(Some(weight), |value| is_move(value).then(|| value.input(0))).collect_vec();
    let product = moves.pop().filter(|product| !product.node().constant)?;
    let Factors { kernel, inputs, outputs } = Factors::of(product)?;
    let arranged = |value: Var<'g>| {
        moves.iter().rev().fold(value.expand(&product.shape()), |value, step| value.apply(step.node().op.clone()))
    };

    // Tagged channels show whether the moves put each factor where the convolution expects it.
    let (rows, is_transposed) = (product.size(0), matches!(op, Op::ConvTranspose(_)));
    let count: usize = product.shape()[..3].iter().product();
    let tags = x.builder().constant(Array1::range(0.0f32, count as f32, 1.0)).reshape(&product.shape()[..3]);
    let wanted = if is_transposed { tags.swap_axes(1, 2) } else { tags }.merge_axes(0..2);
    let fits = x.size(0) == 1 && window.groups == rows && count < MAX_TAG && weight.shape()[..2] == wanted.shape();
    fits.then_some(())?;
    let gaps = arranged(spread(tags, product.rank())) - spread(wanted, weight.rank());
    let largest = gaps.map("Abs").along(0, 1).max_along(&[0]).evaluate().ok()?;
    (largest == vec![0.0f32].into()).then_some(())?;

    let (shared, window) =
        (arranged(kernel).narrow(0, 0..weight.size(0) / rows), Window { groups: 1, ..window.clone() });
    let x = x.reshape(&[inputs.shape(), x.spatial()].concat()) * spread(inputs, x.rank());
    let y = if is_transposed { x.conv_transpose(shared, window) } else { x.conv(shared, window) };
    Some(outputs.map_or(y, |outputs| y * spread(outputs, y.rank())))
}

/// Appends axes of size 1.
fn spread(value: Var<'_>, rank: usize) -> Var<'_> {
    value.reshape(&value.shape().into_iter().pad_using(rank, |_| 1).collect_vec())
}
