//! Trains a discriminator further, to tell real samples from given generated ones.

use itertools::Itertools;
use ndarray::{ArrayView2, Axis};

use super::{Adam, Frame, Rate, Regime, State, Trainee, Update, Weights};
use crate::{
    Progress, Result,
    data::{RandomState, Stream},
    error::{ensure, unsupported},
    gan::Pair,
    graph::{Builder, Engine},
    runtime::Precision,
};

/// The real samples in a batch, and the generated ones, unless samples are large.
const MAX_HALF: usize = 64;
const MAX_BATCH_VALUES: usize = 1 << 22;
const REGIME: Regime = Regime {
    adam: Adam { rate: Rate::Relative(0.01), betas: [0.5, 0.999] },
    has_spectral_norm: false,
    has_batch_statistics: false,
    average: 0.0,
};

pub struct Refit {
    trainee: Trainee,
    update: Update,
    state: State,
    half: usize,
    random: RandomState,
}

impl Refit {
    pub fn new(pair: &Pair, engine: &Engine) -> Result<Self> {
        let (mut discriminator, size) = (pair.discriminator.clone(), pair.generator.sample_size());
        let trainee = Trainee::new("d", &discriminator.network, REGIME, |_| true)?;
        if trainee.names().next().is_none() {
            return Err(unsupported!(
                "the discriminator stores no weights that can be trained; leave out --effort high"
            ));
        }
        discriminator.network = trainee.network.clone();
        let (builder, half) = (Builder::new(), (MAX_BATCH_VALUES / (2 * size)).clamp(1, MAX_HALF));
        let frame = Frame::new(&builder);
        let samples = frame.read("samples", &[2 * half, size]);
        let scores = trainee.apply(&frame, samples, true, |x| Ok(vec![discriminator.apply(x)?.score.mean(&[1])]))?[0];
        // Centred, since a critic's offset means nothing.
        let centred = scores - scores.mean(&[0]);
        let (real, generated) = (centred.narrow(0, 0..half), centred.narrow(0, half..2 * half));
        trainee.descend(&frame, &[((-real).map("Softplus") + generated.map("Softplus")).mean(&[0])])?;
        let (update, mut state) = (frame.compile(engine, Precision::Full)?, State::default());
        state.set_all(&trainee.initial())?;
        Ok(Self { trainee, update, state, half, random: RandomState::stream(Stream::Batches, 0) })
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
            self.state.set("samples", ndarray::concatenate![Axis(0), draw(real), draw(generated)])?;
            self.update.run(&mut self.state)?;
            bar.inc(1);
        }
        let weights = self.trainee.result(&self.state)?;
        ensure!(
            weights.iter().all(|(_, weight)| weight.is_finite()),
            "the discriminator's weights turned NaN in training"
        );
        Ok(weights)
    }
}
