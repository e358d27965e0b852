use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{Rejection, Seal, VerifiedSeal};
use crate::encoding::document::{self, Node};
use crate::encoding::{Digest, DocumentError};

/// The number and hash of the newest seal that was seen for each collection. It starts empty.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SealState(BTreeMap<String, (u64, Digest)>);

impl SealState {
    /// The largest state file.
    pub const MAX_BYTES: usize = 16 << 20;

    /// Reads a state file.
    pub fn parse(file: &[u8]) -> Result<Self, DocumentError> {
        let json = document::parse_file(file, Self::MAX_BYTES)?;
        let root = Node::root(&json);
        root.check_version("pinproof_seal_state_version")?;
        let newest =
            |seal: &Node<'_>| Ok((seal.get("sequence")?.count(1)?, seal.get("hash")?.parsed()?));
        root.get("collections")?.members(newest).map(Self)
    }

    /// The state file.
    pub fn to_json(&self) -> Value {
        let entry = |(name, (sequence, hash)): (_, &(u64, Digest))| {
            (name, json!({"sequence": sequence, "hash": hash}))
        };
        let collections: Value = self.0.iter().map(entry).collect();
        json!({"pinproof_seal_state_version": 1, "collections": collections})
    }

    /// The number and hash of the newest seal of `collection`.
    pub fn newest(&self, collection: &str) -> Option<(u64, Digest)> {
        self.0.get(collection).copied()
    }

    /// Remembers `seal`, unless it is older than the newest one or forks from it.
    ///
    /// `logged` gives the seal that the log has under a number. It need not be trusted.
    pub fn admit(
        &mut self,
        seal: &VerifiedSeal,
        logged: impl FnMut(u64) -> Option<Seal>,
    ) -> Result<(), Rejection> {
        let (seal, sequence) = (seal.seal(), seal.seal().sequence());
        if let Some(&(newest, hash)) = self.0.get(seal.collection()) {
            let follows = match sequence.checked_sub(newest) {
                None => return Err(Rejection::Stale { sequence, newest }),
                Some(0) => seal.hash() == hash,
                Some(_) => match ancestor_hash(seal, newest, logged) {
                    Some(ancestor) => ancestor == hash,
                    // A full seal starts afresh, so the log before it may have been cleared away.
                    None if newest < seal.base() => true,
                    None => return Err(Rejection::Unlinked { sequence, newest }),
                },
            };
            if !follows {
                return Err(Rejection::Forked { sequence, newest });
            }
        }
        self.0.insert(seal.collection().into(), (sequence, seal.hash()));
        Ok(())
    }
}

/// The hash of the earlier seal `sequence` that `seal` descends from, if the log shows that.
fn ancestor_hash(
    seal: &Seal,
    sequence: u64,
    mut logged: impl FnMut(u64) -> Option<Seal>,
) -> Option<Digest> {
    (sequence + 1..seal.sequence()).rev().try_fold(seal.previous()?, |hash, number| {
        logged(number).filter(|found| found.hash() == hash)?.previous()
    })
}
