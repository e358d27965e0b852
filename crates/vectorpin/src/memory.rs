//! What the program remembers about each table, in the user's state folder.

use std::fs::File;
use std::path::{Path, PathBuf};

use pinproof_io::fs::{Permissions, replace};
use pinproof_io::state;
use pinproof_store::{Error, Signing};

use crate::output::note;

/// The file that remembers the newest seal of the table with this identity.
pub fn seal_state(identity: &[String]) -> Result<PathBuf, Error> {
    state::writable_file("seals", identity).map_err(Error::StateFolder)
}

/// Waits for this user's other jobs that write rows to the table, since most stores have no locks of their own.
/// With no state folder, the job goes without.
pub fn lock(identity: &[String]) -> Option<File> {
    state::writable_file("locks", identity).and_then(|path| pinproof_io::fs::lock(&path)).ok()
}

pub fn how_to_start_again(state: &Path) -> String {
    format!(
        "The newest seal is remembered in {}. If you began this table again on purpose, delete its entry there.",
        state.display()
    )
}

/// Whether a column of a table has had pins. An empty file says that it has.
pub struct SignedMark(Vec<String>);

impl SignedMark {
    pub fn of(mut identity: Vec<String>, pin_column: &str) -> Self {
        identity.push(pin_column.into());
        Self(identity)
    }

    /// `signing`, told whether the table has had pins.
    pub fn recall(&self, signing: Signing) -> Signing {
        if self.is_set() { signing.signed_before() } else { signing }
    }

    fn is_set(&self) -> bool {
        state::file("signed", &self.0).is_ok_and(|path| path.exists())
    }

    /// The rows are signed whether or not this works, and many containers have no folder to write to.
    pub fn set(&self) {
        let write = |path: PathBuf| replace(&path, b"", Permissions::Private);
        if !self.is_set()
            && let Err(error) = state::writable_file("signed", &self.0).and_then(write)
        {
            note(format_args!(
                "warning: cannot remember that this table is signed, so `sign` would not notice if all \
                 its pins were stripped: {error}. XDG_STATE_HOME names another folder"
            ));
        }
    }
}
