//! Choices from a TOML file, as people type one.

use std::path::Path;

use super::Choices;
use crate::{
    Result,
    error::{FileContext, ensure},
    limit::read_text,
};

const MAX_FILE_BYTES: u64 = 1 << 20;

impl Choices {
    /// Reads a TOML file whose keys are the flags' names.
    pub fn load(path: &Path) -> Result<Self> {
        let table: toml::Table = toml::from_str(&read_text(path, MAX_FILE_BYTES)?).reading(path)?;
        let mut plain = toml::Table::new();
        for (key, value) in table {
            let name = key.to_lowercase().replace('_', "-");
            // Patterns are lists and keep their case, as the names of tensors do.
            let value = match (value.as_str(), name.as_str()) {
                (Some(patterns), "only" | "freeze") => patterns.split(',').map(str::trim).collect::<Vec<_>>().into(),
                (Some(word), _) => word.to_lowercase().into(),
                _ => value,
            };
            ensure!(plain.insert(name.clone(), value).is_none(), "{} sets `{name}` twice", path.display());
        }
        plain.try_into().map_err(|cause: toml::de::Error| cause.to_string().trim().replace('\n', " ")).reading(path)
    }
}
