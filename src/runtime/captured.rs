//! A model on a GPU, replayed as one CUDA graph where the runtime can capture it.

use std::{
    fs::{self, File},
    sync::{Arc, Mutex, PoisonError},
};

use super::{Gpu, Session, SessionOptions, device::engine_folder};
use crate::{Error, Result, error::FileContext, onnx::Tensor};

/// The runtime allocates in its first runs, and captures one of them.
const WARMING_RUNS: usize = 3;

pub struct GpuSession {
    gpu: &'static Gpu,
    state: Arc<Mutex<State>>,
    runs: usize,
}

/// What the GPU's thread works on.
struct State {
    model: Arc<[u8]>,
    options: SessionOptions,
    session: Option<Session>,
}

impl GpuSession {
    /// The model's shapes must be fixed. It is loaded in its first run, since only that shows whether it can be captured.
    pub fn new(model: Arc<[u8]>, gpu: &'static Gpu, options: SessionOptions) -> Self {
        let options = SessionOptions { gpu: gpu.index, is_bound: true, ..options };
        Self { gpu, state: Arc::new(Mutex::new(State { model, options, session: None })), runs: 0 }
    }

    pub fn run(&mut self, inputs: &[(&str, Tensor)]) -> Result<Vec<Tensor>> {
        let inputs: Vec<_> = inputs.iter().map(|(name, tensor)| (name.to_string(), tensor.clone())).collect();
        self.runs += 1;
        let is_warming = self.runs <= WARMING_RUNS;
        self.on_thread(is_warming, move |state| match state.run(&inputs) {
            Err(cause @ Error::Environment(_)) if is_warming && state.options.is_bound => {
                tracing::warn!("a graph is not captured, and may run partly on the CPU: {cause}");
                (state.session, state.options.is_bound) = (None, false);
                state.run(&inputs)
            }
            outcome => outcome,
        })
    }

    fn on_thread<T: Send + 'static>(&self, alone: bool, work: impl FnOnce(&mut State) -> T + Send + 'static) -> T {
        let state = Arc::clone(&self.state);
        self.gpu.run(alone, move || work(&mut state.lock().unwrap_or_else(PoisonError::into_inner)))
    }
}

impl Drop for GpuSession {
    /// Freeing memory would spoil another session's capture too.
    fn drop(&mut self) {
        self.on_thread(false, |state| state.session = None);
    }
}

impl State {
    fn run(&mut self, inputs: &[(String, Tensor)]) -> Result<Vec<Tensor>> {
        let session = self.session.take().map_or_else(|| self.load(), Ok)?;
        self.session.insert(session).run(inputs)
    }

    /// TensorRT writes an engine in place, so another process may be at it, or may have been killed there.
    fn load(&self) -> Result<Session> {
        let load = || Session::new(&self.model, &[], self.options);
        let Some(folder) = engine_folder(self.options, &self.model) else { return load() };
        let path = folder.with_extension("lock");
        let _lock = File::create(&path).and_then(|lock| lock.lock().map(|()| lock)).writing(&path)?;
        match load() {
            Err(cause) if cause.to_string().contains("deserialize") => {
                fs::remove_dir_all(&folder).writing(&folder).and_then(|()| load())
            }
            outcome => outcome,
        }
    }
}
