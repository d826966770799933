//! Gradient graphs as files: ours exported, or anyone's brought in. `docs/gradients.md` states the contract.

use itertools::Itertools;
use ndarray::Array2;

use super::{
    source::{Linearised, latent_gradient},
    step::row_rms,
};
use crate::{
    Result,
    data::{RandomState, Stream, check_version},
    error::{ensure, invalid},
    gan::{Network, Pair, Readout, agree},
    graph::{Builder, Graph, Var},
    onnx::Model,
};

const VERSION_KEY: &str = "refine.gradient_graph";
const VERSION: u32 = 1;

const WITNESS_ROWS: usize = 3;
/// The RMS of the step along a supplied gradient that must not lower the readout.
const TRIAL_STEP: f32 = 0.003;

/// The name of each readout's output, and of its cotangent's input.
fn port_names(readout: Readout) -> (&'static str, &'static str) {
    match readout {
        Readout::Score => ("score", "score_cotangent"),
        Readout::ClippedScore => ("clipped_score", "clipped_score_cotangent"),
        Readout::Features(_) => ("features", "features_cotangent"),
    }
}

const READOUTS: [Readout; 3] = [Readout::Score, Readout::ClippedScore, Readout::Features(0)];

pub(super) fn provides(model: &Model, readout: Readout) -> bool {
    model.outputs.iter().any(|port| port.name == port_names(readout).0)
}

/// The pair's forward and backward pass for `batch` latents, in standard ONNX operators.
pub fn export_gradient(pair: &Pair, batch: usize) -> Result<Model> {
    let builder = Builder::new();
    let z = builder.input("z", &[&[batch], &pair.generator.latent_shape[..]].concat());
    let (mut seeds, mut outputs) = (Vec::new(), Vec::new());
    let clips = pair.generator.exceeded_range().is_some();
    for readout in READOUTS.into_iter().filter(|&readout| clips || readout != Readout::ClippedScore) {
        let ((name, cotangent), values) = (port_names(readout), pair.read(z, readout)?);
        seeds.push((values, builder.input(cotangent, &values.shape())));
        outputs.push((name, values));
    }
    outputs.push(("gradient", latent_gradient(&seeds, z)?));
    let mut model = builder.finish(outputs).fold_constants()?.to_model();
    model.metadata.insert(VERSION_KEY.into(), VERSION.to_string());
    Ok(model)
}

pub(super) struct GradGraph {
    network: Network,
    /// For each cotangent input: its width, and whether it belongs to the readout in use.
    cotangents: Vec<(usize, bool)>,
}

impl GradGraph {
    pub fn new(model: &Model, pair: &Pair, readout: Readout) -> Result<Self> {
        check_ports(model, pair, readout)?;
        let generator = &pair.generator;
        let z = generator.own_latents(Stream::Witness, WITNESS_ROWS)?;
        let shaped = z.to_shape([&[WITNESS_ROWS], &generator.latent_shape[..]].concat()).expect("the sizes agree");
        let (mut witness, mut cotangents) = (vec![("z".to_string(), shaped.into_owned())], Vec::new());
        let pruned = model.computing(["gradient", port_names(readout).0]);
        for each in READOUTS.into_iter().filter(|each| pruned.input(port_names(*each).1).is_some()) {
            let width = pair.discriminator.size(each);
            witness.push((
                port_names(each).1.into(),
                RandomState::stream(Stream::Witness, 1).normals(&[WITNESS_ROWS, width]),
            ));
            cotangents.push((width, each == readout));
        }
        let network = Network::new(pruned, witness, generator.hints.class, adapt);
        let graph =
            Self { network: network.map_err(|error| error.about("it does not take this pair's shapes"))?, cotangents };
        graph.check_belongs_to(pair, readout, z).map(|()| graph)
    }

