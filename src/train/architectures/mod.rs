//! The built-in networks: perceptrons, and the CNN and ResNet of SN-GAN (Miyato et al., arXiv 1802.05957) at any size.

mod layers;

use super::{Architecture, Layout, Settings};
use crate::{
    Result,
    data::{RandomState, Stream},
    error::{ensure, unsupported},
    onnx::Model,
};
use layers::{Layers, Value, ints};

/// Pictures are halved until no side is longer.
const MAX_BASE: usize = 7;
const MAX_SIDE: usize = 256;
/// Channels double with each halving, but only this often.
const MAX_DOUBLINGS: usize = 3;
const CNN_SLOPE: f32 = 0.1;
const MLP_SLOPE: f32 = 0.2;

/// The channels, the sides, and how often those are halved.
fn pyramid(layout: &Layout) -> Result<(usize, [usize; 2], usize)> {
    let [channels, height, width] = layout.sizes[..] else {
        return Err(unsupported!("convolutions need images; use --architecture mlp"));
    };
    ensure!(
        height.max(width) <= MAX_SIDE,
        "the built-in networks take images up to {MAX_SIDE} px; give a smaller --image-shape"
    );
    let is_enough =
        |halvings: &usize| height.max(width).div_ceil(1 << halvings) <= MAX_BASE || height.min(width) >> halvings < 2;
    Ok((channels, [height, width], (0..).find(is_enough).unwrap_or(0)))
}

pub(super) fn generator(layout: &Layout, settings: &Settings) -> Result<Model> {
    let Settings { architecture, width, latent, seed, .. } = *settings;
    let (mut net, z) = Layers::new("z", &[latent], RandomState::seeded(Stream::Initial, seed, 0));
    let x = if architecture == Architecture::Mlp {
        let flat = perceptron(&mut net, z, width, layout.size());
        net.reshape(&flat, &layout.sizes)
    } else {
        let (channels, sides, halvings) = pyramid(layout)?;
        let (base, is_cnn) = (sides.map(|side| side.div_ceil(1 << halvings)), architecture == Architecture::Cnn);
        let wide = |level: usize| if is_cnn { width << level.min(MAX_DOUBLINGS) } else { 2 * width };
        let flat = net.dense(&z, wide(halvings) * base[0] * base[1]);
        let mut x = net.reshape(&flat, &[wide(halvings), base[0], base[1]]);
        for level in (0..halvings).rev() {
            let active = net.normalise(&x);
            x = if is_cnn { net.deconv(&active, wide(level)) } else { rising_block(&mut net, &x, &active) };
        }
        let x = net.normalise(&x);
        let x = net.conv(&x, channels, 3);
        let crop =
            [("starts", [0, 0]), ("ends", sides), ("axes", [2, 3])].map(|(part, values)| (part, ints(&values).into()));
        if base.map(|side| side << halvings) == sides { x } else { net.node("Slice", &x, crop.into(), |node| node) }
    };
    if layout.is_picture() {
        net.plain("Tanh", &x);
    }
    Ok(net.finish("sample", &layout.sizes))
}

pub(super) fn discriminator(layout: &Layout, settings: &Settings) -> Result<Model> {
    let Settings { architecture, width, seed, .. } = *settings;
    let (mut net, mut x) = Layers::new("sample", &layout.sizes, RandomState::seeded(Stream::Initial, seed, 1));
    match architecture {
        Architecture::Mlp => {
            let flat = net.reshape(&x, &[layout.size()]);
            perceptron(&mut net, flat, width, 1);
        }
        Architecture::Cnn => {
            let (_, sides, halvings) = pyramid(layout)?;
            for (level, kernel) in (0..halvings).flat_map(|level| [(level, 3), (level, 4)]).chain([(halvings, 3)]) {
                let linear = net.conv(&x, width << level.min(MAX_DOUBLINGS), kernel);
                x = net.leaky(&linear, CNN_SLOPE);
            }
            let flat = net.reshape(&x, &[x.width * (sides[0] >> halvings) * (sides[1] >> halvings)]);
            net.dense(&flat, 1);
        }
        Architecture::Resnet => {
            let (_, sides, halvings) = pyramid(layout)?;
            let halving = halvings.saturating_sub(1).max(1);
            for block in 0..halving + 2 {
                x = falling_block(&mut net, &x, width, block == 0, block < halving);
            }
            let x = net.plain("Relu", &x);
            let x = net.plain("GlobalAveragePool", &x);
            let area = ((sides[0] >> halving) * (sides[1] >> halving)) as f32;
            let sums = net.node("Mul", &x, vec![("area", area.into())], |node| node);
            let flat = net.reshape(&sums, &[width]);
            net.dense(&flat, 1);
        }
    }
    Ok(net.finish("logit", &[1]))
}

fn perceptron(net: &mut Layers, x: Value, width: usize, outputs: usize) -> Value {
    let hidden = (0..2).fold(x, |x, _| {
        let linear = net.dense(&x, width);
        net.leaky(&linear, MLP_SLOPE)
    });
    net.dense(&hidden, outputs)
}

/// `active` is `x` after batch norm and Relu.
fn rising_block(net: &mut Layers, x: &Value, active: &Value) -> Value {
    let y = net.upsample(active);
    let y = net.conv(&y, x.width, 3);
    let y = net.normalise(&y);
    let y = net.conv(&y, x.width, 3);
    let shortcut = net.conv(x, x.width, 1);
    let shortcut = net.upsample(&shortcut);
    net.add(&y, &shortcut)
}

fn falling_block(net: &mut Layers, x: &Value, width: usize, is_first: bool, halves: bool) -> Value {
    let y = if is_first { x.clone() } else { net.plain("Relu", x) };
    let y = net.conv(&y, width, 3);
    let y = net.plain("Relu", &y);
    let y = net.conv(&y, width, 3);
    if !halves {
        return net.add(&y, x);
    }
    let (y, shortcut) = (net.downsample(&y), net.downsample(x));
    let shortcut = net.conv(&shortcut, width, 1);
    net.add(&y, &shortcut)
}
