//! Einstein sums, as transposes and batched matrix products.

use itertools::Itertools;

use super::{Family, Site};
use crate::graph::Var;

pub(super) const FAMILY: Family = &[(&["Einsum"], einsum)];

/// A letter, or an axis of the ellipsis counted from its end. Those sort first, as an implicit result needs.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Label {
    Ellipsis(std::cmp::Reverse<usize>),
    Letter(char),
}

#[derive(Clone)]
struct Term<'g> {
    value: Var<'g>,
    labels: Vec<Label>,
}

fn einsum<'g>(site: &Site<'_, 'g>) -> Option<Var<'g>> {
    let equation = site.text("equation", "").replace(' ', "");
    let (operands, result) = equation.split_once("->").map_or((equation.as_str(), None), |(a, b)| (a, Some(b)));
    site.x()?;
    let term = |(text, value): (&str, Var<'g>)| Some(Term { value, labels: labels(text, value.rank())? });
    let terms: Vec<Term> = operands.split(',').zip(site.inputs()).map(term).collect::<Option<_>>()?;
    let all = terms.iter().flat_map(|term| term.labels.iter().copied()).collect_vec();
    let is_kept =
        |label: &Label| matches!(label, Label::Ellipsis(_)) || all.iter().filter(|&l| l == label).count() == 1;
    let result = match result {
        Some(text) => labels(text, site.shape().len())?,
        None => all.iter().copied().filter(is_kept).unique().sorted().collect(),
    };
    let mut product = terms[0].clone();
    for (index, next) in terms.iter().enumerate().skip(1) {
        let needed = terms[index + 1..].iter().flat_map(|term| &term.labels).chain(&result).collect_vec();
        product = product.times(next, |label| needed.contains(&label))?;
    }
    let (_, summed) = product.split(|label| result.contains(label));
    Some(product.grouped(&[&result, &summed])?.sum(&[1]).reshape(site.shape()))
}

/// A repeated letter takes a diagonal, which is declined.
fn labels(text: &str, rank: usize) -> Option<Vec<Label>> {
    let (before, after) = text.split_once("...").unwrap_or((text, ""));
    let hidden = (0..rank.checked_sub(before.len() + after.len())?).rev();
    let hidden = hidden.map(|axis| Label::Ellipsis(std::cmp::Reverse(axis)));
    let labels = before.chars().map(Label::Letter).chain(hidden).chain(after.chars().map(Label::Letter));
    Some(labels.collect_vec()).filter(|labels| labels.iter().all_unique())
}

impl<'g> Term<'g> {
    fn split(&self, test: impl Fn(&Label) -> bool) -> (Vec<Label>, Vec<Label>) {
        self.labels.iter().copied().partition(test)
    }

    fn axes(&self, labels: &[Label]) -> Option<Vec<usize>> {
        labels.iter().map(|label| self.labels.iter().position(|own| own == label)).collect()
    }

    fn sizes(&self, labels: &[Label]) -> Option<Vec<usize>> {
        Some(self.axes(labels)?.into_iter().map(|axis| self.value.size(axis)).collect())
    }

    /// The value with one axis for each group of labels.
    fn grouped(&self, groups: &[&[Label]]) -> Option<Var<'g>> {
        let shape: Option<Vec<usize>> = groups.iter().map(|group| Some(self.sizes(group)?.iter().product())).collect();
        Some(self.value.transpose(&self.axes(&groups.concat())?).reshape(&shape?))
    }

    /// Sums over the labels that both have and that are no longer needed. Broadcasting between them is declined.
    fn times(&self, other: &Self, is_needed: impl Fn(&Label) -> bool) -> Option<Self> {
        let (shared, left) = self.split(|label| other.labels.contains(label));
        let (_, right) = other.split(|label| shared.contains(label));
        (self.sizes(&shared) == other.sizes(&shared)).then_some(())?;
        let (batch, inner): (Vec<_>, Vec<_>) = shared.into_iter().partition(is_needed);
        let product = self.grouped(&[&batch, &left, &inner])?.matmul(other.grouped(&[&batch, &inner, &right])?);
        let shape = [self.sizes(&batch)?, self.sizes(&left)?, other.sizes(&right)?].concat();
        Some(Self { value: product.reshape(&shape), labels: [batch, left, right].concat() })
    }
}
