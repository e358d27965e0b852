//! How a table differs from its last seal.

use std::sync::Arc;

use pinproof_core::seal::Rejection;
use pinproof_core::vector::Rejection::{KeyExpired, KeyRevoked, UnknownKey};
use pinproof_core::vector::{RowHash, Verifier};
use serde::Serialize;

use crate::finding::SeenIds;
use crate::sealed::RowIndex;
use crate::{Change, Error, Fault, Findings, Observer, Sealed};

/// What became of the rows between one seal and the next.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Changes {
    /// The rows with a new id.
    pub added: Changed,
    /// The rows with another pin or other content. One that was rolled back is among them.
    pub replaced: Changed,
    /// The rows that are gone.
    pub removed: Changed,
}

/// The rows that changed in one way.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Changed {
    /// How many there are.
    pub count: u64,
    /// The ids of the [first](Findings::KEPT) ones; an [`Observer`] sees all. Escape them before showing them.
    pub ids: Vec<String>,
}

impl Changes {
    fn record(&mut self, change: Change, id: &str, observer: &mut dyn Observer) {
        observer.change(change, id);
        let rows = match change {
            Change::Added => &mut self.added,
            Change::Replaced => &mut self.replaced,
            Change::Removed => &mut self.removed,
        };
        rows.count += 1;
        if rows.ids.len() < Findings::KEPT {
            rows.ids.push(id.into());
        }
    }
}

/// The previous seal's rows, and how those met so far differ from them.
pub(super) struct Comparison {
    before: Arc<RowIndex>,
    seen: SeenIds,
    changes: Changes,
}

impl Comparison {
    /// An error if `previous` may not be followed. One whose key has since been retired keeps its place in
    /// the line, but says nothing about the rows.
    pub fn since(
        previous: &Sealed,
        verifier: &Verifier,
        collection: &str,
        covers_text: bool,
    ) -> Result<Result<Self, String>, Error> {
        Ok(match previous.verify(verifier, collection) {
            Ok(seal) if seal.seal().covers_text() != covers_text => {
                Err("only one of the two seals covers the text".into())
            }
            Ok(seal) => previous.index().map(|before| {
                let seen = SeenIds::with_capacity(seal.seal().count());
                Self { before, seen, changes: Changes::default() }
            }),
            Err(Error::Seal(Rejection::Untrusted {
                cause: cause @ (KeyRevoked { .. } | KeyExpired { .. } | UnknownKey { .. }),
                ..
            })) if previous.seal()?.collection() == collection => {
                Err(format!("that seal is not trusted: {cause}"))
            }
            Err(error) => return Err(error),
        })
    }

    pub fn add_row(
        &mut self,
        id: Option<&str>,
        hash: Option<RowHash>,
        observer: &mut dyn Observer,
    ) {
        let (Some(name), None) = (id, self.seen.insert(id)) else { return };
        match self.before.fault(id, hash) {
            Some(Fault::RowReplaced) => self.changes.record(Change::Replaced, name, observer),
            Some(_) => self.changes.record(Change::Added, name, observer),
            None => {}
        }
    }

    pub fn finish(self, observer: &mut dyn Observer) -> Result<Changes, String> {
        let Self { before, seen, mut changes } = self;
        before
            .missing_ids(&seen, |id| changes.record(Change::Removed, id, observer))
            .map(|()| changes)
    }
}
