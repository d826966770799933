//! Convolution and pooling.

use itertools::{Itertools, izip};

use super::{Family, Site};
use crate::graph::{Op, Var, Window, WindowAxis};

pub(super) const FAMILY: Family =
    &[(&["Conv", "ConvTranspose"], conv), (&["MaxPool"], max_pool), (&["AveragePool"], average_pool)];

fn conv<'g>(site: &Site<'_, 'g>) -> Option<Var<'g>> {
    site.ignore(&["kernel_shape"]);
    let (x, weight) = (site.x()?, site.input(1)?);
    let window =
        Window { groups: site.get::<i64>("group").unwrap_or(1) as usize, ..window(site, &weight.spatial())?.0 };
    let y = if site.name == "Conv" { x.conv(weight, window) } else { x.conv_transpose(weight, window) };
    Some(site.input(2).map_or(y, |bias| y + bias.along(1, y.rank())))
}

fn max_pool<'g>(site: &Site<'_, 'g>) -> Option<Var<'g>> {
    site.ignore(&["storage_order"]);
    let kernel = pool_kernel(site)?;
    let (window, _) = window(site, &kernel)?;
    Some(site.x()?.apply(Op::MaxPool(kernel, window)))
}

fn average_pool<'g>(site: &Site<'_, 'g>) -> Option<Var<'g>> {
    let (x, kernel, count_pads) = (site.x()?, pool_kernel(site)?, site.flag("count_include_pad"));
    let (window, pads) = window(site, &kernel)?;
    let tiles = izip!(&window.axes, &kernel, x.spatial()).all(|(axis, &kernel, size)| {
        axis.stride == kernel && axis.dilation == 1 && axis.offset == 0 && axis.output * kernel == size
    });
    if tiles {
        return Some(x.apply(Op::Downsample(kernel)));
    }

    // Otherwise it is a sum under the kernel, over the number of elements that count there.
    let ones = |leading: [usize; 2], rest: &[usize]| x.builder().full(&[&leading, rest].concat(), 1.0);
    let counted = if count_pads {
        let padded = x.spatial().iter().zip(pads).map(|(size, (before, after))| before + size + after).collect_vec();
        let axes = window.axes.iter().map(|axis| WindowAxis { offset: 0, ..*axis }).collect();
        ones([1, 1], &padded).conv(ones([1, 1], &kernel), Window { axes, groups: 1 })
    } else {
        ones([1, 1], &x.spatial()).conv(ones([1, 1], &kernel), window.clone())
    };
    Some(x.conv(ones([x.size(1), 1], &kernel), Window { groups: x.size(1), ..window }) / counted)
}

fn pool_kernel(site: &Site) -> Option<Vec<usize>> {
    site.ignore(&["ceil_mode"]);
    Some(site.get::<Vec<i64>>("kernel_shape")?.into_iter().map(|size| size as usize).collect())
}

/// The window, and the pads at both ends of each axis.
fn window(site: &Site, kernel: &[usize]) -> Option<(Window, Vec<(usize, usize)>)> {
    let (sizes, rank) = (site.input(0)?.spatial(), kernel.len());
    let list = |name, default: i64, length| -> Vec<usize> {
        let values = site.get::<Vec<i64>>(name).unwrap_or_default().into_iter();
        values.pad_using(length, |_| default).map(|value| value as usize).collect()
    };
    let (strides, dilations) = (list("strides", 1, rank), list("dilations", 1, rank));
    let (listed, extra) = (list("pads", 0, 2 * rank), list("output_padding", 0, rank));
    let (mode, shaped) = (site.text("auto_pad", "NOTSET"), site.get::<Vec<i64>>("output_shape").is_some());
    // Here the runtime departs from the standard, and the model is held to the runtime.
    let departs = |i: usize| match site.name {
        "ConvTranspose" => false,
        "Conv" => site.shape()[i + 2].saturating_sub(1) * strides[i] + (kernel[i] - 1) * dilations[i] + 3 < sizes[i],
        _ => dilations[i] > 1,
    };
    if mode.starts_with("SAME") && (0..rank).any(departs) {
        return None;
    }

    let (axes, pads) = (0..rank)
        .map(|i| {
            let axis =
                WindowAxis { stride: strides[i], dilation: dilations[i], offset: 0, output: site.shape()[i + 2] };
            let total = match site.name {
                "ConvTranspose" => axis.reach(sizes[i], kernel[i]) + extra[i] as isize - axis.output as isize,
                _ => axis.reach(axis.output, kernel[i]) - sizes[i] as isize,
            };
            let total = total.max(0) as usize;
            let pad = match mode.as_str() {
                "SAME_UPPER" => (total / 2, total.div_ceil(2)),
                _ if shaped || mode == "SAME_LOWER" => (total.div_ceil(2), total / 2),
                "VALID" => (0, 0),
                _ => (listed[i], listed[rank + i]),
            };
            (WindowAxis { offset: pad.0 as isize, ..axis }, pad)
        })
        .unzip();
    Some((Window { axes, groups: 1 }, pads))
}
