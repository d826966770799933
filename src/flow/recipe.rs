//! One digest of the models, the real samples and the settings, for the cache and for output folders.

use super::{Budget, Effort, Gradient, Method, Real, Settings, morph};
use crate::{Result, digest, gan::Pair};

/// Changes with whatever decides a latent's refined sample, but for the machine and the release.
pub fn recipe(pair: &Pair, real: Option<&Real>, settings: &Settings) -> Result<String> {
    settings.check()?;
    // No `..`, so that a new setting must be placed on one side or the other.
    let Settings {
        method,
        effort,
        divergence,
        steps,
        step_size,
        noise,
        strength,
        precision,
        group,
        skip_diagnosis,
        field,
        gradient,
        pilot: _,
        cache: _,
        batch: _,
    } = settings;
    let budget = Budget::new(pair, settings)?;
    let read = match (method, effort) {
        // Each group draws its own.
        (Method::Paper, _) => vec![usize::MAX],
        (_, Effort::High) => vec![budget.real_samples(), morph::training_samples(pair)],
        _ => vec![budget.real_samples()],
    };
    let real = real.map(|real| read.iter().map(|&count| real.digest(pair, count)).collect::<Result<Vec<_>>>());
    let gradient = match gradient {
        Gradient::Supplied(model) => model.fingerprint(),
        other => other.name().into(),
    };
    let models = (pair.fingerprint(), pair.generator.prior, pair.generator.format);
    let choices = (method, effort, divergence, steps, step_size, noise, strength, precision, group, skip_diagnosis);
    let sources = (real.transpose()?, field.as_ref().map(|field| field.digest()), gradient);
    Ok(digest::of(format_args!("{models:?} {choices:?} {budget:?} {sources:?}")))
}
