//! Chooses a device, and proves that its provider registers. Nothing falls back unannounced.

use std::fmt;

use ort::ep::{self, ExecutionProvider, ExecutionProviderDispatch};

use super::{Build, Library, Origin, Precision, session::plain_words};
use crate::{Error, Result};

/// The device that a user asks for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum DeviceChoice {
    /// CUDA if it works here, otherwise the CPU
    #[default]
    Auto,
    Cpu,
    Cuda,
    Tensorrt,
}

/// The device that runs the models.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Device {
    #[default]
    Cpu,
    Cuda,
    Tensorrt,
}

impl DeviceChoice {
    /// Loads the runtime and settles on a device. Call it before anything else that runs a model.
    pub fn open(self) -> Result<Device> {
        let device = match self {
            Self::Cpu => Device::Cpu,
            Self::Cuda => Device::Cuda,
            Self::Tensorrt => Device::Tensorrt,
            Self::Auto => {
                let obstacle = Device::Cuda.obstacle(Library::get()?);
                match &obstacle {
                    None => tracing::info!("device: cuda"),
                    Some(cause) => tracing::info!("device: cpu (no CUDA: {cause})"),
                }
                return Ok(if obstacle.is_none() { Device::Cuda } else { Device::Cpu });
            }
        };
        // Without a driver the GPU build would be a long download for nothing.
        let library = if device != Device::Cpu && has_driver() { Library::with(Build::Gpu) } else { Library::get() };
        match device.obstacle(library?) {
            Some(cause) => {
                Err(Error::Environment(format!("cannot use {device}: {cause}. `--device cpu` needs no GPU")))
            }
            None => Ok(device),
        }
    }
}

impl Device {
    /// Why this device cannot be used, if it cannot.
    pub fn obstacle(self, library: &Library) -> Option<String> {
        let (built_in, needs) = match self {
            Self::Cpu => return None,
            Self::Cuda => (ep::CUDA::is_available(), "CUDA 13 and cuDNN 9"),
            Self::Tensorrt => (ep::TensorRT::is_available(), "TensorRT 10, CUDA 13 and cuDNN 9"),
        };
        if !built_in.unwrap_or(false) {
            return Some(match library.origin {
                _ if !has_driver() => "this machine has no NVIDIA driver".into(),
                Origin::Explicit => "ORT_DYLIB_PATH names a build without that provider".into(),
                Origin::Cache(_) => "the runtime lacks that provider; run `refine runtime install gpu`".into(),
            });
        }
        let register = || -> ort::Result<()> {
            let builder = ort::session::Session::builder(&library.environment)?;
            builder.with_execution_providers(self.providers(Precision::Exact))?;
            Ok(())
        };
        let cause = register().err()?;
        Some(format!(
            "its provider needs an NVIDIA driver, and {needs} on the library path ({})",
            plain_words(cause.message())
        ))
    }

    /// In order of preference. Left to itself, ort would turn a provider that fails into the CPU.
    pub(super) fn providers(self, precision: Precision) -> Vec<ExecutionProviderDispatch> {
        let cuda = ep::CUDA::default()
            .with_tf32(precision > Precision::Exact)
            .with_conv_algorithm_search(ep::cuda::ConvAlgorithmSearch::Heuristic);
        let providers = match self {
            Self::Cpu => vec![],
            Self::Cuda => vec![cuda.build()],
            Self::Tensorrt => vec![ep::TensorRT::default().build(), cuda.build()],
        };
        providers.into_iter().map(ExecutionProviderDispatch::error_on_failure).collect()
    }
}

fn has_driver() -> bool {
    ort::util::preload_dylib(if cfg!(windows) { "nvcuda.dll" } else { "libcuda.so.1" }).is_ok()
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}
