//! A scan's files: the worst seeds as a list, a table and a contact sheet.

use std::{
    io::Write,
    path::{Path, PathBuf},
};

use itertools::Itertools;

use crate::{
    Result,
    data::{Overwrite, Picture, SampleSet, Seeds, Staged, contact_sheet, thumbnail},
    error::ensure,
    flow::{Finding, Starts},
    gan::{Generator, tile_rows},
    graph::Engine,
};

const MAX_ON_SHEET: usize = 400;

pub struct ScanFiles {
    pub list: PathBuf,
    pub table: PathBuf,
    /// Only pictures have one.
    pub sheet: Option<PathBuf>,
}

impl ScanFiles {
    pub fn beside(list: &Path, generator: &Generator) -> Result<Self> {
        ensure!(
            !matches!(SampleSet::extension(list).as_str(), "csv" | "png") && !list.to_string_lossy().ends_with('/'),
            "--out names the list of seeds, like bad.txt; the CSV and the PNG go beside it"
        );
        let sheet = generator.format.range().map(|_| list.with_extension("png"));
        Ok(Self { list: list.into(), table: list.with_extension("csv"), sheet })
    }

    pub fn paths(&self) -> impl Iterator<Item = &PathBuf> {
        [&self.list, &self.table].into_iter().chain(&self.sheet)
    }

    /// All appear at once, since some alone would stand in the way of the same command.
    pub fn save(
        &self,
        findings: &[Finding],
        generator: &Generator,
        engine: &Engine,
        overwrite: Overwrite,
    ) -> Result<()> {
        let table = Staged::new(&self.table, |file| {
            writeln!(file, "rank,seed,score,distance")?;
            (1..).zip(findings).try_for_each(|(rank, Finding { seed, score, distance })| {
                writeln!(file, "{rank},{seed},{score},{}", distance.iter().format(""))
            })
        })?;
        let picture = self.sheet.as_ref().map(|_| engine.memory.retrying(|| sheet(findings, generator, engine)));
        let sheet = self.sheet.as_ref().zip(picture.transpose()?.flatten());
        let sheet = sheet.map(|(path, picture)| Staged::new(path, |file| picture.write_png(file))).transpose()?;
        let list = Staged::new(&self.list, |file| {
            let header =
                format!("# {} {} {}", Seeds::SCAN_FORMAT, Seeds::SCAN_VERSION, generator.hints.picture_options());
            writeln!(file, "{}", header.trim_end())?;
            writeln!(file, "{}", findings.iter().map(|finding| finding.seed).format("\n"))
        })?;
        sheet.into_iter().chain([table, list]).try_for_each(|file| file.commit(overwrite))
    }
}

fn sheet(findings: &[Finding], generator: &Generator, engine: &Engine) -> Result<Option<Picture>> {
    let seeds = findings.iter().take(MAX_ON_SHEET).map(|finding| finding.seed).collect_vec();
    let starts = Starts::from_seeds(Seeds::from_each(seeds.iter().copied())?);
    let render = generator.compile(engine, tile_rows(engine, &[generator.network.unit()?], None), seeds.len())?;
    let blocks = engine.map(&seeds.chunks(render.tile).collect_vec(), |seeds| {
        let samples =
            render.run(generator.embed(starts.rows(seeds, generator)?, seeds.iter().copied())?.view())?.remove(0);
        Ok(samples.rows().into_iter().filter_map(|row| generator.format.to_picture(row).map(thumbnail)).collect_vec())
    })?;
    Ok(contact_sheet(&seeds.iter().copied().zip(blocks.into_iter().flatten()).collect_vec()))
}
