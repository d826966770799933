//! One network under training: its values in the state, how it runs with them, and how they change.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::{
    Adam, Frame, Leading, State, Weights,
    batch_norm::BatchNorm,
    parameters::{self, Role},
};
use crate::{
    Result,
    autodiff::pull_back,
    gan::{Batching, Network, matrix},
    graph::{Builder, Var},
    onnx::Tensor,
};

/// How a network is trained.
#[derive(Clone, Copy, Debug)]
pub struct Regime {
    pub adam: Adam,
    pub has_spectral_norm: bool,
    /// Whether batch norm uses each batch's statistics, and not the stored ones.
    pub has_batch_statistics: bool,
    /// The decay of the running average that is the result. With 0, the last weights are.
    pub average: f32,
}

pub struct Trainee {
    /// Begins its names in the state.
    pub label: &'static str,
    /// With its parameters named, for [`Trainee::apply`].
    pub network: Network,
    regime: Regime,
    parameters: BTreeMap<String, Parameter>,
    norms: Vec<BatchNorm>,
    /// The first values of the parameters and the running statistics.
    first: Weights,
}

struct Parameter {
    shape: Vec<usize>,
    /// What a relative rate is a share of.
    size: f32,
    spectral: Option<Leading>,
}

impl Trainee {
    /// The tensors that can be trained, as `label/name`.
    pub fn offered(label: &str, network: &Network) -> Vec<String> {
        parameters::find(network.model()).keys().map(|name| format!("{label}/{name}")).collect()
    }

    /// `is_chosen` gets each of those names.
    pub fn new(
        label: &'static str,
        network: &Network,
        regime: Regime,
        is_chosen: impl Fn(&str) -> bool,
    ) -> Result<Self> {
        let (mut model, stored) = (network.model().clone(), &network.model().weights);
        let mut roles = parameters::find(&model);
        roles.retain(|name, _| is_chosen(&format!("{label}/{name}")));
        let rms =
            |name: &String| stored[name].floats().ok().and_then(|values| values.pow2().mean()).unwrap_or(0.0).sqrt();
        let matrices = roles.iter().filter(|(_, role)| **role == Role::Matrix).map(|(name, _)| rms(name));
        // Biases begin near zero, so they go by the matrices.
        let sizes = matrices.sorted_by(f32::total_cmp).collect_vec();
        let usual = sizes.get(sizes.len() / 2).copied().unwrap_or(0.0);
        let parameter = |(name, role): (&String, &Role)| {
            let is_matrix = *role == Role::Matrix && rms(name) > 0.0;
            let leading = || matrix(&stored[name]).map(|matrix| Leading::of(matrix.view()));
            let spectral = (regime.has_spectral_norm && is_matrix).then(leading).transpose()?;
            let size = rms(name).max(if is_matrix { 0.0 } else { usual });
            Ok((name.clone(), Parameter { shape: stored[name].shape().into(), size, spectral }))
        };
        let parameters: BTreeMap<_, _> = roles.iter().map(parameter).collect::<Result<_>>()?;
        let sees_batch = regime.has_batch_statistics && !matches!(network.batching, Batching::Repeated(_));
        let norms = if sees_batch && !roles.is_empty() { BatchNorm::open(&mut model) } else { Vec::new() };
        parameters::name(&mut model, roles.keys());
        let names = roles.keys().chain(norms.iter().flat_map(|norm| &norm.statistics));
        let first = names.map(|name| (name.clone(), stored[name].clone())).collect();
        Ok(Self { label, network: network.with_model(model), regime, parameters, norms, first })
    }

    /// As they are in the state.
    pub fn names(&self) -> impl Iterator<Item = String> {
        self.parameters.keys().map(|name| self.key(name))
    }

    fn key(&self, name: &str) -> String {
        format!("{}/{name}", self.label)
    }

    fn average_key(&self, name: &str) -> String {
        format!("average/{}", self.key(name))
    }

    /// All that it keeps in the state, before the first step.
    pub fn initial(&self) -> Weights {
        let mut values = Adam::initial(self.label, &[]);
        values.push((self.average_key(""), 0.0f32.into()));
        for (name, value) in &self.first {
            values.push((self.key(name), value.clone()));
            values.extend((self.regime.average > 0.0).then(|| (self.average_key(name), value.clone())));
        }
        for (name, Parameter { shape, spectral, .. }) in &self.parameters {
            values.extend(Adam::initial(&self.key(name), shape));
            values.extend(spectral.iter().flat_map(|leading| leading.initial(&self.key(name))));
        }
        values
    }

