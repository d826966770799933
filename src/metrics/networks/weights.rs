//! Named weights from a safetensors file.

use std::{collections::BTreeMap, path::Path};

use ndarray::ArrayD;
use safetensors::{Dtype, SafeTensors};

use crate::{
    Result, digest,
    error::invalid,
    graph::{Builder, Var},
    limit::read_bytes,
    metrics::hub::WEIGHTS_FILE,
    onnx::Tensor,
};

const MAX_FILE_BYTES: u64 = 1 << 30;

pub(in crate::metrics) struct Weights {
    tensors: BTreeMap<String, Tensor>,
    pub source: String,
}

impl Weights {
    pub fn load(path: &Path) -> Result<Self> {
        let file = if path.is_dir() { path.join(WEIGHTS_FILE) } else { path.into() };
        Self::parse(&read_bytes(&file, MAX_FILE_BYTES)?, &file.display().to_string())
    }

    /// Keeps the `f32` tensors. The others are counters that inference does not use.
    pub fn parse(bytes: &[u8], source: &str) -> Result<Self> {
        let damaged = |cause: &dyn std::fmt::Display| {
            invalid!(
                "{source} is not a complete safetensors file ({cause}). For a .pth, see models/convert_fid_weights.py"
            )
        };
        let file = SafeTensors::deserialize(bytes).map_err(|cause| damaged(&cause))?;
        let floats = file.iter().filter(|(_, view)| view.dtype() == Dtype::F32).map(|(name, view)| {
            let values = ArrayD::<f32>::from_shape_vec(view.shape(), bytemuck::pod_collect_to_vec(view.data()));
            Ok((name.into(), values.map_err(|cause| damaged(&cause))?.into()))
        });
        Ok(Self { tensors: floats.collect::<Result<_>>()?, source: source.into() })
    }

    pub fn digest(&self) -> String {
        digest::short(crate::onnx::hash_weights(&mut blake3::Hasher::new(), &self.tensors).finalize())
    }

    pub fn shape(&self, name: &str) -> Option<&[usize]> {
        self.tensors.get(name).map(Tensor::shape)
    }

    /// A weight, which must have this shape.
    pub fn get<'g>(&self, builder: &'g Builder, name: &str, shape: &[usize]) -> Result<Var<'g>> {
        let tensor = self.tensors.get(name).filter(|tensor| tensor.shape() == shape);
        let wrong =
            || invalid!("{} has no f32 tensor `{name}` of the shape {shape:?}; is it for this network?", self.source);
        Ok(builder.constant(tensor.ok_or_else(wrong)?.clone()))
    }
}
