//! Small private files, read whole and written whole.

use std::fs::File;
use std::path::{Path, PathBuf};

use pinproof_core::encoding::decode_text;
use pinproof_io::fs::{self, Permissions};
use serde::de::DeserializeOwned;

use crate::Error;

/// For a configuration, a manifest or a file of policies.
const MAX_TEXT_BYTES: usize = 1 << 20;

/// `None` if there is no such file.
pub(crate) fn read(path: &Path, limit: usize) -> Result<Option<Vec<u8>>, Error> {
    match fs::read_if_present(path, limit).map_err(Error::at(path))? {
        Some(bytes) if bytes.len() > limit => {
            Err(Error::at(path)(format!("it is over the limit of {limit} bytes")))
        }
        file => Ok(file),
    }
}

/// A file that a person wrote, as any editor saves it.
pub(crate) fn read_text(path: &Path) -> Result<String, Error> {
    let bytes =
        read(path, MAX_TEXT_BYTES)?.ok_or("there is no such file").map_err(Error::at(path))?;
    Ok(decode_text(&bytes).map_err(Error::at(path))?.replace("\r\n", "\n").replace('\r', "\n"))
}

/// The error is one line, which says where.
pub(crate) fn parse_toml<T: DeserializeOwned>(text: &str) -> Result<T, Error> {
    parse_toml_noting_unknown(text).map(|(parsed, _)| parsed)
}

/// As [`parse_toml`], with the dotted path of each key that `T` has no place for.
pub(crate) fn parse_toml_noting_unknown<T: DeserializeOwned>(
    text: &str,
) -> Result<(T, Vec<String>), Error> {
    let mut unknown = Vec::new();
    // A `?` stands for an optional table.
    let note = |path: serde_ignored::Path<'_>| unknown.push(path.to_string().replace(".?", ""));
    let parsed = toml::Deserializer::parse(text)
        .and_then(|document| serde_ignored::deserialize(document, note));
    parsed.map(|parsed| (parsed, unknown)).map_err(|error| {
        let line = line_at(text, error.span().map_or(0, |span| span.start));
        Error::new(format_args!("line {line}: {}", error.message()))
    })
}

pub(crate) fn line_at(text: &str, offset: usize) -> usize {
    text.bytes().take(offset).filter(|&byte| byte == b'\n').count() + 1
}

pub(crate) fn create_folder(path: &Path) -> Result<(), Error> {
    fs::create_private_folder(path).map_err(Error::at(path))
}

pub(crate) fn list(folder: &Path) -> Result<Vec<PathBuf>, Error> {
    let entries = folder.read_dir().and_then(|all| all.map(|entry| Ok(entry?.path())).collect());
    let mut paths: Vec<_> = entries.map_err(Error::at(folder))?;
    paths.sort();
    Ok(paths)
}

/// A reader sees the old file or the new one, and it outlasts a power cut.
pub(crate) fn replace(path: &Path, bytes: &[u8]) -> Result<(), Error> {
    fs::replace(path, bytes, Permissions::Private).map_err(Error::at(path))
}

/// Shuts other threads and processes out of `folder` until it is dropped.
pub(crate) fn lock(folder: &Path) -> Result<File, Error> {
    create_folder(folder)?;
    let path = folder.join("lock");
    fs::lock(&path).map_err(Error::at(&path))
}
