//! Values that stay on a device from one run to the next.

use std::sync::Arc;

use ort::{
    memory::AllocationDevice,
    session::Session,
    value::{DynTensor, DynTensorValueType},
};

use super::{Library, buffers::memory, session::copy_out};
use crate::{
    Error, Result,
    onnx::{Tensor, each_type},
};

/// It never changes, so clones share it.
#[derive(Clone)]
pub struct Resident(Arc<DynTensor>);

impl Resident {
    /// It is in the host's memory, from where each run that reads it copies it.
    pub fn new(tensor: &Tensor) -> Result<Self> {
        Library::get()?;
        let value =
            each_type!(tensor, array => ort::value::Tensor::from_array(array.to_owned()).map(|value| value.upcast()));
        Ok(Self(Arc::new(value.map_err(failed)?)))
    }

    pub fn fetch(&self) -> Result<Tensor> {
        if self.0.memory_info().is_cpu_accessible() {
            return copy_out(&self.0.view().into_dyn());
        }
        copy_out(&self.0.to(AllocationDevice::CPU, 0).map_err(failed)?.into_dyn())
    }
}

pub(super) fn run<'a>(
    session: &mut Session,
    gpu: Option<i32>,
    find: impl Fn(&str) -> Option<&'a Resident>,
) -> ort::Result<Vec<Resident>> {
    let (mut binding, memory) = (session.create_binding()?, memory(gpu)?);
    for name in session.inputs().iter().map(|port| port.name()) {
        let value = find(name).ok_or_else(|| ort::Error::new(format!("the input `{name}` is missing")))?;
        binding.bind_input(name, &*value.0)?;
    }
    session.outputs().iter().try_for_each(|port| binding.bind_output_to_device(port.name(), &memory))?;
    let outputs = session.run_binding(&binding)?;
    outputs.into_iter().map(|(_, value)| Ok(Resident(Arc::new(value.downcast::<DynTensorValueType>()?)))).collect()
}

fn failed(cause: ort::Error) -> Error {
    Error::Environment(format!("cannot copy a value to or from the device: {cause}"))
}
