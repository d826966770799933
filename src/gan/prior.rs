//! The distribution that latents come from.

use ndarray::Array2;

use crate::{
    data::{RandomState, Stream},
    graph::Var,
};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Prior {
    /// Standard normal
    #[default]
    Normal,
    /// Uniform on -1 to 1
    Uniform,
}

impl Prior {
    /// NumPy's `randn(size)` or `uniform(-1, 1, size)`.
    pub fn draw(self, random: &mut RandomState, size: usize) -> Vec<f32> {
        let mut one = || match self {
            Self::Normal => random.normal(),
            Self::Uniform => 2.0 * random.uniform() - 1.0,
        };
        (0..size).map(|_| one() as f32).collect()
    }

    /// Latents for our own use, one to a row.
    pub fn sample(self, stream: Stream, count: usize, size: usize) -> Array2<f32> {
        self.rows(&mut RandomState::stream(stream, 0), count, size)
    }

    pub fn rows(self, random: &mut RandomState, count: usize, size: usize) -> Array2<f32> {
        Array2::from_shape_vec((count, size), self.draw(random, count * size)).expect("the sizes agree")
    }

    pub fn deviation(self) -> f32 {
        match self {
            Self::Normal => 1.0,
            Self::Uniform => 3f32.sqrt().recip(),
        }
    }

    /// Keeps latents where the prior has mass.
    pub fn confine(self, z: Var<'_>) -> Var<'_> {
        match self {
            Self::Normal => z,
            Self::Uniform => z.clip(-1.0, 1.0),
        }
    }
}

impl std::fmt::Display for Prior {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}
