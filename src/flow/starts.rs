//! The latents that a run starts from: drawn from seeds, or read from a file.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
    sync::Arc,
};

use itertools::Itertools;
use ndarray::Array2;

use super::Settings;
use crate::{
    Result,
    data::{NpyArray, Npz, RandomState, SampleSet, Seeds, Shard, Stream},
    digest,
    error::{ensure, invalid},
    gan::{Generator, Prior, Space, stack},
};

/// The name and version of the format of `latents.npz`.
pub const LATENTS_FORMAT: &str = "refine-latents";
pub const LATENTS_VERSION: u32 = 1;

#[derive(Clone, Copy, serde::Serialize, serde::Deserialize)]
pub struct LatentsMeta {
    pub prior: Prior,
    pub class: Option<u32>,
    pub trunc: Option<f32>,
}

pub struct Starts {
    path: Option<PathBuf>,
    pub seeds: Seeds,
    /// The shard that these are, and the seeds of the whole job before them.
    pub shard: Option<(Shard, usize)>,
    /// Those of all shards, if these are one.
    whole: Option<Seeds>,
    stored: Option<Arc<Stored>>,
}

struct Stored {
    array: NpyArray,
    /// The row of each seed.
    rows: HashMap<u32, usize>,
    /// Whether the rows are styles, after truncation, and not draws from the prior.
    are_styles: bool,
}

/// What a block of seeds starts from.
pub(super) struct Departure {
    /// In the generator's space.
    pub latents: Array2<f32>,
    /// Each latent's noise, which continues where its seed's draw ended.
    pub randoms: Vec<RandomState>,
}

impl Starts {
    pub fn from_seeds(seeds: Seeds) -> Self {
        Self { path: None, seeds, shard: None, whole: None, stored: None }
    }

