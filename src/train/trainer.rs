//! Takes training steps.

use std::collections::BTreeMap;

use ndarray::{Array1, Array2, Axis};

use super::{
    Models, Settings,
    updates::{FRESH, IS_FRESH, LATENTS, LOSS, MIX, Players, REAL, STEP_SIZES},
};
use crate::{
    Result,
    data::{RandomState, Stream},
    fit::{Frame, State, Trainee, Update, Weights},
    flow::shrinking,
    gan::matrix,
    graph::{Builder, Engine},
};

/// By name: `discriminator`, `kde`, and where they apply `generator` and `divergence`.
pub type Losses = BTreeMap<String, f32>;

/// All that is random in a step, a row for each sample.
pub struct Batch {
    pub real: Array2<f32>,
    pub latents: Array2<f32>,
    /// Where the gradient penalty lies between a real sample, at 0, and a generated one.
    pub mix: Array2<f32>,
}

pub struct Trainer {
    /// Before the first step, with the kernel.
    pub start: Models,
    settings: Settings,
    players: Players,
    state: State,
    /// The steps taken.
    pub steps: usize,
    /// Begins a batch, and takes one step of morphing.
    morphing: Option<[Update; 2]>,
    /// With the generator's update, and where some steps have none, without it.
    descending: Vec<Update>,
}

impl Trainer {
    pub fn new(models: &Models, settings: &Settings, engine: &Engine) -> Result<Self> {
        let start = models.with_kernel(settings)?;
        let players = Players::new(&start.pair, settings)?;
        let compile = |build: &dyn Fn(&Frame) -> Result<()>| {
            let builder = Builder::new();
            let frame = Frame::new(&builder);
            build(&frame).and_then(|()| frame.compile(engine, settings.precision))
        };
        let morphing =
            || -> Result<_> { Ok([compile(&|frame| players.begin(frame))?, compile(&|frame| players.morph(frame))?]) };
        let morphing = (settings.morph_steps > 0).then(morphing).transpose()?;
        let kinds = [true, false].into_iter().take(if players.generator.is_some() { settings.critic_steps } else { 1 });
        let descending = kinds.map(|both| compile(&|frame| players.descend(frame, both))).collect::<Result<_>>()?;
        let (state, settings) = (State::default(), settings.clone());
        let mut trainer = Self { start, settings, players, state, steps: 0, morphing, descending };
        trainer.state.set_all(&trainer.initial())?;
        Ok(trainer)
    }

    fn initial(&self) -> Weights {
        let latents = Array2::<f32>::zeros((self.settings.batch, self.start.pair.generator.latent_size()));
        self.players.trainees().flat_map(Trainee::initial).chain([(LATENTS.into(), latents.into())]).collect()
    }

    /// Those of the last step, after morphing.
    pub fn latents(&self) -> Result<Array2<f32>> {
        matrix(&self.state.get(LATENTS)?)
    }

    /// The tensors that are trained.
    pub fn names(&self) -> Vec<String> {
        self.players.trainees().flat_map(Trainee::names).collect()
    }

    /// All that a step passes to the next.
    pub fn values(&self) -> Result<Weights> {
        self.initial().into_iter().map(|(name, _)| self.state.get(&name).map(|value| (name, value))).collect()
    }

    /// Goes on from earlier [`Trainer::values`]. Returns whether they fit.
    pub fn restore(&mut self, steps: usize, values: &Weights) -> Result<bool> {
        let outline = |values: &Weights| {
            Vec::from_iter(values.iter().map(|(name, value)| (name.clone(), value.shape().to_vec())))
        };
        let fits = outline(values) == outline(&self.initial());
        if fits {
            self.state.set_all(values)?;
            self.steps = steps;
        }
        Ok(fits)
    }

    /// The weights to save so far: the generator's and the discriminator's.
    pub fn weights(&self) -> Result<[Weights; 2]> {
        let generator = self.players.generator.as_ref().map(|generator| generator.result(&self.state)).transpose()?;
        Ok([generator.unwrap_or_default(), self.players.discriminator.result(&self.state)?])
    }

    /// The models with those weights.
    pub fn models(&self) -> Result<Models> {
        self.weights().and_then(|[generator, discriminator]| self.start.with_weights(&generator, &discriminator))
    }

    /// On a batch of real samples. The rest depends only on the seed and the step's number.
    pub fn step(&mut self, real: Array2<f32>) -> Result<Losses> {
        let (generator, count) = (&self.start.pair.generator, self.settings.batch);
        let mut random = RandomState::seeded(Stream::Training, self.settings.seed, self.steps);
        let latents = generator.embed(generator.prior.rows(&mut random, count, generator.z_size()), [])?;
        self.step_on(Batch { real, latents, mix: Array2::from_shape_simple_fn((count, 1), || random.uniform() as f32) })
    }

    pub fn step_on(&mut self, Batch { real, latents, mix }: Batch) -> Result<Losses> {
        self.state.set(REAL, real)?;
        self.state.set(MIX, mix)?;
        self.state.set(if self.morphing.is_some() { FRESH } else { LATENTS }, latents)?;
        self.morph()?;
        self.steps += 1;
        let kind = if self.steps.is_multiple_of(self.settings.critic_steps) { 0 } else { self.descending.len() - 1 };
        let update = &mut self.descending[kind];
        update.run(&mut self.state)?;
        let losses = update.written().iter().filter_map(|name| Some((name, name.strip_prefix(LOSS)?)));
        losses.map(|(name, short)| Ok((short.into(), self.state.number(name)?))).collect()
    }

    /// Rows begin their lives in turn, so that each batch has latents of every age.
    fn morph(&mut self) -> Result<()> {
        let Some(([begin, morph], flight)) = self.morphing.as_mut().zip(self.settings.flight()) else { return Ok(()) };
        let Settings { batch, lifetime, morph_steps, .. } = self.settings;
        let ages =
            Array1::from_shape_fn(batch, |row| ((self.steps + row) % lifetime).min(self.steps)).insert_axis(Axis(1));
        self.state.set(IS_FRESH, ages.mapv(|age| f32::from(age == 0)))?;
        begin.run(&mut self.state)?;
        let resting = usize::from(lifetime > 1);
        let path = shrinking(flight.first_step * self.start.pair.generator.deviation(), flight.steps);
        for step in 0..morph_steps {
            self.state.set(
                STEP_SIZES,
                ages.mapv(|age| age.checked_sub(resting).map_or(0.0, |age| path[age * morph_steps + step])),
            )?;
            morph.run(&mut self.state)?;
        }
        Ok(())
    }
}
