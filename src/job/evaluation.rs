//! Scores a set of images, or a generator before and after refinement, against a real set.

use std::{
    collections::{HashMap, HashSet},
    path::PathBuf,
};

use itertools::Itertools;
use serde_json::{Value, json};

use super::Diversity;
use crate::{
    Progress, Result,
    data::Picture,
    error::{ensure, invalid},
    flow::{Block, Real, Refiner, Settings, Starts},
    gan::{Generator, Pair, SampleFormat, tile_rows},
    graph::Engine,
    metrics::{
        Embedder, FeatureNetwork, Figures, Gatherer, Judge, NetworkChoice, Protocol, Recipe, ResizeRule, Results,
        Source, Statistics,
    },
};

/// The features of both sets are held in memory, and the pairwise metrics grow with the square of this.
const MAX_SAMPLES: usize = 1_000_000;

/// What is scored.
pub enum Subject<'a> {
    Set(Source),
    Generator(&'a Generator, &'a Starts),
    /// `Real` is what refinement moves toward, and has nothing to do with the set that judges.
    Refined(&'a Pair, &'a Starts, Option<&'a Real>, &'a Settings),
}

/// `None` follows saved statistics that say how they were made, or else takes the default.
#[derive(Clone, Debug, Default)]
pub struct FeatureOptions {
    pub network: Option<NetworkChoice>,
    pub weights: Option<PathBuf>,
    pub resize: Option<ResizeRule>,
    pub batch: Option<usize>,
}

/// An evaluation whose inputs are known to fit each other, before the long part.
pub struct Evaluation<'a> {
    real: Source,
    subject: Subject<'a>,
    /// Missing when both sides are saved statistics.
    embedder: Option<Embedder>,
    engine: &'a Engine,
    pub protocol: Protocol,
}

impl FeatureOptions {
    pub fn embedder(&self, saved: Option<&Recipe>, engine: &Engine, progress: Progress) -> Result<Embedder> {
        let network =
            self.network.clone().or_else(|| saved.and_then(|recipe| recipe.network.parse().ok())).unwrap_or_default();
        if let (None, NetworkChoice::Onnx(name)) = (&self.network, &network) {
            ensure!(name.exists(), "the statistics were made with {}; give its path with --features", name.display());
        }
        let resize = self.resize.or(saved.map(|recipe| recipe.resize)).unwrap_or_default();
        Ok(Embedder::new(
            FeatureNetwork::open(&network, self.weights.as_deref(), progress)?,
            resize,
            engine,
            self.batch,
        ))
    }
}

impl<'a> Evaluation<'a> {
    pub fn new(
        real: Source,
        subject: Subject<'a>,
        options: &FeatureOptions,
        engine: &'a Engine,
        progress: Progress,
    ) -> Result<Self> {
        let count = subject.count();
        ensure!(
            count.is_none_or(|count| count >= 2),
            "a covariance needs at least 2 samples, and a useful FID thousands"
        );
        ensure!(count.max(real.count()) <= Some(MAX_SAMPLES), "a set may have at most {MAX_SAMPLES} samples");
        if let Some(format @ SampleFormat::Vectors { .. }) = subject.generated().map(|(generator, _)| generator.format)
        {
            return Err(invalid!("the generator makes {format}, and the feature networks need images"));
        }

        let sources = [Some(&real), subject.set()].into_iter().flatten();
        let saved = sources.filter_map(|source| Some((source.path().display(), source.saved()?))).collect_vec();
        let recipes =
            saved.iter().filter_map(|(path, saved)| Some((path, &saved.provenance.as_ref()?.recipe))).collect_vec();
        let all_foreign = saved.len() == 2 && recipes.is_empty();
        if let Some((path, _)) = saved.iter().find(|(_, saved)| saved.provenance.is_none()) {
            ensure!(
                all_foreign || options.network.is_some(),
                "{path} does not say which network made it, so name that with --features. Statistics from pytorch-fid, torch-fidelity and clean-fid need `--features inception-2015`"
            );
        }
        let first = recipes.first().map(|(_, recipe)| *recipe);
        let embedder = (saved.len() < 2).then(|| options.embedder(first, engine, progress)).transpose()?;
        let recipe = embedder.as_ref().map(Embedder::recipe).or(first);
        for (path, made) in &recipes {
            let as_asked = embedder.is_some()
                || options.network.as_ref().is_none_or(|asked| asked.to_string() == made.network)
                    && options.resize.is_none_or(|asked| asked == made.resize);
            ensure!(
                as_asked && recipe == Some(made),
                "{path} was made by {made}, which this run does not use. Match --features, --weights and --resize to it, or make it again"
            );
        }

        let mut protocol = subject.protocol();
        protocol.extend(
            [
                ("network", json!(recipe.map_or("unknown", |recipe| &recipe.network))),
                ("weights", json!(recipe.map(|recipe| &recipe.weights))),
                ("resize", json!(recipe.map(|recipe| recipe.resize))),
                ("real", json!(real.digest())),
                ("real_count", json!(real.count())),
                ("count", json!(count)),
            ]
            .map(|(key, value)| (key.into(), value)),
        );
        Ok(Self { real, subject, embedder, engine, protocol })
    }

