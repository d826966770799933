//! A generator in general: some inputs come from files, and any of its inputs or inner tensors move.
//!
//! The model is parted at those tensors. Its *front* runs once for each seed. A latent is then one row of the tensors
//! that move, each divided by its deviation, followed by the inputs that the *back* still reads, which are held.

use itertools::{Itertools, izip};
use ndarray::{Array1, Array2, ArrayD, ArrayView2, Axis, s};

use super::{
    FeedFile, Hints, Network, PixelRange,
    feed::Feed,
    inputs::{is_label_name, is_latent_name, is_pictures},
    join, matrix,
    parts::{self, Parts, fixed_row, shaped},
    untouched::Untouched,
};
use crate::{
    Result,
    data::Stream,
    digest,
    error::{ensure, invalid},
    graph::Var,
    onnx::{DType, Model, NodeProto, Port},
};

/// Odd, as a network's witness must be. They also measure the deviations.
const WITNESS_ROWS: usize = 9;
/// About this many of the fed and the moving values pass the front at once.
const BLOCK_VALUES: usize = 1 << 18;
const MAX_BLOCK: usize = 64;

/// What the user says of a generator's inputs.
#[derive(Clone, Debug, Default)]
pub struct Guidance {
    pub feeds: Vec<FeedFile>,
    /// Inputs or inner tensors. With none, those that the model's metadata names move, or else its latent.
    pub moving: Vec<String>,
}

pub struct Guide {
    pub(super) front: Network,
    /// The input that is drawn from the prior, if there is one, with the sizes of a row.
    latent: Option<(String, Vec<usize>)>,
    feeds: Vec<Feed>,
    /// The name and size of each part of a latent. Those that move come first.
    pub parts: Vec<(String, usize)>,
    pub moving_parts: usize,
    /// What each column of a latent is multiplied with.
    scales: Array1<f32>,
    /// Changes with the fed files.
    pub(super) digest: String,
}

impl Guidance {
    pub fn is_empty(&self) -> bool {
        self.feeds.is_empty() && self.moving.is_empty()
    }
}

impl Parts {
    /// `model` has one output. `range` is that of fed pictures.
    pub fn guided(model: &Model, guidance: &Guidance, range: PixelRange, hints: &Hints) -> Result<(Self, Guide)> {
        let feeds: Vec<Feed> = guidance.feeds.iter().map(|file| Feed::open(file, model, range)).try_collect()?;
        ensure!(feeds.iter().map(|feed| &feed.input).all_unique(), "--feed names an input twice");
        let latent = find_latent(model, &feeds, hints)?
            .map(|port| fixed_row(port).map(|sizes| (port.name.clone(), sizes)))
            .transpose()?;
        let drawn = latent.iter().map(|(name, _)| name.clone());
        let moving = if guidance.moving.is_empty() {
            drawn.clone().collect()
        } else {
            guidance.moving.iter().unique().cloned().collect_vec()
        };
        ensure!(!moving.is_empty(), "every input is fed, so say what moves with --move");
        let varying = drawn.chain(feeds.iter().map(|feed| feed.input.clone())).collect_vec();
        for name in &moving {
            let is_varying = model.computing([name]).inputs.iter().any(|port| varying.contains(&port.name));
            ensure!(
                is_varying,
                "--move: `{name}` is neither one of the inputs {} nor computed from them",
                varying.join(", ")
            );
        }

        let z_shape = latent.as_ref().map_or(vec![1], |(_, sizes)| sizes.clone());
        let z = hints.prior.unwrap_or_default().sample(Stream::Witness, WITNESS_ROWS, z_shape.iter().product());
        let witness = inputs(&latent, &feeds, z.view(), &(0..WITNESS_ROWS as u32).collect_vec())?;
        let whole = Untouched::new(model.clone(), witness.clone(), hints.class)?;
        let outputs = || model.outputs.iter().map(|port| &port.name);
        let mut back = model.given(moving.iter().map(Port::untyped)).computing(outputs());
        if let Some(idle) = moving.iter().find(|name| back.input(name).is_none()) {
            return Err(invalid!("--move: `{idle}` reaches the sample only through the others that move"));
        }
        let held = varying.into_iter().filter(|name| !moving.contains(name) && back.input(name).is_some());
        let names = moving.iter().cloned().chain(held).collect_vec();
        let batch = model.input(&witness[0].0).and_then(Port::batch);
        let mut shapes = Vec::new();
        for (name, value) in names.iter().zip(whole.inner_values(&names, 0..whole.unit)?) {
            let is_rows =
                value.dtype() == DType::F32 && value.shape().first() == Some(&whole.unit) && !value.is_empty();
            ensure!(
                is_rows,
                "--move: `{name}` is {} {:?}, and not a row of floats for each sample",
                value.dtype(),
                value.shape()
            );
            back = back.given([Port::rows(name, batch, &value.shape()[1..])]);
            shapes.push(value.shape()[1..].to_vec());
        }

        let mut guide = Guide {
            front: parts::load(joining(&whole.model, &names), witness, hints)?,
            parts: izip!(&names, &shapes).map(|(name, sizes)| (name.clone(), sizes.iter().product())).collect(),
            moving_parts: moving.len(),
            scales: Array1::ones(1),
            digest: digest::of(feeds.iter().map(Feed::digest).collect::<Result<Vec<_>>>()?.join(" ")),
            latent,
            feeds,
        };
        let rows = guide.embed(z.view(), &(0..WITNESS_ROWS as u32).collect_vec())?;
        let values = guide.columns().map(|columns| rows.slice(s![.., columns])).collect_vec();
        let scale = |(index, values): (usize, &ArrayView2<f32>)| {
            vec![if index < moving.len() { deviation(*values) } else { 1.0 }; values.ncols()]
        };
        guide.scales = values.iter().enumerate().flat_map(scale).collect();
        let witness =
            izip!(names, values, shapes).map(|(name, values, sizes)| (name, shaped(values.to_owned(), &sizes)));
        Ok((Self { network: parts::load(back, witness.collect(), hints)?, style: None, z_shape }, guide))
    }
}

