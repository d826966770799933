//! Loads the shared library, once a process.

use std::{
    env,
    path::PathBuf,
    sync::{Arc, Mutex, OnceLock, PoisonError},
};

use ort::{
    AsPointer,
    environment::Environment,
    logging::LogLevel,
    memory::{AllocationDevice, AllocatorType, MemoryInfo, MemoryType},
};

use super::{Build, python};
use crate::{Error, Result};

/// The ONNX Runtime that this process uses.
pub struct Library {
    pub path: PathBuf,
    pub origin: Origin,
    pub version: String,
    pub(super) environment: Environment,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// Named by `ORT_DYLIB_PATH`.
    Explicit,
    /// That of the Python environment into which pip installed this program.
    Python,
    Cache(Build),
}

// Never dropped: releasing the environment at exit has aborted processes that used CUDA.
static LOADED: OnceLock<Library> = OnceLock::new();
static LOADING: Mutex<()> = Mutex::new(());

impl Library {
    /// The library that would be loaded, if there is one: `ORT_DYLIB_PATH`, that of a wheel's environment, the cached
    /// GPU build, the cached CPU build.
    pub fn locate() -> Result<Option<(PathBuf, Origin)>> {
        if let Some(path) = env::var_os("ORT_DYLIB_PATH").filter(|path| !path.is_empty()).map(PathBuf::from) {
            // A bare name that is no file here is left to the system's search path.
            return Ok(Some((path.canonicalize().unwrap_or(path), Origin::Explicit)));
        }
        if let Some(path) = python::library() {
            return Ok(Some((path, Origin::Python)));
        }
        for build in [Build::Gpu, Build::Cpu] {
            if let Some(path) = build.installed()? {
                return Ok(Some((path, Origin::Cache(build))));
            }
        }
        Ok(None)
    }

    /// The library, loaded on first use and fetched if there is none.
    ///
    /// The first call sets an environment variable, so make it before starting threads that read the environment
    /// from C code.
    pub fn get() -> Result<&'static Self> {
        Self::with(Build::Cpu)
    }

    /// As [`Library::get`], but the cache must hold a build that can do what `build` does.
    pub(super) fn with(build: Build) -> Result<&'static Self> {
        let _loading = LOADING.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(library) = LOADED.get() {
            return Ok(library);
        }
        let (path, origin) = match Self::locate()? {
            Some((path, origin)) if origin != Origin::Cache(Build::Cpu) || build == Build::Cpu => (path, origin),
            _ => (build.require()?, Origin::Cache(build)),
        };
        let library = Self::load(path, origin)?;
        Ok(LOADED.get_or_init(|| library))
    }

    fn load(path: PathBuf, origin: Origin) -> Result<Self> {
        // SAFETY: std serialises its own access to the environment, and `get` documents the rest. The library reads
        // this as it loads, which is before `with_telemetry` takes effect.
        unsafe { env::set_var("ORT_DISABLE_TELEMETRY", "1") };
        let remedy = match origin {
            Origin::Explicit => "Point ORT_DYLIB_PATH at the library file, version 1.24 or later, or unset it",
            Origin::Python => "Run `pip install --upgrade 'onnxruntime>=1.24'`, or set ORT_DYLIB_PATH",
            Origin::Cache(_) => "Set ORT_DYLIB_PATH to a build for this system, version 1.24 or later",
        };
        let failed = |cause: String| Error::Environment(format!("cannot load ONNX Runtime: {cause}. {remedy}"));
        // Failures come back as errors, so the runtime's log would only repeat them.
        let log = |_: LogLevel, _: &str, _: &str, _: &str, message: &str| tracing::trace!("ONNX Runtime: {message}");
        let builder = ort::init_from(&path).map_err(|cause| failed(describe(cause)))?;
        let environment = builder.with_telemetry(false).with_logger(Arc::new(log)).build();
        let environment = environment.map_err(|cause| failed(cause.to_string()))?;
        environment.set_log_level(LogLevel::Warning);
        register_shared_arena(&environment).map_err(|cause| failed(cause.to_string()))?;
        let version = ort::util::probe(&path).map_or("unknown".into(), |minor| format!("1.{minor}"));
        Ok(Self { path, origin, version, environment })
    }
}

/// An arena keeps all that it has ever lent, so large sessions that take turns must share one.
fn register_shared_arena(environment: &Environment) -> ort::Result<()> {
    let memory = MemoryInfo::new(AllocationDevice::CPU, 0, AllocatorType::Arena, MemoryType::Default)?;
    // SAFETY: both pointers are live for the call, which copies what it needs, and no configuration means the default.
    // The status is ours to release.
    unsafe {
        let status =
            (ort::api().CreateAndRegisterAllocator)(environment.ptr().cast_mut(), memory.ptr(), std::ptr::null());
        ort::Error::result_from_status(status)
    }
}

/// The loader's own words are the source of the error, not its message.
fn describe(error: ort::LoadDynamicError) -> String {
    match &error {
        ort::LoadDynamicError::Dlopen { error: cause, .. } => {
            std::error::Error::source(cause).map_or_else(|| error.to_string(), ToString::to_string)
        }
        _ => error.to_string(),
    }
}
