//! Watches a run: how far it has come, when a check is due, and whether its losses are sane.

use std::collections::BTreeMap;

use indicatif::{HumanDuration, ProgressBar};
use itertools::Itertools;

use crate::{
    Progress,
    train::{Entry, Losses, Recipe, Settings},
};

/// A loss has diverged when it is this many times its first size, or times 1.
const MAX_GROWTH: f32 = 1e6;
const BAR_UNITS: f64 = 1e6;

pub(super) struct Meter<'a> {
    settings: &'a Settings,
    /// Of the run that is done.
    share: f64,
    checks_done: usize,
    first: Losses,
    /// Since the last line of the log.
    recent: BTreeMap<String, Vec<f32>>,
    bar: ProgressBar,
}

fn shown(losses: &Losses) -> String {
    losses.iter().map(|(name, value)| format!("{name} {value:.3}")).join(", ")
}

impl<'a> Meter<'a> {
    pub fn new(settings: &'a Settings, step: usize, seconds: f64, log: &[Entry], progress: Progress) -> Self {
        let first = log.first().map(|entry| entry.losses.clone()).unwrap_or_default();
        let bar = progress.bar("training", BAR_UNITS as u64);
        let mut meter = Self { settings, share: 0.0, checks_done: 0, first, recent: BTreeMap::new(), bar };
        meter.advance(step, seconds, Losses::new());
        meter.bar.reset_eta();
        meter
    }

    pub fn is_done(&self) -> bool {
        self.share >= 1.0
    }

    pub fn diverged(&mut self, losses: &Losses) -> Option<(String, f32)> {
        let mut is_sane = |name: &String, value: f32| {
            value.is_finite()
                && value.abs() <= MAX_GROWTH * self.first.entry(name.clone()).or_insert(value).abs().max(1.0)
        };
        losses.clone().into_iter().find(|(name, value)| !is_sane(name, *value))
    }

    /// Returns whether a check is due.
    pub fn advance(&mut self, step: usize, seconds: f64, losses: Losses) -> bool {
        let Settings { recipe, steps, minutes, checks, .. } = *self.settings;
        let of_time = if minutes > 0.0 { seconds / 60.0 / f64::from(minutes) } else { 0.0 };
        self.share = (step as f64 / steps as f64).max(of_time).min(1.0);
        self.bar.set_position((self.share * BAR_UNITS) as u64);
        losses.into_iter().for_each(|(name, value)| self.recent.entry(name).or_default().push(value));
        let due = match recipe {
            // A kernel may be best soon after it leaves the original, so its checks come at ... 1/4, 1/2 and the end.
            Recipe::Kernel => checks.saturating_sub((-self.share.log2()).ceil() as usize),
            _ => (step * checks / steps).max((self.share * checks as f64) as usize),
        };
        std::mem::replace(&mut self.checks_done, due) < due
    }

    /// Since the last call.
    pub fn means(&mut self) -> Losses {
        let mean = |(name, values): (String, Vec<f32>)| (name, values.iter().sum::<f32>() / values.len() as f32);
        let means = std::mem::take(&mut self.recent).into_iter().map(mean).collect();
        self.bar.set_message(shown(&means));
        means
    }

    pub fn announce(&self, Entry { step, seconds, losses, validation, .. }: &Entry) {
        let verdict = validation.map(|verdict| {
            let [new, old] = [verdict.gain, verdict.best].map(|gain| 100.0 * gain);
            format!("; morphing removes {new:.0}% of the discrepancy, against {old:.0}% for the best so far")
        });
        let left = std::time::Duration::try_from_secs_f64(seconds * (1.0 / self.share - 1.0)).unwrap_or_default();
        let left = if self.is_done() { String::new() } else { format!("; {} left", HumanDuration(left)) };
        self.bar.suspend(|| tracing::info!("step {step}: {}{}{left}", shown(losses), verdict.unwrap_or_default()));
    }
}
