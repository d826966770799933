//! Normalisation layers.

use std::ops::Range;

use itertools::Itertools;

use super::{Family, Site, reduce::l2_norm};
use crate::graph::Var;

pub(super) const FAMILY: Family = &[
    (&["BatchNormalization"], batch_norm),
    (&["InstanceNormalization"], |site| {
        let x = site.x()?;
        per_channel(site, standardise(site, x, 2..x.rank()))
    }),
    (&["GroupNormalization"], group_norm),
    (&["LayerNormalization"], |site| {
        site.ignore(&["stash_type"]);
        let x = site.x()?;
        let scaled = standardise(site, x, site.axis("axis", -1)?..x.rank()) * site.input(1)?;
        Some(site.input(2).map_or(scaled, |bias| scaled + bias))
    }),
    (&["RMSNormalization"], |site| {
        site.ignore(&["stash_type"]);
        let x = site.x()?;
        Some(x.unit_power(&(site.axis("axis", -1)?..x.rank()).collect_vec(), epsilon(site)) * site.input(1)?)
    }),
    (&["LpNormalization"], |site| {
        let (x, axes) = (site.x()?, [site.axis("axis", -1)?]);
        let l1_norm = || x.map("Abs").sum(&axes).max(f32::MIN_POSITIVE);
        Some(x / if site.get::<i64>("p") == Some(1) { l1_norm() } else { l2_norm(x, &axes) })
    }),
];

fn epsilon(site: &Site) -> f32 {
    site.get("epsilon").unwrap_or(1e-5)
}

fn batch_norm<'g>(site: &Site<'_, 'g>) -> Option<Var<'g>> {
    site.ignore(&["momentum"]);
    let x = site.x().filter(|x| !site.flag("training_mode") && x.rank() >= 2)?;
    Some(x.batch_norm(site.input(1)?, site.input(2)?, site.input(3)?, site.input(4)? + epsilon(site)))
}

fn group_norm<'g>(site: &Site<'_, 'g>) -> Option<Var<'g>> {
    site.ignore(&["stash_type"]);
    let (x, groups) = (site.x()?, site.get::<i64>("num_groups")? as usize);
    let grouped = standardise(site, x.split_axis(1, &[groups, x.size(1) / groups]), 2..x.rank() + 1);
    // Opset 18 scales each group, and opset 21 each channel.
    let scaled = if site.input(1)?.element_count() == x.size(1) { grouped.reshape(&x.shape()) } else { grouped };
    Some(per_channel(site, scaled)?.reshape(&x.shape()))
}

fn standardise<'g>(site: &Site, x: Var<'g>, axes: Range<usize>) -> Var<'g> {
    x.standardise(&axes.collect_vec(), epsilon(site))
}

fn per_channel<'g>(site: &Site<'_, 'g>, x: Var<'g>) -> Option<Var<'g>> {
    Some(x * site.input(1)?.along(1, x.rank()) + site.input(2)?.along(1, x.rank()))
}
