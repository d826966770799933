//! Progress of long work, on standard error.

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

/// Whether to draw progress bars. They appear only on a terminal.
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
        let style = ProgressStyle::with_template("{msg:12} {wide_bar} {percent:>3}%, {eta} left");
        ProgressBar::new(total)
            .with_style(style.expect("the template is valid"))
            .with_message(label)
            .with_finish(ProgressFinish::AndClear)
    }
}
