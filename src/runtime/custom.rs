//! Runs kernels that are written in Rust as operators of a CPU session.

use std::{
    fmt::Debug,
    sync::{Arc, Mutex, PoisonError},
};

use ort::{
    operator::{BoxedKernel, ComputeContext, KernelContext, Operator, OperatorDomain, OperatorInput, OperatorOutput},
    value::TensorElementType::Float32,
};

use crate::onnx::NodeProto;

const DOMAIN: &str = "refine";
const OPERATOR: &str = "Kernel";

/// A computation on `f32` values of fixed shapes.
pub trait Kernel: Debug + Send + Sync {
    /// For profiles.
    fn name(&self) -> &'static str;

    fn output_shapes(&self) -> &[Vec<usize>];

    /// Writes every element of the outputs.
    fn run(&self, inputs: &[&[f32]], outputs: Vec<&mut [f32]>, threads: Threads);
}

/// The threads that share one operator.
#[derive(Clone, Copy)]
pub struct Threads<'a>(Option<&'a ComputeContext>);

impl Threads<'_> {
    pub fn each<T: Send>(self, tasks: impl Iterator<Item = T>, work: impl Fn(T) + Send + Sync) {
        let Some(context) = self.0 else { return tasks.for_each(work) };
        let tasks: Vec<_> = tasks.map(|task| Mutex::new(Some(task))).collect();
        let take = |index: usize| tasks[index].lock().unwrap_or_else(PoisonError::into_inner).take();
        context.par_for(tasks.len(), 0, |index| take(index).into_iter().for_each(&work)).expect("any count is valid");
    }

    /// The same, with the results in order.
    pub fn map<T: Send, R: Send>(self, tasks: Vec<T>, work: impl Fn(T) -> R + Send + Sync) -> Vec<R> {
        let mut results: Vec<Option<R>> = tasks.iter().map(|_| None).collect();
        self.each(tasks.into_iter().zip(&mut results), |(task, result)| *result = Some(work(task)));
        results.into_iter().flatten().collect()
    }
}

/// Makes a node run the kernel at `index` in its session's list.
pub fn calling(node: NodeProto, index: usize) -> NodeProto {
    NodeProto { op_type: Some(OPERATOR.into()), domain: Some(DOMAIN.into()), ..node }.with("index", index as i64)
}

pub(super) fn domain(kernels: &[Arc<dyn Kernel>], threads: usize) -> ort::Result<OperatorDomain> {
    OperatorDomain::new(DOMAIN)?.add(Dispatcher { kernels: kernels.into(), is_shared: threads > 1 })
}

struct Dispatcher {
    kernels: Vec<Arc<dyn Kernel>>,
    is_shared: bool,
}

impl Operator for Dispatcher {
    type Kernel<'attr> = BoxedKernel<'attr>;

    fn name(&self) -> &str {
        OPERATOR
    }

    fn inputs(&self) -> impl IntoIterator<Item = OperatorInput> {
        [OperatorInput::variadic(1).homogenous(Float32)]
    }

    fn outputs(&self) -> impl IntoIterator<Item = OperatorOutput> {
        [OperatorOutput::variadic(1).homogenous(Float32)]
    }

    fn create_kernel<'attr>(&self, node: &KernelContext<'attr>) -> ort::Result<BoxedKernel<'attr>> {
        let kernel = node.get::<i64>("index").and_then(|index| self.kernels.get(index as usize).cloned());
        let (kernel, is_shared) = (present(kernel)?, self.is_shared);
        Ok(Box::new(move |context: &ComputeContext| {
            let inputs = (0..context.num_inputs()?).map(|index| present(context.input(index)?));
            let inputs = inputs.collect::<ort::Result<Vec<_>>>()?;
            let shapes = kernel.output_shapes().iter().enumerate();
            let outputs = shapes.map(|(index, shape)| present(context.output(index, shape.as_slice())?));
            let mut outputs = outputs.collect::<ort::Result<Vec<_>>>()?;
            kernel.run(
                &inputs.iter().map(|value| Ok(value.try_extract_tensor()?.1)).collect::<ort::Result<Vec<_>>>()?,
                outputs.iter_mut().map(|value| Ok(value.try_extract_tensor_mut()?.1)).collect::<ort::Result<_>>()?,
                Threads(is_shared.then_some(context)),
            );
            Ok(())
        }))
    }
}

fn present<T>(part: Option<T>) -> ort::Result<T> {
    part.ok_or_else(|| ort::Error::new("a node does not fit its kernel"))
}