/// The f32 input that is neither fed nor the class label.
fn find_latent<'a>(model: &'a Model, feeds: &[Feed], hints: &Hints) -> Result<Option<&'a Port>> {
    let is_open = |port: &&Port| port.dtype == Some(DType::F32) && feeds.iter().all(|feed| feed.input != port.name);
    let mut open = model.inputs.iter().filter(is_open).filter(|port| !is_label_name(port)).collect_vec();
    if let Some(picture) = open.iter().find(|port| is_pictures(port)) {
        return Err(invalid!("its input {picture} takes images. Give them with --feed {}=PATH", picture.name));
    }
    if hints.class.is_some() && open.len() == model.inputs.len() - feeds.len() {
        // The label has no telling name, and usually comes last.
        open.pop_if(|port| !is_latent_name(port));
    }
    open.into_iter().at_most_one().map_err(|mut all| {
        invalid!("only one of its inputs {} can be drawn; give the others with --feed", all.join(", "))
    })
}

/// The model up to some tensors, which it joins into one row for each sample.
fn joining(model: &Model, names: &[String]) -> Model {
    let (mut front, flat) = (model.clone(), |name: &String| format!("{name}/row"));
    front.nodes.extend(names.iter().map(|name| NodeProto::new("Flatten", [name], [flat(name)])));
    front.nodes.push(NodeProto::new("Concat", names.iter().map(flat), ["guide/row"]).with("axis", 1));
    front.computing(["guide/row"])
}

/// Between samples or, where they are all the same, from zero.
fn deviation(values: ArrayView2<f32>) -> f32 {
    let (variance, power) = (values.var_axis(Axis(0), 1.0).mean().unwrap_or(0.0), values.pow2().mean().unwrap_or(0.0));
    [variance, power, 1.0].into_iter().find(|&square| square > 1e-8 * power).unwrap_or(1.0).sqrt()
}

/// Seed `k` takes row `k` of each feed. Each time the first feed wraps round, references slip by a row against it.
fn inputs(
    latent: &Option<(String, Vec<usize>)>,
    feeds: &[Feed],
    z: ArrayView2<f32>,
    seeds: &[u32],
) -> Result<Vec<(String, ArrayD<f32>)>> {
    let mut slip = 0;
    let fed = feeds.iter().enumerate().map(|(index, feed)| {
        let (sources, seeds) = (feeds[0].set.count(), seeds.iter().map(|&seed| seed as usize));
        let is_reference = index > 0 && feed.is_reference(sources, latent.is_some());
        slip += usize::from(is_reference);
        let row = |seed: usize| seed % sources + if is_reference { slip * (seed / sources) } else { 0 };
        Ok((feed.input.clone(), feed.rows(seeds.map(row))?))
    });
    latent.iter().map(|(name, sizes)| Ok((name.clone(), shaped(z.to_owned(), sizes)))).chain(fed).collect()
}

impl Guide {
    fn columns(&self) -> impl Iterator<Item = std::ops::Range<usize>> {
        self.parts.iter().scan(0, |end, (_, size)| Some(std::mem::replace(end, *end + size)..*end))
    }

    pub fn size(&self) -> usize {
        self.parts.iter().map(|(_, size)| size).sum()
    }

    /// The first so many columns of a latent move.
    pub fn moving_size(&self) -> usize {
        self.parts[..self.moving_parts].iter().map(|(_, size)| size).sum()
    }

    /// The rows of the first feed. Seeds that are this far apart share their source.
    pub fn sources(&self) -> usize {
        self.feeds.first().map_or(1, |feed| feed.set.count())
    }

    pub fn paths(&self) -> impl Iterator<Item = &std::path::Path> {
        self.feeds.iter().map(|feed| feed.set.path())
    }

    /// The latents of some seeds, with their draws from the prior.
    pub(super) fn embed(&self, z: ArrayView2<f32>, seeds: &[u32]) -> Result<Array2<f32>> {
        let block = (BLOCK_VALUES / self.size()).clamp(1, MAX_BLOCK);
        let blocks = z.axis_chunks_iter(Axis(0), block).zip(seeds.chunks(block)).map(|(z, seeds)| {
            let inputs = inputs(&self.latent, &self.feeds, z, seeds)?;
            let inputs = inputs.iter().map(|(name, rows)| (name.as_str(), rows.view().into())).collect_vec();
            Ok(matrix(&self.front.graph(seeds.len())?.evaluate(&inputs)?[0])? / &self.scales)
        });
        Ok(join(0, &blocks.collect::<Result<Vec<_>>>()?))
    }

    /// The moving tensors of some latents, as the model has them.
    pub fn moved(&self, latents: &Array2<f32>) -> Array2<f32> {
        (latents * &self.scales).slice_move(s![.., ..self.moving_size()])
    }

    /// The back's inputs.
    pub(super) fn arguments<'g>(&self, latents: Var<'g>) -> Vec<Var<'g>> {
        let argument = |(index, columns): (usize, std::ops::Range<usize>)| match latents.narrow(1, columns.clone()) {
            part if index < self.moving_parts => part * self.scales[columns.start],
            part => part.detach(),
        };
        self.columns().enumerate().map(argument).collect()
    }
}
