//! Inception-v3 (Szegedy et al., 2016), with the tensor names of torchvision.

use super::weights::Weights;
use crate::{
    Result,
    error::ensure,
    graph::{Op, Var, Window},
};

pub(super) const SIDE: usize = 299;
const FEATURES: usize = 2048;
const BATCH_NORM_EPSILON: f32 = 1e-3;

/// The 2015 graph has 1008 classes, leaves padding out of its averages, and max-pools in its last block.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Edition {
    Torchvision,
    Tensorflow2015,
}

impl Edition {
    fn classes(self) -> usize {
        if self == Self::Torchvision { 1000 } else { 1008 }
    }

    /// The editions' other tensors look alike, so each would run with the other's weights and give a wrong FID.
    pub fn check(self, weights: &Weights) -> Result<()> {
        ensure!(
            weights.shape("fc.weight") == Some(&[self.classes(), FEATURES]),
            "{} has no classifier of {} classes. Those of inception-torchvision have 1000 and those of inception-2015 have 1008; check --features",
            weights.source,
            self.classes()
        );
        Ok(())
    }
}

/// A convolution with batch norm and Relu: its name, output channels, kernel and placement.
type Layer<'a> = (&'a str, usize, [usize; 2], Placement);

#[derive(Clone, Copy, PartialEq)]
enum Placement {
    Same,
    Valid,
    /// Unpadded, with stride 2.
    Halving,
}
use Placement::{Halving, Same, Valid};

const POINT: [usize; 2] = [1, 1];
const SQUARE: [usize; 2] = [3, 3];

/// From pixels of -1 to 1 to features and logits.
pub(super) fn apply<'g>(x: Var<'g>, weights: &Weights, edition: Edition) -> Result<Vec<Var<'g>>> {
    let at = |name: &str| Block {
        weights,
        edition,
        prefix: if name.is_empty() { String::new() } else { format!("{name}.") },
    };
    let stem = [
        ("Conv2d_1a_3x3", 32, SQUARE, Halving),
        ("Conv2d_2a_3x3", 32, SQUARE, Valid),
        ("Conv2d_2b_3x3", 64, SQUARE, Same),
    ];
    let x = halve(at("").chain(x, &stem)?);
    let mut x = halve(at("").chain(x, &[("Conv2d_3b_1x1", 80, POINT, Same), ("Conv2d_4a_3x3", 192, SQUARE, Valid)])?);
    for (name, pooled) in [("Mixed_5b", 32), ("Mixed_5c", 64), ("Mixed_5d", 64)] {
        x = at(name).grid_of_35(x, pooled)?;
    }
    x = at("Mixed_6a").down_to_17(x)?;
    for (name, inner) in [("Mixed_6b", 128), ("Mixed_6c", 160), ("Mixed_6d", 160), ("Mixed_6e", 192)] {
        x = at(name).grid_of_17(x, inner)?;
    }
    x = at("Mixed_7a").down_to_8(x)?;
    x = at("Mixed_7b").grid_of_8(x, false)?;
    x = at("Mixed_7c").grid_of_8(x, edition == Edition::Tensorflow2015)?;

    let (builder, features) = (x.builder(), x.mean(&[2, 3]).rows(x.size(0)));
    let logits = features.matmul(weights.get(builder, "fc.weight", &[edition.classes(), FEATURES])?.t());
    Ok(match edition {
        Edition::Torchvision => vec![features, logits + weights.get(builder, "fc.bias", &[edition.classes()])?],
        // The published Inception Score leaves the bias out.
        Edition::Tensorflow2015 => vec![features, logits],
    })
}

fn halve(x: Var<'_>) -> Var<'_> {
    x.apply(Op::MaxPool(SQUARE.into(), x.window(&SQUARE, 2, &[0, 0])))
}

struct Block<'a> {
    weights: &'a Weights,
    edition: Edition,
    prefix: String,
}

