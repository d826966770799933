//! How pictures are brought to a network's size. The rule alone can move an FID by more than one model differs from
//! the next, so each tool's is reproduced.

use std::fmt;

use clap::ValueEnum;

use crate::{
    Result,
    data::Picture,
    graph::{Engine, Program},
    onnx::{DType, Model, NodeProto, Port},
};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ResizeRule {
    /// Bilinear with half-pixel centres
    #[default]
    PytorchFid,
    /// TensorFlow 1's bilinear, which aligns the top left corners
    TorchFidelity,
    /// Pillow's antialiased bicubic, in floating point
    CleanFid,
}

impl ResizeRule {
    /// The level that each tool maps to 0 for Inception, and also divides by.
    pub(super) fn mid_grey(self) -> f32 {
        if self == Self::PytorchFid { 127.5 } else { 128.0 }
    }
}

impl fmt::Display for ResizeRule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.to_possible_value().map_or(Ok(()), |value| f.write_str(value.get_name()))
    }
}

/// Resizes pictures of any size, without keeping their proportions.
pub struct Resizer(Program);

impl Resizer {
    pub fn new(rule: ResizeRule, [height, width]: [usize; 2], engine: &Engine) -> Result<Self> {
        let resize = NodeProto::new("Resize", ["levels", "", "", "sizes"], ["resized"]);
        let linear = resize.clone().with("mode", String::from("linear"));
        let resize = match rule {
            ResizeRule::PytorchFid => linear,
            ResizeRule::TorchFidelity => linear.with("coordinate_transformation_mode", String::from("asymmetric")),
            ResizeRule::CleanFid => (resize.with("mode", String::from("cubic")).with("cubic_coeff_a", -0.5))
                .with("antialias", 1)
                .with("exclude_outside", 1),
        };
        let sizes = vec![1, 3, height as i64, width as i64];
        let model = Model {
            nodes: vec![resize, NodeProto::new("Clip", ["resized", "black", "white"], ["clipped"])],
            weights: [("sizes".into(), sizes.into()), ("black".into(), 0f32.into()), ("white".into(), 255f32.into())]
                .into(),
            inputs: vec![Port { dtype: Some(DType::F32), ..Port::untyped("levels") }],
            outputs: vec![Port::untyped("clipped")],
            opsets: [(String::new(), 18)].into(),
            ..Default::default()
        };
        engine.on_cpu().load(&model, usize::MAX, Default::default()).map(Self)
    }

    /// RGB levels from 0 to 255, channels first, flattened.
    pub fn apply(&self, picture: Picture) -> Result<Vec<f32>> {
        let levels = picture.with_channels(3).pixels().permuted_axes([2, 0, 1]).mapv(f32::from);
        let resized = self.0.run(&[("levels", levels.insert_axis(ndarray::Axis(0)).into())])?;
        Ok(resized[0].floats()?.flatten().to_vec())
    }
}
