//! CPU kernels for what the runtime does slowly: convolutions with the channels last, also in integers, and chains of
//! element-wise operators in one pass.
//!
//! Each treats a sample alike whatever batch it is in, to the last bit. The runtime's own operators are their reference.

mod chain;
mod dense;
mod depthwise;
mod function;
mod sliding;
mod walk;

pub use chain::{Chain, Instruction};
pub use dense::{Correlation, Dense, Multiplier, Number, Product, Varying};
pub use depthwise::Depthwise;
pub use function::Function;
pub use sliding::Sliding;

/// Compiles `work` for the widest vectors of this processor. What it calls must be inlined.
macro_rules! vectorised {
    ($work:expr) => {
        $crate::kernel::dispatch(
            #[inline(always)]
            || $work,
        )
    };
}
use vectorised;

/// The bound spares the closure a shim, which would not be inlined.
fn dispatch<T>(work: impl FnOnce() -> T) -> T {
    pulp::Arch::new().dispatch(work)
}
