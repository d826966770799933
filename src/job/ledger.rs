//! The arrays with a row for each seed, gathered on disk.

use itertools::Itertools;
use ndarray::Array2;

use super::folder::{Folder, Part};
use crate::{
    Result,
    data::{NpySpool, NpzWriter, Overwrite},
    flow::{Block, LATENTS_FORMAT, LATENTS_VERSION, LatentsMeta, Refiner, Starts},
    gan::{Generator, Tiled},
};

#[derive(Clone, Copy)]
enum Column {
    Z0,
    Z,
    W0,
    W,
    Moved,
}

pub(super) struct Ledger<'a> {
    folder: &'a Folder,
    generator: &'a Generator,
    starts: &'a Starts,
    seeds: NpySpool<i64>,
    columns: Vec<(&'static str, Column, NpySpool<f32>)>,
    vectors: NpySpool<f32>,
    /// From latents to styles.
    styler: Option<Tiled>,
}

impl<'a> Ledger<'a> {
    pub fn new(folder: &'a Folder, starts: &'a Starts, refiner: &Refiner<'a>) -> Result<Self> {
        let (path, generator) = (&folder.path, refiner.generator);
        let (z, w) = (Some(&generator.z_shape), generator.style.as_ref().map(|style| vec![style.layers, style.width]));
        let moved = generator.guide.as_ref().map(|guide| vec![guide.moving_size()]);
        let columns = [
            ("z0", Column::Z0, z.filter(|_| !starts.are_styles())),
            ("z", Column::Z, z.filter(|_| generator.moving_prior().is_some())),
            ("w0", Column::W0, w.as_ref().filter(|_| starts.are_styles())),
            ("w", Column::W, w.as_ref()),
            ("moved", Column::Moved, moved.as_ref()),
        ];
        let columns = columns.into_iter().filter_map(|(name, column, shape)| Some((name, column, shape?)));
        let columns =
            columns.map(|(name, column, shape)| NpySpool::new(path, shape).map(|spool| (name, column, spool)));
        let (seeds, vectors) = (NpySpool::new(path, &[])?, NpySpool::new(path, &generator.sample_shape)?);
        let styler = generator.style.as_ref().map(|style| {
            Tiled::compile(refiner.engine, refiner.tile, generator.latent_size(), starts.count(), |z| {
                Ok(vec![style.apply(z)?])
            })
        });
        Ok(Self {
            folder,
            generator,
            starts,
            seeds,
            columns: columns.try_collect()?,
            vectors,
            styler: styler.transpose()?,
        })
    }

    pub fn add(&mut self, block: &Block, vectors: Option<Array2<f32>>) -> Result<()> {
        let append = |spool: &mut NpySpool<f32>, rows: &Array2<f32>| {
            rows.rows().into_iter().try_for_each(|row| spool.push(&row.to_vec()))
        };
        block.seeds.iter().try_for_each(|&seed| self.seeds.push(&[seed.into()]))?;
        for (_, column, spool) in &mut self.columns {
            match (column, &self.styler, &self.generator.guide) {
                (Column::W0, Some(styler), _) => append(spool, &styler.run(block.z0.view())?[0]),
                (Column::W, Some(styler), _) => append(spool, &styler.run(block.z.view())?[0]),
                (Column::Moved, _, Some(guide)) => append(spool, &guide.moved(&block.z)),
                (Column::Z0, None, None) => append(spool, &block.z0),
                (Column::Z0, ..) => append(spool, &self.starts.rows(&block.seeds, self.generator)?),
                _ => append(spool, &block.z),
            }?;
        }
        vectors.iter().try_for_each(|vectors| append(&mut self.vectors, vectors))
    }

    pub fn save(self, overwrite: Overwrite) -> Result<()> {
        if self.generator.format.range().is_none() {
            self.folder.save(Part::Vectors, overwrite, |file| self.vectors.write_to(file))?;
        }
        self.folder.save(Part::Latents, overwrite, |file| {
            let meta = LatentsMeta {
                prior: self.generator.prior,
                class: self.generator.hints.class,
                trunc: self.generator.hints.trunc,
            };
            let mut npz = NpzWriter::new(file, LATENTS_FORMAT, LATENTS_VERSION, meta)?;
            npz.add_spool("seeds", self.seeds)?;
            self.columns.into_iter().try_for_each(|(name, _, spool)| npz.add_spool(name, spool))?;
            npz.finish()
        })
    }
}
