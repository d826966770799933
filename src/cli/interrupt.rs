//! Ctrl-C. Any file is whole or absent at every moment, so there is nothing to wait for.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    thread,
    time::Duration,
};

use signal_hook::{consts::SIGINT, flag, low_level::emulate_default_handler};

/// Says `how_to_go_on`, and then dies of the signal, so that a shell's loop stops too.
pub(super) fn watch(how_to_go_on: &'static str) {
    let is_pressed = Arc::new(AtomicBool::new(false));
    let seen = Arc::clone(&is_pressed);
    let watcher = thread::Builder::new().spawn(move || {
        while !seen.load(Relaxed) {
            thread::sleep(Duration::from_millis(50));
        }
        crate::progress::end_line();
        tracing::warn!("interrupted. {how_to_go_on}");
        emulate_default_handler(SIGINT)
    });
    if watcher.is_ok() {
        // A second press works even if standard error is blocked.
        flag::register_conditional_default(SIGINT, Arc::clone(&is_pressed))
            .and(flag::register(SIGINT, is_pressed))
            .ok();
    }
}
