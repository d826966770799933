//! The innermost loop: a few pixels times a few vectors of output channels, with the sums held in registers.
//!
//! Every instruction multiplies one 32-bit word of a pixel with a vector of such words, so one loop serves all numbers.

use std::borrow::Cow;

use bytemuck::{Pod, Zeroable};

pub(super) const WORD: usize = 4;
pub(super) const LINE: usize = 16;
pub(super) const MAX_LINES: usize = 2;
pub(super) const MAX_PIXELS: usize = 8;

/// One word for each of 16 output channels.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C, align(64))]
pub(super) struct Line(pub [u32; LINE]);

/// The bits of the sums, which are `f32` or `i32`.
pub(super) type Sums = [[Line; MAX_LINES]; MAX_PIXELS];

/// What is multiplied. Narrower numbers do two and four products an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Number {
    F32,
    I16,
    /// Unsigned values and signed weights.
    I8,
}

impl Number {
    pub(super) fn bytes(self) -> usize {
        WORD >> self as usize
    }
}

type Loop = unsafe fn(&[u8], &[usize; MAX_PIXELS], &[u32], &[Line], &mut Sums);

/// A loop that this processor can run.
#[derive(Clone, Copy, Debug)]
pub struct Multiplier {
    pub number: Number,
    pub(super) pixels: usize,
    /// For one line of channels, and for two.
    loops: &'static [Loop],
}

impl Multiplier {
    /// The quickest whose numbers are no narrower than `number`. Processors without AVX2 have none.
    pub fn best(number: Number) -> Option<Self> {
        Self::all().into_iter().find(|multiplier| multiplier.number <= number)
    }

    /// The quickest first.
    pub fn all() -> Vec<Self> {
        #[cfg(target_arch = "x86_64")]
        return x86::supported();
        #[cfg(not(target_arch = "x86_64"))]
        Vec::new()
    }

    pub(super) fn lines(self) -> usize {
        self.loops.len()
    }

    /// For each pixel, sums over `i` the products of the word at `start + offsets[i]` with the `i`th `lines` of `weights`.
    #[inline(always)]
    pub(super) fn multiply(self, values: &[u8], starts: &[usize; MAX_PIXELS], terms: &Terms, sums: &mut Sums) {
        let Terms { offsets, weights, lines, reach } = terms;
        assert!(starts.iter().all(|start| start + reach <= values.len()));
        // SAFETY: `all` has checked the processor, and no word ends more than `reach` after its start.
        unsafe { self.loops[lines - 1](values, starts, offsets, weights, sums) }
    }
}

/// What each pixel is multiplied with.
pub(super) struct Terms<'a> {
    offsets: Cow<'a, [u32]>,
    weights: Cow<'a, [Line]>,
    lines: usize,
    reach: usize,
}

impl<'a> Terms<'a> {
    /// `weights` has `lines` for each of the byte `offsets`.
    pub fn new(offsets: Cow<'a, [u32]>, weights: Cow<'a, [Line]>, lines: usize) -> Self {
        let reach = offsets.iter().max().map_or(0, |&last| last as usize + WORD);
        Self { offsets, weights, lines, reach }
    }
}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::*;

    use bytemuck::{cast_slice, cast_slice_mut, must_cast as bits};

    use super::*;

    macro_rules! multiplier {
        ($number:ident, [$($feature:tt),*], $pixels:literal x [$($vectors:literal),*] $vector:ty, $add:expr) => {{
            $(#[target_feature(enable = $feature)])*
            unsafe fn run<const N: usize>(
                values: &[u8],
                starts: &[usize; MAX_PIXELS],
                offsets: &[u32],
                weights: &[Line],
                results: &mut Sums,
            ) {
                let mut sums = [[<$vector>::zeroed(); N]; $pixels];
                let pixels: [_; $pixels] = std::array::from_fn(|pixel| values.as_ptr().wrapping_add(starts[pixel]));
                for (&offset, weights) in offsets.iter().zip(cast_slice::<_, $vector>(weights).as_chunks::<N>().0) {
                    for (sums, pixel) in sums.iter_mut().zip(pixels) {
                        // SAFETY: the caller has checked that every such word lies within `values`.
                        let word = unsafe { pixel.add(offset as usize).cast::<u32>().read_unaligned() };
                        let word: $vector = bits([word; size_of::<$vector>() / WORD]);
                        for (sum, &weight) in sums.iter_mut().zip(weights) {
                            *sum = $add(*sum, word, weight);
                        }
                    }
                }
                for (result, sums) in results.iter_mut().zip(sums) {
                    cast_slice_mut(result)[..N].copy_from_slice(&sums);
                }
            }
            let multiplier = Multiplier { number: Number::$number, pixels: $pixels, loops: &[$(run::<$vectors>),*] };
            ($(is_x86_feature_detected!($feature))&&*).then_some(multiplier)
        }};
    }

    pub fn supported() -> Vec<Multiplier> {
        let all = [
            multiplier!(I8, ["avx512f", "avx512vnni"], 8 x [1, 2] __m512i, _mm512_dpbusd_epi32),
            multiplier!(I8, ["avx2", "avxvnni"], 6 x [2] __m256i, _mm256_dpbusd_avx_epi32),
            multiplier!(I16, ["avx512f", "avx512vnni"], 8 x [1, 2] __m512i, _mm512_dpwssd_epi32),
            multiplier!(I16, ["avx2"], 6 x [2] __m256i, |sum, a, b| _mm256_add_epi32(sum, _mm256_madd_epi16(a, b))),
            multiplier!(F32, ["avx512f"], 8 x [1, 2] __m512, |sum, a, b| _mm512_fmadd_ps(a, b, sum)),
            multiplier!(F32, ["avx2", "fma"], 6 x [2] __m256, |sum, a, b| _mm256_fmadd_ps(a, b, sum)),
        ];
        all.into_iter().flatten().collect()
    }
}
