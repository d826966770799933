//! What an exporter can say of a model, as JSON under the key `refine`. `docs/formats.md` describes each field.

use super::{PixelRange, Prior};
use crate::{
    Result,
    data::check_version,
    error::{ensure, invalid},
    onnx::Model,
};

const VERSION: u32 = 1;
const MAX_GROUP: usize = 256;
pub const MAX_FLIGHT: usize = 1000;

#[derive(Clone, Debug, Default, serde::Deserialize)]
pub(crate) struct Metadata {
    pub range: Option<PixelRange>,
    /// The tensor that the mapping network hands to the synthesis network.
    pub w: Option<String>,
    pub w_average: Option<Vec<f32>>,
    /// The samples that minibatch standard deviation compared in training.
    pub group_size: Option<usize>,
    pub prior: Option<Prior>,
    /// The inputs or inner tensors that move, unless the user chooses.
    pub moving: Option<Vec<String>>,
    /// The discriminator's tensor that was trained as the kernel's features.
    pub kernel: Option<String>,
    pub flight: Option<Flight>,
}

/// The morphing that a kernel was trained with.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Flight {
    pub steps: usize,
    /// In deviations of the prior. Later steps shrink evenly.
    pub first_step: f32,
    /// Whether it began from noise, as that of an energy model does.
    #[serde(default)]
    pub from_noise: bool,
}

impl Metadata {
    /// Sets one field, and keeps the others.
    pub fn set(model: &mut Model, field: &str, value: impl serde::Serialize) {
        let stored = model.metadata.get("refine").and_then(|text| serde_json::from_str(text).ok());
        let mut fields: serde_json::Map<_, _> = stored.unwrap_or_default();
        fields.extend([("version".into(), VERSION.into()), (field.into(), serde_json::json!(value))]);
        model.metadata.insert("refine".into(), serde_json::Value::from(fields).to_string());
    }

    pub fn of(model: &Model) -> Result<Self> {
        let Some(text) = model.metadata.get("refine") else { return Ok(Self::default()) };
        let damaged = |cause| invalid!("its `refine` metadata is damaged ({cause}); export it again");
        let fields: serde_json::Value = serde_json::from_str(text).map_err(damaged)?;
        check_version("the `refine` metadata", fields["version"].as_u64().unwrap_or_default(), VERSION)?;
        let metadata: Self = serde_json::from_value(fields).map_err(damaged)?;
        ensure!(
            metadata.range.is_none_or(|PixelRange(low, high)| low < high && (high - low).is_finite())
                && metadata.group_size.is_none_or(|group| (1..=MAX_GROUP).contains(&group)),
            "its `refine` metadata needs a `range` with black first, and a `group_size` from 1 to {MAX_GROUP}"
        );
        ensure!(
            metadata.flight.is_none_or(|flight| (1..=MAX_FLIGHT).contains(&flight.steps) && flight.first_step > 0.0),
            "its `refine` metadata needs a `flight` of 1 to {MAX_FLIGHT} steps, with a `first_step` above zero"
        );
        Ok(metadata)
    }
}
