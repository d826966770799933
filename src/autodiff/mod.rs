//! Reverse-mode differentiation, graph to graph.
//!
//! Gradients are ordinary graph nodes, so the same rules serve latents, weights and gradients of gradients.
//!
//! ```
//! use gan_refine::{autodiff::gradient, graph::Builder};
//!
//! let builder = Builder::new();
//! let x = builder.input("x", &[]);
//! let slope = gradient(x * x * x, x)?;
//! let graph = builder.finish([("curvature", gradient(slope, x)?)]);
//! assert_eq!(graph.evaluate(&[("x", 2.0f32.into())])?[0], 12.0f32.into());
//! # Ok::<(), gan_refine::Error>(())
//! ```

mod rules;

use std::collections::HashMap;

use crate::{
    Result,
    error::unsupported,
    graph::{Id, Op, Origin, Var},
    onnx::DType,
};

/// The gradient of the sum of `y` with respect to `x`.
pub fn gradient<'g>(y: Var<'g>, x: Var<'g>) -> Result<Var<'g>> {
    Ok(pull_back(&[(y, y.builder().full(&y.shape(), 1.0))], &[x])?[0])
}

/// Vector-Jacobian products: for each of `inputs`, the gradient of the sum of `value * cotangent` over `seeds`, with
/// the cotangents held constant. An input that no gradient reaches gets constant zeros.
pub fn pull_back<'g>(seeds: &[(Var<'g>, Var<'g>)], inputs: &[Var<'g>]) -> Result<Vec<Var<'g>>> {
    let Some(last) = seeds.iter().map(|(value, _)| *value).max_by_key(|value| value.id()) else {
        return Ok(inputs.iter().map(zeros_like).collect());
    };
    let builder = last.builder();
    let active = depends_on(inputs, last);
    let mut cotangents: HashMap<Id, Var> = HashMap::new();
    let accumulate = |cotangents: &mut HashMap<Id, Var<'g>>, value: Var<'g>, part: Var<'g>| {
        let part = part.sum_to(&value.shape());
        cotangents.entry(value.id()).and_modify(|total| *total = *total + part).or_insert(part);
    };
    for &(value, cotangent) in seeds.iter().filter(|(value, _)| active[value.id()]) {
        accumulate(&mut cotangents, value, cotangent);
    }

    for y in (0..=last.id()).rev().map(|id| builder.var(id)) {
        let Some(&cotangent) = cotangents.get(&y.id()) else { continue };
        let node = y.node();
        for (index, &input) in node.inputs.iter().enumerate().filter(|(_, input)| active[**input]) {
            let origin = node.origin.clone().map(|origin| Origin { is_gradient: true, ..origin });
            let part = builder.attributed(origin, || rules::contribution(y, cotangent, index));
            accumulate(&mut cotangents, builder.var(input), part.ok_or_else(|| no_rule(y))?);
        }
    }
    Ok(inputs.iter().map(|x| cotangents.get(&x.id()).copied().unwrap_or_else(|| zeros_like(x))).collect())
}

/// For each node up to `last`, whether a small change in one of `inputs` can change it.
fn depends_on(inputs: &[Var], last: Var) -> Vec<bool> {
    let mut active = vec![false; last.id() + 1];
    inputs.iter().filter(|input| input.id() <= last.id()).for_each(|input| active[input.id()] = true);
    for id in 0..active.len() {
        let node = last.builder().var(id).node();
        let smooth = node.dtype == DType::F32 && !rules::is_flat(&node.op);
        active[id] |= smooth && node.inputs.iter().any(|&input| active[input]);
    }
    active
}

fn zeros_like<'g>(x: &Var<'g>) -> Var<'g> {
    x.builder().full(&x.shape(), 0.0)
}

fn no_rule(y: Var) -> crate::Error {
    let node = y.node();
    let reason = match &node.op {
        Op::Opaque(opaque, _) => opaque.reason().into(),
        other => format!("{other:?} has no gradient rule"),
    };
    unsupported!("cannot differentiate {}: {reason}", node.origin.as_ref().map_or("the graph", |origin| &origin.label))
}
