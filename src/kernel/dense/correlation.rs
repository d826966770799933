//! The gradient of a convolution's weights: its input, the *wide* side, correlated with the cotangent of its output.
//!
//! As a matrix product, a row is a tap and an input channel, a column is an output channel, and the sum runs over the
//! pixels of the batch. In 16 bits, a word holds one value of two samples, and each channel has its own scale.

use std::{cell::RefCell, ops::Range};

use bytemuck::{Zeroable, cast_slice, cast_slice_mut};
use itertools::{Itertools, iproduct, izip};

use super::{
    levels::ROUNDER,
    multiplier::{LINE, Line, Multiplier, Number, Sums, Terms, WORD},
    panel::MAX_COLUMNS,
};
use crate::{
    kernel::{Sliding, vectorised},
    runtime::{Kernel, Threads},
};

/// The words that are summed in registers, and the highest level at which that many cannot overflow.
const RUN: usize = 128;
const TOP: f32 = 2895.0;
const MAX_TASK_ROWS: usize = 256;
/// The wide side is kept as planes of this many channels, so that all the taps of a run find theirs in the nearest cache.
const PLANE: usize = 8;

#[derive(Debug)]
pub struct Correlation {
    sliding: Sliding,
    multiplier: Multiplier,
    /// `[outputs, inputs, height, width]`.
    shapes: [Vec<usize>; 1],
    /// The height and width of the wide side with its padding.
    padded: [usize; 2],
    /// The channels in one of its planes.
    depth: usize,
    /// The bytes from the start of the padded side to each row's first term, and from there to each of its terms.
    starts: Vec<usize>,
    offsets: Vec<u32>,
}

thread_local! {
    static PACKED: RefCell<(Vec<u32>, Vec<Line>)> = RefCell::default();
}

impl Correlation {
    /// For the convolution that slides so with weights of this `shape`. The multiplier's numbers have 16 bits or more.
    pub fn new(sliding: Sliding, shape: [usize; 4], multiplier: Multiplier) -> Self {
        let ([down, across], [_, inputs, height, width]) = (sliding.axes, shape);
        let padded = [down.reach(down.output, height), across.reach(across.output, width)].map(|size| size as usize);
        let depth = if inputs.is_multiple_of(PLANE) { PLANE } else { inputs };
        let (planes, bytes) = (inputs / depth, |plane: usize, y: usize, x: usize| {
            ((plane * padded[0] + y) * padded[1] + x) * depth * WORD
        });
        let start = |(plane, y, x, input)| bytes(plane, y * down.dilation, x * across.dilation) + input * WORD;
        let offset = |(word, y, x)| bytes(word * planes, y * down.stride, x * across.stride) as u32;
        let words = sliding.batch.div_ceil(WORD / multiplier.number.bytes());
        Self {
            sliding,
            multiplier,
            shapes: [shape.into()],
            padded,
            depth,
            starts: iproduct!(0..planes, 0..height, 0..width, 0..depth).map(start).collect(),
            offsets: iproduct!(0..words, 0..down.output, 0..across.output).map(offset).collect(),
        }
    }

