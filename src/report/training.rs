//! What a training run did: `training.json`, and its page.

use std::io;

use base64::{Engine, engine::general_purpose::STANDARD};
use itertools::Itertools;
use minijinja::{context, value::Serde};
use ndarray::Array2;
use serde::Serialize;

use super::{
    charts::{Curve, Scatter},
    page,
};
use crate::{
    data::Stamped,
    runtime::Device,
    train::{Entry, Settings},
};

const FORMAT: &str = "refine-training";
const VERSION: u32 = 1;

/// `docs/formats.md` describes each field.
#[derive(Clone, Debug, Serialize)]
pub struct TrainingReport {
    /// Empty for a network that was made anew.
    pub generator: String,
    pub discriminator: String,
    pub real: String,
    pub samples: String,
    pub training_samples: usize,
    pub held_out_samples: usize,
    pub settings: Settings,
    /// Those that were trained.
    pub tensors: Vec<String>,
    pub steps: usize,
    /// The step whose models are in the folder. At 0 they are the originals.
    pub kept_step: usize,
    pub diverged_at: Option<usize>,
    pub seconds: f64,
    pub device: Device,
}

/// The samples of one check.
pub enum Grid {
    Png(Vec<u8>),
    Vectors(Array2<f32>),
}

impl TrainingReport {
    pub fn write_json(&self, to: impl io::Write) -> io::Result<()> {
        Stamped::new(FORMAT, VERSION, self).write(to)
    }

    /// Each grid comes with its step.
    pub fn write_html(&self, log: &[Entry], grids: &[(usize, Grid)], to: impl io::Write) -> io::Result<()> {
        let curve = |name: &String| {
            let points = log.iter().filter_map(|entry| Some((entry.step, *entry.losses.get(name)?)));
            Some((name.clone(), Curve::new(&points.collect_vec())?))
        };
        let curves = log.iter().flat_map(|entry| entry.losses.keys()).unique().filter_map(curve).collect_vec();
        let figure = |(step, grid): &(usize, Grid)| match grid {
            Grid::Png(bytes) => Some((*step, Some(STANDARD.encode(bytes)), None)),
            Grid::Vectors(points) if points.ncols() == 2 => {
                Some((*step, None, Some(Scatter::new(&[("refined", points.view())], &[])?)))
            }
            Grid::Vectors(_) => None,
        };
        let values = context! {
            report => Serde(self),
            curves => Serde(curves),
            grids => Serde(grids.iter().filter_map(figure).collect_vec()),
            verdicts => Serde(log.iter().filter(|entry| entry.validation.is_some()).collect_vec()),
        };
        page(include_str!("training.html"), values, to)
    }
}
