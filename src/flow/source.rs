//! The three sources of gradients, behind one interface.

use itertools::Itertools;

use super::{Gradient, finite::FiniteDifferences, grad_graph::GradGraph};
use crate::{
    Result,
    autodiff::pull_back,
    error::unsupported,
    gan::{Pair, Readout},
    graph::{Engine, Var},
};

/// A readout near some latents: its values, and a map from their cotangents to gradients of the latents.
pub(super) struct Linearised<'g> {
    pub values: Var<'g>,
    pub pull_back: Box<dyn Fn(Var<'g>) -> Result<Var<'g>> + 'g>,
}

pub(super) enum Source<'a> {
    Graph(&'a Pair),
    Finite(FiniteDifferences),
    Supplied(Box<GradGraph>),
}

impl<'a> Source<'a> {
    pub fn new(gradient: &Gradient, pair: &'a Pair, readout: Readout, engine: &Engine, tile: usize) -> Result<Self> {
        Ok(match gradient {
            Gradient::Graph => Self::Graph(pair),
            Gradient::Finite => Self::Finite(FiniteDifferences::new(pair, readout, engine, tile)?),
            Gradient::Supplied(model) => Self::Supplied(
                GradGraph::new(model, pair, readout).map_err(|error| error.about("--grad-graph"))?.into(),
            ),
        })
    }

    /// Linearises the rows of `z`, a tile at a time.
    pub fn linearise<'g>(&'g self, z: Var<'g>, readout: Readout, tile: usize) -> Result<Linearised<'g>> {
        let (builder, rows) = (z.builder(), z.size(0));
        let one_tile = |z| match self {
            Self::Graph(pair) => differentiate(pair, z, readout),
            Self::Supplied(graph) => graph.linearise(z),
            Self::Finite(finite) => {
                let values = builder.input("finite_values", &[rows, finite.width]);
                Ok(from_jacobian(values, builder.input("finite_jacobian", &[rows, finite.width, z.size(1)])))
            }
        };
        if matches!(self, Self::Finite(_)) {
            return one_tile(z);
        }
        let ranges = (0..rows).step_by(tile).map(|first| first..rows.min(first + tile)).collect_vec();
        let tiles: Vec<Linearised> = ranges.iter().map(|range| one_tile(z.narrow(0, range.clone()))).try_collect()?;
        if tiles[0].values.size(1) == 1 {
            return scalar_tiles(&tiles);
        }
        let values = Var::concat(&tiles.iter().map(|tile| tile.values).collect_vec(), 0);
        let pull_back = move |cotangent: Var<'g>| {
            let parts =
                tiles.iter().zip(&ranges).map(|(tile, range)| (tile.pull_back)(cotangent.narrow(0, range.clone())));
            Ok(Var::concat(&parts.collect::<Result<Vec<_>>>()?, 0))
        };
        Ok(Linearised { values, pull_back: Box::new(pull_back) })
    }
}

pub(super) fn differentiate<'g>(pair: &Pair, z: Var<'g>, readout: Readout) -> Result<Linearised<'g>> {
    let values = pair.read(z, readout)?;
    Ok(Linearised { values, pull_back: Box::new(move |cotangent| latent_gradient(&[(values, cotangent)], z)) })
}

/// As [`pull_back`], with the remedy for a model that has no gradient.
pub(super) fn latent_gradient<'g>(seeds: &[(Var<'g>, Var<'g>)], z: Var<'g>) -> Result<Var<'g>> {
    let reaches = |gradients: Vec<Var<'g>>| match gradients[0] {
        zeros if zeros.id() == z.builder().full(&z.shape(), 0.0).id() => {
            Err(unsupported!("no gradient reaches the latent: the models round or quantise their values on the way"))
        }
        gradient => Ok(gradient),
    };
    pull_back(seeds, &[z]).and_then(reaches).map_err(|error| {
        error.map_message(|cause| format!("{cause}. Use `--gradient finite`, or bring your own with `--grad-graph`"))
    })
}

/// A single score's gradient needs no cotangent, so each tile can go forward and back while it is in the cache, and
/// be scaled once the whole group's scores are known.
fn scalar_tiles<'g>(tiles: &[Linearised<'g>]) -> Result<Linearised<'g>> {
    // Joining each tile's results makes the runtime finish that tile before it starts the next.
    let finish = |tile: &Linearised<'g>| {
        let ones = tile.values.builder().full(&tile.values.shape(), 1.0);
        Ok(Var::concat(&[tile.values, (tile.pull_back)(ones)?], 1))
    };
    let joined = Var::concat(&tiles.iter().map(finish).collect::<Result<Vec<_>>>()?, 0);
    let gradients = joined.narrow(1, 1..joined.size(1));
    Ok(Linearised { values: joined.narrow(1, 0..1), pull_back: Box::new(move |cotangent| Ok(cotangent * gradients)) })
}

fn from_jacobian<'g>(values: Var<'g>, jacobian: Var<'g>) -> Linearised<'g> {
    let rows = values.size(0);
    let pull_back = move |cotangent: Var<'g>| Ok(cotangent.split_axis(0, &[rows, 1]).matmul(jacobian).rows(rows));
    Linearised { values, pull_back: Box::new(pull_back) }
}
