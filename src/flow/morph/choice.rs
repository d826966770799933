//! Chooses the kernel: the layer, bandwidth and weights whose energy best tells held-out real samples from generated ones.

use itertools::{Itertools, izip};
use ndarray::{Array1, Array2, Axis, s};

use super::{
    Readings,
    energy::{Energy, Term},
    whitening::effective_rank,
};
use crate::{
    Result,
    error::invalid,
    flow::{Context, Divergence, Gradient, Stage, plan::rounded, step::MANY_DIMENSIONS},
    gan::KernelTensor,
};

/// Wide kernels are smoother and reach further, and deep features mean more. So those come first, and another is taken
/// only if it does clearly better.
pub(super) const BANDWIDTHS: [f32; 6] = [0.3, 0.1, 0.03, 0.01, 0.003, 0.001];
const STANDARD_ERRORS: f32 = 2.0;
/// The pairs that the score may rank wrongly, as a multiple of those that the features do.
const MAX_SCORE_ERRORS: f32 = 2.0;
const FOLLOWING_SHARE: f32 = 0.1;
/// A layer has collapsed if it varies in fewer directions than this share of what another layer does.
const MIN_RANK_SHARE: f32 = 0.5;

/// The energies that a kernel gives to held-out real samples and to the followers.
struct Verdicts {
    real: Array1<f32>,
    generated: Array1<f32>,
}

/// The deepest layer that may guide and judge a flow. All earlier ones may too.
///
/// A last layer can collapse onto the score. It is then as easy to fool, and would approve of its own fooling.
pub(super) fn deepest_usable_layer(context: &Context, readings: &Readings) -> usize {
    // A supplied gradient graph has only the last layer, few latent values leave no room for fooling, and a trained
    // kernel is narrow on purpose.
    if matches!(context.settings.gradient, Gradient::Supplied(_))
        || context.pair.generator.latent_size() < MANY_DIMENSIONS
        || context.pair.discriminator.kernel.is_some()
    {
        return 0;
    }
    let layers = izip!(&readings.real.layers, &readings.pilot.layers);
    let ranks = layers.map(|(real, pilot)| effective_rank(real.view(), pilot.view())).collect_vec();
    let best = ranks.iter().copied().fold(0.0, f32::max);
    ranks.iter().position(|&rank| rank >= MIN_RANK_SHARE * best).unwrap_or(0)
}

/// A stage with no steps yet, and whether its separation is more than chance.
pub(super) fn choose(context: &Context, readings: &Readings, deepest: usize) -> Result<(Stage, bool)> {
    let values = |layer: usize| [&readings.real, &readings.pilot].map(|reading| reading.features(layer));
    let fit = |layer: usize, term: fn(_: ndarray::ArrayView2<f32>, _: ndarray::ArrayView2<f32>) -> Option<Term>| {
        let [real, pilot] = values(layer);
        term(real.view(), pilot.view())
    };
    let last = fit(deepest, Term::on_features).ok_or_else(|| {
        invalid!(
            "the discriminator gives every real sample the same features. --real needs at least two different samples"
        )
    })?;
    let judge = |layer: usize, term: Term| Verdicts::new(readings, layer, term);

    let by_bandwidth = context.engine.map(&BANDWIDTHS, |&share| judge(deepest, last.with_bandwidth(share)))?;
    let (index, chosen) = first_of_the_best(by_bandwidth.into_iter().enumerate());
    let bandwidth = BANDWIDTHS[index];
    let end = if matches!(context.settings.gradient, Gradient::Supplied(_)) { 1 } else { readings.real.layers.len() };
    let earlier = context.engine.map(&(deepest + 1..end).collect_vec(), |&layer| {
        let term = fit(layer, Term::on_features);
        term.map(|term| Ok((layer, judge(layer, term.with_bandwidth(bandwidth))?))).transpose()
    })?;
    let (layer, features) = first_of_the_best([(deepest, chosen)].into_iter().chain(earlier.into_iter().flatten()));

    let score = fit(0, Term::on_score).map(|term| judge(0, term)).transpose()?;
    // Among many dimensions a score is easier to fool than a whole layer, so it is left out where the layer makes far
    // fewer errors. Among few there is little room for that, and the score leads, since its gradient is smoother.
    let is_roomy = context.pair.generator.latent_size() >= MANY_DIMENSIONS;
    let errors = |verdicts: &Verdicts| (1.0 - verdicts.separation()).max(0.01);
    let is_kernel = context.pair.discriminator.kernel == Some(KernelTensor::Score);
    let score = score.filter(|score| is_kernel || !is_roomy || errors(score) <= MAX_SCORE_ERRORS * errors(&features));
    let share = if is_roomy { 1.0 } else { FOLLOWING_SHARE };
    let weigh =
        |score: &Verdicts| if is_kernel { balanced(&features, score) } else { weights(&features, score, share) };
    let [feature_weight, score_weight] = score.as_ref().map_or([1.0, 0.0], weigh);
    let both = score.map_or_else(
        || features.scaled(1.0),
        |score| features.scaled(feature_weight).plus(&score.scaled(score_weight)),
    );
    // Weights suit the gradient, and may rank worse than the features alone.
    let separation = both.separation().max(features.separation());
    let stage = Stage { steps: 0, layer, bandwidth, as_trained: false, feature_weight, score_weight, separation };
    Ok((stage, both.is_clear(separation)))
}

