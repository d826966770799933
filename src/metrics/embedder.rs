//! Pictures to features.

use std::sync::OnceLock;

use itertools::Itertools;
use ndarray::Array2;

use super::{FeatureNetwork, Gatherer, Recipe, ResizeRule, Resizer, Statistics};
use crate::{
    Progress, Result,
    data::{Picture, SampleSet},
    error::invalid,
    gan::Tiled,
    graph::Engine,
    runtime::Device,
};

/// Pictures a thread between two updates of the totals.
const CHUNK: usize = 256;

/// A few pictures at once let a layer's weights be reused from the cache, and more push the activations out of it.
const CPU_TILE: usize = 4;
const GPU_TILE: usize = 64;

/// A feature network with a resize rule. It is loaded on the device when the first picture arrives.
pub struct Embedder {
    recipe: Recipe,
    network: FeatureNetwork,
    engine: Engine,
    batch: Option<usize>,
    loaded: OnceLock<Result<(Resizer, Tiled)>>,
}

/// The features of some pictures, and their class logits if the network has a classifier.
pub struct Embedding {
    pub features: Array2<f32>,
    pub logits: Option<Array2<f32>>,
}

impl Embedder {
    pub fn new(network: FeatureNetwork, resize: ResizeRule, engine: &Engine, batch: Option<usize>) -> Self {
        let recipe = Recipe { network: network.name.clone(), weights: network.digest.clone(), resize };
        Self { recipe, network, engine: engine.clone(), batch, loaded: OnceLock::new() }
    }

    /// Only a comparison of saved statistics does without one.
    pub fn required(embedder: Option<&Self>) -> Result<&Self> {
        embedder.ok_or_else(|| invalid!("images need a feature network"))
    }

    pub fn recipe(&self) -> &Recipe {
        &self.recipe
    }

    /// Loads the network, on all threads. Call it before embedding from inside parallel work.
    pub fn load(&self) -> Result<&(Resizer, Tiled)> {
        let load = || {
            let network = &self.network;
            let tile = self.batch.unwrap_or(if self.engine.device == Device::Cpu { CPU_TILE } else { GPU_TILE });
            let [height, width] = network.size;
            let program = Tiled::compile(&self.engine, tile, 3 * height * width, usize::MAX, |levels| {
                network.apply(levels.split_axis(1, &[3, height, width]), self.recipe.resize)
            })?;
            Ok((Resizer::new(self.recipe.resize, network.size, &self.engine)?, program))
        };
        self.loaded.get_or_init(load).as_ref().map_err(Clone::clone)
    }

    /// Embeds one picture or more, each made only when it is needed.
    pub fn embed(&self, count: usize, picture: impl Fn(usize) -> Result<Picture> + Sync) -> Result<Embedding> {
        let (resizer, program) = self.load()?;
        let mut outputs = program.run_with(count, |index| resizer.apply(picture(index)?))?.into_iter();
        Ok(Embedding { features: outputs.next().unwrap_or_default(), logits: outputs.next() })
    }

    pub(super) fn embed_set(&self, set: &SampleSet, digest: String, progress: Progress) -> Result<Statistics> {
        // Decoding is quick beside the network, and a damaged file should not surface an hour into the run.
        let indices = (0..set.count()).collect_vec();
        let checking = progress.bar("checking", set.count() as u64);
        self.engine.map(&indices, |&index| set.picture(index, None).map(|_| checking.inc(1)))?;
        drop(checking);

        let (bar, mut gatherer) = (progress.bar("embedding", set.count() as u64), Gatherer::new(set.count()));
        for chunk in indices.chunks(CHUNK * self.engine.threads()) {
            gatherer.add(self.embed(chunk.len(), |index| set.picture(chunk[index], None).inspect(|_| bar.inc(1)))?);
        }
        gatherer.finish(&self.recipe, Some(digest))
    }
}
