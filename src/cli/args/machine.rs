//! The options that say what a job may use of the machine.

use clap::Args;

use crate::{Result, error::invalid, graph::Engine, runtime::DeviceChoice};

#[derive(Args)]
#[command(next_help_heading = "Machine")]
pub struct MachineArgs {
    /// Where the models run
    #[arg(long, value_enum, ignore_case = true, default_value_t)]
    device: DeviceChoice,
    /// CPU threads [default: every core]
    #[arg(long, value_name = "N", value_parser = thread_count())]
    threads: Option<usize>,
    /// The memory to size batches for [default: what is free, or all of the GPUs']
    #[arg(long, value_name = "GB", value_parser = gigabytes)]
    memory: Option<usize>,
}

fn gigabytes(text: &str) -> Result<usize> {
    let size = text.parse().ok().filter(|&size: &f64| size > 0.0);
    size.map(|size| (size * f64::from(1 << 30)) as usize).ok_or_else(|| invalid!("give a number of GB, like 12 or 0.5"))
}

impl MachineArgs {
    pub fn engine(&self) -> Result<Engine> {
        let engine = Engine::open(self.device, self.threads)?;
        self.memory.inspect(|&bytes| engine.memory.set(bytes));
        Ok(engine)
    }
}

pub fn thread_count() -> clap::builder::RangedU64ValueParser<usize> {
    (1..=1024).into()
}

pub fn batch_size() -> clap::builder::RangedU64ValueParser<usize> {
    (1..=crate::flow::MAX_BATCH as u64).into()
}
