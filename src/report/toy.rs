//! The toy experiment as a table, and as a page with the paper's figures 2 and 3.

use std::io;

use itertools::Itertools;
use minijinja::{context, value::Serde};
use serde::Serialize;

use super::{charts::Scatter, page};
use crate::{
    data::Stamped,
    toy::{OURS, Outcome},
};

const FORMAT: &str = "refine-toy";
const VERSION: u32 = 1;

#[derive(Serialize)]
pub struct ToyReport {
    pub seed: u32,
    pub models: Vec<Outcome>,
}

impl ToyReport {
    pub fn text(&self) -> String {
        let line = |Outcome { name, coverage, seconds, .. }: &Outcome| {
            format!(
                "{name:18}{:5}{:7.1}%{:14.3}{seconds:11.1} s",
                coverage.modes,
                100.0 * coverage.good,
                coverage.weight_error
            )
        };
        format!("{:18}modes    good  weight error     training\n{}", "", self.models.iter().map(line).join("\n"))
    }

    pub fn write_json(&self, to: impl io::Write) -> io::Result<()> {
        Stamped::new(FORMAT, VERSION, self).write(to)
    }

    pub fn write_html(&self, to: impl io::Write) -> io::Result<()> {
        let samples =
            Scatter::new(&self.models.iter().map(|model| ("refined", model.samples.view())).collect_vec(), &[]);
        let ours = self.models.iter().find(|model| model.name == OURS);
        let latents = ours.and_then(|ours| Scatter::new(&[("refined", ours.latents.view())], &[]));
        page(
            include_str!("toy.html"),
            context! { report => Serde(self), samples => Serde(samples), latents => Serde(latents) },
            to,
        )
    }
}
