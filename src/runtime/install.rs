//! Fetches Microsoft's own wheel through pip and unpacks its libraries into the user's cache.

use std::{
    env::{self, consts},
    fs::{self, File},
    io::{self, Cursor},
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use zip::ZipArchive;

use crate::{Error, Result, digest::sha256, error::FileContext};

/// The release of ONNX Runtime that gets installed.
pub const PINNED_VERSION: &str = "1.30.0";

/// The two builds that Microsoft publishes. The GPU build runs on the CPU too.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Build {
    Cpu,
    Gpu,
}

/// Build, operating system, architecture, pip's platform tag, and the SHA-256 that PyPI lists for the cp312 wheel.
#[rustfmt::skip]
const WHEELS: &[(Build, &str, &str, &str, &str)] = &[
    (Build::Cpu, "linux", "x86_64", "manylinux_2_28_x86_64", "fa688e7891a6aa206636fe7372e27ee75fd17713289f6b4fc7b190e0a7de9328"),
    (Build::Cpu, "linux", "aarch64", "manylinux_2_28_aarch64", "6c32a000d5139a38ba9349030b0032e3331acb559d596b22738d9d2b343a2b83"),
    (Build::Cpu, "macos", "aarch64", "macosx_14_0_arm64", "001ed726c9bd5e2bc92faade7d37d889e9606a350b7d5529f0227df2e3bb57fd"),
    (Build::Cpu, "windows", "x86_64", "win_amd64", "f3501472571f1b1eee50e017851e7929f5ea37312d2d8c2494a19e8fc58b4a38"),
    (Build::Cpu, "windows", "aarch64", "win_arm64", "dc4c706f1935ebb62356e6a095b047859badd854482c40560888e95c328ed262"),
    (Build::Gpu, "linux", "x86_64", "manylinux_2_28_x86_64", "6acc0f4b3d5ac5f2984432faa59dd8fcce6775f8b43a7140afa0f322c7a703b1"),
    (Build::Gpu, "linux", "aarch64", "manylinux_2_34_aarch64", "12af352b24145b3480794fcf327d313a240550e772a07fb182390872c1a642fc"),
    (Build::Gpu, "windows", "x86_64", "win_amd64", "882da66f936e1f560b155118c5953dc45268cd92893abb8d31a940f4d1effb36"),
];

/// The file that says what was unpacked.
const SEAL: &str = "seal";

const OWN_COPY: &str = "set ORT_DYLIB_PATH to an ONNX Runtime library, version 1.24 or later";

/// `REFINE_CACHE_DIR`, or `refine` in the user's cache folder.
pub fn cache_dir() -> Result<PathBuf> {
    let chosen = env::var_os("REFINE_CACHE_DIR").filter(|path| !path.is_empty()).map(PathBuf::from);
    let folder = chosen.or_else(|| Some(dirs::cache_dir()?.join("refine")));
    let folder =
        folder.ok_or_else(|| Error::Environment("this user has no cache folder; set REFINE_CACHE_DIR".into()))?;
    std::path::absolute(&folder).writing(&folder)
}

/// Whether `REFINE_OFFLINE` forbids downloads that were not asked for.
pub fn offline() -> bool {
    env::var("REFINE_OFFLINE").is_ok_and(|value| !matches!(value.to_lowercase().as_str(), "" | "0" | "false" | "no"))
}

impl Build {
    fn package(self) -> &'static str {
        match self {
            Self::Cpu => "onnxruntime",
            Self::Gpu => "onnxruntime-gpu",
        }
    }

    /// Where this build's library is once installed.
    fn library(self) -> Result<PathBuf> {
        let name = match consts::OS {
            "windows" => "onnxruntime.dll".into(),
            "macos" => format!("libonnxruntime.{PINNED_VERSION}.dylib"),
            _ => format!("libonnxruntime.so.{PINNED_VERSION}"),
        };
        let folder = format!("{}-{PINNED_VERSION}-{}-{}", self.package(), consts::OS, consts::ARCH);
        Ok(cache_dir()?.join("runtime").join(folder).join(name))
    }

    /// This build's library, if it is whole in the cache. Loading a damaged one could crash.
    pub fn installed(self) -> Result<Option<PathBuf>> {
        let is_whole = |library: &PathBuf| {
            fs::read_to_string(library.with_file_name(SEAL))
                .is_ok_and(|sealed| seal(library).is_ok_and(|now| now == sealed))
        };
        Ok(Some(self.library()?).filter(is_whole))
    }

    /// This build's library, fetched first unless downloads are switched off.
    pub(super) fn require(self) -> Result<PathBuf> {
        if offline() && self.installed()?.is_none() {
            let build = format!("{self:?}").to_lowercase();
            return Err(Error::Environment(format!(
                "{} {PINNED_VERSION} is not whole in the cache and REFINE_OFFLINE is set. Run `refine runtime install {build}`, or {OWN_COPY}",
                self.package()
            )));
        }
        install(self)
    }
}

