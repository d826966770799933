//! The mapping network of a style-based generator, truncation, and the spaces in which its latents can move.

use std::sync::Arc;

use faer::{Mat, Side};
use ndarray::{Array1, Array2, ArrayView2, Axis};

use super::{Network, matrix};
use crate::{
    Result,
    error::{ensure, invalid},
    graph::{Builder, Var},
};

/// The latents whose styles give the mean and covariance, for each value of a style.
pub(super) const SAMPLES_PER_VALUE: usize = 8;
const BLOCK: usize = 64;
/// Added to each variance, as a share of their mean, so that a style from a projector has finite coordinates.
const RIDGE: f64 = 1e-3;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum, serde::Serialize, serde::Deserialize)]
pub enum Space {
    /// The latent
    #[default]
    #[serde(rename = "z")]
    Z,
    /// The style, which all layers share
    #[serde(rename = "w")]
    W,
    /// A style for each layer
    #[value(name = "w+")]
    #[serde(rename = "w+")]
    WPlus,
}

#[derive(Clone)]
pub struct Style {
    pub mapping: Network,
    /// Of one sample's `w`.
    pub layers: usize,
    pub width: usize,
    pub space: Space,
    /// Multiplies a style's distance from the average.
    pub trunc: f32,
    /// As in training, if the model says.
    pub(super) average: Option<Array1<f32>>,
    /// Measured only where it is needed.
    spread: Option<Arc<Spread>>,
}

/// Outside the model, styles are whitened, so that distances mean what they do for a normal latent.
struct Spread {
    mean: Array1<f32>,
    /// The symmetric root of the covariance, and its inverse.
    root: Array2<f32>,
    inverse: Array2<f32>,
}

impl Style {
    pub(super) fn new(mapping: Network, [layers, width]: [usize; 2], average: Option<Vec<f32>>) -> Result<Self> {
        let (rows, graph) = mapping.unit()?;
        let made = graph.node(graph.outputs()[0].1).len() / rows;
        ensure!(
            made == width || made == layers * width,
            "the mapping network makes {made} values a sample, where the synthesis network takes {layers} x {width}"
        );
        ensure!(average.iter().all(|average| average.len() == width), "its `w_average` must have {width} values");
        let average = average.map(Array1::from);
        Ok(Self { mapping, layers, width, space: Space::Z, trunc: 1.0, average, spread: None })
    }

    /// `latents` draws so many from the prior.
    pub(super) fn set(&mut self, space: Space, trunc: f32, latents: impl FnOnce(usize) -> Array2<f32>) -> Result<()> {
        let lacks_average = trunc != 1.0 && self.average.is_none();
        if self.spread.is_none() && (space != Space::Z || lacks_average) {
            let styles = self.mapped(latents(SAMPLES_PER_VALUE * self.width.max(BLOCK)).view())?;
            let (first, last) = (self.layer(styles.view(), 0), self.layer(styles.view(), self.layers - 1));
            ensure!(first == last, "its layers get different styles, so only --space z without --trunc works");
            self.spread = Some(Arc::new(Spread::of(first)?));
        }
        (self.space, self.trunc) = (space, trunc);
        Ok(())
    }

    /// The shape of what moves, unless that is the latent.
    pub(super) fn moving_shape(&self) -> Option<Vec<usize>> {
        match self.space {
            Space::Z => None,
            Space::W => Some(vec![self.width]),
            Space::WPlus => Some(vec![self.layers, self.width]),
        }
    }

