//! How a table differs from its last seal.

use std::collections::HashMap;
use std::sync::Arc;

use pinproof_core::seal::{Key, Prefix, Rejection};
use pinproof_core::vector::Rejection::{KeyExpired, KeyRevoked, UnknownKey};
use pinproof_core::vector::Verifier;
use serde::Serialize;

use crate::advancing::RowState;
use crate::sealed::{SealView, SealedRows};
use crate::{Change, Error, Findings, Observer, Sealed};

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
pub(super) struct Differences {
    before: Arc<SealedRows>,
    pub changes: Changes,
}

impl Differences {
    /// An error if `previous` may not be followed. One whose key has since been retired keeps its place in
    /// the line, but says nothing about the rows.
    pub fn since(
        previous: &Sealed,
        verifier: &Verifier,
        collection: &str,
        covers_text: bool,
    ) -> Result<Result<Self, String>, Error> {
        Ok(match SealView::open(previous, verifier, collection) {
            Ok(view) if view.covers_text() != covers_text => {
                Err("only one of the two seals covers the text".into())
            }
            Ok(view) => view.rows().and_then(|before| {
                // So that a list that is lost shows before the scan.
                before.tree.visit(&mut before.nodes(), |_| false, |_, _| {})?;
                Ok(Self { before, changes: Changes::default() })
            }),
            Err(Error::Seal(Rejection::Untrusted {
                cause: cause @ (KeyRevoked { .. } | KeyExpired { .. } | UnknownKey { .. }),
                ..
            })) if previous.newest()?.collection() == collection => {
                Err(format!("that seal is not trusted: {cause}"))
            }
            Err(error) => return Err(error),
        })
    }

    /// `rows` are all those of the table whose keys start with `prefix`.
    pub fn add_shard(
        &mut self,
        prefix: Prefix,
        rows: &[RowState],
        observer: &mut dyn Observer,
    ) -> Result<(), String> {
        let (Self { before, changes }, mut unmet) = (self, HashMap::new());
        rows.iter().for_each(|(id, hash)| _ = unmet.entry(&**id).or_insert(*hash));
        let compare = |id: String, sealed| match unmet.remove(&*id) {
            Some(hash) if hash != Some(sealed) => changes.record(Change::Replaced, &id, observer),
            None if prefix.contains(Key::of(&id)) => changes.record(Change::Removed, &id, observer),
            _ => {}
        };
        before.tree.visit(&mut before.nodes(), |other| other.overlaps(prefix), compare)?;
        for (id, _) in rows.iter().filter(|(id, _)| unmet.remove(&**id).is_some()) {
            changes.record(Change::Added, id, observer);
        }
        Ok(())
    }
}
