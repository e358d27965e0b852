//! Tells that a file has not changed, without reading it.

use std::fs::{File, Metadata};
use std::io::{self, ErrorKind};
use std::path::Path;
use std::time::Duration;

/// The most by which a file's time can lag behind the clock, where it has fractions of a second and where not.
const FINE_TICK: Duration = Duration::from_millis(20);
const COARSE_TICK: Duration = Duration::from_secs(2);

/// What any write to a file, or its replacement, changes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stamp {
    Absent,
    /// `changed` is the time of the inode, which no program can set.
    Present {
        device: u64,
        inode: u64,
        bytes: u64,
        changed: Duration,
    },
}

impl Stamp {
    /// `None` if the system cannot say. It opens the file, since NFS then asks its server.
    pub fn of(path: &Path) -> Option<Self> {
        Self::from(File::open(path).and_then(|file| file.metadata()))
    }

    /// As [`Self::of`], in less than half the time. NFS answers from its cache, which lacks other machines' writes.
    pub fn cached(path: &Path) -> Option<Self> {
        Self::from(path.metadata())
    }

    fn from(metadata: io::Result<Metadata>) -> Option<Self> {
        match metadata {
            Ok(metadata) => Self::present(&metadata),
            Err(error) => (error.kind() == ErrorKind::NotFound).then_some(Self::Absent),
        }
    }

    /// As [`Self::of`], unless the file changed so lately that another change could get the same time.
    pub fn settled(path: &Path) -> Option<Self> {
        let now = pinproof_io::since_epoch();
        Self::of(path).filter(|stamp| match *stamp {
            Self::Absent => true,
            Self::Present { changed, .. } => {
                now.saturating_sub(changed)
                    > if changed.subsec_nanos() == 0 { COARSE_TICK } else { FINE_TICK }
            }
        })
    }

    #[cfg(unix)]
    fn present(file: &Metadata) -> Option<Self> {
        use std::os::unix::fs::MetadataExt;
        let changed =
            Duration::new(file.ctime().try_into().ok()?, file.ctime_nsec().try_into().ok()?);
        Some(Self::Present { device: file.dev(), inode: file.ino(), bytes: file.len(), changed })
    }

    #[cfg(not(unix))]
    fn present(_: &Metadata) -> Option<Self> {
        None
    }
}