    /// The values of the samples that share each word.
    fn sharing<'a>(&self, values: &'a [f32]) -> Vec<[&'a [f32]; 2]> {
        let size = values.len() / self.sliding.batch;
        values.chunks(size * WORD / self.multiplier.number.bytes()).map(|both| both.split_at(size).into()).collect()
    }

    /// What each channel is multiplied with before it is rounded. A value that is not finite shows in the result.
    fn gains(&self, values: &[f32], channels: usize, threads: Threads) -> Vec<f32> {
        if self.multiplier.number == Number::F32 {
            return vec![1.0; channels];
        }
        // Several pixels at a time, so that few channels fill a vector too.
        let width = channels * (MAX_COLUMNS / channels).max(1);
        let parts = values.chunks(width * RUN * RUN / LINE).collect();
        let peaks = threads.map(parts, |part: &[f32]| vectorised!(peaks(part, width))).concat();
        let peak =
            |channel: usize| f32::from_bits(peaks.iter().skip(channel).step_by(channels).fold(0, |a, &b| a.max(b)));
        (0..channels).map(|channel| TOP / (peak(channel) + f32::MIN_POSITIVE * TOP)).collect()
    }

    /// `gains` has one for each of the `words`.
    #[inline(always)]
    fn write(&self, [first, second]: [&[f32]; 2], from: usize, gains: &[f32], words: &mut [u32]) {
        let level = |value: f32, gain: f32| value.mul_add(gain, ROUNDER).to_bits();
        let first = &first[from..][..words.len()];
        match (self.multiplier.number, second.get(from..).filter(|rest| !rest.is_empty())) {
            (Number::F32, _) => izip!(words, first).for_each(|(word, value)| *word = value.to_bits()),
            (_, None) => izip!(words, first, gains).for_each(|(word, &a, &gain)| *word = level(a, gain) & 0xffff),
            (_, Some(second)) => izip!(words, first, second, gains)
                .for_each(|(word, &a, &b, &gain)| *word = level(a, gain) & 0xffff | level(b, gain) << 16),
        }
    }

    /// `gains` is repeated for each pixel of a line.
    #[inline(always)]
    fn pad(&self, samples: [&[f32]; 2], gains: &[f32], words: &mut [u32]) {
        let ([height, width], [down, across], inputs) = (self.sliding.input, self.sliding.axes, self.shapes[0][1]);
        let before = across.offset.clamp(0, self.padded[1] as isize) as usize;
        let skipped = (-across.offset).clamp(0, width as isize) as usize;
        let count = (width - skipped).min(self.padded[1] - before);
        let mut line = vec![0; self.padded[1] * inputs];
        for (row, y) in (-down.offset..).take(self.padded[0]).enumerate() {
            let inside = &mut line[before * inputs..][..count * inputs];
            match usize::try_from(y) {
                Ok(y) if y < height => self.write(samples, (y * width + skipped) * inputs, gains, inside),
                _ => inside.fill(0),
            }
            for (plane, words) in words.chunks_mut(words.len() * self.depth / inputs).enumerate() {
                let words = &mut words[row * self.padded[1] * self.depth..][..self.padded[1] * self.depth];
                if self.depth == inputs {
                    words.copy_from_slice(&line);
                } else {
                    let pixels = line.as_chunks::<PLANE>().0.chunks(inputs / PLANE);
                    izip!(words.as_chunks_mut().0, pixels).for_each(|(words, pixel)| *words = pixel[plane]);
                }
            }
        }
    }

    #[inline(always)]
    fn pack(&self, samples: [&[f32]; 2], columns: &Range<usize>, gains: &[f32], lines: &mut [Line]) {
        for (pixel, lines) in lines.chunks_mut(columns.len().div_ceil(LINE)).enumerate() {
            let (from, gains) = (pixel * self.shapes[0][0] + columns.start, &gains[columns.start..]);
            // A fixed length needs no loop.
            match columns.len() {
                MAX_COLUMNS => self.write(samples, from, gains, &mut cast_slice_mut(lines)[..MAX_COLUMNS]),
                count => self.write(samples, from, gains, &mut cast_slice_mut(lines)[..count]),
            }
        }
    }

    /// The sums of some rows with one panel.
    #[inline(always)]
    fn total(&self, wide: &[u32], panel: &[Line], starts: &[usize]) -> Vec<[f32; MAX_COLUMNS]> {
        let (mut totals, mut sums) = (vec![[0.0; MAX_COLUMNS]; starts.len()], Sums::zeroed());
        let (lines, pixels) = (panel.len() / self.offsets.len(), self.multiplier.pixels);
        for (offsets, narrow) in self.offsets.chunks(RUN).zip(panel.chunks(RUN * lines)) {
            let terms = Terms::new(offsets.into(), narrow.into(), lines);
            for (starts, totals) in starts.chunks(pixels).zip(totals.chunks_mut(pixels)) {
                let starts = std::array::from_fn(|row| starts[row.min(starts.len() - 1)]);
                self.multiplier.multiply(cast_slice(wide), &starts, &terms, &mut sums);
                for (totals, sums) in totals.iter_mut().zip(&sums) {
                    match self.multiplier.number {
                        Number::F32 => izip!(totals, cast_slice::<_, f32>(sums)).for_each(|(total, sum)| *total += sum),
                        _ => izip!(totals, cast_slice::<_, i32>(sums)).for_each(|(total, &sum)| *total += sum as f32),
                    }
                }
            }
        }
        totals
    }
}

