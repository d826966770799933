//! A generator's files as networks: one, or a mapping and a synthesis network.

use ndarray::{Array2, ArrayD};

use super::{
    Hints, Network, Style, cut,
    inputs::{largest_output, main_input, row_shape, takes_styles},
    metadata::Metadata,
};
use crate::{
    Result,
    data::Stream,
    error::{ensure, invalid},
    graph::{Builder, Graph},
    limit::extent,
    onnx::{Model, Port},
    rewrite,
};

const WITNESS_ROWS: usize = 5;
/// A 1024 px RGBA image, which an energy model's latent may be.
const MAX_ELEMENTS: usize = 1 << 22;

pub(super) struct Parts {
    /// From the styles, if there are any, and else from the latent.
    pub network: Network,
    pub style: Option<Style>,
    pub z_shape: Vec<usize>,
}

impl Parts {
    /// `model` has one output.
    pub fn new(model: Model, mapping: Option<&Model>, metadata: Metadata, hints: &Hints) -> Result<Self> {
        let first = mapping.map_or_else(|| model.clone(), |m| m.computing(largest_output(m).map(|port| &port.name)));
        let port = main_input(&first).map_err(|error| error.about("nothing that its output depends on is a latent"))?;
        let (input, z_shape) = (port.name.clone(), fixed_row(port)?);
        ensure!(
            !takes_styles(port),
            "its input `{input}` takes styles, not latents. Give the mapping network with --mapping"
        );
        let latents = hints.prior.unwrap_or_default().sample(Stream::Witness, WITNESS_ROWS, z_shape.iter().product());
        let load = |model: Model, name: &str, rows: ArrayD<f32>| load(model, vec![(name.into(), rows)], hints);
        let from_latents = |model: Model| load(model, &input, shaped(latents.clone(), &z_shape));

        let (mapping, synthesis) = match mapping {
            Some(_) => (from_latents(first).map_err(|error| error.about("--mapping"))?, model),
            None => match split(&model, &input, &z_shape, metadata.w.as_deref(), from_latents)? {
                Some(both) => both,
                None => return Ok(Self { network: from_latents(model)?, style: None, z_shape }),
            },
        };
        let w = main_input(&synthesis)?.clone();
        let sizes = fixed_row(&w)?;
        let shape = match sizes[..] {
            [width] => [1, width],
            [layers, width] => [layers, width],
            _ => return Err(invalid!("its input {w} is not a batch of styles, like [?, 16, 512]")),
        };
        let style = Style::new(mapping, shape, metadata.w_average)?;
        let network = load(synthesis, &w.name, shaped(style.styles(latents.view())?, &sizes))?;
        Ok(Self { network, style: Some(style), z_shape })
    }
}

/// `witness` has sample rows for each input that varies.
pub(super) fn load(model: Model, witness: Vec<(String, ArrayD<f32>)>, hints: &Hints) -> Result<Network> {
    let network = Network::new(model, witness, hints.class, adapt)?;
    ensure!(
        !network.mixes_rows()?,
        "each sample depends on the others in its batch. Export the model in evaluation mode"
    );
    Ok(network)
}

/// The mapping network and the synthesis model, if the generator has both.
fn split(
    model: &Model,
    latent: &str,
    z_shape: &[usize],
    stated: Option<&str>,
    load: impl Fn(Model) -> Result<Network>,
) -> Result<Option<(Network, Model)>> {
    let Some(w) = stated.map(String::from).or_else(|| cut::find(model, latent)) else { return Ok(None) };
    let both = || {
        let before = Some(model.computing([&w])).filter(|before| before.input(latent).is_some())?;
        let mapping = load(before).ok()?;
        let (_, graph) = mapping.unit().ok()?;
        let sizes = Some(&graph.node(graph.outputs()[0].1).shape[1..]).filter(|sizes| matches!(sizes.len(), 1 | 2))?;
        let port = Port::rows(&w, model.input(latent)?.batch(), sizes);
        Some((mapping, cut::synthesis(model, latent, z_shape, port)?))
    };
    let both = both();
    if both.is_none() && stated.is_some() {
        // The whole model shows a cause such as a missing class better.
        load(model.clone())?;
        return Err(invalid!("its metadata names `{w}` as the styles, but the model cannot be parted there"));
    }
    Ok(both)
}

pub(super) fn fixed_row(input: &Port) -> Result<Vec<usize>> {
    let sizes: Vec<usize> = row_shape(input)
        .and_then(|sizes| sizes.iter().copied().collect())
        .filter(|sizes: &Vec<usize>| !sizes.is_empty())
        .ok_or_else(|| invalid!("its input {input} is not a batch of latents of a fixed size, like [?, 128]"))?;
    let size = extent(sizes.iter().copied());
    ensure!((1..=MAX_ELEMENTS).contains(&size), "its latent {input} must have from 1 to {MAX_ELEMENTS} elements");
    Ok(sizes)
}

pub(super) fn shaped(rows: Array2<f32>, sizes: &[usize]) -> ArrayD<f32> {
    rows.to_shape([&[rows.nrows()], sizes].concat()).expect("the sizes agree").into_owned()
}

/// Puts the batch axis back if a `squeeze` dropped it.
fn adapt(graph: &Graph, rows: usize) -> Result<Graph> {
    let builder = Builder::new();
    let sample = builder.inline(graph, &[])?[0];
    let mut shape = sample.shape();
    if shape.first() != Some(&rows) {
        ensure!(rows == 1, "its output {shape:?} does not have the batch on the first axis");
        shape.insert(0, 1);
    }
    rewrite::before_differentiation(&builder.finish([("sample", sample.reshape(&shape))]))
}