impl Block<'_> {
    fn grid_of_35<'g>(&self, x: Var<'g>, pooled: usize) -> Result<Var<'g>> {
        let branches = [
            self.chain(x, &[("branch1x1", 64, POINT, Same)])?,
            self.chain(x, &[("branch5x5_1", 48, POINT, Same), ("branch5x5_2", 64, [5, 5], Same)])?,
            self.double_square(x, 64, 96, Same)?,
            self.averaged(x, pooled)?,
        ];
        Ok(Var::concat(&branches, 1))
    }

    fn down_to_17<'g>(&self, x: Var<'g>) -> Result<Var<'g>> {
        let branches =
            [self.chain(x, &[("branch3x3", 384, SQUARE, Halving)])?, self.double_square(x, 64, 96, Halving)?, halve(x)];
        Ok(Var::concat(&branches, 1))
    }

    fn grid_of_17<'g>(&self, x: Var<'g>, inner: usize) -> Result<Var<'g>> {
        let (row, column) = ([1, 7], [7, 1]);
        let single = [
            ("branch7x7_1", inner, POINT, Same),
            ("branch7x7_2", inner, row, Same),
            ("branch7x7_3", 192, column, Same),
        ];
        let double = [
            ("branch7x7dbl_1", inner, POINT, Same),
            ("branch7x7dbl_2", inner, column, Same),
            ("branch7x7dbl_3", inner, row, Same),
            ("branch7x7dbl_4", inner, column, Same),
            ("branch7x7dbl_5", 192, row, Same),
        ];
        let point = self.chain(x, &[("branch1x1", 192, POINT, Same)])?;
        Ok(Var::concat(&[point, self.chain(x, &single)?, self.chain(x, &double)?, self.averaged(x, 192)?], 1))
    }

    fn down_to_8<'g>(&self, x: Var<'g>) -> Result<Var<'g>> {
        let short = [("branch3x3_1", 192, POINT, Same), ("branch3x3_2", 320, SQUARE, Halving)];
        let long = [
            ("branch7x7x3_1", 192, POINT, Same),
            ("branch7x7x3_2", 192, [1, 7], Same),
            ("branch7x7x3_3", 192, [7, 1], Same),
            ("branch7x7x3_4", 192, SQUARE, Halving),
        ];
        Ok(Var::concat(&[self.chain(x, &short)?, self.chain(x, &long)?, halve(x)], 1))
    }

    fn grid_of_8<'g>(&self, x: Var<'g>, max_pools: bool) -> Result<Var<'g>> {
        let single = self.chain(x, &[("branch3x3_1", 384, POINT, Same)])?;
        let double = self.chain(x, &[("branch3x3dbl_1", 448, POINT, Same), ("branch3x3dbl_2", 384, SQUARE, Same)])?;
        let pooled = if max_pools {
            let maxima = x.apply(Op::MaxPool(SQUARE.into(), x.window(&SQUARE, 1, &[1, 1])));
            self.chain(maxima, &[("branch_pool", 192, POINT, Same)])?
        } else {
            self.averaged(x, 192)?
        };
        let branches = [
            self.chain(x, &[("branch1x1", 320, POINT, Same)])?,
            self.chain(single, &[("branch3x3_2a", 384, [1, 3], Same)])?,
            self.chain(single, &[("branch3x3_2b", 384, [3, 1], Same)])?,
            self.chain(double, &[("branch3x3dbl_3a", 384, [1, 3], Same)])?,
            self.chain(double, &[("branch3x3dbl_3b", 384, [3, 1], Same)])?,
            pooled,
        ];
        Ok(Var::concat(&branches, 1))
    }

    fn double_square<'g>(&self, x: Var<'g>, first: usize, rest: usize, last: Placement) -> Result<Var<'g>> {
        self.chain(
            x,
            &[
                ("branch3x3dbl_1", first, POINT, Same),
                ("branch3x3dbl_2", rest, SQUARE, Same),
                ("branch3x3dbl_3", rest, SQUARE, last),
            ],
        )
    }

    /// Averaging commutes with a pointwise convolution, which leaves far fewer channels to average.
    fn averaged<'g>(&self, x: Var<'g>, channels: usize) -> Result<Var<'g>> {
        let sum = |x: Var<'g>| {
            let window = Window { groups: x.size(1), ..x.window(&SQUARE, 1, &[1, 1]) };
            x.conv(x.builder().full(&[x.size(1), 1, 3, 3], 1.0), window)
        };
        let sums = sum(self.convolve(x, ("branch_pool", channels, POINT, Same))?);
        let average = match self.edition {
            Edition::Torchvision => sums / 9.0,
            Edition::Tensorflow2015 => sums / sum(x.builder().full(&[1, 1, x.size(2), x.size(3)], 1.0)),
        };
        self.normalise(average, "branch_pool")
    }

    fn chain<'g>(&self, x: Var<'g>, layers: &[Layer]) -> Result<Var<'g>> {
        layers.iter().try_fold(x, |x, &layer| self.normalise(self.convolve(x, layer)?, layer.0))
    }

    fn convolve<'g>(&self, x: Var<'g>, (name, channels, kernel, placement): Layer) -> Result<Var<'g>> {
        let shape = [channels, x.size(1), kernel[0], kernel[1]];
        let weight = self.weights.get(x.builder(), &format!("{}{name}.conv.weight", self.prefix), &shape)?;
        let padding = kernel.map(|size| if placement == Same { size / 2 } else { 0 });
        Ok(x.conv(weight, x.window(&kernel, if placement == Halving { 2 } else { 1 }, &padding)))
    }

    fn normalise<'g>(&self, x: Var<'g>, name: &str) -> Result<Var<'g>> {
        let get = |part: &str| self.weights.get(x.builder(), &format!("{}{name}.bn.{part}", self.prefix), &[x.size(1)]);
        let (mean, variance) = (get("running_mean")?, get("running_var")?);
        Ok(x.batch_norm(get("weight")?, get("bias")?, mean, variance + BATCH_NORM_EPSILON).relu())
    }
}