    /// A parameter as its layer reads it, or a running statistic.
    fn current<'g>(&self, frame: &Frame<'g>, name: &str, shape: &[usize]) -> Var<'g> {
        let (key, spectral) = (self.key(name), self.parameters.get(name).and_then(|each| each.spectral.as_ref()));
        let stored = frame.read(&key, shape);
        spectral.map_or(stored, |leading| leading.hold(frame, &key, stored))
    }

    /// What `run` computes from `x` through [`Trainee::network`], with the frame's weights. Only a pass that `is_counted`
    /// moves the running statistics.
    pub fn apply<'g>(
        &self,
        frame: &Frame<'g>,
        x: Var<'g>,
        is_counted: bool,
        run: impl for<'a> FnOnce(Var<'a>) -> Result<Vec<Var<'a>>>,
    ) -> Result<Vec<Var<'g>>> {
        let builder = Builder::new();
        let graph = builder.finish(run(builder.input("x", &x.shape()))?.into_iter().map(|output| ("", output)));
        frame.builder.inline_binding(&graph, &[x], |name, value| {
            match self.norms.iter().find(|norm| norm.input == name) {
                Some(norm) => {
                    let running = is_counted.then(|| norm.statistics.each_ref().map(|name| self.key(name)));
                    Some(norm.standardise(frame, value, running))
                }
                None => Some(self.current(frame, name, &value.shape())),
            }
        })
    }

    /// Takes one step. Each parameter descends the first of the `losses` that depends on it.
    pub fn descend<'g>(&self, frame: &Frame<'g>, losses: &[Var<'g>]) -> Result<()> {
        let (builder, adam) = (frame.builder, self.regime.adam);
        let weights = self.parameters.iter().map(|(name, each)| frame.read(&self.key(name), &each.shape)).collect_vec();
        let pulled = |loss: &Var<'g>| pull_back(&[(*loss, builder.full(&loss.shape(), 1.0))], &weights);
        let (gradients, corrections) =
            (losses.iter().map(pulled).collect::<Result<Vec<_>>>()?, adam.tick(frame, self.label));
        for (index, (name, parameter)) in self.parameters.iter().enumerate() {
            let zeros = builder.full(&parameter.shape, 0.0).id();
            let Some(gradient) = gradients.iter().map(|each| each[index]).find(|gradient| gradient.id() != zeros)
            else {
                continue;
            };
            let key = self.key(name);
            let moved = weights[index] - adam.descent(frame, (&key, parameter.size), gradient, corrections);
            frame.write(&key, moved);
            if parameter.spectral.is_some() {
                Leading::follow(frame, &key, moved);
            }
        }
        self.average(frame);
        Ok(())
    }

    fn average(&self, frame: &Frame) {
        if self.regime.average == 0.0 {
            return;
        }
        // Early on it forgets faster, or the first weights would stay in it for long.
        let steps = frame.read(&self.average_key(""), &[]);
        let share = (9.0 / (steps + 10.0)).max(1.0 - self.regime.average);
        frame.write(&self.average_key(""), steps + 1.0);
        for (name, first) in &self.first {
            frame.blend(&self.average_key(name), self.current(frame, name, first.shape()), share);
        }
    }

    /// The weights for the model's file, by their names there.
    pub fn result(&self, state: &State) -> Result<Weights> {
        if self.regime.average > 0.0 || self.first.is_empty() {
            return self
                .first
                .iter()
                .map(|(name, _)| Ok((name.clone(), state.get(&self.average_key(name))?)))
                .collect();
        }
        let builder = Builder::new();
        let frame = Frame::new(&builder);
        let current =
            |(name, first): &(String, Tensor)| (format!("result/{name}"), self.current(&frame, name, first.shape()));
        let graph = builder.finish(self.first.iter().map(current));
        let inputs: Vec<_> =
            graph.inputs().map(|(name, _)| state.get(name).map(|value| (name, value))).try_collect()?;
        Ok(self.first.iter().map(|(name, _)| name.clone()).zip(graph.evaluate(&inputs)?).collect())
    }
}
