//! Runs a graph many times, from many threads.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use rayon::{ThreadPool, ThreadPoolBuilder, prelude::*};

use super::{Graph, Memory};
use crate::{
    Error, Result,
    onnx::{Model, Tensor},
    runtime::{Device, DeviceChoice, Gpu, GpuSession, Kernel, Precision, Session, SessionOptions},
};

/// Each lane holds its own copy of the weights. Past this many in all, cores share operators instead.
const MAX_WEIGHTS_OVER_LANES: usize = 1 << 29;
/// The bytes of one run from which memory matters more than the time that allocating takes.
const LARGE_VALUES: usize = 1 << 26;

/// A device, and the threads that feed it.
#[derive(Clone)]
pub struct Engine {
    pub device: Device,
    pub memory: Memory,
    pool: Arc<ThreadPool>,
}

/// How the cores are divided: `lanes` independent runs at once, each on `threads` cores or on one GPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Schedule {
    pub lanes: usize,
    pub threads: usize,
}

impl Engine {
    /// With no thread count, every core is used.
    pub fn open(device: DeviceChoice, threads: Option<usize>) -> Result<Self> {
        let device = device.open()?;
        let pool = ThreadPoolBuilder::new().num_threads(threads.unwrap_or(0)).build();
        let pool = pool.map_err(|cause| Error::Environment(format!("cannot start threads: {cause}")))?;
        Ok(Self { device, memory: Memory::at_hand(device), pool: Arc::new(pool) })
    }

    /// The same threads without the device.
    pub fn on_cpu(&self) -> Self {
        Self { device: Device::Cpu, ..self.clone() }
    }

    pub fn threads(&self) -> usize {
        self.pool.current_num_threads()
    }

    /// Runs `work` so that its parallel iterators use this engine's threads.
    pub fn install<T: Send>(&self, work: impl FnOnce() -> T + Send) -> T {
        self.pool.install(work)
    }

    /// Does `work` on every item in parallel, and returns the results in order.
    pub fn map<I: Sync, T: Send>(&self, items: &[I], work: impl Fn(&I) -> Result<T> + Sync + Send) -> Result<Vec<T>> {
        self.install(|| items.par_iter().with_max_len(1).map(work).collect())
    }

    /// Separate runs keep a core's data in its own cache, so they are preferred while there are enough of them.
    pub fn schedule(&self, runs: usize, weights: usize) -> Schedule {
        if self.device != Device::Cpu {
            return Schedule { lanes: Gpu::all().len().min(runs).max(1), threads: 1 };
        }
        let most = runs.min(MAX_WEIGHTS_OVER_LANES / weights.max(1)).max(1);
        let lanes = (1..=most.min(self.threads())).rfind(|lanes| self.threads().is_multiple_of(*lanes)).unwrap_or(1);
        Schedule { lanes, threads: self.threads() / lanes }
    }

    /// Prepares a graph that will have about `runs` independent runs available at a time.
    pub fn compile(&self, graph: &Graph, runs: usize, precision: Precision) -> Result<Program> {
        let (model, bytes) = (graph.to_model(), graph.peak_bytes());
        let runs = runs.min(self.memory.room_for(bytes));
        let schedule = self.schedule(runs, model.weight_count());
        self.memory.claim(bytes * schedule.lanes);
        self.sessions(&model, &graph.kernels(), schedule, precision, bytes > LARGE_VALUES)
    }

    /// The same for a model as it is, whose shapes may be open.
    pub fn load(&self, model: &Model, runs: usize, precision: Precision) -> Result<Program> {
        self.sessions(model, &[], self.schedule(runs, model.weight_count()), precision, false)
    }

    fn sessions(
        &self,
        model: &Model,
        kernels: &[Arc<dyn Kernel>],
        Schedule { lanes, threads }: Schedule,
        precision: Precision,
        is_large: bool,
    ) -> Result<Program> {
        let options =
            SessionOptions { device: self.device, threads, precision, optimise: true, is_large, ..Default::default() };
        let model: Arc<[u8]> = model.to_bytes()?.into();
        let sessions = self.map(&Vec::from_iter(0..lanes), |&lane| {
            let run: Run = if self.device == Device::Cpu {
                let mut session = Session::new(&model, kernels, options)?;
                Box::new(move |inputs| session.run(inputs))
            } else {
                let mut session = GpuSession::new(Arc::clone(&model), &Gpu::all()[lane], options);
                Box::new(move |inputs| session.run(inputs))
            };
            Ok(Mutex::new(run))
        })?;
        Ok(Program { sessions })
    }
}

type Run = Box<dyn FnMut(&[(&str, Tensor)]) -> Result<Vec<Tensor>> + Send>;

/// A graph loaded on a device. Threads may share it.
pub struct Program {
    sessions: Vec<Mutex<Run>>,
}

impl Program {
    /// Returns the graph's outputs in order. Inputs that the graph does not have are ignored.
    pub fn run(&self, inputs: &[(&str, Tensor)]) -> Result<Vec<Tensor>> {
        self.lane()(inputs)
    }

    fn lane(&self) -> MutexGuard<'_, Run> {
        let own = &self.sessions[rayon::current_thread_index().unwrap_or(0) % self.sessions.len()];
        let free = std::iter::once(own).chain(&self.sessions).find_map(|session| session.try_lock().ok());
        free.unwrap_or_else(|| own.lock().unwrap_or_else(PoisonError::into_inner))
    }
}
