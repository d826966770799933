//! Trains a discriminator further, to tell real samples from given generated ones.

use itertools::{Itertools, izip};
use ndarray::{ArrayD, ArrayView2, Axis};

use super::{Adam, Weights, as_inputs, trainable};
use crate::{
    Progress, Result,
    autodiff::pull_back,
    data::{RandomState, Stream},
    error::{ensure, unsupported},
    gan::Pair,
    graph::{Builder, Engine, Program},
    onnx::Tensor,
    rewrite,
    runtime::Precision,
};

/// A batch is this many parts, which run side by side. It does not follow the threads, so the result does not either.
const PARTS: usize = 4;
/// The real samples in a part, and the generated ones, unless samples are large.
const MAX_HALF: usize = 16;
const MAX_PART_VALUES: usize = 1 << 21;
/// The learning rate as a share of each tensor's RMS, since exports fold all manner of gains into their weights.
const RELATIVE_RATE: f32 = 0.01;
const BETAS: (f32, f32) = (0.5, 0.999);
const SAMPLES: &str = "refit/samples";

pub struct Refit {
    program: Program,
    engine: Engine,
    half: usize,
    tensors: Vec<(String, Adam)>,
    random: RandomState,
}

impl Refit {
    pub fn new(pair: &Pair, engine: &Engine) -> Result<Self> {
        let (weights, size) = (trainable(&pair.discriminator.network)?, pair.generator.sample_size());
        if weights.is_empty() {
            return Err(unsupported!(
                "the discriminator stores no weights that can be trained; leave out --effort high"
            ));
        }
        let half = (MAX_PART_VALUES / (2 * size)).clamp(1, MAX_HALF);
        let builder = Builder::new();
        let scores = pair.discriminator.apply(builder.input(SAMPLES, &[2 * half, size]))?.score.mean(&[1]);
        // Centred, since a critic's offset means nothing.
        let centred = scores - scores.mean(&[0]);
        let (real, generated) = (centred.narrow(0, 0..half), centred.narrow(0, half..2 * half));
        let loss = ((-real).map("Softplus") + generated.map("Softplus")).mean(&[0]);
        let forward = as_inputs(&builder.finish([("loss", loss)]), &weights)?;

        let builder = Builder::new();
        let loss = builder.inline(&forward, &[])?[0];
        let inputs = weights.iter().map(|(name, weight)| builder.input(name, weight.shape())).collect_vec();
        let gradients = pull_back(&[(loss, builder.full(&loss.shape(), 1.0 / PARTS as f32))], &inputs)?;
        let graph = builder.finish(gradients.into_iter().enumerate().map(|(index, g)| (format!("refit/{index}"), g)));
        let optimiser = |(name, weight): &(String, Tensor)| {
            let value = weight.floats()?.to_owned();
            let rate = RELATIVE_RATE * value.pow2().mean().unwrap_or_default().sqrt();
            Ok((name.clone(), Adam::new(value, rate, BETAS)))
        };
        Ok(Self {
            program: rewrite::compile(&graph, engine, PARTS, Precision::Full)?,
            engine: engine.clone(),
            half,
            tensors: weights.iter().map(optimiser).collect::<Result<_>>()?,
            random: RandomState::stream(Stream::Batches, 0),
        })
    }

    /// Takes more steps on rows of samples in the generator's format, and returns the weights so far.
    pub fn train(
        &mut self,
        real: ArrayView2<f32>,
        generated: ArrayView2<f32>,
        steps: usize,
        progress: Progress,
    ) -> Result<Weights> {
        let bar = progress.bar("refitting", steps as u64);
        for _ in 0..steps {
            let mut draw = |set: ArrayView2<f32>| {
                let rows = (0..self.half).map(|_| (self.random.uniform() * set.nrows() as f64) as usize);
                set.select(Axis(0), &rows.collect_vec())
            };
            let parts = [(); PARTS].map(|()| Tensor::from(ndarray::concatenate![Axis(0), draw(real), draw(generated)]));
            let weights = self.weights();
            let gradients = self.engine.map(&parts, |part| {
                let feeds = weights.iter().map(|(name, weight)| (name.as_str(), weight.clone()));
                self.program.run(&feeds.chain([(SAMPLES, part.clone())]).collect_vec())
            })?;
            for (index, (_, adam)) in izip!(0.., &mut self.tensors) {
                let mut total = ArrayD::zeros(adam.value.shape());
                for part in &gradients {
                    total += &part[index].floats()?;
                }
                adam.step(total.view());
            }
            bar.inc(1);
        }
        let is_finite = self.tensors.iter().all(|(_, adam)| adam.value.iter().all(|value| value.is_finite()));
        ensure!(is_finite, "the discriminator's weights turned NaN in training");
        Ok(self.weights())
    }

    fn weights(&self) -> Weights {
        self.tensors.iter().map(|(name, adam)| (name.clone(), adam.value.clone().into())).collect()
    }
}
