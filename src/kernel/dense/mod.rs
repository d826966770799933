//! A convolution, its transpose or a matrix product, with constant weights that mix all channels.

mod correlation;
mod levels;
mod multiplier;
mod panel;
mod product;
mod varying;

use std::{cell::RefCell, fmt, ops::Range};

use bytemuck::Zeroable;
use itertools::{Itertools, iproduct};
use ndarray::ArrayView4;
use rayon::prelude::*;

use super::{Sliding, vectorised};
use crate::runtime::{Kernel, Threads};
pub use correlation::Correlation;
use levels::Levels;
use multiplier::{LINE, Sums, WORD};
pub use multiplier::{Multiplier, Number};
use panel::{Cells, MAX_COLUMNS, Panel};
pub use product::Product;
pub use varying::Varying;

/// The cells that meet a panel while it is in the cache.
const BLOCK: usize = 256;
/// With fewer lines of cells, converting the lines that bands share would cost too much.
const MIN_BAND: usize = 4;

pub struct Dense {
    sliding: Sliding,
    multiplier: Multiplier,
    inputs: usize,
    shapes: [Vec<usize>; 1],
    cells: [Cells; 2],
    /// The bytes in one padded line of the input.
    pitch: usize,
    panels: Vec<Panel>,
}

/// Some lines of cells of one sample. They share one scale, so their extent must not depend on the batch.
struct Band<'a> {
    sample: &'a [f32],
    lines: Range<usize>,
}

/// A cell that is ready to be computed.
struct Cell {
    /// Where its values start among the padded ones, and where its results go.
    source: usize,
    target: usize,
    /// The lines of the output from its first on, and the values from its first to the end of a line.
    room: (usize, usize),
    levels: Levels,
}

thread_local! {
    static PADDED: RefCell<Vec<u8>> = RefCell::default();
}

impl Dense {
    /// `weights` is `[outputs, height, width, inputs]`.
    pub fn new(sliding: Sliding, weights: ArrayView4<f32>, multiplier: Multiplier) -> Self {
        let dense = Self::without_weights(sliding, weights.shape(), multiplier);
        Self { panels: dense.columns().into_par_iter().map(|columns| dense.panel(columns, weights)).collect(), ..dense }
    }

    fn without_weights(sliding: Sliding, shape: &[usize], multiplier: Multiplier) -> Self {
        let (cells, inputs) = (Cells::new(&sliding, shape), shape[3]);
        let pitch = cells[1].reading(&(0..cells[1].count)).len() * inputs * multiplier.number.bytes();
        Self { sliding, multiplier, inputs, shapes: [sliding.output_shape(shape[0])], cells, pitch, panels: Vec::new() }
    }

    /// Those of each panel.
    fn columns(&self) -> Vec<Range<usize>> {
        let (all, width) =
            (self.cells[0].size * self.cells[1].size * self.shapes[0][3], self.multiplier.lines() * LINE);
        (0..all).step_by(width).map(|first| first..all.min(first + width)).collect()
    }

    fn panel(&self, columns: Range<usize>, weights: ArrayView4<f32>) -> Panel {
        Panel::new(&self.cells, columns, weights, self.multiplier.number, self.pitch)
    }

    fn convolve(&self, panels: &[Panel], input: &[f32], mut output: &mut [f32], threads: Threads) {
        let [down, across] = &self.cells;
        let count = (down.count / (BLOCK / across.count).max(MIN_BAND)).max(1);
        let band =
            |(sample, index)| Band { sample, lines: index * down.count / count..(index + 1) * down.count / count };
        let bands = iproduct!(input.chunks(input.len() / self.sliding.batch), 0..count).map(band).collect_vec();
        let tasks = bands.chunks((BLOCK * count / (down.count * across.count)).max(1)).map(|bands| {
            let size: usize = bands.iter().map(|band| self.output_size(band)).sum();
            (bands, output.split_off_mut(..size).expect("the bands tile the output"))
        });
        threads.each(tasks, |(bands, output)| {
            PADDED.with_borrow_mut(|padded| {
                let cells = vectorised!(self.prepare(bands, padded));
                vectorised!(self.compute(panels, &cells, padded, output));
            });
        });
    }

    /// The values in one line of the output.
    fn line_size(&self) -> usize {
        self.shapes[0][2] * self.shapes[0][3]
    }

    fn output_size(&self, band: &Band) -> usize {
        let size = self.cells[0].size;
        (self.shapes[0][1].min(band.lines.end * size) - band.lines.start * size) * self.line_size()
    }