    fn check_belongs_to(&self, pair: &Pair, readout: Readout, z: Array2<f32>) -> Result<()> {
        let builder = Builder::new();
        let z = builder.constant(z);
        let theirs = self.linearise(z)?;
        let gradient = (theirs.pull_back)(builder.full(&theirs.values.shape(), 1.0))?;
        ensure!(gradient.shape() == z.shape(), "its `gradient` does not have the shape of `z`");
        let (ours, nudge) = (|z| pair.read(z, readout), gradient / row_rms(gradient) * TRIAL_STEP);
        let rise = (ours(z + nudge)? - ours(z - nudge)?).sum(&[0, 1]);
        let both = builder
            .finish([("theirs", theirs.values), ("ours", ours(z)?), ("rise", rise), ("slope", gradient)])
            .evaluate(&[])?;
        ensure!(
            agree(&both[0], &both[1].floats()?.iter().copied().collect_vec()),
            "its `{}` is not that of this generator and discriminator. Export it again from them, without any final sigmoid",
            port_names(readout).0
        );
        // No more than this is asked, since a stand-in for a missing derivative is the usual reason to bring a graph.
        ensure!(
            both[2].floats()?.sum() >= 0.0 && both[3].floats()?.iter().any(|&slope| slope != 0.0),
            "its `gradient` is zero or points downhill; check its sign"
        );
        Ok(())
    }

    /// The graph is applied twice, and the builder merges the two forward passes.
    pub fn linearise<'g>(&'g self, z: Var<'g>) -> Result<Linearised<'g>> {
        let run = move |cotangent: Option<Var<'g>>| {
            let zeros = |width| z.builder().full(&[z.size(0), width], 0.0);
            let given =
                self.cotangents.iter().map(|&(width, used)| cotangent.filter(|_| used).unwrap_or_else(|| zeros(width)));
            self.network.apply(&[z].into_iter().chain(given).collect_vec())
        };
        let values = run(None)?[1];
        let fits = self.cotangents.iter().all(|&(width, used)| !used || width == values.size(1));
        ensure!(fits, "its outputs do not have the sizes of this discriminator's");
        let pull_back = move |cotangent| match self.cotangents.as_slice() {
            [] => Ok(run(None)?[0] * cotangent),
            _ => Ok(run(Some(cotangent))?[0]),
        };
        Ok(Linearised { values, pull_back: Box::new(pull_back) })
    }
}

fn check_ports(model: &Model, pair: &Pair, readout: Readout) -> Result<()> {
    if let Some(text) = model.metadata.get(VERSION_KEY) {
        let version = text.parse().map_err(|_| invalid!("its metadata `{VERSION_KEY}` must be a version number"))?;
        check_version("the gradient graph's contract", version, VERSION)?;
    }
    ensure!(READOUTS.contains(&readout), "it has only the last layer's features, and the field reads an earlier one");
    let (value, cotangent) = port_names(readout);
    let has_input = |name: &str| model.input(name).is_some();
    let needs_cotangent =
        pair.discriminator.size(readout) > 1 || READOUTS.iter().any(|each| has_input(port_names(*each).1));
    let missing_inputs = ["z"].into_iter().chain(needs_cotangent.then_some(cotangent)).filter(|name| !has_input(name));
    let missing_outputs =
        [value, "gradient"].into_iter().filter(|name| model.outputs.iter().all(|port| port.name != *name));
    let missing = missing_inputs
        .map(|name| format!("the input `{name}`"))
        .chain(missing_outputs.map(|name| format!("the output `{name}`")))
        .join(", ");
    match readout {
        _ if missing.is_empty() => Ok(()),
        Readout::Score | Readout::ClippedScore => {
            Err(invalid!("it lacks {missing}. `refine grad` exports a graph that has them"))
        }
        Readout::Features(_) => Err(invalid!(
            "it lacks {missing}, which morphing toward --real needs. Add them, or use `--method paper`, which needs only the score"
        )),
    }
}

fn adapt(graph: &Graph, rows: usize) -> Result<Graph> {
    let builder = Builder::new();
    let outputs = builder.inline(graph, &[])?;
    ensure!(
        outputs.iter().all(|output| output.element_count().is_multiple_of(rows)),
        "it does not give one result a latent"
    );
    Ok(builder.finish(["gradient", "values"].into_iter().zip(outputs.into_iter().map(|output| output.rows(rows)))))
}
