//! Diversity by LPIPS (Zhang et al., arXiv 1801.03924): how different two samples of the same source look.

use std::path::Path;

use itertools::Itertools;

use super::networks::Weights;
use crate::{
    Result,
    data::{Picture, PictureShape},
    error::{ensure, invalid},
    gan::{PixelRange, SampleFormat, Tiled},
    graph::{Engine, Op, Var},
};

/// A smaller picture would not survive the pooling.
const MIN_SIDE: usize = 32;
const TILE_VALUES: usize = 1 << 15;

/// The stages that are compared: the kernel of the pooling before each, and the numbers of its convolutions.
type Backbone = [(Option<usize>, &'static [usize]); 5];
const ALEX: Backbone = [(None, &[0]), (Some(3), &[3]), (Some(3), &[6]), (None, &[8]), (None, &[10])];
const VGG: Backbone =
    [(None, &[0, 2]), (Some(2), &[5, 7]), (Some(2), &[10, 12, 14]), (Some(2), &[17, 19, 21]), (Some(2), &[24, 26, 28])];
/// AlexNet's first kernel, the only one with a stride.
const WIDE_KERNEL: usize = 11;

pub struct Lpips {
    weights: Weights,
    backbone: Backbone,
}

impl Lpips {
    /// From the `lpips` package's state for AlexNet or VGG, as `models/convert_lpips.py` saves it.
    pub fn open(path: &Path) -> Result<Self> {
        let weights = Weights::load(path)?;
        let backbone = match weights.shape("net.slice1.0.weight") {
            Some([_, 3, WIDE_KERNEL, _]) => ALEX,
            Some([_, 3, 3, _]) => VGG,
            _ => {
                return Err(invalid!(
                    "{} has no LPIPS weights; make them with models/convert_lpips.py",
                    path.display()
                ));
            }
        };
        Ok(Self { weights, backbone })
    }

    /// The distance within each of one pair of pictures or more. Small ones are enlarged to 32 pixels, and all take the first's size.
    pub fn distances(
        &self,
        count: usize,
        pair: impl Fn(usize) -> Result<[Picture; 2]> + Sync,
        engine: &Engine,
    ) -> Result<Vec<f32>> {
        let PictureShape { height, width, .. } = pair(0)?[0].shape();
        let shape = PictureShape { height: height.max(MIN_SIDE), width: width.max(MIN_SIDE), channels: 3 };
        let (format, size) = (
            SampleFormat::Pictures { shape, channels_first: true, range: PixelRange(-1.0, 1.0) },
            shape.element_count(),
        );
        let program = Tiled::compile(engine, (TILE_VALUES / size).max(1), 2 * size, count, |rows| {
            Ok(vec![self.distance(rows.reshape(&[2 * rows.size(0), 3, shape.height, shape.width]))?])
        })?;
        let row = |index| Ok(pair(index)?.into_iter().filter_map(|picture| format.from_picture(picture)).concat());
        Ok(program.run_with(count, row)?.remove(0).into_iter().collect())
    }

    /// Between each picture and the next.
    fn distance<'g>(&self, pictures: Var<'g>) -> Result<Var<'g>> {
        let (builder, pairs) = (pictures.builder(), pictures.size(0) / 2);
        let scaling = |name: &str| self.weights.get(builder, &format!("scaling_layer.{name}"), &[1, 3, 1, 1]);
        let (mut x, mut total) = ((pictures - scaling("shift")?) / scaling("scale")?, builder.constant(0.0f32));
        for (stage, (pooling, convolutions)) in self.backbone.into_iter().enumerate() {
            if let Some(kernel) = pooling {
                x = x.apply(Op::MaxPool(vec![kernel; 2], x.window(&[kernel; 2], 2, &[0, 0])));
            }
            for number in convolutions {
                x = self.convolve(x, &format!("net.slice{}.{number}", stage + 1))?;
            }
            let unit = (x / (x.square().sum(&[1]).sqrt() + 1e-10)).split_axis(0, &[pairs, 2]);
            let gains = self.weights.get(builder, &format!("lin{stage}.model.1.weight"), &[1, x.size(1), 1, 1])?;
            let squares = (unit.narrow(1, 0..1) - unit.narrow(1, 1..2)).square() * gains;
            total = total + squares.sum(&[2]).mean(&[3, 4]).rows(pairs);
        }
        Ok(total)
    }

    fn convolve<'g>(&self, x: Var<'g>, layer: &str) -> Result<Var<'g>> {
        let name = format!("{layer}.weight");
        let [outputs, _, kernel, _] =
            self.weights.shape(&name).and_then(|shape| shape.try_into().ok()).unwrap_or([1; 4]);
        ensure!(kernel % 2 == 1 && kernel <= WIDE_KERNEL, "`{name}` of {} is no layer of LPIPS", self.weights.source);
        let weight = self.weights.get(x.builder(), &name, &[outputs, x.size(1), kernel, kernel])?;
        let bias = self.weights.get(x.builder(), &format!("{layer}.bias"), &[outputs])?;
        let (stride, padding) = if kernel == WIDE_KERNEL { (4, 2) } else { (1, kernel / 2) };
        Ok((x.conv(weight, x.window(&[kernel; 2], stride, &[padding; 2])) + bias.along(1, 4)).relu())
    }
}
