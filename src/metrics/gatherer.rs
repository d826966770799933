//! Features to statistics, a block at a time.

use ndarray::{Array1, Array2, Axis};

use super::{Embedding, Provenance, Recipe, Statistics};
use crate::{Result, error::invalid};

pub struct Gatherer {
    features: Vec<f32>,
    capacity: usize,
    count: usize,
    /// The sums over the samples of the class probabilities, and of their entropies.
    classes: Option<(Array1<f64>, f64)>,
}

impl Gatherer {
    /// For this many samples.
    pub fn new(capacity: usize) -> Self {
        Self { features: Vec::new(), capacity, count: 0, classes: None }
    }

    pub fn add(&mut self, Embedding { features, logits }: Embedding) {
        self.features.reserve_exact(self.capacity.saturating_sub(self.count) * features.ncols());
        self.features.extend(&features);
        self.count += features.nrows();
        for logits in logits.iter().flat_map(|logits| logits.axis_iter(Axis(0))) {
            let peak = logits.fold(f32::MIN, |peak, &logit| peak.max(logit));
            let weights = logits.mapv(|logit| f64::from(logit - peak).exp());
            let probabilities = &weights / weights.sum();
            let (totals, entropies) = self.classes.get_or_insert_with(|| (Array1::zeros(logits.len()), 0.0));
            *totals += &probabilities;
            *entropies += entropy(&probabilities);
        }
    }

    pub fn finish(self, recipe: &Recipe, content: Option<String>) -> Result<Statistics> {
        let count = self.count;
        // The mean divergence of each sample's classes from the overall ones, as a difference of entropies.
        let means = self.classes.map(|(totals, entropies)| (totals / count as f64, entropies / count as f64));
        let inception_score = means.as_ref().map(|(classes, mean_entropy)| (entropy(classes) - mean_entropy).exp());
        let mean_classes = means.map(|(classes, _)| classes.to_vec());
        let provenance = Provenance { recipe: recipe.clone(), count, content, inception_score, mean_classes };
        let features = Array2::from_shape_vec((count, self.features.len() / count.max(1)), self.features);
        Statistics::from_features(features.map_err(|cause| invalid!("{cause}"))?, Some(provenance))
    }
}

pub(super) fn entropy(probabilities: &Array1<f64>) -> f64 {
    probabilities.iter().filter(|&&p| p > 0.0).map(|p| -p * p.ln()).sum()
}