    /// Reads an npy, or the array `z` or else `w` of an npz. Rows are numbered by the npz's `seeds`, or else from 0, and
    /// `chosen` picks among them.
    pub fn from_file(path: &Path, chosen: Option<Seeds>, generator: &Generator) -> Result<Self> {
        let shown = path.display();
        let mut is_named_w = false;
        let (latents, numbers) = if SampleSet::extension(path) == "npz" {
            let mut npz = Npz::open(path)?;
            if let Some(LatentsMeta { prior, class, trunc }) = npz.meta(LATENTS_FORMAT, LATENTS_VERSION)? {
                ensure!(prior == generator.prior, "{shown} was made with `--prior {prior}`; give that here too");
                if let Some(trunc) = trunc.filter(|_| npz.has("z") && generator.hints.trunc.is_none()) {
                    ensure!(trunc == 1.0, "{shown} was made with `--trunc {trunc}`; give that here too");
                }
                if npz.has("z") && generator.trunc() != trunc.unwrap_or(1.0) {
                    tracing::warn!(
                        "{shown} was made with `--trunc {}`, so these are other pictures",
                        trunc.unwrap_or(1.0)
                    );
                }
                if let Some(class) = class.filter(|_| class != generator.hints.class) {
                    tracing::warn!("{shown} was made for class {class}");
                }
            }
            let name = npz
                .names()
                .into_iter()
                .exactly_one()
                .unwrap_or_else(|_| if npz.has("w") && !npz.has("z") { "w" } else { "z" }.into());
            is_named_w = name == "w";
            (npz.array(&name)?, npz.has("seeds").then(|| npz.array("seeds")?.read()).transpose()?)
        } else {
            (NpyArray::open(path)?, None)
        };
        let (shape, size) = (latents.shape(), generator.z_size());
        let style = generator.style.as_ref();
        let are_styles =
            style.is_some() && (is_named_w || shape.len() == 3 && shape.get(1..) != Some(&generator.z_shape));
        let (sizes, needed) = match style.filter(|_| are_styles) {
            Some(style) => {
                (vec![style.layers * style.width, style.width], format!("{}, {}", style.layers, style.width))
            }
            None => (vec![size], size.to_string()),
        };
        ensure!(
            shape.len() >= 2 && shape[0] > 0 && sizes.contains(&shape[1..].iter().product()),
            "{shown} has the shape {shape:?}, but this generator needs [N, {needed}]"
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
        let seeds = chosen.map_or_else(|| Seeds::from_each(numbers.iter().map(|&seed| seed as u32)), Ok)?;
        for seed in seeds.iter() {
            let row = rows.get(&seed).ok_or_else(|| invalid!("{shown} has no latent for seed {seed}"))?;
            ensure!(
                latents.row(*row)?.iter().all(|&v| (v as f32).is_finite()),
                "the latent of seed {seed} in {shown} is not finite"
            );
        }
        Ok(Self {
            path: Some(path.into()),
            seeds,
            shard: None,
            whole: None,
            stored: Some(Stored { array: latents, rows, are_styles }.into()),
        })
    }

    /// Some of these seeds alone.
    pub(super) fn among(&self, seeds: Seeds) -> Self {
        Self { path: self.path.clone(), seeds, shard: None, whole: None, stored: self.stored.clone() }
    }

    /// One machine's share, if that holds any seeds. Latents that interact under the settings stay together.
    pub fn sharded(self, shard: Shard, settings: &Settings) -> Option<Self> {
        let places = shard.places(self.count(), settings.interacting().max(1));
        Some(Self {
            shard: Some((shard, places.start)),
            seeds: self.seeds.at(places)?,
            whole: Some(self.seeds),
            ..self
        })
    }

    /// Those of all shards together.
    pub fn job_seeds(&self) -> &Seeds {
        self.whole.as_ref().unwrap_or(&self.seeds)
    }

    /// The file that the latents come from.
    pub fn path(&self) -> Option<&Path> {
        self.path.as_deref()
    }

    pub fn count(&self) -> usize {
        self.seeds.count()
    }

    /// Whether these are styles, which cannot move in `z`.
    pub fn are_styles(&self) -> bool {
        self.stored.as_ref().is_some_and(|stored| stored.are_styles)
    }

    /// The generator that these move in: stored styles move in `w+`, unless the user chose.
    pub fn suit(&self, generator: &Generator) -> Result<Generator> {
        match self.are_styles() && generator.hints.space.is_none() {
            true => generator.clone().styled(Space::WPlus, generator.trunc()),
            false => Ok(generator.clone()),
        }
    }

    /// Of all but a seed's number that decides where it goes: any stored latents, and its companions if they count.
    pub fn digest(&self, settings: &Settings) -> String {
        let describe = |Stored { array, rows, are_styles }: &Stored| {
            format!("{} {:?} {are_styles}", array.digest(), rows.iter().sorted().format(""))
        };
        let companions = (settings.interacting() > 1).then(|| self.job_seeds().to_string());
        digest::of(format_args!("{:?} {companions:?}", self.stored.as_deref().map(describe)))
    }

    /// The draws from the prior, or the stored rows, that some seeds stand for.
    pub fn rows(&self, seeds: &[u32], generator: &Generator) -> Result<Array2<f32>> {
        let row = |&seed: &u32| match self.stored.as_deref() {
            Some(Stored { array, rows, .. }) => {
                Ok(array.row(rows[&seed])?.into_iter().map(|value| value as f32).collect())
            }
            None => Ok(generator.prior.draw(&mut RandomState::new(seed), generator.z_size())),
        };
        seeds.iter().map(row).collect::<Result<_>>().map(stack)
    }

    /// Spare latents fill the block up to `count`.
    pub(super) fn depart(&self, seeds: &[u32], count: usize, generator: &Generator) -> Result<Departure> {
        let spares = (seeds.len()..count).map(|place| RandomState::stream(Stream::Spare, place));
        let mut randoms = seeds.iter().map(|&seed| RandomState::new(seed)).chain(spares).collect_vec();
        let drawn = randoms.iter_mut().flat_map(|random| generator.prior.draw(random, generator.z_size())).collect();
        let drawn = Array2::from_shape_vec((count, generator.z_size()), drawn).expect("the sizes agree");
        let mut latents = generator.embed(drawn, seeds.iter().copied().chain(0..))?;
        if self.stored.is_some() {
            let rows = self.rows(seeds, generator)?;
            let stored = match generator.style.as_ref().filter(|_| self.are_styles()) {
                Some(style) => style.coordinates(rows.view())?,
                None => generator.embed(rows, seeds.iter().copied())?,
            };
            latents.slice_mut(ndarray::s![..seeds.len(), ..]).assign(&stored);
        }
        Ok(Departure { latents, randoms })
    }
}
