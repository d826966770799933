//! The latents that a run starts from: drawn from seeds, or read from a file.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
};

use itertools::Itertools;

use crate::{
    Result,
    data::{NpyArray, Npz, RandomState, SampleSet, Seeds},
    error::{ensure, invalid},
    gan::{Generator, Prior},
};

/// The name and version of the format of `latents.npz`.
pub const LATENTS_FORMAT: &str = "refine-latents";
pub const LATENTS_VERSION: u32 = 1;

#[derive(Clone, Copy, serde::Serialize, serde::Deserialize)]
pub struct LatentsMeta {
    pub prior: Prior,
}

pub struct Starts {
    path: Option<PathBuf>,
    pub seeds: Seeds,
    /// An array of latents, and the row of each seed in it.
    stored: Option<(NpyArray, HashMap<u32, usize>)>,
}

impl Starts {
    pub fn from_seeds(seeds: Seeds) -> Self {
        Self { path: None, seeds, stored: None }
    }

    /// Reads an npy, or the array `z` of an npz. Rows are numbered by the npz's `seeds`, or else from 0, and `chosen`
    /// picks among them.
    pub fn from_file(path: &Path, chosen: Option<Seeds>, generator: &Generator) -> Result<Self> {
        let shown = path.display();
        let (latents, numbers) = if SampleSet::extension(path) == "npz" {
            let mut npz = Npz::open(path)?;
            if let Some(LatentsMeta { prior }) = npz.meta(LATENTS_FORMAT, LATENTS_VERSION)? {
                ensure!(prior == generator.prior, "{shown} was made with `--prior {prior}`; give that here too");
            }
            let name = npz.names().into_iter().exactly_one().unwrap_or_else(|_| "z".into());
            (npz.array(&name)?, npz.has("seeds").then(|| npz.array("seeds")?.read()).transpose()?)
        } else {
            (NpyArray::open(path)?, None)
        };
        let (shape, size) = (latents.shape(), generator.latent_size());
        ensure!(
            shape.len() >= 2 && shape[0] > 0 && shape[1..].iter().product::<usize>() == size,
            "{shown} has the shape {shape:?}, but this generator needs [N, {size}]"
        );
        let numbers =
            numbers.map_or_else(|| (0..shape[0]).map(|row| row as f64).collect_vec(), |n| n.into_iter().collect());
        let rows: HashMap<u32, usize> = numbers.iter().enumerate().map(|(row, &seed)| (seed as u32, row)).collect();
        ensure!(
            rows.len() == shape[0]
                && numbers.len() == shape[0]
                && numbers.iter().all(|&seed| f64::from(seed as u32) == seed),
            "the `seeds` of {shown} must be different whole numbers, one for each latent"
        );
        let seeds = chosen
            .map_or_else(|| Seeds::from_ranges(numbers.iter().map(|&seed| seed as u32..=seed as u32).collect()), Ok)?;
        for seed in seeds.iter() {
            let row = rows.get(&seed).ok_or_else(|| invalid!("{shown} has no latent for seed {seed}"))?;
            ensure!(
                latents.row(*row)?.iter().all(|&v| (v as f32).is_finite()),
                "the latent of seed {seed} in {shown} is not finite"
            );
        }
        Ok(Self { path: Some(path.into()), seeds, stored: Some((latents, rows)) })
    }

    /// The file that the latents come from.
    pub fn path(&self) -> Option<&Path> {
        self.path.as_deref()
    }

    pub fn count(&self) -> usize {
        self.seeds.count()
    }

    /// A seed's latent, and the generator of its noise, which continues where the latent's draw ended.
    pub fn latent(&self, seed: u32, generator: &Generator) -> Result<(Vec<f32>, RandomState)> {
        let mut random = RandomState::new(seed);
        let drawn = generator.prior.draw(&mut random, generator.latent_size());
        let Some((latents, rows)) = &self.stored else { return Ok((drawn, random)) };
        Ok((latents.row(rows[&seed])?.into_iter().map(|value| value as f32).collect(), random))
    }
}
