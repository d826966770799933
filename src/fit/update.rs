//! Named values on a device, and the graphs that update them.

use std::{cell::RefCell, collections::BTreeMap};

use super::Weights;
use crate::{
    Result,
    error::invalid,
    graph::{Builder, Engine, Graph, Var},
    onnx::Tensor,
    rewrite,
    runtime::{Device, Precision, Resident, Session, SessionOptions},
};

/// With fewer multiply-adds, waking a second thread for each operator costs more than it saves.
const MIN_SHARED_WORK: usize = 20_000_000;
/// With more bytes of values at one time, memory matters more than the time that allocating takes.
const LARGE_VALUES: usize = 1 << 30;

/// Cloning copies no values.
#[derive(Clone, Default)]
pub struct State(BTreeMap<String, Resident>);

/// An update under construction.
pub struct Frame<'g> {
    pub builder: &'g Builder,
    written: RefCell<BTreeMap<String, Var<'g>>>,
}

pub struct Update {
    session: Session,
    written: Vec<String>,
}

impl State {
    pub fn set(&mut self, name: &str, value: impl Into<Tensor>) -> Result<()> {
        self.0.insert(name.into(), Resident::new(&value.into())?);
        Ok(())
    }

    pub fn set_all(&mut self, values: &Weights) -> Result<()> {
        values.iter().try_for_each(|(name, value)| self.set(name, value.clone()))
    }

    pub fn get(&self, name: &str) -> Result<Tensor> {
        self.0.get(name).ok_or_else(|| invalid!("the state has no `{name}`"))?.fetch()
    }

    /// A value of one element.
    pub fn number(&self, name: &str) -> Result<f32> {
        Ok(self.get(name)?.floats()?.sum())
    }
}

impl<'g> Frame<'g> {
    pub fn new(builder: &'g Builder) -> Self {
        Self { builder, written: RefCell::default() }
    }

    /// What was last written under this name, or else the state's value.
    pub fn read(&self, name: &str, shape: &[usize]) -> Var<'g> {
        let written = self.written.borrow().get(name).copied();
        written.unwrap_or_else(|| self.builder.input(name, shape))
    }

    /// No gradient passes from a later read to what is written.
    pub fn write(&self, name: &str, value: Var<'g>) {
        self.written.borrow_mut().insert(name.into(), value.detach());
    }

    /// Moves a stored value by a share of the way toward another, and returns it.
    pub fn blend(&self, name: &str, toward: Var<'g>, share: Var<'g>) -> Var<'g> {
        let old = self.read(name, &toward.shape());
        let new = old + (toward - old) * share;
        self.write(name, new);
        new
    }

    fn graph(&self) -> Graph {
        self.builder.finish(self.written.borrow().iter().map(|(name, value)| (format!("next/{name}"), *value)))
    }

    pub fn compile(&self, engine: &Engine, precision: Precision) -> Result<Update> {
        // TensorRT gains by fixing the weights, which here change.
        let (graph, device) = (self.graph(), if engine.device == Device::Cpu { Device::Cpu } else { Device::Cuda });
        let threads = if graph.multiply_adds() < MIN_SHARED_WORK { 1 } else { engine.threads() };
        let graph = engine.install(|| rewrite::for_device(&graph, device, precision))?;
        let is_large = graph.peak_bytes() > LARGE_VALUES;
        let options = SessionOptions { device, threads, precision, optimise: true, is_large, ..Default::default() };
        let session = Session::new(&graph.to_model().to_bytes()?, &graph.kernels(), options)?;
        Ok(Update { session, written: self.written.borrow().keys().cloned().collect() })
    }
}

impl Update {
    pub fn run(&mut self, state: &mut State) -> Result<()> {
        let results = self.session.run_resident(|name| state.0.get(name))?;
        state.0.extend(self.written.iter().cloned().zip(results));
        Ok(())
    }

    pub fn written(&self) -> &[String] {
        &self.written
    }
}
