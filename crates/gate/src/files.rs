//! Small private files, read whole and written whole.

use std::fs::{DirBuilder, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use pinproof_core::encoding::decode_text;
use serde::de::DeserializeOwned;
use tempfile::NamedTempFile;

use crate::Error;

/// For a configuration, a manifest or a file of policies.
const MAX_TEXT_BYTES: usize = 1 << 20;

/// `None` if there is no such file.
pub(crate) fn read(path: &Path, limit: usize) -> Result<Option<Vec<u8>>, Error> {
    let mut bytes = Vec::new();
    match File::open(path).and_then(|file| file.take(limit as u64 + 1).read_to_end(&mut bytes)) {
        Ok(length) if length > limit => {
            Err(Error::at(path)(format!("it is over the limit of {limit} bytes")))
        }
        Ok(_) => Ok(Some(bytes)),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(Error::at(path)(error)),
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
    toml::from_str(text).map_err(|error| {
        let line = line_at(text, error.span().map_or(0, |span| span.start));
        Error::new(format_args!("line {line}: {}", error.message()))
    })
}

pub(crate) fn line_at(text: &str, offset: usize) -> usize {
    text.bytes().take(offset).filter(|&byte| byte == b'\n').count() + 1
}

pub(crate) fn create_folder(path: &Path) -> Result<(), Error> {
    let mut folder = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut folder, 0o700);
    folder.recursive(true).create(path).map_err(Error::at(path))
}

pub(crate) fn list(folder: &Path) -> Result<Vec<PathBuf>, Error> {
    let entries = folder.read_dir().and_then(|all| all.map(|entry| Ok(entry?.path())).collect());
    let mut paths: Vec<_> = entries.map_err(Error::at(folder))?;
    paths.sort();
    Ok(paths)
}

/// A reader sees the old file or the new one, and it outlasts a power cut.
pub(crate) fn replace(path: &Path, bytes: &[u8]) -> Result<(), Error> {
    let folder = path.parent().unwrap_or(path);
    let write = || -> io::Result<()> {
        let mut draft = NamedTempFile::new_in(folder)?;
        draft.write_all(bytes)?;
        draft.as_file().sync_all()?;
        draft.persist(path)?;
        if cfg!(unix) { File::open(folder)?.sync_all() } else { Ok(()) }
    };
    write().map_err(Error::at(path))
}

/// Shuts other threads and processes out of `folder` until it is dropped.
pub(crate) fn lock(folder: &Path) -> Result<File, Error> {
    create_folder(folder)?;
    let path = folder.join("lock");
    let file = File::options().write(true).create(true).truncate(false).open(&path);
    file.and_then(|file| file.lock().map(|()| file)).map_err(Error::at(&path))
}

/// `path` with the user's home folder in place of a leading `~`.
pub(crate) fn expand(path: &Path) -> PathBuf {
    match (path.strip_prefix("~"), std::env::home_dir()) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => path.into(),
    }
}

pub(crate) fn random<const N: usize>() -> Result<[u8; N], Error> {
    let mut bytes = [0; N];
    let failed = |error| Error::new(format_args!("the system gave no randomness: {error}"));
    getrandom::fill(&mut bytes).map_err(failed).map(|()| bytes)
}
