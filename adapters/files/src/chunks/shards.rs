//! The files behind a path: one, those in a folder, or a copy of what came down a pipe.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tempfile::{NamedTempFile, TempPath};

use crate::{FileError, Problem};

/// A regular file, which can be read more than once.
#[derive(Clone)]
pub(super) struct Shard {
    /// The name by which the user knows it.
    pub name: PathBuf,
    copy: Option<Arc<TempPath>>,
}

impl Shard {
    /// The file `name`, or what was unpacked from it.
    pub fn new(name: &Path, copy: Option<TempPath>) -> Self {
        Self { name: name.into(), copy: copy.map(Arc::new) }
    }

    /// The shards at `path`, in order of name. `-` is standard input.
    pub fn all_at(path: &Path) -> Result<Vec<Self>, FileError> {
        let find = || match path.metadata() {
            _ if path == "-" => Self::copy_of(Path::new("standard input"), io::stdin()),
            Ok(found) if found.is_dir() => Self::in_folder(path),
            Ok(found) if is_pipe(&found) => Self::copy_of(path, File::open(path)?),
            _ => Ok(vec![Self::new(path, None)]),
        };
        let shards = find().map_err(|problem| problem.in_file(path))?;
        match shards.iter().find(|shard| shard.path().is_dir()) {
            Some(folder) => Err(Problem::NestedFolder.in_file(&folder.name)),
            None => Ok(shards),
        }
    }

    fn copy_of(name: &Path, mut pipe: impl Read) -> Result<Vec<Self>, Problem> {
        let mut copy = NamedTempFile::new()?;
        io::copy(&mut pipe, &mut copy)?;
        Ok(vec![Self::new(name, Some(copy.into_temp_path()))])
    }

    /// Spark and Hadoop start the names of their markers and checksums with `_` or `.`.
    fn in_folder(folder: &Path) -> Result<Vec<Self>, Problem> {
        if folder.join("_temporary").exists() && !folder.join("_SUCCESS").exists() {
            return Err(Problem::Unfinished);
        }
        let mut entries = fs::read_dir(folder)?.collect::<io::Result<Vec<_>>>()?;
        entries.retain(|entry| !entry.file_name().to_string_lossy().starts_with(['_', '.']));
        entries.sort_by_cached_key(|entry| in_number_order(&entry.file_name().to_string_lossy()));
        Ok(entries.iter().map(|entry| Self::new(&entry.path(), None)).collect())
    }

    pub fn path(&self) -> &Path {
        self.copy.as_deref().map_or(&self.name, |copy| copy)
    }

    /// `error`, which is about this shard, under the shard's name.
    pub fn named(&self, error: FileError) -> FileError {
        FileError { path: self.name.clone(), ..error }
    }
}

/// What to sort `name` by, so that `part-10` comes after `part-9`, and gets its own vectors.
fn in_number_order(name: &str) -> Vec<(usize, Vec<u8>)> {
    let runs = name.as_bytes().chunk_by(|one, next| one.is_ascii_digit() == next.is_ascii_digit());
    let key = |run: &[u8]| {
        let digits = run.iter().skip_while(|&&byte| byte == b'0').copied().collect::<Vec<_>>();
        if run[0].is_ascii_digit() { (digits.len(), digits) } else { (usize::MAX, run.into()) }
    };
    runs.map(key).collect()
}

/// A device could be endless, so only a pipe is copied.
fn is_pipe(found: &fs::Metadata) -> bool {
    #[cfg(unix)]
    return std::os::unix::fs::FileTypeExt::is_fifo(&found.file_type());
    #[cfg(not(unix))]
    return !found.is_file();
}
