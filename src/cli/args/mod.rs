//! Options that several commands share.

mod machine;
mod method;
mod models;
mod output;

pub(super) use machine::{MachineArgs, batch_size, thread_count};
pub(super) use method::{CalibrationArgs, MethodArgs};
pub(super) use models::{ModelArgs, given, requires_pair};
pub(super) use output::{OutFile, overwrite};
