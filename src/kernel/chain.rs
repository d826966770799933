//! Element-wise functions and sums of their results, computed block by block so that nothing between them is stored.

use std::cell::RefCell;

use itertools::{Itertools, izip};

use super::{
    Function, vectorised,
    walk::{Part, Strip, Walk},
};
use crate::runtime::{Kernel, Threads};

/// The elements of each value at a time. A dozen values stay in the nearest cache.
const BLOCK: usize = 512;
const LANES: usize = 16;

/// Values are numbered: first the inputs, then the instructions' results.
#[derive(Clone, Copy, Debug)]
pub struct Instruction {
    pub function: Function,
    pub operands: [usize; 2],
}

#[derive(Debug)]
pub struct Chain {
    instructions: Vec<Instruction>,
    /// For each output, its value and whether that is summed.
    results: Vec<(usize, bool)>,
    shapes: Vec<Vec<usize>>,
    /// Over the inputs and then the outputs.
    walk: Walk,
}

#[derive(Clone, Copy)]
#[repr(align(64))]
struct Register([f32; BLOCK]);

thread_local! {
    static REGISTERS: RefCell<Vec<Register>> = RefCell::default();
}

impl Chain {
    /// The `inputs` broadcast to `space`. Each output is a value and a shape that it is summed to.
    pub fn new(
        space: &[usize],
        inputs: &[Vec<usize>],
        instructions: Vec<Instruction>,
        outputs: Vec<(usize, Vec<usize>)>,
    ) -> Self {
        let results = outputs.iter().map(|(value, shape)| (*value, shape != space)).collect();
        let shapes = outputs.into_iter().map(|(_, shape)| shape).collect_vec();
        Self { instructions, results, walk: Walk::new(space, inputs.iter().chain(&shapes)), shapes }
    }

    /// `targets` are the strip's parts of the outputs, with zeros in those that are sums.
    #[inline(always)]
    fn run_strip(&self, inputs: &[&[f32]], strip: &Strip, targets: &mut [&mut [f32]], registers: &mut [Register]) {
        let parts = (0..inputs.len() + targets.len()).map(|value| self.walk.part(value, strip)).collect_vec();
        let (columns, rows) = (self.walk.columns(), strip.rows.len());
        let (mut in_place, mut loaded) = (vec![None; inputs.len()], vec![None; inputs.len()]);
        let most = (BLOCK / columns).max(1);
        for (row, column) in (0..rows).step_by(most).cartesian_product((0..columns).step_by(BLOCK)) {
            let (height, width) = (most.min(rows - row), BLOCK.min(columns - column));
            let count = height * width;
            for (input, part, in_place, loaded, register) in
                izip!(inputs, &parts, &mut in_place, &mut loaded, &mut *registers)
            {
                let start = part.start + part.offset(row, column);
                *in_place =
                    (part.has_columns && (height == 1 || part.row_stride > 0)).then(|| &input[start..][..count]);
                // The first block is the largest, so what it loaded serves later ones.
                if in_place.is_none() && loaded.replace(start) != Some(start) {
                    repeat(&input[start..], *part, &mut register.0[..count], width);
                }
            }
            for (own, Instruction { function, operands }) in (inputs.len()..).zip(&self.instructions) {
                let (earlier, later) = registers.split_at_mut(own);
                let [a, b] = [value(&in_place, earlier, operands[0]), value(&in_place, earlier, operands[1])];
                function.apply(a, b, &mut later[0].0[..count]);
            }
            for (target, part, &(result, is_sum)) in izip!(&mut *targets, &parts[inputs.len()..], &self.results) {
                let (values, target) =
                    (&value(&in_place, registers, result)[..count], &mut target[part.offset(row, column)..]);
                if is_sum { add_up(values, width, *part, target) } else { target[..count].copy_from_slice(values) }
            }
        }
    }
}

#[inline(always)]
fn value<'a>(in_place: &[Option<&'a [f32]>], registers: &'a [Register], number: usize) -> &'a [f32] {
    in_place.get(number).copied().flatten().unwrap_or(&registers[number].0)
}

#[inline(always)]
fn repeat(values: &[f32], part: Part, block: &mut [f32], width: usize) {
    for (row, line) in block.chunks_mut(width).enumerate() {
        if part.has_columns { line.copy_from_slice(&values[..width]) } else { line.fill(values[row * part.row_stride]) }
    }
}

#[inline(always)]
fn add_up(block: &[f32], width: usize, part: Part, sums: &mut [f32]) {
    for (row, line) in block.chunks(width).enumerate() {
        let sums = &mut sums[row * part.row_stride..];
        if part.has_columns {
            add_to(sums, line);
        } else {
            let ((whole, rest), mut lanes) = (line.as_chunks::<LANES>(), [0.0; LANES]);
            whole.iter().for_each(|values| add_to(&mut lanes, values));
            sums[0] += lanes.iter().chain(rest).sum::<f32>();
        }
    }
}

#[inline(always)]
fn add_to(sums: &mut [f32], values: &[f32]) {
    sums.iter_mut().zip(values).for_each(|(sum, value)| *sum += value);
}

impl Kernel for Chain {
    fn name(&self) -> &'static str {
        "Chain"
    }

    fn output_shapes(&self) -> &[Vec<usize>] {
        &self.shapes
    }

    fn run(&self, inputs: &[&[f32]], mut outputs: Vec<&mut [f32]>, threads: Threads) {
        let parts = |output: usize| self.walk.strips().map(move |strip| self.walk.part(inputs.len() + output, &strip));
        // Each strip has sums of its own, so the order of the additions does not depend on the threads.
        let partial = |(output, &(_, is_sum)): (usize, &(usize, bool))| {
            is_sum.then(|| vec![0.0; parts(output).map(|part| part.size).sum()])
        };
        let mut partials = self.results.iter().enumerate().map(partial).collect_vec();
        let mut rest =
            izip!(&mut outputs, &mut partials).map(|(whole, sums)| sums.as_deref_mut().unwrap_or(whole)).collect_vec();
        let tasks = self.walk.strips().map(|strip| {
            let size = |value: usize| self.walk.part(value, &strip).size;
            let targets = (inputs.len()..).zip(&mut rest).filter_map(|(value, rest)| rest.split_off_mut(..size(value)));
            (targets.collect_vec(), strip)
        });
        threads.each(tasks, |(mut targets, strip): (Vec<_>, _)| {
            REGISTERS.with_borrow_mut(|registers| {
                registers.resize(registers.len().max(inputs.len() + self.instructions.len()), Register([0.0; BLOCK]));
                vectorised!(self.run_strip(inputs, &strip, &mut targets, registers));
            });
        });
        for (index, (output, partials)) in outputs.into_iter().zip(partials).enumerate() {
            let Some(mut partials) = partials.as_deref() else { continue };
            output.fill(0.0);
            parts(index).for_each(|part| {
                add_to(&mut output[part.start..], partials.split_off(..part.size).unwrap_or_default())
            });
        }
    }
}
