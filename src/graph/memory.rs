//! How much memory the values of running graphs may take, and what to do when that proves too much.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

use super::{Graph, Op};
use crate::{
    Error, Result,
    runtime::{Device, Gpu},
};

/// The rest is for the weights, the runtime's own buffers, and the other programs of a job.
const SHARE_FOR_VALUES: f64 = 0.5;

/// Clones share one budget.
#[derive(Clone)]
pub struct Memory {
    budget: Arc<AtomicUsize>,
    /// The most that one program has claimed.
    largest: Arc<AtomicUsize>,
}

impl Memory {
    pub(super) fn at_hand(device: Device) -> Self {
        let memory = Self { budget: Arc::default(), largest: Arc::default() };
        let mut system = sysinfo::System::new();
        system.refresh_memory();
        let contained = system.cgroup_limits().map(|limits| limits.total_memory.saturating_sub(limits.rss));
        let free = system.available_memory().min(contained.unwrap_or(u64::MAX));
        let on_gpus = || Gpu::all().iter().map(|gpu| gpu.bytes).min().map(|least| least * Gpu::all().len());
        memory.set(if device == Device::Cpu { free as usize } else { on_gpus().unwrap_or_default() });
        memory
    }

    /// Plans for this many bytes, whatever is free.
    pub fn set(&self, bytes: usize) {
        self.budget.store((bytes as f64 * SHARE_FOR_VALUES) as usize, Relaxed);
    }

    /// How many things of this size fit. One always gets its chance.
    pub fn room_for(&self, bytes: usize) -> usize {
        (self.budget.load(Relaxed) / bytes.max(1)).max(1)
    }

    pub(super) fn claim(&self, bytes: usize) {
        self.largest.fetch_max(bytes, Relaxed);
    }

    /// Does `work` again with half the budget each time that it runs out of memory, while that makes it any smaller.
    pub fn retrying<T>(&self, mut work: impl FnMut() -> Result<T>) -> Result<T> {
        let mut failed = usize::MAX;
        loop {
            let outcome = work();
            let claimed = self.largest.load(Relaxed);
            if !matches!(outcome, Err(Error::OutOfMemory(_))) || claimed >= failed {
                return outcome;
            }
            tracing::warn!("out of memory; trying again with fewer samples at once");
            failed = self.largest.swap(0, Relaxed);
            self.budget.fetch_min(claimed / 2, Relaxed);
        }
    }
}

impl Graph {
    /// The most bytes that its varying values take at one time, if each is freed after its last use.
    pub fn peak_bytes(&self) -> usize {
        let bytes = |id: usize| match self.node(id) {
            node if node.constant || matches!(node.op, Op::Input(_)) => 0,
            node => node.len() * size_of::<f32>(),
        };
        // Backwards, a value comes to life at its last use and ends where it is made.
        let (mut is_live, mut live, mut peak) = (vec![false; self.nodes.len()], 0, 0);
        for (id, node) in self.nodes().rev() {
            for &value in node.inputs.iter().chain([&id]) {
                live += if std::mem::replace(&mut is_live[value], true) { 0 } else { bytes(value) };
            }
            peak = peak.max(live);
            live -= bytes(id);
        }
        peak
    }
}
