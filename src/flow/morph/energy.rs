//! The default's energy: the KL flow's, under one kernel on a layer's whitened features and one on the score.
//!
//! Averaging features over space forgets where things are, which the score still knows.

use std::ops::Range;

use itertools::Itertools;
use ndarray::{Array1, Array2, ArrayView2, Axis, s};

use super::whitening::Whitening;
use crate::{
    Result,
    error::invalid,
    flow::{
        Divergence, Stage,
        kernel::log_density,
        step::{Feeds, Position, Rule, unit_direction},
    },
    gan::{Readout, join},
    graph::{Builder, Var},
    onnx::Tensor,
};

/// The score has one dimension, in which a wide kernel is enough.
const SCORE_BANDWIDTH: f32 = 4.0;

/// One kernel on some columns of [`Readout::Features`].
pub(super) struct Term {
    columns: Range<usize>,
    whitening: Whitening,
    real: Array2<f32>,
    pub weight: f32,
}

pub(super) struct Energy {
    pub terms: Vec<Term>,
    pub divergence: Divergence,
    pub layer: usize,
    pub pilot_size: usize,
}

impl Term {
    /// At a bandwidth of 1. Like the others, it is `None` where it sees no differences.
    pub fn on_features(real: ArrayView2<f32>, pilot: ArrayView2<f32>) -> Option<Self> {
        Self::fit(0..real.ncols() - 1, real, pilot)
    }

    pub fn as_trained(real: ArrayView2<f32>) -> Option<Self> {
        let real = real.slice(s![.., ..-1]);
        let whitening = Whitening::centring(real)?;
        Some(Self { columns: 0..real.ncols(), real: whitening.apply(real), whitening, weight: 1.0 })
    }

    pub fn on_score(real: ArrayView2<f32>, pilot: ArrayView2<f32>) -> Option<Self> {
        Some(Self::fit(real.ncols() - 1..real.ncols(), real, pilot)?.with_bandwidth(SCORE_BANDWIDTH))
    }

    fn fit(columns: Range<usize>, real: ArrayView2<f32>, pilot: ArrayView2<f32>) -> Option<Self> {
        let (real, pilot) = (real.slice(s![.., columns.clone()]), pilot.slice(s![.., columns.clone()]));
        let whitening = Whitening::fit(real, pilot)?;
        Some(Self { columns, real: whitening.apply(real), whitening, weight: 1.0 })
    }

    pub fn with_bandwidth(&self, bandwidth: f32) -> Self {
        let (whitening, real) = (self.whitening.with_bandwidth(bandwidth), &self.real / bandwidth.sqrt());
        Self { columns: self.columns.clone(), whitening, real, weight: self.weight }
    }

    fn points(&self, values: ArrayView2<f32>) -> Array2<f32> {
        self.whitening.apply(values.slice(s![.., self.columns.clone()]))
    }
}

impl Energy {
    /// From the values of real samples and of the pilot before its first step.
    pub fn new(stage: &Stage, divergence: Divergence, real: ArrayView2<f32>, pilot: ArrayView2<f32>) -> Result<Self> {
        let features = || match stage.as_trained {
            true => Term::as_trained(real),
            false => Some(Term::on_features(real, pilot)?.with_bandwidth(stage.bandwidth)),
        };
        let terms = [
            (stage.feature_weight, &features as &dyn Fn() -> _),
            (stage.score_weight, &|| Term::on_score(real, pilot)),
        ];
        let terms =
            terms.into_iter().filter(|(weight, _)| *weight > 0.0).map(|(weight, fit)| Some(Term { weight, ..fit()? }));
        let terms = terms.collect::<Option<Vec<_>>>().filter(|terms| !terms.is_empty());
        let terms = terms.ok_or_else(|| invalid!("the discriminator gives every real sample the same features"))?;
        Ok(Self { terms, divergence, layer: stage.layer, pilot_size: pilot.nrows() })
    }

    /// What the step needs of the pilot's values at its start.
    pub fn field(&self, pilot: ArrayView2<f32>) -> Tensor {
        join(1, &self.terms.iter().map(|term| term.points(pilot)).collect_vec()).into()
    }

    /// The energy of values that are not the pilot's own.
    pub fn of_outsiders(&self, values: ArrayView2<f32>, field: &Tensor) -> Result<Array1<f32>> {
        let builder = Builder::new();
        let graph = builder.finish([("energy", self.energy(builder.constant(values)))]);
        let energies = graph.evaluate(&feeds(field, vec![OUTSIDER; values.nrows()]))?;
        Ok(energies[0].floats()?.iter().copied().collect())
    }
}

/// The index in the pilot of a latent that is not part of it.
pub(super) const OUTSIDER: f32 = -1.0;

/// `own` has each latent's index in the pilot, so that it is left out of its own density.
pub(super) fn feeds(field: &Tensor, own: impl IntoIterator<Item = f32>) -> Feeds {
    vec![("pilot", field.clone()), ("own", Array1::from_iter(own).insert_axis(Axis(1)).into())]
}

impl Rule for Energy {
    fn readout(&self) -> Readout {
        Readout::Features(self.layer)
    }

    fn energy<'g>(&self, values: Var<'g>) -> Var<'g> {
        let (builder, width) = (values.builder(), self.terms.iter().map(|term| term.columns.len()).sum());
        let (field, own) =
            (builder.input("pilot", &[self.pilot_size, width]), builder.input("own", &[values.size(0), 1]));
        let mut first = 0;
        let energies = self.terms.iter().map(|term| {
            let points = term.whitening.apply_in_graph(values.narrow(1, term.columns.clone()));
            let pilot = field.narrow(1, first..first + term.columns.len());
            first += term.columns.len();
            let real = log_density(points, builder.constant(term.real.view()), None);
            self.divergence.energy(real, log_density(points, pilot, Some(own))) * term.weight
        });
        energies.reduce(|total, energy| total + energy).expect("there is a term")
    }

    fn descent<'g>(&self, Position { gradient, step_size, .. }: Position<'g>) -> Var<'g> {
        unit_direction(gradient) * step_size
    }

    fn keeps_length(&self) -> bool {
        true
    }
}
