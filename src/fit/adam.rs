//! The Adam optimiser (Kingma and Ba, arXiv 1412.6980), as nodes of an update.

use ndarray::ArrayD;

use super::{Frame, Weights};
use crate::graph::Var;

const EPSILON: f32 = 1e-8;

#[derive(Clone, Copy, Debug)]
pub struct Adam {
    pub rate: Rate,
    pub betas: [f32; 2],
}

#[derive(Clone, Copy, Debug)]
pub enum Rate {
    Absolute(f32),
    /// A share of each tensor's first RMS, since exports fold all manner of gains into their weights.
    Relative(f32),
}

/// The running means of the gradient and of its square.
fn moments(name: &str) -> [String; 2] {
    ["mean", "square"].map(|moment| format!("adam/{moment}/{name}"))
}

impl Adam {
    /// What it keeps for a tensor, or with no shape for its clock.
    pub(super) fn initial(name: &str, shape: &[usize]) -> Weights {
        moments(name).map(|name| (name, ArrayD::<f32>::zeros(shape).into())).into()
    }

    /// Advances a clock, and returns what undoes the bias of the moments: they are those of a gradient of 1.
    pub(super) fn tick<'g>(&self, frame: &Frame<'g>, clock: &str) -> [Var<'g>; 2] {
        self.accumulate(frame, clock, frame.builder.constant(1.0f32)).map(|share| share.map("Reciprocal"))
    }

    /// What is subtracted from the tensor of this name. `size` is its first RMS.
    pub(super) fn descent<'g>(
        &self,
        frame: &Frame<'g>,
        (name, size): (&str, f32),
        gradient: Var<'g>,
        corrections: [Var<'g>; 2],
    ) -> Var<'g> {
        let [mean, square] = self.accumulate(frame, name, gradient);
        let rate = match self.rate {
            Rate::Absolute(rate) => rate,
            Rate::Relative(share) => share * size,
        };
        mean * (corrections[0] * rate) / ((square * corrections[1]).sqrt() + EPSILON)
    }

    fn accumulate<'g>(&self, frame: &Frame<'g>, name: &str, gradient: Var<'g>) -> [Var<'g>; 2] {
        let (names, values) = (moments(name), [gradient, gradient.square()]);
        [0, 1]
            .map(|moment| frame.blend(&names[moment], values[moment], frame.builder.constant(1.0 - self.betas[moment])))
    }
}
