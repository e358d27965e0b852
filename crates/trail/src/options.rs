use std::path::PathBuf;

use pinproof_core::trail::{Field, Intent};

/// How a [`Recorder`](crate::Recorder) starts its run.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Options {
    pub(crate) intent: Option<Intent>,
    pub(crate) credential: Option<String>,
    pub(crate) checkpoint: Option<PathBuf>,
    pub(crate) withheld: Vec<Field>,
    pub(crate) openings: Option<PathBuf>,
    pub(crate) skips_sync: bool,
}

impl Options {
    /// Declares this intent. A trail that is resumed must have the same, or none yet.
    pub fn intent(self, intent: Intent) -> Self {
        Self { intent: Some(intent), ..self }
    }

    /// Names the agent by a credential for [`AUDIENCE`](pinproof_core::trail::AUDIENCE) that is bound
    /// to the trail's first key.
    pub fn credential(self, token: impl Into<String>) -> Self {
        Self { credential: Some(token.into()), ..self }
    }

    /// Keeps a checkpoint in this file. It is checked on opening, and written then, on closing and on request.
    pub fn checkpoint(self, path: impl Into<PathBuf>) -> Self {
        Self { checkpoint: Some(path.into()), ..self }
    }

    /// Keeps only a salted hash of these fields.
    pub fn withhold(self, fields: impl IntoIterator<Item = Field>) -> Self {
        Self { withheld: fields.into_iter().collect(), ..self }
    }

    /// Appends what is withheld, with its salts, to this file. Without one they are gone for good.
    pub fn openings(self, path: impl Into<PathBuf>) -> Self {
        Self { openings: Some(path.into()), ..self }
    }

    /// Does not wait for the disk after each record. A power cut can then lose the last few.
    pub fn without_sync(self) -> Self {
        Self { skips_sync: true, ..self }
    }
}
