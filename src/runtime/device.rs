//! Chooses a device, and proves that its provider registers. Nothing falls back unannounced.

use std::{fmt, path::PathBuf};

use ort::ep::{
    self,
    ArenaExtendStrategy::{NextPowerOfTwo, SameAsRequested},
    ExecutionProvider, ExecutionProviderDispatch,
};

use super::{Build, Gpu, Library, Origin, Precision, SessionOptions, cache_dir, session::plain_words};
use crate::{Error, Result, digest};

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
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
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
            _ if !has_driver() => return Some("this machine has no NVIDIA driver, or no GPU is visible".into()),
            Self::Cuda => (ep::CUDA::is_available(), "CUDA 13 and cuDNN 9"),
            Self::Tensorrt => (ep::TensorRT::is_available(), "TensorRT 10, CUDA 13 and cuDNN 9"),
        };
        if !built_in.unwrap_or(false) {
            return Some(match library.origin {
                Origin::Explicit => "ORT_DYLIB_PATH names a build without that provider".into(),
                Origin::Python => {
                    "this environment's runtime lacks it; replace onnxruntime with onnxruntime-gpu".into()
                }
                Origin::Cache(_) => "the runtime lacks that provider; run `refine runtime install gpu`".into(),
            });
        }
        let register = || -> ort::Result<()> {
            let builder = ort::session::Session::builder(&library.environment)?;
            builder.with_execution_providers(providers(
                SessionOptions { device: self, precision: Precision::Full, ..SessionOptions::default() },
                &[],
            ))?;
            Ok(())
        };
        let cause = register().err()?;
        Some(format!("its provider needs {needs} on the library path ({})", plain_words(cause.message())))
    }

    /// The precisions below full that are quicker here, the quickest first.
    pub fn rounded_precisions(self) -> &'static [Precision] {
        match self {
            Self::Cpu if cfg!(target_arch = "x86_64") => &[Precision::Low, Precision::Mixed, Precision::Half],
            Self::Tensorrt => &[Precision::Half],
            _ => &[],
        }
    }
}

/// In order of preference. Left to itself, ort would turn a provider that fails into the CPU.
pub(super) fn providers(options: SessionOptions, model: &[u8]) -> Vec<ExecutionProviderDispatch> {
    let SessionOptions { gpu, precision, is_bound, is_large, .. } = options;
    let cuda = ep::CUDA::default()
        .with_device_id(gpu)
        .with_tf32(precision > Precision::Exact)
        .with_arena_extend_strategy(if is_large { SameAsRequested } else { NextPowerOfTwo })
        .with_conv_algorithm_search(ep::cuda::ConvAlgorithmSearch::Heuristic);
    let providers = if options.uses_tensorrt() {
        let mut tensorrt = ep::TensorRT::default()
            .with_device_id(gpu)
            .with_fp16(precision >= Precision::Half)
            .with_cuda_graph(is_bound);
        if let Some(folder) = engine_folder(options, model) {
            tensorrt = tensorrt.with_engine_cache(true).with_engine_cache_path(folder.display());
        }
        vec![tensorrt.build(), cuda.build()]
    } else {
        Vec::from_iter((options.device != Device::Cpu).then(|| cuda.with_cuda_graph(is_bound).build()))
    };
    providers.into_iter().map(ExecutionProviderDispatch::error_on_failure).collect()
}

/// The provider names an engine by the graph's structure, so other weights need another folder.
pub(super) fn engine_folder(options: SessionOptions, model: &[u8]) -> Option<PathBuf> {
    (options.uses_tensorrt() && !model.is_empty()).then_some(())?;
    let (gpu, runtime) = (&Gpu::all().get(options.gpu as usize)?.name, &Library::get().ok()?.version);
    let key = digest::of(format_args!("{} {gpu} {runtime} {:?}", blake3::hash(model), options.precision));
    let folder = cache_dir().ok()?.join("engines").join(key);
    std::fs::create_dir_all(&folder).ok().map(|()| folder)
}

fn has_driver() -> bool {
    !Gpu::all().is_empty()
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}
