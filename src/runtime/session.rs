//! A model loaded on a device.

use std::{
    env,
    path::PathBuf,
    sync::{
        Arc, Mutex, PoisonError,
        atomic::{AtomicUsize, Ordering},
    },
};

use ort::{
    session::{
        SessionInputValue,
        builder::{AutoDevicePolicy, GraphOptimizationLevel},
    },
    value::{DynValue, TensorElementType, TensorRef},
};

use super::{Device, Kernel, Library, Precision, Resident, buffers::Buffers, custom, device::providers, resident};
use crate::{
    Error, Result,
    error::{invalid, unsupported},
    onnx::{Model, Port, Tensor, each_type},
};

/// With this many values, even one run repays starting threads.
const LARGE_MODEL: usize = 1 << 23;

#[derive(Clone, Copy, Debug, Default)]
pub struct SessionOptions {
    pub device: Device,
    pub gpu: i32,
    /// Whether inputs and outputs keep fixed buffers. On a GPU, every node must then run there, and runs are captured.
    pub is_bound: bool,
    /// Threads that share each operator.
    pub threads: usize,
    pub precision: Precision,
    /// Optimising pays only for a model that is run often.
    pub optimise: bool,
    /// Whether to save memory at some cost in speed.
    pub is_large: bool,
}

impl SessionOptions {
    /// Its provider cannot turn TF32 off, so what must be exact is left to CUDA.
    pub(super) fn uses_tensorrt(self) -> bool {
        self.device == Device::Tensorrt && self.precision > Precision::Exact
    }
}

pub struct Session {
    buffers: Option<Buffers>,
    inner: ort::session::Session,
    options: SessionOptions,
    profiled: bool,
}

impl Session {
    /// Loads a serialised model, with the kernels that it calls.
    pub fn new(model: &[u8], kernels: &[Arc<dyn Kernel>], options: SessionOptions) -> Result<Self> {
        let library = Library::get()?;
        let level = if options.optimise { GraphOptimizationLevel::All } else { GraphOptimizationLevel::Disable };
        let gpu = (options.device != Device::Cpu).then_some(options.gpu);
        let profile = profile_prefix().filter(|_| options.optimise);
        // The first session that has kernels registers their domain for the process, and races with any other.
        static IS_REGISTERED: Mutex<bool> = Mutex::new(false);
        let registering = (!kernels.is_empty()).then(|| IS_REGISTERED.lock().unwrap_or_else(PoisonError::into_inner));
        let registering = registering.filter(|is_registered| !**is_registered);
        let build = || -> ort::Result<_> {
            let mut builder = ort::session::Session::builder(&library.environment)?
                .with_execution_providers(providers(options, model))?
                .with_optimization_level(level)?
                .with_intra_threads(options.threads)?
                // Sessions take turns, so idle threads of one must not spin while another works.
                .with_config_entry("session.force_spinning_stop", "1")?;
            if gpu.is_none() {
                // With no provider named, ort's default policy would pick any efficient accelerator.
                builder = builder.with_auto_device(AutoDevicePolicy::PreferCPU)?;
            }
            if options.is_bound && gpu.is_some() {
                builder = builder.with_config_entry("session.disable_cpu_ep_fallback", "1")?;
            }
            if !kernels.is_empty() {
                builder = builder.with_operators(custom::domain(kernels, options.threads)?)?;
            }
            if options.is_large {
                // A pattern would claim the memory of the first run a second time, in one piece.
                builder = builder.with_memory_pattern(false)?;
            }
            if options.is_large && gpu.is_none() {
                builder = builder.with_env_allocators()?;
            }
            if let Some(prefix) = &profile {
                builder = builder.with_profiling(prefix)?;
            }
            // An engine cannot be written as a graph.
            if let Some(prefix) = profile.as_ref().filter(|_| !options.uses_tensorrt()) {
                builder = builder.with_optimized_model_path(prefix.with_extension("onnx"))?;
            }
            builder.commit_from_memory(model)
        };
        let inner = build().map_err(|cause| blame(cause, options))?;
        registering.into_iter().for_each(|mut is_registered| *is_registered = true);
        let buffers =
            options.is_bound.then(|| Buffers::new(&inner, gpu)).transpose().map_err(|cause| blame(cause, options))?;
        Ok(Self { buffers, inner, options, profiled: profile.is_some() })
    }

    /// Runs the model on named inputs and returns its outputs in order. Inputs that it does not have are ignored.
    pub fn run(&mut self, inputs: &[(impl AsRef<str>, Tensor)]) -> Result<Vec<Tensor>> {
        let options = self.options;
        if let Some(buffers) = &mut self.buffers {
            return buffers
                .run(&mut self.inner, inputs)
                .map_err(|cause| blame(cause, options))?
                .iter()
                .map(copy_out)
                .collect();
        }
        let feeds = inputs
            .iter()
            .filter(|(name, _)| self.inner.inputs().iter().any(|input| input.name() == name.as_ref()))
            .map(|(name, tensor)| Ok((name.as_ref(), lend(tensor)?)))
            .collect::<ort::Result<Vec<_>>>();
        let outputs = feeds.and_then(|feeds| self.inner.run(feeds)).map_err(|cause| blame(cause, options))?;
        outputs.iter().map(|(name, value)| copy_out(&value).map_err(|error| error.about(name))).collect()
    }

