//! The name and version that each of our stored formats begins with.

use std::{io, path::Path};

use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{
    Result,
    error::{FileContext, unsupported},
};

/// A JSON object with `format` and `version` before its own fields.
#[derive(Deserialize, Serialize)]
pub struct Stamped<T> {
    format: String,
    version: u64,
    #[serde(flatten)]
    content: T,
}

/// Refuses what a later release has stored.
pub(crate) fn check_version(format: &str, found: u64, newest: u32) -> Result<()> {
    if found > newest.into() {
        return Err(unsupported!(
            "it is version {found} of {format}, and this release reads up to {newest}. Upgrade refine"
        ));
    }
    Ok(())
}

impl<T> Stamped<T> {
    pub fn new(format: &str, version: u32, content: T) -> Self {
        Self { format: format.into(), version: version.into(), content }
    }
}

impl<T: Serialize> Stamped<T> {
    /// As a whole file, for people to read too.
    pub fn write(&self, mut to: impl io::Write) -> io::Result<()> {
        serde_json::to_writer_pretty(&mut to, self)?;
        writeln!(to)
    }
}

impl<T: DeserializeOwned> Stamped<T> {
    /// The content, if the text is of that format. A newer version than `version` is an error. `path` is for messages.
    pub fn parse(text: &str, format: &str, version: u32, path: &Path) -> Result<Option<T>> {
        let stamped = serde_json::from_str::<Stamped<serde_json::Value>>(text).ok();
        let Some(stamped) = stamped.filter(|stamped| stamped.format == format) else { return Ok(None) };
        check_version(format, stamped.version, version).map_err(|error| error.about(path.display()))?;
        serde_json::from_value(stamped.content).map(Some).reading(path)
    }
}
