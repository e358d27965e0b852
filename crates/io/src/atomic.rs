//! The one way in which a file is replaced.

use std::fs::File;
use std::io::{self, BufWriter, ErrorKind, Write};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

/// Who may read a new file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Permissions {
    /// Its owner.
    Private,
    /// Anyone, whatever the umask, so that a web server can publish it.
    Public,
    /// Whoever could read the file that it replaces, or else as for any new file.
    Inherited,
}

/// A file that appears at its path only once it is complete and on the disk. Dropping it leaves nothing.
pub struct AtomicFile {
    temporary: BufWriter<NamedTempFile>,
    target: PathBuf,
}

impl AtomicFile {
    /// Starts the file for `path`. If that is a link, the file that it leads to is replaced.
    pub fn create(path: &Path, permissions: Permissions) -> io::Result<Self> {
        let target = path.canonicalize().or_else(|_| std::path::absolute(path))?;
        let old = target.metadata().ok().filter(|_| permissions == Permissions::Inherited);
        let mut options = File::options();
        // Private from the start, since whoever opens it meanwhile could read on after a change of mode.
        #[cfg(unix)]
        if permissions == Permissions::Private || old.is_some() {
            std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
        }
        let create = |name: &Path| options.write(true).create_new(true).open(name);
        let temporary = tempfile::Builder::new().make_in(folder_of(&target), create)?;
        #[cfg(unix)]
        if permissions == Permissions::Public {
            let readable = std::os::unix::fs::PermissionsExt::from_mode(0o644);
            temporary.as_file().set_permissions(readable)?;
        }
        old.map_or(Ok(()), |old| temporary.as_file().set_permissions(old.permissions()))?;
        // With no buffer, a secret leaves no copy in memory.
        let capacity = if permissions == Permissions::Private { 0 } else { 64 << 10 };
        Ok(Self { temporary: BufWriter::with_capacity(capacity, temporary), target })
    }

    /// Gets all of it onto the disk now, so that little can fail in a commit.
    pub fn sync(&mut self) -> io::Result<()> {
        self.temporary.flush()?;
        self.temporary.get_ref().as_file().sync_all()
    }

    /// Takes the place of any file at the path.
    pub fn commit(mut self) -> io::Result<()> {
        self.sync()?;
        self.temporary.into_parts().0.persist(&self.target)?;
        sync_folder_of(&self.target)
    }

    /// As [`Self::commit`], at another path in the same folder.
    pub fn commit_as(self, path: &Path) -> io::Result<()> {
        Self { target: path.into(), ..self }.commit()
    }

    /// Fails if there is a file at the path.
    pub fn commit_new(mut self) -> io::Result<()> {
        self.sync()?;
        self.temporary.into_parts().0.persist_noclobber(&self.target)?;
        sync_folder_of(&self.target)
    }
}

impl Write for AtomicFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.temporary.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.temporary.flush()
    }
}

/// Makes a file's new name outlast a power cut.
pub fn sync_folder_of(path: &Path) -> io::Result<()> {
    match File::open(folder_of(path)).and_then(|folder| folder.sync_all()) {
        // Windows, some network file systems and folders that we may not list cannot do it.
        Err(error) => match error.kind() {
            ErrorKind::PermissionDenied | ErrorKind::InvalidInput | ErrorKind::Unsupported => {
                Ok(())
            }
            kind => Err(io::Error::new(
                kind,
                format!("the file is in place, but may not outlast a power cut: {error}"),
            )),
        },
        Ok(()) => Ok(()),
    }
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

#[cfg(test)]
#[cfg(unix)]
mod tests {
    use std::fs;
    use std::os::unix::fs::{PermissionsExt, symlink};

    use super::*;
    use crate::fs::{replace, write_new};

    fn mode(path: &Path) -> u32 {
        path.metadata().unwrap().permissions().mode() & 0o777
    }

    #[test]
    fn a_file_that_is_not_committed_leaves_the_old_one_and_nothing_else() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("a");
        fs::write(&path, "old").unwrap();
        let mut file = AtomicFile::create(&path, Permissions::Inherited).unwrap();
        file.write_all(b"new").and_then(|()| file.sync()).unwrap();
        drop(file);
        assert_eq!(fs::read(&path).unwrap(), b"old");
        assert_eq!(folder.path().read_dir().unwrap().count(), 1);
    }

    #[test]
    fn a_link_stays_a_link_and_a_new_file_replaces_nothing() {
        let folder = tempfile::tempdir().unwrap();
        let [path, link] = ["a", "link"].map(|name| folder.path().join(name));
        write_new(&path, b"first", Permissions::Private).unwrap();
        symlink(&path, &link).unwrap();
        replace(&link, b"second", Permissions::Private).unwrap();
        let refusal = write_new(&path, b"third", Permissions::Private).unwrap_err();
        assert_eq!(refusal.kind(), ErrorKind::AlreadyExists);
        assert!(link.is_symlink() && fs::read(&path).unwrap() == b"second");
    }

    #[test]
    fn each_kind_of_permissions_gives_its_mode() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("a");
        for (permissions, expected) in [
            (Permissions::Public, 0o644),
            (Permissions::Inherited, 0o644),
            (Permissions::Private, 0o600),
            (Permissions::Inherited, 0o600),
        ] {
            replace(&path, b"", permissions).unwrap();
            assert_eq!(mode(&path), expected, "{permissions:?}");
        }
    }
}