    /// Writes the bands' input with its padding, in the multiplier's numbers.
    #[inline(always)]
    fn prepare(&self, bands: &[Band], padded: &mut Vec<u8>) -> Vec<Cell> {
        let ([down, across], [height, width], number) = (&self.cells, self.sliding.input, self.multiplier.number);
        let inside = |range: Range<isize>, size: usize| {
            range.start.clamp(0, size as isize) as usize..range.end.clamp(0, size as isize) as usize
        };
        let wanted = across.reading(&(0..across.count));
        let (pixels, before) =
            (inside(wanted.clone(), width), (-wanted.start).clamp(0, wanted.len() as isize) as usize);
        let (line_size, cell_size) = (width * self.inputs, across.size * self.shapes[0][3]);
        let size = bands.iter().map(|band| down.reading(&band.lines).len() * self.pitch).sum::<usize>() + WORD;
        padded.resize(size.max(padded.len()), 0);

        let (mut cells, mut source, mut target) =
            (Vec::with_capacity(bands.len() * bands[0].lines.len() * across.count), 0, 0);
        for band in bands {
            let lines = inside(down.reading(&band.lines), height);
            let levels = Levels::spanning(&band.sample[lines.start * line_size..lines.end * line_size], number);
            for (y, line) in band.lines.clone().enumerate() {
                let (source, target) =
                    (source + y * down.advance * self.pitch, target + y * down.size * self.line_size());
                cells.extend((0..across.count).map(|x| Cell {
                    source: source + x * across.advance * self.inputs * number.bytes(),
                    target: target + x * cell_size,
                    room: (self.shapes[0][1] - line * down.size, self.line_size() - x * cell_size),
                    levels,
                }));
            }
            for y in down.reading(&band.lines) {
                let values = match usize::try_from(y) {
                    Ok(y) if y < height => {
                        &band.sample[y * line_size..][pixels.start * self.inputs..pixels.end * self.inputs]
                    }
                    _ => &[],
                };
                levels.write(number, before * self.inputs, values, &mut padded[source..source + self.pitch]);
                source += self.pitch;
            }
            target += self.output_size(band);
        }
        cells
    }

    #[inline(always)]
    fn compute(&self, panels: &[Panel], cells: &[Cell], padded: &[u8], output: &mut [f32]) {
        let (mut sums, line_size) = (Sums::zeroed(), self.line_size());
        for (block, panel) in iproduct!(cells.chunks(BLOCK), panels) {
            for group in block.chunks(self.multiplier.pixels) {
                let starts = std::array::from_fn(|index| group[index.min(group.len() - 1)].source);
                self.multiplier.multiply(padded, &starts, &panel.terms, &mut sums);
                for run in &panel.runs {
                    let (first, count, shift) =
                        (run.columns.start, run.columns.len(), run.line * line_size + run.start);
                    for (cell, sums) in group.iter().zip(&sums) {
                        if run.line >= cell.room.0 || run.start >= cell.room.1 {
                            continue;
                        }
                        let (sums, target) = (bytemuck::cast_ref(sums), &mut output[cell.target + shift..]);
                        // Fixed lengths are copied without a call.
                        match count.min(cell.room.1 - run.start) {
                            MAX_COLUMNS => {
                                target[..MAX_COLUMNS].copy_from_slice(&self.values(sums, panel, cell.levels))
                            }
                            LINE => {
                                target[..LINE].copy_from_slice(&self.values(sums, panel, cell.levels)[first..][..LINE])
                            }
                            count => target[..count]
                                .copy_from_slice(&self.values(sums, panel, cell.levels)[first..][..count]),
                        }
                    }
                }
            }
        }
    }

    #[inline(always)]
    fn values(&self, sums: &[i32; MAX_COLUMNS], panel: &Panel, Levels { step, zero }: Levels) -> [f32; MAX_COLUMNS] {
        let mut values: [f32; MAX_COLUMNS] = bytemuck::cast(*sums);
        if self.multiplier.number != Number::F32 {
            for (column, value) in values.iter_mut().enumerate() {
                let sum = sums[column].wrapping_sub(zero.wrapping_mul(panel.totals[column]));
                *value = sum as f32 * panel.steps[column] * step;
            }
        }
        values
    }
}

impl Kernel for Dense {
    fn name(&self) -> &'static str {
        ["DenseF32", "DenseI16", "DenseI8"][self.multiplier.number as usize]
    }

    fn output_shapes(&self) -> &[Vec<usize>] {
        &self.shapes
    }

    fn run(&self, inputs: &[&[f32]], mut outputs: Vec<&mut [f32]>, threads: Threads) {
        self.convolve(&self.panels, inputs[0], outputs.remove(0), threads);
    }
}

impl fmt::Debug for Dense {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {:?}", self.name(), self.sliding)
    }
}
