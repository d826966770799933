//! Image files in a folder or a zip.

use std::{
    collections::{BTreeSet, HashMap},
    fs::File,
    io::{self, BufReader},
    path::{Component, Path, PathBuf},
    sync::{Mutex, PoisonError},
};

use rayon::prelude::*;
use walkdir::WalkDir;
use zip::ZipArchive;

use super::{Picture, SampleSet, archive};
use crate::{
    Result,
    error::FileContext,
    limit::{read_all, read_file},
};

const IMAGE_EXTENSIONS: &[&str] =
    &["png", "jpg", "jpeg", "jpe", "jfif", "webp", "bmp", "gif", "tif", "tiff", "ppm", "pgm", "pbm", "pnm"];
const MAX_FILE_BYTES: u64 = 512 << 20;
const LABELS: &str = "dataset.json";

pub(super) struct FileSet {
    root: PathBuf,
    /// Relative to the root and sorted, so that a folder and its zip give the same set.
    names: Vec<PathBuf>,
    archive: Option<Mutex<ZipArchive<BufReader<File>>>>,
}

impl FileSet {
    pub fn folder(root: &Path) -> Result<Self> {
        let relative = |path: &Path| path.strip_prefix(root).unwrap_or(path).to_owned();
        let mut names = Vec::new();
        let walk = WalkDir::new(root).follow_links(true).into_iter();
        for entry in walk.filter_entry(|entry| !is_hidden(&relative(entry.path()))) {
            match entry {
                Ok(entry) => names.extend(entry.file_type().is_file().then(|| relative(entry.path()))),
                // A link back to a parent, or a dead link to something other than an image, hides no sample.
                Err(cause) if cause.loop_ancestor().is_some() => {}
                Err(cause) if cause.path().is_some_and(|path| !path.exists() && !is_image(path)) => {}
                Err(cause) => return Err(cause).reading(root),
            }
        }
        Ok(Self::new(root, names, None))
    }

    pub fn zip(root: &Path) -> Result<Self> {
        let archive = archive::open(BufReader::new(File::open(root).reading(root)?), "zip").reading(root)?;
        let files = archive.file_names().flatten().filter(|name| !name.ends_with('/'));
        let names = files.map(|name| PathBuf::from(&*name)).collect();
        Ok(Self::new(root, names, Some(Mutex::new(archive))))
    }

    fn new(root: &Path, mut names: Vec<PathBuf>, archive: Option<Mutex<ZipArchive<BufReader<File>>>>) -> Self {
        names.retain(|name| is_image(name) && !is_hidden(name));
        names.sort_unstable();
        Self { root: root.into(), names, archive }
    }

    pub fn count(&self) -> usize {
        self.names.len()
    }

    pub fn picture(&self, index: usize) -> Result<Picture> {
        let (name, shown) = (&self.names[index], self.root.join(&self.names[index]));
        let picture = Picture::decode(&self.read(name).reading(&shown)?);
        let explained = |cause| match cause {
            image::ImageError::Limits(_) => format!("the image is over the limit of {}. Scale it down", Picture::LIMIT),
            _ => format!("the image is damaged or of an unusual kind ({cause}). Convert or remove it"),
        };
        picture.map_err(explained).reading(&shown)
    }

    pub fn digests(&self, chosen: &[usize]) -> Result<Vec<[u8; 32]>> {
        let one = |name: &PathBuf| Ok(*blake3::hash(&self.read(name).reading(&self.root.join(name))?).as_bytes());
        chosen.par_iter().map(|&index| one(&self.names[index])).collect()
    }

    /// With a folder for each class, its number is the folder's name or else, as in torchvision, its place among them.
    fn folder_labels(&self) -> Option<Vec<i64>> {
        let folder = |name: &PathBuf| Some(name.parent()?.file_name()?.to_string_lossy().into_owned());
        let folders: Vec<String> = self.names.iter().map(folder).collect::<Option<_>>()?;
        let classes = Vec::from_iter(BTreeSet::from_iter(&folders));
        // StyleGAN's tool splits any set into folders of a thousand, named like this.
        if classes.len() < 2 || classes[0] == "00000" {
            return None;
        }
        let numbers: Option<Vec<i64>> = folders.iter().map(|folder| folder.parse().ok()).collect();
        numbers.or_else(|| folders.iter().map(|folder| Some(classes.binary_search(&folder).ok()? as i64)).collect())
    }

    pub fn labels(&self) -> Result<Option<Vec<i64>>> {
        #[derive(serde::Deserialize)]
        struct Listing {
            labels: Option<Vec<(PathBuf, i64)>>,
        }
        let shown = self.root.join(LABELS);
        let text = match self.read(Path::new(LABELS)) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(self.folder_labels()),
            other => other.reading(&shown)?,
        };
        let listing: Listing = serde_json::from_str(&encoding_rs::UTF_8.decode(&text).0).reading(&shown)?;
        let Some(labels) = listing.labels.map(HashMap::<_, _>::from_iter) else { return Ok(None) };
        let label =
            |name: &PathBuf| labels.get(name).copied().ok_or_else(|| format!("it has no label for {}", name.display()));
        self.names.iter().map(label).collect::<Result<_, _>>().map(Some).reading(&shown)
    }

    fn read(&self, name: &Path) -> io::Result<Vec<u8>> {
        let Some(archive) = &self.archive else { return read_file(&self.root.join(name), MAX_FILE_BYTES) };
        let mut archive = archive.lock().unwrap_or_else(PoisonError::into_inner);
        let entry = archive.by_name(&name.to_string_lossy())?;
        // An entry may hold more than it declares. One byte more brings the reader to its end and its CRC.
        let size = entry.size();
        read_all(size, io::Read::take(entry, size.saturating_add(1)), MAX_FILE_BYTES)
    }
}

fn is_image(name: &Path) -> bool {
    IMAGE_EXTENSIONS.contains(&SampleSet::extension(name).as_str())
}

/// Covers macOS's `._` files and `__MACOSX`, and the copies that Jupyter keeps in `.ipynb_checkpoints`.
fn is_hidden(name: &Path) -> bool {
    name.components().any(|part| match part {
        Component::Normal(part) => part.as_encoded_bytes().starts_with(b".") || part == "__MACOSX",
        _ => false,
    })
}
