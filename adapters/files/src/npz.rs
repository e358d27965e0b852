//! NumPy's `.npz` format: a zip archive of `.npy` files.

use std::io::{self, Read};
use std::path::Path;

use tempfile::{NamedTempFile, TempPath};
use zip::ZipArchive;

use crate::Problem;
use crate::chunks::open_regular;

pub(crate) const MAGIC: &[u8] = b"PK\x03\x04";
/// What a matrix may be called in an archive of several arrays.
const NAMES: [&str; 4] = ["vectors", "vector", "embeddings", "embedding"];

/// The matrix of the archive at `path` as a `.npy` file, or `None` if that is no archive.
pub(crate) fn unpack(path: &Path) -> Result<Option<TempPath>, Problem> {
    let (mut file, mut start) = (open_regular(path)?, Vec::new());
    file.by_ref().take(MAGIC.len() as u64).read_to_end(&mut start)?;
    if start != MAGIC {
        return Ok(None);
    }
    let unreadable = |error: zip::result::ZipError| Problem::Npz(error.to_string());
    let mut archive = ZipArchive::new(file).map_err(unreadable)?;
    let all = Vec::from_iter(archive.file_names().filter_map(|name| name.strip_suffix(".npy")));
    let named = Vec::from_iter(all.iter().copied().filter(|name| NAMES.contains(name)));
    let (([name], _) | (_, [name])) = (&all[..], &named[..]) else {
        let all = all[..all.len().min(20)].join(", ");
        return Err(Problem::Npz(format!(
            "it must hold one array, or one that is called vectors or embeddings, and it holds: {all}"
        )));
    };
    let (name, mut unpacked) = (format!("{name}.npy"), NamedTempFile::new()?);
    let array = archive.by_name(&name).map_err(unreadable)?;
    let declared = array.size();
    io::copy(&mut array.take(declared.saturating_add(1)), &mut unpacked)?;
    Ok(Some(unpacked.into_temp_path()))
}