/// A digest of the core library, and the sizes of the providers, which are too large to read at each start.
fn seal(library: &Path) -> io::Result<String> {
    let mut sizes = Vec::new();
    for entry in fs::read_dir(library.with_file_name("."))? {
        let (name, size) = entry.and_then(|entry| Ok((entry.file_name(), entry.metadata()?.len())))?;
        sizes.extend(name.to_string_lossy().contains("onnxruntime").then_some(size));
    }
    sizes.sort_unstable();
    Ok(format!("{} {sizes:?}", blake3::Hasher::new().update_reader(File::open(library)?)?.finalize()))
}

/// Puts a build into the cache, unless it is there, and returns the path of its library.
pub fn install(build: Build) -> Result<PathBuf> {
    if let Some(library) = build.installed()? {
        return Ok(library);
    }
    let library = build.library()?;
    let folder = library.parent().expect("the library lies in a folder");
    let parent = folder.parent().expect("the folder lies in the cache");
    fs::create_dir_all(parent).writing(parent)?;
    // A second run waits here, then finds the work done.
    let lock_path = parent.join("install.lock");
    let lock = File::create(&lock_path).writing(&lock_path)?;
    lock.lock().writing(&lock_path)?;
    if build.installed()?.is_some() {
        return Ok(library);
    }

    let state = if folder.exists() { "damaged" } else { "not" };
    tracing::info!("ONNX Runtime is {state} in the cache: fetching {} {PINNED_VERSION} through pip", build.package());
    // A killed run may have left one.
    fs::remove_dir_all(parent.join("staging")).ok();
    let staging = tempfile::Builder::new().prefix("staging").rand_bytes(0).tempdir_in(parent).writing(parent)?;
    let wheel = download(build, staging.path())?;
    let unpacked = staging.path().join("unpacked");
    let sealed = || seal(&unpacked.join(library.file_name().unwrap_or_default()));
    unpack(&wheel, &unpacked).and_then(|()| fs::write(unpacked.join(SEAL), sealed()?)).writing(&unpacked)?;
    if folder.exists() {
        fs::remove_dir_all(folder).writing(folder)?;
    }
    fs::rename(&unpacked, folder).writing(folder)?;
    tracing::info!("installed it in {}", folder.display());
    Ok(library)
}

fn download(build: Build, into: &Path) -> Result<Vec<u8>> {
    let failed = |cause: String| {
        Error::Environment(format!(
            "cannot fetch {} {PINNED_VERSION}: {cause}. Fix that, or {OWN_COPY}",
            build.package()
        ))
    };
    let (.., platform, checksum) = WHEELS
        .iter()
        .find(|wheel| (wheel.0, wheel.1, wheel.2) == (build, consts::OS, consts::ARCH))
        .ok_or_else(|| failed(format!("there is no such wheel for {} on {}", consts::OS, consts::ARCH)))?;

    // The libraries do not depend on Python, so one wheel serves whichever Python runs pip.
    let pip = Command::new(if cfg!(windows) { "python" } else { "python3" })
        .args(["-m", "pip", "download", "--quiet", "--disable-pip-version-check", "--no-deps", "--only-binary=:all:"])
        .args(["--python-version", "3.12", "--platform", platform, "--dest", "."])
        .arg(format!("{}=={PINNED_VERSION}", build.package()))
        .current_dir(into)
        .stdin(Stdio::null())
        .output()
        .map_err(|cause| failed(format!("Python with pip is needed, and did not start ({cause})")))?;
    if !pip.status.success() {
        let log = String::from_utf8_lossy(&pip.stderr);
        return Err(failed(format!("pip says \"{}\"", log.trim().lines().last().unwrap_or_default())));
    }

    let name = format!("{}-{PINNED_VERSION}-cp312-cp312-{platform}.whl", build.package().replace('-', "_"));
    let wheel = fs::read(into.join(&name)).map_err(|cause| failed(format!("pip did not deliver {name} ({cause})")))?;
    let actual = sha256(&wheel);
    if actual != *checksum {
        return Err(failed(format!("the package index sent a wheel with the checksum {actual}, not {checksum}")));
    }
    Ok(wheel)
}

/// Extracts the core library, its providers and their licence.
fn unpack(wheel: &[u8], into: &Path) -> io::Result<()> {
    fs::create_dir(into)?;
    let mut archive = ZipArchive::new(Cursor::new(wheel))?;
    for index in 0..archive.len() {
        let mut entry = archive.by_index(index)?;
        let path = entry.enclosed_name().unwrap_or_default();
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        if name.starts_with("libonnxruntime") || name.ends_with(".dll") || name == "LICENSE" {
            let mut file = File::create(into.join(&*name))?;
            io::copy(&mut entry, &mut file)?;
            file.sync_all()?;
        }
    }
    Ok(())
}
