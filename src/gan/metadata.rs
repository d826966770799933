//! What an exporter can say of a model, as JSON under the key `refine`. `docs/formats.md` describes each field.

use super::PixelRange;
use crate::{
    Result,
    error::{ensure, invalid, unsupported},
    onnx::Model,
};

const VERSION: u64 = 1;
const MAX_GROUP: usize = 256;

#[derive(Clone, Debug, Default, serde::Deserialize)]
pub(super) struct Metadata {
    pub range: Option<PixelRange>,
    /// The tensor that the mapping network hands to the synthesis network.
    pub w: Option<String>,
    pub w_average: Option<Vec<f32>>,
    /// The samples that minibatch standard deviation compared in training.
    pub group_size: Option<usize>,
}

impl Metadata {
    pub fn of(model: &Model) -> Result<Self> {
        let Some(text) = model.metadata.get("refine") else { return Ok(Self::default()) };
        let damaged = |cause| invalid!("its `refine` metadata is damaged ({cause}); export it again");
        let fields: serde_json::Value = serde_json::from_str(text).map_err(damaged)?;
        if let Some(version) = fields["version"].as_u64().filter(|&version| version > VERSION) {
            return Err(unsupported!(
                "its `refine` metadata has version {version}, and this release reads {VERSION}. Upgrade refine"
            ));
        }
        let metadata: Self = serde_json::from_value(fields).map_err(damaged)?;
        ensure!(
            metadata.range.is_none_or(|PixelRange(low, high)| low < high && (high - low).is_finite())
                && metadata.group_size.is_none_or(|group| (1..=MAX_GROUP).contains(&group)),
            "its `refine` metadata needs a `range` with black first, and a `group_size` from 1 to {MAX_GROUP}"
        );
        Ok(metadata)
    }
}
