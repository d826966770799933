//! Writes files so that a final name never holds half a file, and nothing is replaced unasked.

use std::{
    fs::{self, File},
    io::{self, BufWriter, Write},
    path::{Path, PathBuf},
};

use tempfile::NamedTempFile;

use crate::{
    Error, Result,
    error::{FileContext, ensure, invalid},
};

/// The two ends of the name of a file that is not whole yet.
const PARTIAL: [&str; 2] = [".refine-", ".partial"];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Overwrite {
    #[default]
    Refuse,
    Replace,
}

/// Fails now if [`write_atomically`] would refuse this path after a long run.
pub fn check_writable(path: &Path, overwrite: Overwrite) -> Result<()> {
    match path.symlink_metadata() {
        Ok(found) if found.is_dir() => Err(invalid!("{} is a folder, where a file is to go", path.display())),
        Ok(_) if overwrite == Overwrite::Refuse => Err(already_exists(path)),
        Ok(_) => Ok(()),
        Err(_) => {
            let nearest = path.ancestors().skip(1).find(|folder| folder.exists()).unwrap_or(Path::new("."));
            ensure!(
                nearest.is_dir(),
                "{} is a file, where a folder is needed; choose another --out",
                nearest.display()
            );
            Ok(())
        }
    }
}

/// Whether two paths lead to one file or folder that exists.
pub fn is_same_file(a: &Path, b: &Path) -> bool {
    a.canonicalize().is_ok_and(|a| b.canonicalize().is_ok_and(|b| a == b))
}

/// Fails if a run that writes these `files` into a folder would replace an input, or add to it.
pub fn check_apart(folder: &Path, files: &[PathBuf], input: &Path) -> Result<()> {
    let absolute = std::path::absolute(folder).writing(folder)?;
    let is_inside =
        absolute.ancestors().take_while(|folder| !folder.ends_with("..")).any(|folder| is_same_file(folder, input));
    ensure!(
        !is_inside && !files.iter().any(|file| is_same_file(file, input)),
        "the results would go into or replace the input {}; choose another --out",
        input.display()
    );
    Ok(())
}

/// Fills a temporary file beside `path`, then renames it. Missing folders are made.
pub fn write_atomically(
    path: &Path,
    overwrite: Overwrite,
    fill: impl FnOnce(&mut BufWriter<&File>) -> io::Result<()>,
) -> Result<()> {
    Staged::new(path, fill)?.commit(overwrite)
}

/// A file that is whole, under a temporary name. Dropping it removes it.
pub struct Staged<'a> {
    partial: NamedTempFile,
    path: &'a Path,
}

impl<'a> Staged<'a> {
    pub fn new(path: &'a Path, fill: impl FnOnce(&mut BufWriter<&File>) -> io::Result<()>) -> Result<Self> {
        let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
        // Made by hand so that it gets ordinary permissions, not a temporary file's private ones.
        let create = || {
            tempfile::Builder::new()
                .prefix(PARTIAL[0])
                .suffix(PARTIAL[1])
                .make_in(folder, |name| File::create_new(name))
        };
        let partial = create().or_else(|_| fs::create_dir_all(folder).and_then(|()| create())).writing(path)?;
        let mut writer = BufWriter::new(partial.as_file());
        fill(&mut writer).and_then(|()| writer.flush()).writing(path)?;
        drop(writer);
        Ok(Self { partial, path })
    }

    pub fn commit(self, overwrite: Overwrite) -> Result<()> {
        let Self { partial, path } = self;
        let renamed = match overwrite {
            Overwrite::Replace => partial.persist(path),
            Overwrite::Refuse => partial.persist_noclobber(path),
        };
        match renamed {
            Err(failure) if failure.error.kind() == io::ErrorKind::AlreadyExists => Err(already_exists(path)),
            other => other.map(drop).map_err(|failure| failure.error).writing(path),
        }
    }
}

/// Removes what killed runs left half written. No run may be writing to the folder.
pub fn clear_partials(folder: &Path) -> Result<()> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let is_partial = |name: &str| name.starts_with(PARTIAL[0]) && name.ends_with(PARTIAL[1]);
    let mut partials = entries.filter(|entry| is_partial(&entry.file_name().to_string_lossy()));
    partials.try_for_each(|entry| remove_if_there(&entry.path()))
}

pub(crate) fn remove_if_there(path: &Path) -> Result<()> {
    match fs::remove_file(path) {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(()),
        removed => removed.writing(path),
    }
}

fn already_exists(path: &Path) -> Error {
    invalid!("{} already exists. Choose another --out, or pass --overwrite to replace it", path.display())
}
