//! How far products may be rounded.

/// From the slowest to the quickest. A device that lacks one takes the next slower.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum, serde::Serialize, serde::Deserialize,
)]
#[serde(rename_all = "lowercase")]
pub enum Precision {
    /// 32-bit floats throughout
    #[default]
    Exact,
    /// The same on a CPU, and TF32 on a GPU
    Full,
    /// 16 bits: integers on a CPU, and floats in TensorRT
    Half,
    /// 16-bit integers forward and 8-bit ones back
    Mixed,
    /// 8-bit integers both ways
    Low,
}