/// The bits of the largest size in each column.
#[inline(always)]
fn peaks(values: &[f32], width: usize) -> Vec<u32> {
    let mut peaks = vec![0; width];
    for row in values.chunks(width) {
        izip!(&mut peaks, row).for_each(|(peak, value)| *peak = value.abs().to_bits().max(*peak));
    }
    peaks
}

impl Kernel for Correlation {
    fn name(&self) -> &'static str {
        "Correlation"
    }

    fn output_shapes(&self) -> &[Vec<usize>] {
        &self.shapes
    }

    /// The inputs are the wide side and the narrow one, with their channels last.
    fn run(&self, sides: &[&[f32]], mut results: Vec<&mut [f32]>, threads: Threads) {
        let (outputs, inputs, rows) = (self.shapes[0][0], self.shapes[0][1], self.starts.len());
        let [wide_gains, narrow_gains] =
            [(0, inputs), (1, outputs)].map(|(side, count)| self.gains(sides[side], count, threads));
        let (wide, narrow, width) = (self.sharing(sides[0]), self.sharing(sides[1]), self.multiplier.lines() * LINE);
        let columns = (0..outputs).step_by(width).map(|first| first..outputs.min(first + width)).collect_vec();
        let (picture, terms) = (self.padded[0] * self.padded[1] * inputs, self.offsets.len());

        let totals = PACKED.with_borrow_mut(|(padded, packed)| {
            padded.resize(padded.len().max(wide.len() * picture), 0);
            packed.resize(packed.len().max(terms * outputs.div_ceil(LINE)), Line::zeroed());
            let (line_gains, packed) =
                (wide_gains.repeat(self.sliding.input[1]), &mut packed[..terms * outputs.div_ceil(LINE)]);
            threads.each(wide.into_iter().zip(padded.chunks_mut(picture)), |(samples, words)| {
                vectorised!(self.pad(samples, &line_gains, words));
            });
            let parts =
                packed.chunks_mut(terms * self.multiplier.lines()).zip(&columns).flat_map(|(panel, columns)| {
                    izip!(&narrow, panel.chunks_mut(panel.len() / narrow.len())).map(move |part| (columns, part))
                });
            threads.each(parts, |(columns, (&samples, lines))| {
                vectorised!(self.pack(samples, columns, &narrow_gains, lines))
            });
            // At least two tasks a panel, so that one panel keeps two threads busy.
            let task_rows =
                rows.div_ceil(rows.div_ceil(2 * MAX_TASK_ROWS) * 2).next_multiple_of(self.multiplier.pixels);
            let tasks = iproduct!(packed.chunks(terms * self.multiplier.lines()), self.starts.chunks(task_rows));
            threads.map(tasks.collect(), |(panel, starts)| vectorised!(self.total(padded, panel, starts)))
        });

        let panels = izip!(
            results[0].chunks_mut(width * rows),
            totals.chunks(totals.len() / columns.len()),
            narrow_gains.chunks(width)
        );
        threads.each(panels, |(result, totals, gains)| {
            let (totals, taps) = (totals.iter().flatten().collect_vec(), rows / inputs);
            for (input, input_gain) in wide_gains.iter().enumerate() {
                let first = input / self.depth * self.depth * taps + input % self.depth;
                for (column, (result, gain)) in result.chunks_mut(rows).zip(gains).enumerate() {
                    let step = input_gain.recip() * gain.recip();
                    for (tap, result) in result[input * taps..][..taps].iter_mut().enumerate() {
                        *result = totals[first + tap * self.depth][column] * step;
                    }
                }
            }
        });
    }
}
