//! Gradients for long steps.
//!
//! Many units of a rectified network switch on or off within one long step, so their slopes at its start say little.
//! Here each slope rises gradually instead, over the range that its unit covers in such a step. The forward values
//! stay exact.

use std::{collections::HashMap, sync::Arc};

use itertools::Itertools;

use crate::{
    Result,
    data::Stream,
    gan::{Pair, Readout},
    graph::{Builder, Graph, Node, Op},
};

const WITNESS_ROWS: usize = 4;
/// That of the logistic function at zero.
const RAMP_GAIN: f32 = 0.25;

/// Names an activation in graphs of any batch size.
type Key = (Option<Arc<str>>, Vec<usize>);

fn key(activation: &Node) -> Key {
    (activation.origin.clone(), activation.shape.iter().skip(1).copied().collect())
}

/// `reach` is a step's RMS in units of the prior's deviation.
pub(super) fn smooth(step: &Graph, pair: &Pair, reach: f32) -> Result<Graph> {
    let spreads = spreads(pair)?;
    step.rewrite(|rebuild, id| {
        let Op::Slope(floor) = step.node(id).op else { return Ok(None) };
        let activation = step.node(step.node(id).inputs[0]);
        let spread = spreads.get(&key(activation)).filter(|_| activation.op == Op::LeakyRelu(floor));
        Ok(spread.filter(|spread| spread.is_normal()).map(|spread| {
            let gain = RAMP_GAIN / (reach * spread);
            let ramp = rebuild.copy_of(activation.inputs[0]).apply(Op::Ramp(gain.into(), 0.5.into()));
            if floor == 0.0 { ramp } else { ramp.apply(Op::Ramp((1.0 - floor.0).into(), floor)) }
        }))
    })
}

/// How much the input of each activation varies from latent to latent.
fn spreads(pair: &Pair) -> Result<HashMap<Key, f32>> {
    let (builder, size) = (Builder::new(), pair.generator.latent_size());
    let score = pair.read(builder.input("z", &[WITNESS_ROWS, size]), Readout::ClippedScore)?;
    let values = (0..=score.id()).map(|id| builder.var(id));
    let activations = values.filter(|y| matches!(y.node().op, Op::LeakyRelu(_)) && y.size(0) > 1).collect_vec();
    if activations.is_empty() {
        return Ok(HashMap::new());
    }
    let outputs = activations.iter().map(|y| {
        let (x, rows) = (y.input(0).rows(y.size(0)), y.size(0) as f32);
        (format!("spread{}", y.id()), ((x - x.mean(&[0])).square().mean(&[0, 1]) * (rows / (rows - 1.0))).sqrt())
    });
    let z = pair.generator.prior.sample(Stream::Witness, WITNESS_ROWS, size);
    let measured = builder.finish(outputs.collect_vec()).evaluate(&[("z", z.into())])?;
    activations.iter().zip(measured).map(|(y, spread)| Ok((key(&y.node()), spread.floats()?.sum()))).collect()
}