/// As [`choose`], for a refitted discriminator. A kernel on its features undoes what the first stage gained.
pub(super) fn score_alone(readings: &Readings) -> Result<(Stage, bool)> {
    let term = Term::on_score(readings.real.features(0).view(), readings.pilot.features(0).view());
    alone(readings, term, false)
}

/// The same for a head that was trained with morphing, and so knows only the paths of its own kernel.
pub(super) fn head_as_trained(readings: &Readings) -> Result<(Stage, bool)> {
    alone(readings, Term::as_trained(readings.real.features(0).view()), true)
}

fn alone(readings: &Readings, term: Option<Term>, as_trained: bool) -> Result<(Stage, bool)> {
    let verdicts = term.map(|term| Verdicts::new(readings, 0, term)).transpose()?;
    let separation = verdicts.as_ref().map_or(0.5, Verdicts::separation);
    let (feature_weight, score_weight) = (f32::from(as_trained), f32::from(!as_trained));
    let stage =
        Stage { steps: 0, layer: 0, bandwidth: BANDWIDTHS[0], as_trained, feature_weight, score_weight, separation };
    Ok((stage, verdicts.is_some_and(|verdicts| verdicts.is_clear(separation))))
}

/// The first candidate that no other clearly beats. There is at least one.
fn first_of_the_best(candidates: impl Iterator<Item = (usize, Verdicts)>) -> (usize, Verdicts) {
    let candidates = candidates.map(|(index, verdicts)| (verdicts.separation(), index, verdicts)).collect_vec();
    let best = candidates.iter().fold(0.0f32, |best, (separation, ..)| best.max(*separation));
    let good = candidates
        .into_iter()
        .find(|(separation, _, each)| separation + STANDARD_ERRORS * each.standard_error() >= best);
    good.map(|(_, index, verdicts)| (index, verdicts)).expect("the best is as good as itself")
}

/// Fisher's linear discriminant of two energies, with no negative weight and the larger one 1. The features get
/// `share` of their due.
fn weights(features: &Verdicts, score: &Verdicts, share: f32) -> [f32; 2] {
    let gap = Verdicts::gap;
    let within = |a: &Verdicts, b: &Verdicts| covariance(&a.real, &b.real) + covariance(&a.generated, &b.generated);
    let across = within(features, score);
    normalised([
        (within(score, score) * gap(features) - across * gap(score)).max(0.0) * share,
        (within(features, features) * gap(score) - across * gap(features)).max(0.0),
    ])
}

/// Both energies vary alike among generated samples. A score that was trained as the kernel has learnt not to be
/// fooled, and the features keep the samples from crowding where it is highest.
fn balanced(features: &Verdicts, score: &Verdicts) -> [f32; 2] {
    normalised([score, features].map(|other| other.generated.std(0.0)))
}

fn normalised(weights: [f32; 2]) -> [f32; 2] {
    let largest = weights[0].max(weights[1]);
    if largest.is_normal() { weights.map(|weight| rounded(weight / largest)) } else { [1.0, 0.0] }
}

fn covariance(a: &Array1<f32>, b: &Array1<f32>) -> f32 {
    let centred = |values: &Array1<f32>| values - values.mean().unwrap_or_default();
    centred(a).dot(&centred(b)) / a.len() as f32
}

impl Verdicts {
    fn new(readings: &Readings, layer: usize, term: Term) -> Result<Self> {
        let (pilot_size, real) = (readings.pilot.count(), readings.held_out.count());
        let energy = Energy { terms: vec![term], divergence: Divergence::Kl, layer, pilot_size };
        let values: Array2<f32> =
            ndarray::concatenate![Axis(0), readings.held_out.features(layer), readings.followers.features(layer)];
        let all = energy.of_outsiders(values.view(), &energy.field(readings.pilot.features(layer).view()))?;
        Ok(Self { real: all.slice(s![..real]).to_owned(), generated: all.slice(s![real..]).to_owned() })
    }

    fn scaled(&self, factor: f32) -> Self {
        Self { real: &self.real * factor, generated: &self.generated * factor }
    }

    fn plus(self, other: &Self) -> Self {
        Self { real: self.real + &other.real, generated: self.generated + &other.generated }
    }

    fn gap(&self) -> f32 {
        self.generated.mean().unwrap_or_default() - self.real.mean().unwrap_or_default()
    }

    /// The area under the ROC curve.
    fn separation(&self) -> f32 {
        let ordered = self.real.iter().cartesian_product(&self.generated).filter(|(real, generated)| real < generated);
        ordered.count() as f32 / (self.real.len() * self.generated.len()) as f32
    }

    /// Whether such a separation of this many samples is more than chance.
    fn is_clear(&self, separation: f32) -> bool {
        separation > 0.5 + STANDARD_ERRORS * self.standard_error()
    }

    /// Of that area, were the two sets alike.
    fn standard_error(&self) -> f32 {
        ((1.0 / self.real.len() as f32 + 1.0 / self.generated.len() as f32) / 12.0).sqrt()
    }
}
