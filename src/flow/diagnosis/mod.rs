//! Finds what does not match between the models and the real samples, before any work is done on them.

mod pictures;
mod weights;

use std::path::Path;

use clap::ValueEnum;
use itertools::Itertools;

use super::{
    Context, Real, Settings,
    field::REVISION,
    morph::{MIN_REAL_SAMPLES, Validation},
    real::RealReader,
};
use crate::{
    Progress, Result,
    data::{Mending, Npz, NpzWriter, Overwrite, Stream, through_cache, write_atomically},
    digest,
    error::ensure,
    gan::{Pair, PixelRange, Prior, Space},
    graph::Engine,
};
pub(super) use weights::looks_trained;

const FORMAT: &str = "refine-diagnosis";
const VERSION: u32 = 1;
/// Another prior must remove this share of the discrepancy to real samples, times the share of latents that a wrong
/// prior puts out of place. Narrower latents can remove a little even where the prior is right.
const PRIOR_GAIN: f64 = 0.6;
/// The chance that a normal value lies within the uniform prior's box.
const INSIDE_BOX: f64 = 0.683;
const STANDARD_ERRORS: f64 = 3.0;

#[derive(Clone, Copy, serde::Serialize, serde::Deserialize)]
struct Findings {
    prior: Prior,
    range: Option<PixelRange>,
    mending: Mending,
}

/// Corrects the pair's prior and pixel range, and how the real samples are read, where the evidence is clear.
///
/// A choice that the user made and the evidence contradicts is an error. A field or a reference brings its own.
pub fn diagnose(pair: &mut Pair, real: Option<&mut Real>, settings: &Settings, engine: &Engine) -> Result<()> {
    if let Some(field) = &settings.field {
        ensure!(real.is_none(), "a field already holds what it needs of the real samples; leave out --real");
        let (prior, range) = field.assumptions();
        adopt(pair, Some(prior), range);
        return Ok(());
    }
    let Some(real) = real else { return Ok(()) };
    if let Real::Reference(reference) = real {
        adopt(pair, None, reference.range());
    }
    if settings.skip_diagnosis {
        return Ok(());
    }
    // What is found must not depend on the method or the pilot, since it decides what a seed means.
    let plain = Settings { batch: settings.batch, ..Settings::default() };
    let trained = Pair { generator: pair.generator.clone().styled(Space::Z, 1.0)?, ..pair.clone() };
    let context = Context::new(&trained, Some(real), &plain, engine, 1, Progress::Hidden)?;
    let (generator, count) = (&pair.generator, sample_count(&context));
    let name = |cache: &Path| {
        let (models, real) = (trained.fingerprint(), real.digest(pair, count)?);
        let assumed = (generator.prior, generator.is_prior_stated, generator.format);
        let key = digest::of(format_args!("{REVISION} {models} {assumed:?} {count} {real}"));
        Ok(cache.join(format!("{key}.npz")))
    };
    // An archive, for its checksum.
    let read = |path: &Path| Npz::open(path)?.meta(FORMAT, VERSION);
    let save = |findings: &Findings, path: &Path| {
        write_atomically(path, Overwrite::Replace, |file| NpzWriter::new(file, FORMAT, VERSION, findings)?.finish())
    };
    let retiled = || Ok(Context { tile: trained.tile(engine, settings.batch)?, ..context });
    let examined = || engine.memory.retrying(|| examine(&retiled()?, real));
    let path = settings.cache.as_deref().map(name).transpose()?;
    let Findings { prior, range, mending } = through_cache(path, read, examined, save)?;

    let path = real.path().display().to_string();
    if let Some(range) = range.filter(|_| range != generator.format.range()) {
        ensure!(
            generator.hints.range.is_none(),
            "generated pixels match those of {path} only if they run over {range}. Leave out --range, or pass --no-diagnosis"
        );
        tracing::warn!("using --range {range}, since only then do generated pixels match those of {path}");
    }
    if prior != generator.prior {
        ensure!(
            generator.hints.prior.is_none(),
            "samples match {path} far better with a {prior} prior. Leave out --prior, or pass --no-diagnosis"
        );
        tracing::warn!(
            "using --prior {prior}, since samples then match {path} far better. Give it in runs without --real too"
        );
    }
    if let Real::Samples(_, how) = real
        && mending != Mending::None
    {
        tracing::warn!("generated images are {mending} against those of {path}, which are converted to match");
        *how = mending;
    }
    adopt(pair, Some(prior), range);
    Ok(())
}

/// Vectors are cheap, and say less each.
fn sample_count(context: &Context) -> usize {
    context.budget.followers() * if context.pair.generator.format.range().is_some() { 1 } else { 4 }
}

/// Takes these where the user has not chosen.
fn adopt(pair: &mut Pair, prior: Option<Prior>, range: Option<PixelRange>) {
    let generator = &mut pair.generator;
    generator.prior = generator.hints.prior.or(prior).unwrap_or(generator.prior);
    if let Some(range) = generator.hints.range.or(range) {
        generator.format = generator.format.with_range(range);
    }
}

fn examine(context: &Context, real: &Real) -> Result<Findings> {
    let Context { engine, tile, .. } = *context;
    let (mut pair, count) = (context.pair.clone(), sample_count(context));
    let mut findings =
        Findings { prior: pair.generator.prior, range: pair.generator.format.range(), mending: Mending::None };
    let chosen = real.chosen(&pair, count, 0)?;
    if chosen.len() < MIN_REAL_SAMPLES.min(count) {
        return Ok(findings);
    }
    if let Real::Samples(set, _) = real
        && let Some((range, mending)) = pictures::compare(context, set, &chosen)?
    {
        (findings.range, findings.mending) = (Some(range), mending);
        pair.generator.format = pair.generator.format.with_range(range);
    }
    // Mapping networks are trained on normal latents, and what is measured of their styles assumes the prior at hand.
    if pair.generator.style.is_some() || pair.generator.is_prior_stated || pair.generator.guide.is_some() {
        return Ok(findings);
    }

    let real = RealReader::new(real, &pair, engine, tile)?.mended(findings.mending).draw(count, 0)?;
    let reader = pair.compile_reader(engine, tile, count, context.precision)?;
    let read = |prior: Prior| reader.read_rows(prior.sample(Stream::Pilot, count, pair.generator.latent_size()).view());
    let needed = PRIOR_GAIN * (1.0 - INSIDE_BOX.powf(pair.generator.latent_size() as f64));
    let validation = Validation::new(&real, &read(findings.prior)?, 1.0);
    for prior in Prior::value_variants().iter().copied().filter(|&prior| prior != findings.prior).collect_vec() {
        let outcome = validation.judge(&read(prior)?);
        tracing::debug!("a {prior} prior would give {outcome:?}");
        if outcome.gain >= needed.max(STANDARD_ERRORS * outcome.standard_error) {
            findings.prior = prior;
        }
    }
    Ok(findings)
}
