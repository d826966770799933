//! Lays a convolution out as one matrix product.
//!
//! The output is tiled with *cells* of a few pixels, which all meet the kernel in the same way: one pixel, or a stride
//! of them in a transposed convolution, and more where there are few channels. A cell is a row of the product, and each
//! of its values a column. A *panel* is as many columns as are summed at once.

use std::ops::Range;

use bytemuck::Zeroable;
use itertools::{Itertools, iproduct};
use ndarray::{ArrayView4, ArrayViewMut1, s};

use super::{
    levels::Weights,
    multiplier::{LINE, Line, MAX_LINES, Number, Terms, WORD},
};
use crate::kernel::{Sliding, vectorised};

pub(super) const MAX_COLUMNS: usize = MAX_LINES * LINE;

/// The cells along one axis.
pub(super) struct Cells {
    pub count: usize,
    /// The output pixels in one.
    pub size: usize,
    /// The input pixels from one to the next.
    pub advance: usize,
    /// The input positions that the first reads.
    pub reads: Range<isize>,
    /// For each of its pixels, as [`Sliding::taps`].
    taps: Vec<Vec<(isize, usize)>>,
}

pub(super) struct Panel {
    pub terms: Terms<'static>,
    pub steps: [f32; MAX_COLUMNS],
    pub totals: [i32; MAX_COLUMNS],
    pub runs: Vec<Run>,
}

/// Columns whose values are neighbours in the output.
pub(super) struct Run {
    pub columns: Range<usize>,
    /// The line of the cell, and the place in that line.
    pub line: usize,
    pub start: usize,
}

impl Cells {
    /// The weights' `shape` is `[outputs, height, width, inputs]`.
    pub fn new(sliding: &Sliding, shape: &[usize]) -> [Self; 2] {
        let period = |axis: usize| if sliding.is_transposed { sliding.axes[axis].stride } else { 1 };
        let spare = (LINE / (period(0) * period(1) * shape[0])).clamp(1, sliding.axes[1].output);
        [(0, 1), (1, spare)].map(|(axis, periods)| {
            let size = periods * period(axis);
            let taps = (0..size).map(|pixel| sliding.taps(axis, shape[1 + axis], pixel)).collect_vec();
            let advance = periods * sliding.axes[axis].stride / period(axis);
            Self { count: sliding.axes[axis].output.div_ceil(size), size, advance, reads: span(&taps), taps }
        })
    }

    /// The input positions that some cells read.
    pub fn reading(&self, cells: &Range<usize>) -> Range<isize> {
        let shift = |cell: usize| (cell * self.advance) as isize;
        self.reads.start + shift(cells.start)..self.reads.end + shift(cells.end - 1)
    }
}

fn span<'a>(taps: impl IntoIterator<Item = &'a Vec<(isize, usize)>>) -> Range<isize> {
    taps.into_iter().flatten().map(|tap| tap.0).minmax().into_option().map_or(0..0, |(first, last)| first..last + 1)
}

impl Panel {
    /// For values whose lines are `pitch` bytes apart.
    pub fn new(
        cells: &[Cells; 2],
        columns: Range<usize>,
        weights: ArrayView4<f32>,
        number: Number,
        pitch: usize,
    ) -> Self {
        let ([down, across], (outputs, .., inputs)) = (cells, weights.dim());
        let place = |column: usize| (column / outputs / across.size, column / outputs % across.size, column % outputs);
        let lines = span(columns.clone().map(|column| &down.taps[place(column).0]));
        let pixels = span(columns.clone().map(|column| &across.taps[place(column).1]));
        // The last word of a line may reach into the next pixel, with weights of zero.
        let words = (pixels.len() * inputs * number.bytes()).div_ceil(WORD);
        let (per_line, first) = (words * WORD / number.bytes(), (pixels.start - across.reads.start) as usize);
        let offset = |(line, word): (isize, usize)| {
            ((line - down.reads.start) as usize * pitch + first * inputs * number.bytes() + word * WORD) as u32
        };
        let offsets =
            if pixels.is_empty() { Vec::new() } else { iproduct!(lines.clone(), 0..words).map(offset).collect() };

        let width = columns.len().div_ceil(LINE);
        let mut packed = vec![Line::zeroed(); offsets.len() * width];
        let (mut steps, mut totals) = ([0.0; MAX_COLUMNS], [0; MAX_COLUMNS]);
        for (index, (line, pixel, output)) in columns.clone().map(place).enumerate() {
            let mut column = vec![0.0; lines.len() * per_line];
            for (&(y, row), &(x, tap)) in iproduct!(&down.taps[line], &across.taps[pixel]) {
                let start = (y - lines.start) as usize * per_line + (x - pixels.start) as usize * inputs;
                ArrayViewMut1::from(&mut column[start..][..inputs]).assign(&weights.slice(s![output, row, tap, ..]));
            }
            let Weights { words, step, total } = vectorised!(Weights::new(&column, number));
            (steps[index], totals[index]) = (step, total);
            packed.chunks_mut(width).zip(words).for_each(|(lines, word)| lines[index / LINE].0[index % LINE] = word);
        }

        let line_size = across.size * outputs;
        let run = |line: usize| {
            let part = columns.start.max(line * line_size)..columns.end.min((line + 1) * line_size);
            Run { columns: part.start - columns.start..part.end - columns.start, line, start: part.start % line_size }
        };
        let runs = (columns.start / line_size..columns.end.div_ceil(line_size)).map(run).collect();
        Self { terms: Terms::new(offsets.into(), packed.into(), width), steps, totals, runs }
    }
}
