//! What the report needs of the blocks that have gone by. Only the first seeds are kept, so its cost does not grow.

use itertools::Itertools;
use ndarray::{Array2, ArrayView2, Axis, s};

use crate::{
    Result,
    flow::{Block, Real},
    gan::{Pair, Readout, SampleFormat, Tiled},
    graph::Engine,
    report::{Exhibit, Gallery, SeedPath},
};

/// The multiply-adds that scoring one set of samples may cost.
const SCORING_WORK: usize = 20_000_000_000;
const MIN_SCORED: usize = 8;
/// Real pictures to set beside even one seed.
const MIN_PICTURES: usize = 32;
/// A scatter plot needs more than a histogram.
const MAX_PICTURES: usize = 256;
const MAX_VECTORS: usize = 2048;
const STOPS: usize = 8;

pub(super) struct Tally {
    first: Block,
    capacity: usize,
    moving: usize,
    /// The sum over the seeds of the RMS that each moved.
    pub distance: f64,
}

impl Tally {
    /// For a job of `count` seeds.
    pub fn new(pair: &Pair, count: usize) -> Result<Self> {
        let none = Array2::zeros((0, pair.generator.latent_size()));
        let most = match pair.generator.format {
            SampleFormat::Pictures { .. } => count.clamp(MIN_PICTURES, MAX_PICTURES),
            SampleFormat::Vectors { .. } => MAX_VECTORS,
        };
        Ok(Self {
            first: Block { z0: none.clone(), z: none, ..Block::default() },
            capacity: (SCORING_WORK / pair.multiply_adds()?.max(1)).clamp(MIN_SCORED, most),
            moving: pair.generator.moving_size(),
            distance: 0.0,
        })
    }

    pub fn add(&mut self, block: &Block) {
        let moves = (&block.z - &block.z0).slice(s![.., ..self.moving]).mapv(f64::from);
        self.distance += moves.pow2().mean_axis(Axis(1)).unwrap_or_default().sqrt().sum();
        let wanted = block.seeds.len().min(self.capacity - self.first.seeds.len());
        self.first.seeds.extend(&block.seeds[..wanted]);
        self.first.failed.extend(&block.failed);
        self.first.paths.extend_from_slice(&block.paths);
        for (kept, new) in [(&mut self.first.z0, &block.z0), (&mut self.first.z, &block.z)] {
            kept.append(Axis(0), new.slice(s![..wanted, ..])).expect("every latent has the same size");
        }
    }

    pub fn failed_seeds(&self) -> Vec<u32> {
        self.first.failed.clone()
    }

    /// The real samples that the report shows. Reading them before any output is written finds a damaged set early.
    pub fn real(&self, real: &Real, pair: &Pair, engine: &Engine, tile: usize) -> Result<Exhibit> {
        let glimpse = real.glimpse(pair, engine, tile, self.capacity)?;
        Ok(Exhibit { scores: glimpse.scores, samples: glimpse.samples.unwrap_or_default() })
    }

    pub fn gallery(&self, pair: &Pair, real: Option<Exhibit>, engine: &Engine, tile: usize) -> Result<Gallery> {
        let Block { seeds, z0, z, paths, .. } = &self.first;
        let program = Tiled::compile(engine, tile, z.ncols(), seeds.len(), |z| {
            Ok(vec![pair.generator.apply(z)?, pair.read(z, Readout::ClippedScore)?.mean(&[1])])
        })?;
        let exhibit = |z: ArrayView2<f32>| {
            let mut outputs = program.run(z)?;
            Ok(Exhibit { scores: outputs.remove(1).into_iter().collect(), samples: outputs.remove(0) })
        };
        let path = |(&seed, latents): (&u32, &Array2<f32>)| {
            let last = latents.nrows() - 1;
            let stops = STOPS.min(self.capacity / 2);
            let steps = (0..stops).map(|stop| stop * last / (stops - 1)).dedup().collect_vec();
            Ok(SeedPath { seed, stops: exhibit(latents.select(Axis(0), &steps).view())?, steps })
        };
        Ok(Gallery {
            format: pair.generator.format,
            seeds: seeds.clone(),
            original: exhibit(z0.view())?,
            refined: exhibit(z.view())?,
            real,
            paths: seeds.iter().zip(paths).map(path).collect::<Result<_>>()?,
        })
    }
}
