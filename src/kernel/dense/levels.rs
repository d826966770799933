//! Values and weights as integers. Values get their scale as they come, so nothing has to be calibrated.

use itertools::Itertools;

use super::multiplier::{Number, WORD};

/// The highest levels of a value. Sixteen-bit ones leave the weights room within a 32-bit sum.
const TOP_I8: f32 = 255.0;
const TOP_I16: f32 = 4095.0;
/// Adding this leaves a small number, rounded, in the low bits of the sum.
pub(super) const ROUNDER: f32 = (3 << 22) as f32;

/// A value is `(level - zero) * step`.
#[derive(Clone, Copy)]
pub(super) struct Levels {
    pub step: f32,
    pub zero: i32,
}

impl Levels {
    /// Values that are not finite give a step that is not either, so they show in the result.
    #[inline(always)]
    pub fn spanning(values: &[f32], number: Number) -> Self {
        if number == Number::F32 {
            return Self { step: 1.0, zero: 0 };
        }
        // As integers, the bits sort by size within each sign, and their maxima vectorise.
        let extremes =
            |(high, low): (i32, u32), value: &f32| (high.max(value.to_bits() as i32), low.max(value.to_bits()));
        let (high, low) = values.iter().fold((0, (-0.0f32).to_bits()), extremes);
        let (high, low) = (f32::from_bits(high as u32), f32::from_bits(low));
        // One level is spare, since zero is rounded too.
        let step = (high - low) / (top(number) - 1.0) + f32::MIN_POSITIVE;
        Self { step, zero: (-low / step).ceil() as i32 }
    }

    /// Writes the bytes of `before` zeros, the values, and more zeros to the end.
    #[inline(always)]
    pub fn write(self, number: Number, before: usize, values: &[f32], bytes: &mut [u8]) {
        let (gain, shift) = (self.step.recip(), self.zero as f32 + ROUNDER);
        let level = |value: f32| value.mul_add(gain, shift).to_bits();
        match number {
            Number::F32 => padded(before, values, bytes, f32::to_ne_bytes),
            Number::I16 => padded(before, values, bytes, |value| (level(value) as u16).to_ne_bytes()),
            Number::I8 => padded(before, values, bytes, |value| [level(value) as u8]),
        }
    }
}

fn top(number: Number) -> f32 {
    if number == Number::I8 { TOP_I8 } else { TOP_I16 }
}

#[inline(always)]
fn padded<const N: usize>(before: usize, values: &[f32], bytes: &mut [u8], encode: impl Fn(f32) -> [u8; N]) {
    let (near, rest) = bytes.as_chunks_mut::<N>().0.split_at_mut(before);
    let (inside, far) = rest.split_at_mut(values.len());
    near.fill(encode(0.0));
    inside.iter_mut().zip(values).for_each(|(target, &value)| *target = encode(value));
    far.fill(encode(0.0));
}

/// One output channel's weights.
pub(super) struct Weights {
    pub words: Vec<u32>,
    pub step: f32,
    /// The sum of the levels, which a value's zero is multiplied with.
    pub total: i32,
}

impl Weights {
    /// `weights` fills whole words.
    #[inline(always)]
    pub fn new(weights: &[f32], number: Number) -> Self {
        if number == Number::F32 {
            return Self { words: bytemuck::cast_slice(weights).into(), step: 1.0, total: 0 };
        }
        let largest = f32::from_bits(weights.iter().map(|weight| weight.abs().to_bits()).max().unwrap_or(0));
        let highest = if number == Number::I8 { f32::from(i8::MAX) } else { f32::from(i16::MAX) };
        // Rounding at most doubles a weight's size, and adds at most a half to it.
        let room = i32::MAX as f32 / top(number);
        let room = (room - weights.len() as f32).max(room / 2.0);
        let step = (largest / highest).max(ndarray::aview1(weights).abs().sum() / room) + f32::MIN_POSITIVE;
        let levels = weights.iter().map(|weight| (weight / step + ROUNDER).to_bits() as i16).collect_vec();
        let words = match number {
            Number::I8 => {
                levels.as_chunks::<WORD>().0.iter().map(|four| bytemuck::cast(four.map(|l| l as i8))).collect()
            }
            _ => bytemuck::pod_collect_to_vec(&levels),
        };
        Self { words, step, total: levels.iter().map(|&level| i32::from(level)).sum() }
    }
}