    /// Runs the model on the values that `find` has for its inputs. Its outputs stay on the device.
    pub fn run_resident<'a>(&mut self, find: impl Fn(&str) -> Option<&'a Resident>) -> Result<Vec<Resident>> {
        let gpu = (self.options.device != Device::Cpu).then_some(self.options.gpu);
        resident::run(&mut self.inner, gpu, find).map_err(|cause| blame(cause, self.options))
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        if self.profiled
            && let Err(cause) = self.inner.end_profiling()
        {
            tracing::warn!("cannot write the profile: {cause}");
        }
    }
}

/// Runs a model once on the CPU, whatever shapes its inputs declare.
pub fn evaluate(model: &Model, inputs: &[(&str, Tensor)]) -> Result<Vec<Tensor>> {
    evaluate_with(model, &[], inputs)
}

/// The same for a model that calls kernels.
pub fn evaluate_with(model: &Model, kernels: &[Arc<dyn Kernel>], inputs: &[(&str, Tensor)]) -> Result<Vec<Tensor>> {
    // Fed as inputs, large weights are not copied.
    let (lent, kept): (Vec<_>, Vec<_>) = model.weights.iter().partition(|(_, weight)| weight.len() > 1024);
    let feeds: Vec<_> =
        lent.iter().map(|(name, w)| (name.as_str(), (*w).clone())).chain(inputs.iter().cloned()).collect();
    let open = |(name, tensor): &(&str, Tensor)| Port { dtype: Some(tensor.dtype()), ..Port::untyped(*name) };
    let model = Model {
        nodes: model.nodes.clone(),
        weights: kept.into_iter().map(|(name, weight)| (name.clone(), weight.clone())).collect(),
        inputs: feeds.iter().map(open).collect(),
        outputs: model.outputs.iter().map(|port| Port::untyped(&port.name)).collect(),
        opsets: model.opsets.clone(),
        ..Default::default()
    };
    let is_large = feeds.iter().map(|(_, tensor)| tensor.len()).sum::<usize>() > LARGE_MODEL;
    let threads = if is_large { rayon::current_num_threads() } else { 1 };
    let options = SessionOptions { threads, is_large, ..SessionOptions::default() };
    Session::new(&model.to_bytes()?, kernels, options)?.run(&feeds)
}

fn lend(tensor: &Tensor) -> ort::Result<SessionInputValue<'_>> {
    Ok(each_type!(tensor, array => TensorRef::from_array_view(array.view())?.into()))
}

pub(super) fn copy_out(value: &DynValue) -> Result<Tensor> {
    let tensor = match value.dtype().tensor_type() {
        Some(TensorElementType::Float32) => value.try_extract_array::<f32>().map(Tensor::from),
        Some(TensorElementType::Int64) => value.try_extract_array::<i64>().map(Tensor::from),
        Some(TensorElementType::Int32) => value.try_extract_array::<i32>().map(Tensor::from),
        Some(TensorElementType::Int8) => value.try_extract_array::<i8>().map(Tensor::from),
        Some(TensorElementType::Uint8) => value.try_extract_array::<u8>().map(Tensor::from),
        Some(TensorElementType::Bool) => value.try_extract_array::<bool>().map(Tensor::from),
        _ => return Err(unsupported!("values of the type {} are not supported", value.dtype())),
    };
    tensor.map_err(|cause| Error::Environment(cause.to_string()))
}

/// Every model has run on the CPU before it reaches a GPU, so a failure there is the device's.
fn blame(cause: ort::Error, options: SessionOptions) -> Error {
    let message = plain_words(cause.message());
    if ["Failed to allocate", "bad_alloc", "out of memory", "ALLOC_FAILED"].iter().any(|words| message.contains(words))
    {
        Error::OutOfMemory(format!(
            "out of memory on {}; free some, or use a larger machine ({message})",
            options.device
        ))
    } else if options.device == Device::Cpu {
        invalid!("ONNX Runtime cannot run it: {message}")
    } else {
        Error::Environment(format!("{} failed: {message}", options.device))
    }
}

/// Drops the C++ source position and signature that the runtime puts in its messages.
pub(super) fn plain_words(message: &str) -> String {
    let message = message.split_whitespace().collect::<Vec<_>>().join(" ");
    match (message.split_once("Status Message: "), message.rsplit_once(" was false. ")) {
        (Some((node, _)), Some((_, cause))) => format!("{node}{cause}"),
        _ => message.rsplit(" : FAIL : ").next().unwrap_or_default().into(),
    }
}

/// With `REFINE_PROFILE` set to a folder, each session leaves its timeline and its optimised graph there.
fn profile_prefix() -> Option<PathBuf> {
    static SESSIONS: AtomicUsize = AtomicUsize::new(0);
    let folder = PathBuf::from(env::var_os("REFINE_PROFILE")?);
    Some(folder.join(format!("session{}", SESSIONS.fetch_add(1, Ordering::Relaxed))))
}
