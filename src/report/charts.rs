//! The geometry of the report's charts, as SVG path data.

use itertools::Itertools;
use ndarray::{Array2, ArrayView2};
use serde::Serialize;

/// Both axes of every chart run from 0 to this.
const SIDE: f32 = 1000.0;
const MAX_BINS: usize = 40;
/// The share of values at each end that may fall outside a chart, so that one stray does not flatten it.
const OUTLIERS: f32 = 0.002;

#[derive(Clone, Copy, Serialize)]
pub(super) struct Scale {
    low: f32,
    high: f32,
}

#[derive(Serialize)]
pub(super) struct Series {
    name: &'static str,
    count: usize,
    path: String,
}

#[derive(Serialize)]
pub(super) struct Histogram {
    scale: Scale,
    series: Vec<Series>,
}

#[derive(Serialize)]
pub(super) struct Scatter {
    scales: [Scale; 2],
    series: Vec<Series>,
    trails: String,
}

#[derive(Serialize)]
pub(super) struct Curve {
    scale: Scale,
    steps: usize,
    path: String,
}

impl Curve {
    /// A value over the steps of training, from step 0 to the last.
    pub fn new(points: &[(usize, f32)]) -> Option<Self> {
        let (scale, steps) = (Scale::over(points.iter().map(|point| point.1))?, points.last()?.0);
        let place = |&(step, value): &(usize, f32)| {
            format!("{:.0} {:.0}", SIDE * step as f32 / steps as f32, SIDE * (1.0 - scale.share(value)))
        };
        let shown = points.iter().step_by(points.len().div_ceil(SIDE as usize));
        Some(Self { scale, steps, path: format!("M{}", shown.map(place).join("L")) })
    }
}

impl Scale {
    fn over(values: impl Iterator<Item = f32>) -> Option<Self> {
        let sorted = values.filter(|value| value.is_finite()).sorted_by(f32::total_cmp).collect_vec();
        let cut = (OUTLIERS * sorted.len() as f32) as usize;
        let (low, high) = (*sorted.get(cut)?, sorted[sorted.len() - 1 - cut]);
        let margin = if high > low { 0.05 * (high - low) } else { 1.0 };
        Some(Self { low: low - margin, high: high + margin })
    }

    /// From 0 to 1 inside the chart.
    fn share(self, value: f32) -> f32 {
        (value - self.low) / (self.high - self.low)
    }
}

impl Histogram {
    /// The outline of each set's density, on common bins.
    pub fn new(sets: &[(&'static str, &[f32])]) -> Option<Self> {
        let scale = Scale::over(sets.iter().flat_map(|(_, values)| values.iter().copied()))?;
        let fewest = sets.iter().map(|(_, values)| values.len()).min()?;
        let bins = (2 * fewest.isqrt()).clamp(4, MAX_BINS);
        let density = |values: &[f32]| {
            let mut shares = vec![0.0f32; bins];
            for share in values.iter().map(|&value| scale.share(value)).filter(|share| (0.0..1.0).contains(share)) {
                shares[((share * bins as f32) as usize).min(bins - 1)] += 1.0 / values.len() as f32;
            }
            shares
        };
        let densities = sets.iter().map(|(_, values)| density(values)).collect_vec();
        let peak = 1.05 * densities.iter().flatten().fold(f32::MIN_POSITIVE, |peak, &share| peak.max(share));
        let series = sets.iter().zip(densities).map(|(&(name, values), shares)| {
            let bar = |(bin, share): (usize, f32)| {
                format!("V{:.0}H{:.0}", SIDE * (1.0 - share / peak), SIDE * (bin + 1) as f32 / bins as f32)
            };
            let path = format!("M0 {SIDE}{}V{SIDE}", shares.into_iter().enumerate().map(bar).join(""));
            Series { name, count: values.len(), path }
        });
        Some(Self { scale, series: series.collect() })
    }
}

impl Scatter {
    /// Each set and each trail is rows of two coordinates.
    pub fn new(sets: &[(&'static str, ArrayView2<f32>)], trails: &[&Array2<f32>]) -> Option<Self> {
        let scale = |axis: usize| Scale::over(sets.iter().flat_map(|(_, points)| points.column(axis).to_vec()));
        let scales = [scale(0)?, scale(1)?];
        let places = |points: ArrayView2<f32>| {
            let shares =
                points.rows().into_iter().map(|point| [scales[0].share(point[0]), 1.0 - scales[1].share(point[1])]);
            let finite = shares.filter(|place| place.iter().all(|share| share.is_finite()));
            finite.map(|[x, y]| format!("{:.0} {:.0}", SIDE * x, SIDE * y)).collect_vec()
        };
        let series = sets.iter().map(|&(name, points)| {
            // A line of no length with round caps is a dot, and one path of them draws quickly.
            let path = places(points).iter().map(|place| format!("M{place}h0")).join("");
            Series { name, count: points.nrows(), path }
        });
        let trails = trails.iter().map(|trail| format!("M{}", places(trail.view()).join("L"))).join("");
        Some(Self { scales, series: series.collect(), trails })
    }
}
