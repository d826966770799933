//! Operations on [`Var`] that only move elements. Those that would change nothing add no node.

use std::ops::Range;

use super::{Op, Span, Var};

impl<'g> Var<'g> {
    #[track_caller]
    pub fn reshape(self, shape: &[usize]) -> Self {
        match self.node().op {
            _ if self.shape() == shape => self,
            Op::Reshape(_) => self.input(0).reshape(shape),
            _ => self.apply(Op::Reshape(shape.into())),
        }
    }

    /// A matrix with this many rows.
    pub fn rows(self, count: usize) -> Self {
        self.reshape(&[count, self.element_count() / count.max(1)])
    }

    /// Reshapes a vector so that it broadcasts along one axis of a value with `rank` axes.
    pub fn along(self, axis: usize, rank: usize) -> Self {
        self.reshape(&[vec![self.element_count()], vec![1; rank - axis - 1]].concat())
    }

    pub fn transpose(self, order: &[usize]) -> Self {
        if let Op::Transpose(inner) = &self.node().op {
            return self.input(0).transpose(&order.iter().map(|&axis| inner[axis]).collect::<Vec<_>>());
        }
        if order.is_sorted() { self } else { self.apply(Op::Transpose(order.into())) }
    }

    pub fn swap_axes(self, a: usize, b: usize) -> Self {
        let mut order: Vec<usize> = (0..self.rank()).collect();
        order.swap(a, b);
        self.transpose(&order)
    }

    /// Swaps the last two axes.
    pub fn t(self) -> Self {
        self.swap_axes(self.rank() - 2, self.rank() - 1)
    }

    #[track_caller]
    pub fn expand(self, shape: &[usize]) -> Self {
        if self.shape() == shape { self } else { self.apply(Op::Expand(shape.into())) }
    }

    /// Joins one value or more.
    pub fn concat(parts: &[Self], axis: usize) -> Self {
        match parts {
            [only] => *only,
            _ => parts[0].builder().add(Op::Concat(axis), parts),
        }
    }

    /// One span for each axis.
    pub fn slice(self, spans: &[Span]) -> Self {
        let whole = spans.iter().zip(self.shape()).all(|(span, size)| *span == Span::whole(size));
        if whole { self } else { self.apply(Op::Slice(spans.into())) }
    }

    pub fn slice_axis(self, axis: usize, span: Span) -> Self {
        let mut spans: Vec<Span> = self.shape().into_iter().map(Span::whole).collect();
        spans[axis] = span;
        self.slice(&spans)
    }

    pub fn narrow(self, axis: usize, range: Range<usize>) -> Self {
        self.slice_axis(axis, Span { start: range.start, count: range.len(), step: 1 })
    }

    /// Adds zeros before and after each axis.
    pub fn pad(self, pads: &[(usize, usize)]) -> Self {
        if pads.iter().all(|&pad| pad == (0, 0)) { self } else { self.apply(Op::Pad(pads.into())) }
    }

    pub fn pad_axis(self, axis: usize, before: usize, after: usize) -> Self {
        let mut pads = vec![(0, 0); self.rank()];
        pads[axis] = (before, after);
        self.pad(&pads)
    }

    pub fn gather_rows(self, indices: Self) -> Self {
        self.builder().add(Op::GatherRows, &[self, indices])
    }

    pub fn scatter_rows(self, indices: Self, rows: usize) -> Self {
        self.builder().add(Op::ScatterRows(rows), &[self, indices])
    }

    /// Replaces one axis with several whose sizes multiply to its size.
    pub fn split_axis(self, axis: usize, sizes: &[usize]) -> Self {
        let mut shape = self.shape();
        shape.splice(axis..=axis, sizes.iter().copied());
        self.reshape(&shape)
    }

    /// Replaces neighbouring axes with one.
    pub fn merge_axes(self, axes: Range<usize>) -> Self {
        let mut shape = self.shape();
        let merged = shape[axes.clone()].iter().product();
        shape.splice(axes, [merged]);
        self.reshape(&shape)
    }
}
