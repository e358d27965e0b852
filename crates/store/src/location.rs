//! Where a table is, and how to get in.

use std::path::{Path, PathBuf};
use std::{env, fmt};

use crate::{Access, Error};

/// What a [`Registry`](crate::Registry) needs to open a store.
#[derive(Clone)]
#[must_use]
#[non_exhaustive]
pub struct Location {
    /// A URI such as `qdrant://localhost:6334`, or a path. It may hold a password.
    pub uri: String,
    /// The table, collection or namespace. A file needs none.
    pub table: Option<String>,
    /// With no secret in it, a store takes the one in its usual environment variable.
    pub access: Access,
    /// For Qdrant, the points to read, as a filter in its JSON.
    pub filter: Option<String>,
    /// For a `.npy` or FAISS file, its JSON Lines file, if that has another name.
    pub side_file: Option<PathBuf>,
}

impl Location {
    /// The store at `uri`, with no table named yet.
    pub fn new(uri: impl Into<String>) -> Self {
        Self { uri: uri.into(), table: None, access: Access::new(), filter: None, side_file: None }
    }

    /// Names the table, collection or namespace.
    pub fn table(self, name: impl Into<String>) -> Self {
        Self { table: Some(name.into()), ..self }
    }

    /// For an adapter: the table's name.
    pub fn require_table(&self) -> Result<&str, Error> {
        self.table.as_deref().ok_or(Error::TableUnnamed)
    }

    /// For an adapter: the access, with the secret in `variable` unless it has one.
    pub fn access_or(&self, variable: &str) -> Access {
        match env::var(variable) {
            // A secret that comes from a file tends to keep the file's last line end.
            Ok(secret) if !self.access.has_secret() => {
                self.access.clone().secret(secret.trim_end_matches(['\r', '\n']))
            }
            _ => self.access.clone(),
        }
    }

    /// For an adapter: the URI, with each option that its environment variable sets. The URI's own
    /// options come later, and so win.
    #[cfg(feature = "net")]
    pub fn uri_with(&self, defaults: &[(&str, &str)]) -> String {
        let (address, own) = self.uri.split_once('?').unwrap_or((&self.uri, ""));
        let set = defaults.iter().filter_map(|(option, name)| Some((option, env::var(name).ok()?)));
        let mut query = url::form_urlencoded::Serializer::new(String::new());
        let query = query.extend_pairs(set.filter(|(_, value)| !value.is_empty())).finish();
        format!("{address}?{query}&{own}")
    }

    /// The URI as a path.
    pub fn path(&self) -> &Path {
        Path::new(&self.uri)
    }

    /// The JSON Lines file that would go with a `.npy` or FAISS file here.
    pub fn side_path(&self) -> PathBuf {
        self.side_file.clone().unwrap_or_else(|| self.path().with_extension("jsonl"))
    }
}

/// Without the URI, which may hold a password.
impl fmt::Debug for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Location").field("table", &self.table).finish_non_exhaustive()
    }
}
