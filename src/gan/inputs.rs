//! Which of a model's inputs and outputs is which.

use itertools::Itertools;
use ndarray::{Array2, ArrayD};

use crate::{
    Result,
    data::PictureShape,
    error::{ensure, invalid, unsupported},
    limit::extent,
    onnx::{DType, Model, Port, Tensor},
};

const MAX_CLASSES: usize = 1 << 20;

/// The sizes after the batch axis.
pub(super) fn row_shape(port: &Port) -> Option<&[Option<usize>]> {
    port.shape.as_deref()?.get(1..)
}

/// The elements in one row, counting an open axis as large.
fn row_size(port: &Port) -> usize {
    extent(row_shape(port).unwrap_or_default().iter().map(|axis| axis.unwrap_or(1 << 10)))
}

/// Unconditional models of a conditional design keep a label with no elements.
pub(super) fn is_empty(port: &Port) -> bool {
    row_size(port) == 0
}

/// Some exports of StyleGAN leave its truncation open.
pub(super) fn is_truncation(port: &Port) -> bool {
    let name = port.name.to_lowercase();
    port.dtype == Some(DType::F32) && row_size(port) == 1 && (name.contains("psi") || name.contains("trunc"))
}

/// Whether the input is that of a synthesis network, which would make noise of normal latents.
pub(super) fn takes_styles(port: &Port) -> bool {
    let is_named = matches!(port.name.to_lowercase().as_str(), "w" | "ws" | "styles" | "dlatents" | "dlatents_in");
    is_named || matches!(row_shape(port), Some([Some(4..=32), Some(512)]))
}

pub(super) fn is_latent_name(port: &Port) -> bool {
    matches!(port.name.to_lowercase().as_str(), "z" | "latent" | "latents" | "noise")
}

pub(super) fn is_label_name(port: &Port) -> bool {
    let name = port.name.to_lowercase();
    ["label", "domain", "class"].iter().any(|word| name.contains(word)) || matches!(name.as_str(), "c" | "y")
}

pub(super) fn is_pictures(port: &Port) -> bool {
    let sizes = row_shape(port).unwrap_or_default().iter().map(|size| size.unwrap_or(256)).collect_vec();
    sizes.len() == 3 && PictureShape::of_sample(&sizes).is_some()
}

/// The input that takes the latent or the sample, as opposed to a label.
pub(super) fn main_input(model: &Model) -> Result<&Port> {
    let floats = model.inputs.iter().filter(|port| port.dtype == Some(DType::F32));
    let main = floats.rev().max_by_key(|port| (is_latent_name(port), row_size(port)));
    main.ok_or_else(|| invalid!("it has no floating-point input, only [{}]", model.inputs.iter().join(", ")))
}

/// A generator with several outputs has its sample in the largest, though styles and features can outnumber
/// a small picture's pixels.
pub(super) fn largest_output(model: &Model) -> Option<&Port> {
    model
        .outputs
        .iter()
        .rev()
        .max_by_key(|port| (is_pictures(port), row_shape(port).is_some_and(|sizes| sizes.len() == 3), row_size(port)))
}

/// A discriminator with several outputs has its score in the smallest, beside class scores or features.
pub(super) fn smallest_output<'a>(model: &'a Model, kernel: Option<&str>) -> Option<&'a Port> {
    model.outputs.iter().min_by_key(|port| (Some(port.name.as_str()) == kernel, row_size(port)))
}

/// The value of a label input for a batch that is all of one class.
pub(super) fn label_value(port: &Port, class: Option<u32>, rows: usize) -> Result<Tensor> {
    if is_truncation(port) {
        let shape = port.shape.iter().flatten().map(|size| if *size == Some(1) { 1 } else { rows });
        return Ok(ArrayD::<f32>::ones(shape.collect_vec()).into());
    }
    let sizes: Option<Vec<usize>> = row_shape(port).and_then(|sizes| sizes.iter().copied().collect());
    let width = row_size(port);
    let not_a_label = || {
        unsupported!(
            "its extra input {port} is no class label. Give it with --feed, or export the model with that input fixed"
        )
    };
    let is_small = |sizes: &Vec<usize>| extent(sizes.iter().map(|&size| size.max(1))) <= MAX_CLASSES;
    let shape = [vec![rows], sizes.filter(is_small).ok_or_else(not_a_label)?].concat();
    let class =
        || class.ok_or_else(|| invalid!("it is conditional, with the input {port}. Choose a class with --class"));
    Ok(match (port.dtype, width) {
        (Some(dtype), 0) => Tensor::zeros(dtype, &shape),
        (Some(DType::I64), 1) => ArrayD::from_elem(shape, i64::from(class()?)).into(),
        (Some(DType::I32), 1) => ArrayD::from_elem(shape, class()? as i32).into(),
        (Some(DType::F32), 2..) if shape[1] == width => {
            let class = class()? as usize;
            ensure!(
                class < width,
                "its input {port} has the classes 0 to {}, so --class {class} is out of range",
                width - 1
            );
            let one_hot = Array2::from_shape_fn((rows, width), |(_, column)| f32::from(column == class));
            one_hot.into_shape_with_order(shape).map_err(|_| not_a_label())?.into()
        }
        _ => return Err(not_a_label()),
    })
}