    pub fn run(self, diversity: Option<&Diversity>, progress: Progress) -> Result<Results> {
        let (engine, embedder) = (self.engine, self.embedder.as_ref());
        // The subject first: it is the one that changes, and so the one that fails.
        let sets = match self.subject {
            Subject::Set(source) => {
                let lpips = diversity.map(|diversity| match &source {
                    Source::Images { set, .. } => diversity.of_set(set, engine),
                    Source::Saved { path, .. } => {
                        Err(invalid!("--lpips needs images, and {} is statistics", path.display()))
                    }
                });
                let lpips = lpips.transpose()?;
                vec![(source.into_statistics(embedder, progress)?, lpips)]
            }
            Subject::Generator(generator, starts) => engine.memory.retrying(|| {
                let tile = tile_rows(engine, &[generator.network.unit()?], None);
                generate(&Refiner::unrefined(generator, engine, tile, progress), starts, embedder, diversity, false)
            })?,
            Subject::Refined(pair, starts, real, settings) => engine.memory.retrying(|| {
                let refiner = Refiner::new(pair, real, settings, engine, starts.count(), progress)?;
                generate(&refiner, starts, embedder, diversity, true)
            })?,
        };
        let real = self.real.into_cached_statistics(embedder, progress)?;
        drop(self.embedder);
        engine.install(|| {
            let judge = Judge::new(&real)?;
            let score = |(set, lpips): &(Statistics, _)| Ok(Figures { lpips: *lpips, ..judge.score(set)? });
            Ok(Results { figures: score(&sets[0])?, before: sets.get(1).map(score).transpose()? })
        })
    }
}

/// The statistics and diversity of the pictures that would be saved and then, if wanted, of those before refinement.
fn generate(
    refiner: &Refiner,
    starts: &Starts,
    embedder: Option<&Embedder>,
    diversity: Option<&Diversity>,
    before: bool,
) -> Result<Vec<(Statistics, Option<f64>)>> {
    let (generator, embedder) = (refiner.generator, Embedder::required(embedder)?);
    let render = generator.compile(refiner.engine, refiner.tile, starts.count())?;
    let sources = generator.guide.as_ref().map_or(1, |guide| guide.sources());
    let pairs = diversity.map(|diversity| diversity.pairs(&starts.seeds, sources)).transpose()?.unwrap_or_default();
    let compared: HashSet<u32> = pairs.iter().flat_map(|&(first, second)| [first, second]).collect();
    embedder.load()?;
    let embed = |seeds: &[u32], samples: ndarray::Array2<f32>| {
        let picture =
            |row| generator.format.to_picture(samples.row(row)).ok_or_else(|| invalid!("the samples are not images"));
        let kept = seeds.iter().enumerate().filter(|(_, seed)| compared.contains(seed));
        let kept: Vec<(u32, Picture)> = kept.map(|(row, &seed)| picture(row).map(|kept| (seed, kept))).try_collect()?;
        Ok((embedder.embed(samples.nrows(), picture)?, kept))
    };
    let finish = |mut block: Block| {
        let (original, refined) = (before.then(|| render.run(block.z0.view())).transpose()?, block.render(&render)?);
        [refined].into_iter().chain(original.into_iter().flatten()).map(|set| embed(&block.seeds, set)).collect()
    };
    let mut stages = (0..=usize::from(before)).map(|_| (Gatherer::new(starts.count()), HashMap::new())).collect_vec();
    refiner.stream(starts, finish, |blocks: Vec<_>| {
        for ((gatherer, pictures), (embedding, kept)) in stages.iter_mut().zip(blocks) {
            gatherer.add(embedding);
            pictures.extend(kept);
        }
        Ok(())
    })?;
    let conclude = |(gatherer, pictures): (Gatherer, _)| {
        let lpips = diversity.map(|diversity| diversity.of_seeds(&pairs, &pictures, refiner.engine)).transpose()?;
        Ok((gatherer.finish(embedder.recipe(), None)?, lpips))
    };
    stages.into_iter().map(conclude).collect()
}

impl Subject<'_> {
    fn set(&self) -> Option<&Source> {
        if let Self::Set(source) = self { Some(source) } else { None }
    }

    fn generated(&self) -> Option<(&Generator, &Starts)> {
        match self {
            Self::Set(_) => None,
            Self::Generator(generator, starts) => Some((generator, starts)),
            Self::Refined(pair, starts, ..) => Some((&pair.generator, starts)),
        }
    }

    fn count(&self) -> Option<usize> {
        self.generated().map(|(_, starts)| starts.count()).or_else(|| self.set()?.count())
    }

    fn protocol(&self) -> Protocol {
        let mut entries: Vec<(&str, Value)> = Vec::new();
        if let Some((generator, starts)) = self.generated() {
            entries.extend([
                ("seeds", json!(starts.seeds.to_string())),
                ("prior", json!(generator.prior)),
                ("class", json!(generator.hints.class)),
            ]);
            entries.extend(generator.hints.trunc.map(|trunc| ("trunc", json!(trunc.to_string()))));
            entries.extend(generator.hints.space.map(|space| ("space", json!(space))));
        }
        if let Self::Refined(_, _, real, settings) = self {
            let Settings { method, effort, divergence, steps, step_size, noise, group, pilot, field, .. } = settings;
            let refinement = json!({
                "method": method, "divergence": divergence, "steps": steps, "group": group, "with_real": real.is_some(),
                "effort": effort, "pilot": pilot, "with_field": field.is_some(),
                "step_size": step_size.map(|value| value.to_string()), "noise": noise.map(|value| value.to_string()),
            });
            entries.push(("refinement", refinement));
            entries.extend(settings.precision.map(|precision| ("precision", json!(precision))));
            entries.extend(settings.strength.map(|strength| ("strength", json!(strength.to_string()))));
        }
        entries.into_iter().map(|(key, value)| (key.into(), value)).collect()
    }
}
