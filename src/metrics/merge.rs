//! The statistics of a whole set from those of its parts.

use std::collections::HashMap;

use faer::{Col, Mat, Scale};
use itertools::Itertools;

use super::{Provenance, Statistics, fid::Moments, gatherer::entropy};
use crate::{
    Result, digest,
    error::{ensure, invalid},
};

impl Statistics {
    /// The parts come with names for messages. Features are kept if every part has them.
    pub fn merged(mut parts: Vec<(String, Self)>) -> Result<Self> {
        let mut origins: Vec<&Provenance> = Vec::new();
        for (name, part) in &parts {
            let origin = part.provenance.as_ref().ok_or_else(|| {
                invalid!(
                    "{name} does not say how many images it is of, so it cannot be merged. Make it with `refine stats`"
                )
            })?;
            ensure!(origin.count >= 2, "{name} is damaged; make it again");
            if let Some(other) = origins.iter().position(|other| other.recipe != origin.recipe) {
                let (other, recipe) = (&parts[other].0, &origins[other].recipe);
                return Err(invalid!("{name} was made by {}, and {other} by {recipe}. Make them alike", origin.recipe));
            }
            ensure!(part.width() == parts[0].1.width(), "{name} is damaged; make it again");
            if let Some(other) =
                origins.iter().position(|other| other.content.is_some() && other.content == origin.content)
            {
                return Err(invalid!("{name} and {} are of the same images; give each part once", parts[other].0));
            }
            origins.push(origin);
        }
        if parts.len() == 1 {
            return Ok(parts.remove(0).1);
        }
        check_apart(&parts)?;
        let provenance = whole(&origins);
        match parts.iter().map(|(_, part)| part.features()).collect::<Option<Vec<_>>>() {
            Some(features) => Self::from_features(
                ndarray::concatenate(ndarray::Axis(0), &features).expect("the widths agree"),
                Some(provenance),
            ),
            None => {
                let moments = pooled(parts.iter().zip(&origins).map(|((_, part), origin)| (origin.count, part)));
                Ok(Self::from_moments(moments, Some(provenance)))
            }
        }
    }
}

/// A few images may well be in two parts. Most of a part is there only by mistake.
fn check_apart(parts: &[(String, Statistics)]) -> Result<()> {
    let (mut owners, mut shared) = (HashMap::new(), HashMap::<_, usize>::new());
    let features =
        parts.iter().enumerate().filter_map(|(index, (_, part))| Some((index, part.features()?))).collect_vec();
    let sizes: HashMap<_, _> = features.iter().map(|(index, rows)| (*index, rows.nrows())).collect();
    for (index, row) in features.iter().flat_map(|(index, rows)| rows.rows().into_iter().map(|row| (*index, row))) {
        let owner = *owners.entry(blake3::hash(bytemuck::cast_slice(&row.to_vec()))).or_insert(index);
        let count = shared.entry((owner, index)).or_default();
        *count += 1;
        ensure!(
            owner == index || 2 * *count <= sizes[&owner].min(sizes[&index]),
            "{} and {} hold many of the same images; give each part once",
            parts[owner].0,
            parts[index].0
        );
    }
    Ok(())
}

fn whole(parts: &[&Provenance]) -> Provenance {
    let count: usize = parts.iter().map(|part| part.count).sum();
    // The logarithm of an Inception Score is the entropy of the mean classes less the mean entropy.
    let weighted = |part: &&Provenance| {
        let (classes, share) = (ndarray::arr1(part.mean_classes.as_ref()?), part.count as f64 / count as f64);
        Some(((entropy(&classes) - part.inception_score?.ln()) * share, classes * share))
    };
    let sum = |a: (f64, ndarray::Array1<f64>), b: (f64, ndarray::Array1<f64>)| (a.0 + b.0, a.1 + b.1);
    let classes = parts.iter().map(weighted).collect::<Option<Vec<_>>>();
    let classes = classes
        .filter(|all| all.iter().map(|each| each.1.len()).all_equal())
        .and_then(|all| all.into_iter().reduce(sum));
    let contents: Option<Vec<_>> = parts.iter().map(|part| part.content.as_deref()).sorted().collect();
    Provenance {
        recipe: parts[0].recipe.clone(),
        count,
        content: contents.map(|contents| digest::of(format_args!("{contents:?}"))),
        inception_score: classes.as_ref().map(|(mean_entropy, classes)| (entropy(classes) - mean_entropy).exp()),
        mean_classes: classes.map(|(_, classes)| classes.to_vec()),
    }
}

/// The update of Chan, Golub and LeVeque, a part at a time.
fn pooled<'a>(parts: impl Iterator<Item = (usize, &'a Statistics)> + Clone) -> Moments {
    let width = parts.clone().next().map_or(0, |(_, part)| part.width());
    let (mut total, mut mean, mut squares) = (0.0, Col::<f64>::zeros(width), Mat::<f64>::zeros(width, width));
    for (count, part) in parts {
        let (count, part) = (count as f64, part.moments());
        let gap = &part.mean - &mean;
        squares +=
            Scale(count - 1.0) * &part.covariance + Scale(total * count / (total + count)) * (&gap * gap.transpose());
        total += count;
        mean += Scale(count / total) * gap;
    }
    Moments { mean, covariance: squares / (total - 1.0) }
}

#[cfg(test)]
mod tests {
    use ndarray::{Array2, array, s};

    use crate::metrics::{Embedding, Gatherer, Recipe, ResizeRule, Statistics};

    #[test]
    fn the_inception_score_merges() {
        let logits = array![[3.0, 0.0, 0.0], [2.0, 1.0, 0.0], [0.0, 4.0, 0.0], [0.0, 1.0, 2.0], [0.0, 0.0, 5.0]];
        let of = |logits: Array2<f32>| {
            let mut gatherer = Gatherer::new(logits.nrows());
            gatherer.add(Embedding { features: logits.clone(), logits: Some(logits) });
            let recipe = Recipe { network: "net".into(), weights: "0".into(), resize: ResizeRule::default() };
            gatherer.finish(&recipe, None).expect("there are samples")
        };
        let parts = [s![..2, ..], s![2.., ..]].map(|rows| (String::new(), of(logits.slice(rows).to_owned())));
        let [merged, whole] = [Statistics::merged(parts.into()).expect("they fit"), of(logits)].map(|statistics| {
            statistics.provenance.and_then(|origin| origin.inception_score).expect("there are classes")
        });
        assert!((merged - whole).abs() < 1e-12 && whole > 1.5);
    }
}
