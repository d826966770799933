//! The options of a command that writes one file.

use std::path::{Path, PathBuf};

use clap::Args;

use crate::{
    Result,
    data::{Overwrite, check_writable, is_same_file},
    error::ensure,
};

#[derive(Args)]
#[command(next_help_heading = "Output")]
pub struct OutFile {
    /// The file to write
    #[arg(long, value_name = "FILE")]
    pub out: PathBuf,
    /// Replace it if it exists
    #[arg(long)]
    overwrite: bool,
}

impl OutFile {
    /// Fails before the work if the file may not be written. An input never may.
    pub fn check<'a>(&self, inputs: impl IntoIterator<Item = &'a PathBuf>) -> Result<Overwrite> {
        self.check_path(&self.out, inputs)
    }

    /// The same for a file that goes beside it.
    pub fn check_path<'a>(&self, path: &Path, inputs: impl IntoIterator<Item = &'a PathBuf>) -> Result<Overwrite> {
        let is_input = inputs.into_iter().any(|input| is_same_file(input, path));
        ensure!(!is_input, "{} is one of the inputs; choose another --out", path.display());
        check_writable(path, overwrite(self.overwrite)).map(|()| overwrite(self.overwrite))
    }
}

pub fn overwrite(asked: bool) -> Overwrite {
    if asked { Overwrite::Replace } else { Overwrite::Refuse }
}