    /// Rows in the space to `[rows, layers, width]` styles, after truncation.
    pub fn apply<'g>(&self, latents: Var<'g>) -> Result<Var<'g>> {
        let (builder, rows) = (latents.builder(), latents.size(0));
        let by_layer = |w: Var<'g>| w.reshape(&[rows, w.element_count() / rows / self.width, self.width]);
        let mut w = match self.spread.as_ref().filter(|_| self.space != Space::Z) {
            None => by_layer(self.mapping.apply(&[latents])?[0]),
            Some(spread) => {
                by_layer(latents).matmul(builder.constant(spread.root.view())) + builder.constant(spread.mean.view())
            }
        };
        if let Some(shift) = self.truncation_shift() {
            w = w * self.trunc + builder.constant(shift);
        }
        Ok(w.expand(&[rows, self.layers, self.width]))
    }

    /// The same for rows that are at hand, with each sample's styles as one row.
    pub fn styles(&self, latents: ArrayView2<f32>) -> Result<Array2<f32>> {
        let blocks = latents.axis_chunks_iter(Axis(0), BLOCK).map(|block| {
            let builder = Builder::new();
            matrix(&self.apply(builder.constant(block))?.evaluate()?)
        });
        Ok(super::join(0, &blocks.collect::<Result<Vec<_>>>()?))
    }

    /// Rows of `z` as rows in the space.
    pub(super) fn embed(&self, z: Array2<f32>) -> Result<Array2<f32>> {
        if self.space == Space::Z { Ok(z) } else { self.whitened(self.mapped(z.view())?.view()) }
    }

    /// The rows in the space that give these styles, after truncation.
    pub fn coordinates(&self, styles: ArrayView2<f32>) -> Result<Array2<f32>> {
        ensure!(self.trunc != 0.0, "--trunc 0 would replace these styles with the average; leave it out");
        let Some(shift) = self.truncation_shift() else { return self.whitened(styles) };
        let plain = Array2::from_shape_fn(styles.dim(), |at| (styles[at] - shift[at.1 % self.width]) / self.trunc);
        self.whitened(plain.view())
    }

    /// What truncation adds after it has scaled a style.
    fn truncation_shift(&self) -> Option<Array1<f32>> {
        let average = self.average.as_ref().or(self.spread.as_ref().map(|spread| &spread.mean))?;
        (self.trunc != 1.0).then(|| average * (1.0 - self.trunc))
    }

    fn whitened(&self, styles: ArrayView2<f32>) -> Result<Array2<f32>> {
        let spread = self.spread.as_ref().filter(|_| self.space != Space::Z);
        let spread = spread.ok_or_else(|| invalid!("styles cannot move in z. Use --space w or w+"))?;
        let layers = styles.ncols() / self.width;
        let is_shared = (1..layers).all(|layer| self.layer(styles, layer) == self.layer(styles, 0));
        ensure!(is_shared || self.space == Space::WPlus, "these styles differ by layer. Use --space w+");
        let whitened = |layer: usize| (&self.layer(styles, layer % layers) - &spread.mean).dot(&spread.inverse);
        let count = if self.space == Space::W { 1 } else { self.layers };
        Ok(super::join(1, &(0..count).map(whitened).collect::<Vec<_>>()))
    }

    fn mapped(&self, z: ArrayView2<f32>) -> Result<Array2<f32>> {
        Self { space: Space::Z, trunc: 1.0, ..self.clone() }.styles(z)
    }

    fn layer<'a>(&self, styles: ArrayView2<'a, f32>, layer: usize) -> ArrayView2<'a, f32> {
        styles.slice_move(ndarray::s![.., layer * self.width..(layer + 1) * self.width])
    }
}

impl Spread {
    fn of(styles: ArrayView2<f32>) -> Result<Self> {
        let ((count, width), mean) = (styles.dim(), styles.mean_axis(Axis(0)).unwrap_or_default());
        let centred = Mat::from_fn(count, width, |row, column| f64::from(styles[(row, column)] - mean[column]));
        let covariance = centred.transpose() * &centred / count as f64;
        let ridge = RIDGE * covariance.diagonal().column_vector().sum() / width as f64;
        let eigen = covariance.self_adjoint_eigen(Side::Lower).ok().filter(|_| ridge.is_normal());
        let eigen = eigen.ok_or_else(|| invalid!("the mapping network gives every latent the same style"))?;
        let power = |exponent: f64| {
            let scaled = Mat::from_fn(width, width, |i, k| eigen.U()[(i, k)] * (eigen.S()[k] + ridge).powf(exponent));
            let product = scaled * eigen.U().transpose();
            Array2::from_shape_fn((width, width), |at| product[at] as f32)
        };
        Ok(Self { mean, root: power(0.5), inverse: power(-0.5) })
    }
}

impl std::fmt::Display for Space {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        clap::ValueEnum::to_possible_value(self).iter().try_for_each(|value| f.write_str(value.get_name()))
    }
}
