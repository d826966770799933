//! `report.html`. Its pictures are embedded, so that the folder holds no image but the samples.

use std::io;

use base64::{Engine, engine::general_purpose::STANDARD};
use minijinja::{Environment, context, value::Serde};

use super::Report;
use crate::data::{Picture, PictureShape};

const THUMBNAIL_SIDE: usize = 256;

/// One seed before and after.
pub struct Comparison {
    pub seed: u32,
    pub before: Picture,
    pub after: Picture,
}

impl Report {
    pub fn write_html(&self, comparisons: &[Comparison], mut to: impl io::Write) -> io::Result<()> {
        let encode = |c: &Comparison| Ok((c.seed, thumbnail(&c.before)?, thumbnail(&c.after)?));
        let comparisons: Vec<_> = comparisons.iter().map(encode).collect::<io::Result<_>>()?;
        let values = context! { report => Serde(self), comparisons => Serde(comparisons) };
        // The name's ending turns on HTML escaping.
        let page = Environment::new().render_named_str("report.html", include_str!("report.html"), values);
        to.write_all(page.map_err(io::Error::other)?.as_bytes())
    }
}

fn thumbnail(picture: &Picture) -> io::Result<String> {
    let PictureShape { height, width, channels } = picture.shape();
    let factor = height.max(width).div_ceil(THUMBNAIL_SIDE);
    let shape = PictureShape { height: height.div_ceil(factor), width: width.div_ceil(factor), channels };
    let mut png = Vec::new();
    picture.clone().fit(shape).write_png(&mut png)?;
    Ok(STANDARD.encode(png))
}
