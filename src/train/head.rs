//! The kernel head: a second linear layer beside a discriminator's last one.

use ndarray::Axis;

use crate::{
    Result,
    data::{RandomState, Stream},
    error::unsupported,
    fit::Leading,
    gan::{Pair, matrix},
    graph::Builder,
    onnx::{Model, NodeProto, Port},
    runtime,
};

/// Adds it to the discriminator's `model` as one more output, and returns that output's name.
///
/// Samples begin a squared distance of about 1 apart, where the kernel has a slope. A new network tells them apart so
/// little that this would need a huge head, so it gets at most the last layer's spectral norm.
pub(super) fn attach(model: &mut Model, pair: &Pair, outputs: usize, seed: u32) -> Result<String> {
    let mut discriminator = pair.discriminator.clone();
    let network = pair.discriminator.network.model();
    let is_linear = |node: &&NodeProto| {
        (node.is("Gemm") || node.is("MatMul") || node.is("Conv") && node.get::<i64>("group") <= Some(1))
            && network.computing([&node.input[1]]).inputs.is_empty()
    };
    let no_place =
        || unsupported!("the discriminator has no last layer that a head could join; use --kernel-outputs 0");
    let last = network.nodes.iter().rfind(is_linear).ok_or_else(no_place)?;
    let place = model.nodes.iter().position(|node| node.output == last.output).ok_or_else(no_place)?;
    discriminator.network = discriminator.network.with_model(network.computing([&last.input[0]]));
    let builder = Builder::new();
    let hidden = matrix(&discriminator.apply(builder.constant(pair.generator.examples.view()))?.score.evaluate()?)?;
    let last_weight = runtime::evaluate(&network.computing([&last.input[1]]), &[])?.remove(0);

    let taken = |name: &String| {
        model.nodes.iter().flat_map(|node| node.input.iter().chain(&node.output)).any(|used| used.starts_with(name))
    };
    let name =
        std::iter::successors(Some(String::from("kernel")), |name| Some(format!("_{name}"))).find(|name| !taken(name));
    let name = name.unwrap_or_default();
    let [flat, weight, bias] = ["input", "weight", "bias"].map(|part| format!("{name}.{part}"));
    let random = matrix(&RandomState::seeded(Stream::Initial, seed, 2).normals(&[outputs, hidden.ncols()]).into())?;
    let most = Leading::of(matrix(&last_weight)?.view()).value / Leading::of(random.view()).value;
    let gain = (2.0 * hidden.dot(&random.t()).var_axis(Axis(0), 1.0).sum()).sqrt().recip().min(most);
    model.weights.insert(weight.clone(), (random * gain).into());
    let mut product = NodeProto::new("Gemm", [&flat, &weight], [&name]).with("transB", 1);
    // Distances ignore a bias, but older opsets need one.
    if model.opset() < 11 {
        model.weights.insert(bias.clone(), vec![0.0f32; outputs].into());
        product.input.push(bias);
    }
    // Before the last layer, for readers that take the last node to be the score.
    let nodes = [NodeProto::new("Flatten", [&last.input[0]], [&flat]), product];
    model.nodes.splice(place..place, nodes);
    model.outputs.push(Port::rows(&name, None, &[outputs]));
    Ok(name)
}
