//! Progress of long work, on standard error.

use std::{
    fmt,
    io::{self, IsTerminal, Write},
    sync::{LazyLock, Mutex, PoisonError},
    time::{Duration, Instant},
};

use indicatif::{HumanDuration, ProgressBar, ProgressFinish, ProgressState, ProgressStyle, style::ProgressTracker};

const LINE_EVERY: Duration = Duration::from_secs(5);
/// Lines come more rarely as a run goes on, so that a day's log stays short.
const MAX_SILENCE: Duration = Duration::from_secs(60);

/// Whether to show progress: as a bar on a terminal, and otherwise as lines of the log.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Progress {
    #[default]
    Hidden,
    Shown,
}

impl Progress {
    /// A bar of `total` units that clears itself when dropped.
    pub(crate) fn bar(self, label: &'static str, total: u64) -> ProgressBar {
        if self == Self::Hidden {
            return ProgressBar::hidden();
        }
        let style = ProgressStyle::with_template("{msg:16} {wide_bar} {percent:>3}%, {eta} left");
        let (bar, style) = (ProgressBar::new(total), style.expect("the template is valid"));
        let style = if bar.is_hidden() { style.with_key("lines", Lines(label)) } else { style };
        bar.with_style(style).with_message(label).with_finish(ProgressFinish::AndClear)
    }
}

/// Leaves the line that a bar is on.
pub(crate) fn end_line() {
    if io::stderr().is_terminal() {
        writeln!(io::stderr()).ok();
    }
}

#[derive(Clone)]
struct Lines(&'static str);

impl ProgressTracker for Lines {
    fn tick(&mut self, state: &ProgressState, now: Instant) {
        // Over all bars, since calibration has many short ones.
        static START: LazyLock<Instant> = LazyLock::new(Instant::now);
        static DUE: Mutex<Duration> = Mutex::new(LINE_EVERY);
        let (age, mut due) =
            (now.saturating_duration_since(*START), DUE.lock().unwrap_or_else(PoisonError::into_inner));
        if age >= *due && state.pos() > 0 {
            *due = age + (age / 4).clamp(LINE_EVERY, MAX_SILENCE);
            let left = Some(state.eta())
                .filter(|&left| left > LINE_EVERY)
                .map(|left| format!(", {} left", HumanDuration(left)));
            tracing::info!("{}: {:.0}%{}", self.0, 100.0 * state.fraction(), left.unwrap_or_default());
        }
    }

    fn clone_box(&self) -> Box<dyn ProgressTracker> {
        Box::new(self.clone())
    }

    fn reset(&mut self, _: &ProgressState, _: Instant) {}

    fn write(&self, _: &ProgressState, _: &mut dyn fmt::Write) {}
}
