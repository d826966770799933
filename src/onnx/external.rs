//! Tensors stored in files beside the model.

use std::{
    fs::File,
    io::{Read, Seek, SeekFrom},
    path::{Component, Path, PathBuf},
};

use super::{
    decode::byte_length,
    proto::{TensorProto, tensor_proto::DataLocation},
};
use crate::{
    Result,
    error::{FileContext, ensure, invalid},
};

/// Reads a tensor's external data, if it has any, into the tensor itself.
pub(super) fn internalise(tensor: &mut TensorProto, model: Option<&Path>) -> Result<()> {
    if tensor.data_location() != DataLocation::External {
        return Ok(());
    }
    let name = tensor.name();
    let entry = |key: &str| tensor.external_data.iter().find(|entry| entry.key() == key).map(|entry| entry.value());
    let number = |key: &str| {
        let parsed = entry(key).map(str::parse::<u64>).transpose();
        parsed.map_err(|_| invalid!("the external data of `{name}` has a malformed {key}"))
    };
    let model = model.ok_or_else(|| invalid!("`{name}` is stored in another file; load the model by its path"))?;
    let path = locate(entry("location").unwrap_or_default(), model)?;
    let length = byte_length(tensor).ok_or_else(|| invalid!("`{name}` declares an impossible shape"))?;
    let offset = number("offset")?.unwrap_or(0);
    ensure!(
        number("length")?.is_none_or(|declared| declared == length as u64),
        "the external data of `{name}` does not have the {length} bytes that its shape needs"
    );

    let mut file = File::open(&path).reading(&path)?;
    let available = file.metadata().reading(&path)?.len().saturating_sub(offset);
    ensure!(length as u64 <= available, "{} is truncated: it ends before `{name}` does. Copy it again", path.display());
    let mut bytes = vec![0; length];
    file.seek(SeekFrom::Start(offset)).and_then(|_| file.read_exact(&mut bytes)).reading(&path)?;

    tensor.raw_data = Some(bytes.into());
    tensor.data_location = None;
    tensor.external_data.clear();
    Ok(())
}

/// A model may read only inside its own folder, or the folder of the file it links to, as model hub caches need.
fn locate(location: &str, model: &Path) -> Result<PathBuf> {
    let outside = || invalid!("its external data `{location}` lies outside the model's folder; move it inside");
    if !Path::new(location).components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir)) {
        return Err(outside());
    }
    let beside = model.with_file_name(location);
    let path = beside.canonicalize().map_err(|cause| {
        invalid!("its weights are in {}, which cannot be opened ({cause}); keep both files together", beside.display())
    })?;
    let folder = model.with_file_name(".").canonicalize().reading(model)?;
    let linked = model.canonicalize().reading(model)?;
    let inside = path.starts_with(folder) || linked.parent().is_some_and(|folder| path.starts_with(folder));
    if inside && path.is_file() { Ok(path) } else { Err(outside()) }
}
