//! The ONNX Runtime of the Python environment that this program's wheel was installed into.

use std::{
    env,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

/// From the folder above the program: a virtual or conda environment, `--user`, Debian's, and the two of Windows.
const PACKAGE_FOLDERS: [&str; 4] =
    ["lib*/python*/site-packages", "lib/python*/dist-packages", "Lib/site-packages", "site-packages"];
const FIND_PACKAGE: &str =
    "import importlib.util as u; print(u.find_spec('onnxruntime').submodule_search_locations[0])";

fn find(folder: &Path, pattern: &str) -> Option<PathBuf> {
    glob::glob(&format!("{}/{pattern}", glob::Pattern::escape(folder.to_str()?))).ok()?.flatten().last()
}

/// `None` if pip did not install this program, or installed no runtime with it.
pub(super) fn library() -> Option<PathBuf> {
    let program = env::current_exe().and_then(|program| program.canonicalize()).ok()?;
    let root = program.parent()?.parent()?;
    let own = PACKAGE_FOLDERS.iter().find_map(|folder| find(root, &format!("{folder}/gan_refine-*.dist-info")))?;
    let inside =
        |package: &Path| ["capi/libonnxruntime.*", "capi/onnxruntime.dll"].iter().find_map(|name| find(package, name));
    inside(&own.with_file_name("onnxruntime")).or_else(|| {
        // An environment can also see packages that lie elsewhere, which only its Python knows.
        let python = program.with_file_name(format!("python{}", env::consts::EXE_SUFFIX));
        let answer = Command::new(python).args(["-c", FIND_PACKAGE]).current_dir(&own).stdin(Stdio::null()).output();
        let package = String::from_utf8(answer.ok().filter(|answer| answer.status.success())?.stdout).ok()?;
        inside(Path::new(package.trim_end()))
    })
}
