//! Inputs and outputs at fixed addresses on a device, as a captured CUDA graph needs them.

use ort::{
    memory::{AllocationDevice, Allocator, AllocatorType, MemoryInfo, MemoryType},
    session::{IoBinding, Session},
    value::{DynTensor, DynValue, Outlet, ValueType},
};

use crate::onnx::{Tensor, each_type};

pub(super) struct Buffers {
    binding: IoBinding,
    /// Each with its name, and what it holds.
    inputs: Vec<(String, DynTensor, Option<Tensor>)>,
    /// Last, so that it outlives what it lent.
    _allocator: Allocator,
}

/// That of a GPU, or of the host.
pub(super) fn memory(gpu: Option<i32>) -> ort::Result<MemoryInfo<'static>> {
    let device = if gpu.is_some() { AllocationDevice::CUDA } else { AllocationDevice::CPU };
    MemoryInfo::new(device, gpu.unwrap_or(0), AllocatorType::Device, MemoryType::Default)
}

impl Buffers {
    pub fn new(session: &Session, gpu: Option<i32>) -> ort::Result<Self> {
        let (allocator, mut binding) = (Allocator::new(session, memory(gpu)?)?, session.create_binding()?);
        let buffer = |port: &Outlet| match port.dtype() {
            ValueType::Tensor { ty, shape, .. } => DynTensor::new(&allocator, *ty, shape.clone()),
            _ => Err(ort::Error::new("only tensors can be bound")),
        };
        let mut inputs = Vec::new();
        for port in session.inputs() {
            let input = buffer(port)?;
            binding.bind_input(port.name(), &input)?;
            inputs.push((port.name().into(), input, None));
        }
        session.outputs().iter().try_for_each(|port| binding.bind_output(port.name(), buffer(port)?))?;
        Ok(Self { binding, inputs, _allocator: allocator })
    }

    /// Uploads the inputs that have changed, and returns the outputs in the host's memory.
    pub fn run(&mut self, session: &mut Session, inputs: &[(impl AsRef<str>, Tensor)]) -> ort::Result<Vec<DynValue>> {
        for (name, buffer, held) in &mut self.inputs {
            let given = inputs.iter().find(|input| input.0.as_ref() == name);
            let (_, tensor) = given.ok_or_else(|| ort::Error::new(format!("the input `{name}` is missing")))?;
            if held.as_ref().map(Tensor::bytes) != Some(tensor.bytes()) {
                each_type!(tensor, array => ort::value::Tensor::from_array(array.to_owned())?.upcast())
                    .copy_into(buffer)?;
                *held = Some(tensor.clone());
            }
        }
        let download = |value: DynValue| {
            Ok(value.downcast::<ort::value::DynTensorValueType>()?.to(AllocationDevice::CPU, 0)?.into_dyn())
        };
        session.run_binding(&self.binding)?.into_iter().map(|(_, value)| download(value)).collect()
    }
}
