//! Published methods, as their authors state them, for comparison with the default. None of them tunes itself.

mod paper;
mod reject;
mod scored;

use super::{Context, Flow, Method};
use crate::{Result, error::ensure};

pub(super) fn prepare<'a>(context: &Context<'a>) -> Result<Flow<'a>> {
    let (method, discriminator) = (context.settings.method, &context.pair.discriminator);
    ensure!(
        method == Method::Paper || discriminator.scores_realness,
        "this method needs a score of realness, and nothing says which of the discriminator's {} outputs is one. Use the default method with --real",
        discriminator.score_size
    );
    ensure!(
        context.pair.generator.moving_prior().is_some() || !matches!(method, Method::Ddls | Method::Reject),
        "this method needs the prior's density, so it works only with --space z, and without --feed or --move"
    );
    if method != Method::Reject && context.settings.step_size.is_none() {
        tracing::warn!("published step sizes make many models worse; tune --step-size, or use the default method");
    }
    match method {
        Method::Dgflow => scored::dgflow(context),
        Method::Dot => scored::dot(context),
        Method::Ddls => scored::ddls(context),
        Method::Reject => reject::prepare(context),
        Method::Paper | Method::Morph => paper::prepare(context),
    }
}
