//! The metrics that look at every pair of samples. One sweep of dot products serves them all, a block at a time.
//!
//! KID is from Bińkowski et al. (2018), precision and recall from Kynkäänniemi et al. (2019), and density and
//! coverage from Naeem et al. (2020).

use faer::Mat;
use itertools::{Itertools, izip};
use ndarray::{ArrayView2, Axis};

use super::fid::BLOCK;

/// The neighbour whose distance is a sample's radius, as each paper recommends.
const PRECISION_NEIGHBOUR: usize = 3;
const DENSITY_NEIGHBOUR: usize = 5;

/// What a set's members are to each other.
pub(super) struct Within<'a> {
    features: ArrayView2<'a, f32>,
    /// Each sample's mean kernel with the others.
    kernel: Vec<f64>,
    /// Each sample's smallest squared distances to the others, ascending.
    nearest: Vec<[f64; DENSITY_NEIGHBOUR]>,
}

pub(super) struct Across {
    pub kid: f64,
    pub kid_influences: Vec<f64>,
    /// `None` if a set is too small to have the neighbours.
    pub precision_recall: Option<(f64, f64)>,
    pub density_coverage: Option<(f64, f64)>,
}

impl<'a> Within<'a> {
    pub fn new(features: ArrayView2<'a, f32>) -> Self {
        let count = features.nrows();
        let (mut kernel, mut nearest) = (vec![0.0; count], vec![[f64::INFINITY; DENSITY_NEIGHBOUR]; count]);
        sweep(features, features, true, |i, j, likeness, distance| {
            for sample in [i, j] {
                kernel[sample] += likeness;
                let nearest = &mut nearest[sample];
                if distance < nearest[DENSITY_NEIGHBOUR - 1] {
                    nearest[DENSITY_NEIGHBOUR - 1] = distance;
                    nearest.sort_by(f64::total_cmp);
                }
            }
        });
        Self { features, kernel: kernel.into_iter().map(|sum| sum / (count - 1) as f64).collect(), nearest }
    }

    pub fn against(&self, real: &Within) -> Across {
        let (count, real_count) = (self.kernel.len(), real.kernel.len());
        let (mut kernel, mut precise, mut inside) = (vec![0.0; count], vec![false; count], 0usize);
        let (mut recalled, mut covered) = (vec![false; real_count], vec![false; real_count]);
        sweep(self.features, real.features, false, |i, j, likeness, distance| {
            kernel[i] += likeness;
            precise[i] |= distance < real.nearest[j][PRECISION_NEIGHBOUR - 1];
            recalled[j] |= distance < self.nearest[i][PRECISION_NEIGHBOUR - 1];
            if distance < real.nearest[j][DENSITY_NEIGHBOUR - 1] {
                covered[j] = true;
                inside += 1;
            }
        });
        let mean = |values: &[f64]| values.iter().sum::<f64>() / values.len() as f64;
        let share = |flags: &[bool]| flags.iter().filter(|&&flag| flag).count() as f64 / flags.len() as f64;
        let across = kernel.into_iter().map(|sum| sum / real_count as f64).collect_vec();
        Across {
            kid: mean(&self.kernel) + mean(&real.kernel) - 2.0 * mean(&across),
            kid_influences: izip!(&self.kernel, across).map(|(within, across)| 2.0 * (within - across)).collect(),
            precision_recall: (count.min(real_count) > PRECISION_NEIGHBOUR)
                .then(|| (share(&precise), share(&recalled))),
            density_coverage: (real_count > DENSITY_NEIGHBOUR)
                .then(|| (inside as f64 / (DENSITY_NEIGHBOUR * count) as f64, share(&covered))),
        }
    }
}

/// Calls `visit` with the indices, the cubic kernel and the squared distance of each pair; with `once`, only for `j < i`.
fn sweep(a: ArrayView2<f32>, b: ArrayView2<f32>, once: bool, mut visit: impl FnMut(usize, usize, f64, f64)) {
    let width = a.ncols() as f64;
    let load = |rows: ArrayView2<f32>| {
        let columns = Mat::from_fn(rows.ncols(), rows.nrows(), |i, row| f64::from(rows[(row, i)]));
        let lengths = columns.col_iter().map(|column| column.squared_norm_l2()).collect_vec();
        (columns, lengths)
    };
    for (first_i, rows) in (0..).step_by(BLOCK).zip(a.axis_chunks_iter(Axis(0), BLOCK)) {
        let (left, left_lengths) = load(rows);
        let blocks = (0..).step_by(BLOCK).zip(b.axis_chunks_iter(Axis(0), BLOCK));
        for (first_j, rows) in blocks.take_while(|(first_j, _)| !once || *first_j <= first_i) {
            let (right, right_lengths) = load(rows);
            let dots = right.transpose() * &left;
            for (column, (i, left_length)) in (first_i..).zip(&left_lengths).enumerate() {
                for (j, dot, right_length) in
                    izip!(first_j..if once { i } else { usize::MAX }, dots.col_as_slice(column), &right_lengths)
                {
                    visit(i, j, (dot / width + 1.0).powi(3), left_length + right_length - 2.0 * dot);
                }
            }
        }
    }
}
