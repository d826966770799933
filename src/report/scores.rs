//! An evaluation as text, JSON, Markdown and JUnit XML. Each form names the feature network.

use itertools::Itertools;
use minijinja::{Environment, context, value::Serde};
use serde::Serialize;
use serde_json::Value;

use crate::{
    Error, Result,
    data::Stamped,
    metrics::{Check, Figures, Protocol, Results},
};

const FORMAT: &str = "refine-eval";
const VERSION: u32 = 1;

#[derive(Serialize)]
pub struct ScoreReport<'a> {
    #[serde(flatten)]
    pub results: &'a Results,
    #[serde(flatten)]
    pub protocol: &'a Protocol,
    /// Empty without a baseline.
    #[serde(rename = "gate", skip_serializing_if = "<[_]>::is_empty")]
    pub checks: &'a [Check],
}

/// A metric's name, its digits, and its value and interval.
type Row = (&'static str, usize, fn(&Figures) -> (Option<f64>, Option<[f64; 2]>));

const ROWS: [Row; 8] = [
    ("FID", 3, |figures| (Some(figures.fid), figures.fid_interval)),
    ("KID", 5, |figures| (figures.kid, figures.kid_interval)),
    ("Inception Score", 3, |figures| (figures.inception_score, None)),
    ("precision", 3, |figures| (figures.precision, None)),
    ("recall", 3, |figures| (figures.recall, None)),
    ("density", 3, |figures| (figures.density, None)),
    ("coverage", 3, |figures| (figures.coverage, None)),
    ("LPIPS diversity", 3, |figures| (figures.lpips, None)),
];

impl ScoreReport<'_> {
    pub fn json(&self) -> Result<String> {
        serde_json::to_string(&Stamped::new(FORMAT, VERSION, self))
            .map_err(|cause| Error::Environment(cause.to_string()))
    }

    pub fn text(&self) -> String {
        let line = |cells: Vec<String>| {
            format!("{:17}{}", cells[0], cells[1..].iter().map(|cell| format!("{cell:32}")).join(""))
                .trim_end()
                .to_owned()
        };
        let table = self.table().into_iter().skip(usize::from(self.results.before.is_none())).map(line);
        [self.heading()].into_iter().chain(table).chain(self.checks.iter().map(verdict)).join("\n")
    }

    pub fn markdown(&self) -> String {
        let mut lines = self.table().into_iter().map(|cells| format!("| {} |", cells.join(" | "))).collect_vec();
        lines.insert(1, "|---".repeat(self.results.stages().len() + 1) + "|");
        let heading = escape_markdown(&self.heading());
        let verdicts = self.checks.iter().map(|check| format!("\n- {}", verdict(check))).join("");
        format!("### refine eval\n\n{heading}\n\n{}\n{verdicts}\n", lines.join("\n"))
    }

    /// A test case for each check or, without a baseline, a passing one for each stage.
    pub fn junit(&self) -> Result<String> {
        let case = |(index, (stage, _)): (usize, (&'static str, _))| {
            (stage, self.checks.get(index).filter(|check| !check.passed).map(verdict))
        };
        let cases = self.results.stages().into_iter().enumerate().map(case).collect_vec();
        let failures = self.checks.iter().filter(|check| !check.passed).count();
        render_junit(
            context! { cases => Serde(cases), failures, network => self.field("network"), text => self.text() },
        )
    }

    /// For an evaluation that could not be done, so that an earlier verdict does not stand in for it.
    pub fn junit_of_error(error: &Error) -> Result<String> {
        render_junit(context! { error => printable(&error.to_string()) })
    }

    pub fn markdown_of_error(error: &Error) -> String {
        format!("### refine eval\n\nNo result: {}\n", escape_markdown(&printable(&error.to_string())))
    }

    fn heading(&self) -> String {
        let [network, resize, count, real] = ["network", "resize", "count", "real_count"].map(|key| self.field(key));
        format!("network {network}, resize {resize}, samples {count}, real samples {real}")
    }

    fn field(&self, key: &str) -> String {
        match self.protocol.get(key) {
            Some(Value::String(text)) => printable(text),
            None | Some(Value::Null) => "unknown".into(),
            Some(other) => other.to_string(),
        }
    }

    /// A header, then a row for each metric that could be computed.
    fn table(&self) -> Vec<Vec<String>> {
        let stages = self.results.stages();
        let row = |(name, usual, read): Row| {
            let digits = decimals(read(&self.results.figures).0.unwrap_or_default(), usual);
            let cell = |figures| match read(figures) {
                (Some(value), Some([low, high])) => {
                    Some(format!("{value:.digits$} ({low:.digits$} to {high:.digits$})"))
                }
                (value, _) => value.map(|value| format!("{value:.digits$}")),
            };
            [Some(name.into())]
                .into_iter()
                .chain(stages.iter().map(|(_, figures)| cell(figures)))
                .collect::<Option<Vec<_>>>()
        };
        let header = [""].into_iter().chain(stages.iter().map(|(stage, _)| *stage)).map(String::from).collect();
        [header].into_iter().chain(ROWS.into_iter().filter_map(row)).collect()
    }
}

fn render_junit(values: minijinja::Value) -> Result<String> {
    // The name's ending turns on escaping.
    let xml = Environment::new().render_named_str("junit.xml", include_str!("junit.xml"), values);
    xml.map_err(|cause| Error::Environment(cause.to_string()))
}

fn printable(text: &str) -> String {
    // XML forbids the last two even when they are escaped.
    text.replace(|c: char| c.is_control() || matches!(c, '\u{fffe}' | '\u{ffff}'), " ")
}

fn escape_markdown(text: &str) -> String {
    text.chars().map(|c| if "\\`*_[]<>|&~#!@$".contains(c) { format!("\\{c}") } else { c.into() }).collect()
}

/// At least `usual` decimals, and enough for three digits of a small value.
fn decimals(value: f64, usual: usize) -> usize {
    if value == 0.0 { usual } else { ((2.0 - value.abs().log10().floor()) as usize).clamp(usual, 9) }
}

fn verdict(&Check { stage, baseline, fid, tolerance, passed }: &Check) -> String {
    let digits = decimals(baseline, 3);
    let word = if passed { "passed" } else { "FAILED" };
    format!(
        "gate {word} ({stage}): FID {fid:.digits$} against {baseline:.digits$}, a change of {:+.digits$} where {tolerance:+.digits$} is allowed",
        fid - baseline
    )
}
