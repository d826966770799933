//! A walk over a shape, and over values that broadcast to it, as strips of a stack of matrices.

use std::ops::Range;

use itertools::Itertools;

/// Columns are joined with the axis before them only while there are fewer.
const ENOUGH_COLUMNS: usize = 256;
const STRIP: usize = 1 << 15;

#[derive(Debug)]
pub(super) struct Walk {
    /// At least two. The last are the rows and the columns.
    sizes: Vec<usize>,
    /// For each value and axis; zero where it is repeated.
    strides: Vec<Vec<usize>>,
}

/// Some rows of one matrix.
pub(super) struct Strip {
    matrix: usize,
    pub rows: Range<usize>,
}

/// The part of a value that a strip meets.
#[derive(Clone, Copy)]
pub(super) struct Part {
    pub start: usize,
    pub row_stride: usize,
    pub has_columns: bool,
    pub size: usize,
}

impl Walk {
    pub fn new<'a>(space: &[usize], shapes: impl Iterator<Item = &'a Vec<usize>>) -> Self {
        let shapes = shapes.collect_vec();
        // From the last axis on: its size, and which values vary along it.
        let mut axes: Vec<(usize, Vec<bool>)> = Vec::new();
        for (back, &size) in space.iter().rev().enumerate().filter(|(_, size)| **size > 1) {
            let varies = shapes.iter().map(|shape| shape.iter().nth_back(back) == Some(&size)).collect_vec();
            match axes.as_mut_slice() {
                [(columns, _)] if *columns >= ENOUGH_COLUMNS => axes.push((size, varies)),
                [.., (inner, same)] if *same == varies => *inner *= size,
                _ => axes.push((size, varies)),
            }
        }
        axes.resize(axes.len().max(2), (1, vec![false; shapes.len()]));
        let strides = |value: usize| {
            let mut count = 1;
            let stride = |(size, varies): &(usize, Vec<bool>)| {
                if varies[value] { (count, count *= size).0 } else { 0 }
            };
            axes.iter().map(stride).collect_vec().into_iter().rev().collect()
        };
        Self {
            sizes: axes.iter().rev().map(|axis| axis.0).collect(),
            strides: (0..shapes.len()).map(strides).collect(),
        }
    }

    pub fn columns(&self) -> usize {
        self.sizes[self.sizes.len() - 1]
    }

    /// In the order of the shape's own elements.
    pub fn strips(&self) -> impl Iterator<Item = Strip> {
        let (outer, inner) = self.sizes.split_at(self.sizes.len() - 2);
        let (rows, height) = (inner[0], (STRIP / inner[1]).max(1));
        let firsts = (0..outer.iter().product()).cartesian_product((0..rows).step_by(height));
        firsts.map(move |(matrix, first)| Strip { matrix, rows: first..rows.min(first + height) })
    }

    pub fn part(&self, value: usize, strip: &Strip) -> Part {
        let (outer, inner) = self.strides[value].split_at(self.sizes.len() - 2);
        let (mut rest, mut start) = (strip.matrix, strip.rows.start * inner[0]);
        for (stride, size) in outer.iter().zip(&self.sizes).rev() {
            (start, rest) = (start + rest % size * stride, rest / size);
        }
        let size = (strip.rows.len() - 1) * inner[0] + (self.columns() - 1) * inner[1] + 1;
        Part { start, row_stride: inner[0], has_columns: inner[1] > 0, size }
    }
}

impl Part {
    /// From the part's start.
    pub fn offset(self, row: usize, column: usize) -> usize {
        row * self.row_stride + if self.has_columns { column } else { 0 }
    }
}
