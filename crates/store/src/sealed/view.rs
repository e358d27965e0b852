//! An accepted seal, with the changes that its writer makes while rows are read.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use pinproof_core::seal::{Rejection, Seal, VerifiedSeal};
use pinproof_core::vector::{RowHash, Verifier};

use super::files::Lock;
use super::lines::Entry;
use super::rows::{SealedRows, fault_of, find};
use super::{Head, Sealed};
use crate::finding::IdKey;
use crate::{Error, Fault};

/// What a store was found to have under an id.
#[derive(Clone, Copy)]
pub(crate) enum Found {
    /// A row, with its hash if it has one.
    Row(Option<RowHash>),
    Nothing,
}

pub(crate) struct SealView {
    pub seal: VerifiedSeal,
    sealed: Sealed,
    verifier: Verifier,
    head: Arc<Head>,
    recent: Mutex<Recent>,
}

/// The rows that the writer has changed since the reading began, or is about to.
#[derive(Default)]
pub(crate) struct Recent {
    /// The number of the last entry that has been looked at.
    sequence: u64,
    has_read: bool,
    /// Each state that a row has had or was to get.
    states: HashMap<IdKey, Vec<Option<RowHash>>>,
    /// Whether the newest seal is an intent.
    is_unfinished: bool,
}

impl Recent {
    pub fn names(&self, id: IdKey) -> bool {
        self.states.contains_key(&id)
    }

    pub fn allows(&self, id: IdKey, found: Found) -> bool {
        let state = match found {
            Found::Row(None) => return false,
            Found::Row(hash) => hash,
            Found::Nothing => None,
        };
        self.states.get(&id).is_some_and(|states| states.contains(&state))
    }
}

impl SealView {
    /// Accepts the newest seal, or gives [`Error::Seal`]. This blocks, as do the other functions.
    pub fn open(sealed: &Sealed, verifier: &Verifier, collection: &str) -> Result<Self, Error> {
        let (head, seal) = sealed.accept(sealed.head()?, verifier, collection)?;
        let sequence = sealed.start(collection).unwrap_or(u64::MAX).min(seal.seal().sequence());
        let recent = Recent { sequence, ..Recent::default() }.into();
        Ok(Self { seal, sealed: sealed.clone(), verifier: verifier.clone(), head, recent })
    }

    pub fn covers_text(&self) -> bool {
        self.seal.seal().covers_text()
    }

    /// Its rows, or why they cannot be had.
    pub fn rows(&self) -> Result<Arc<SealedRows>, String> {
        self.head.rows(&self.sealed.source, self.seal.seal())
    }

    /// The changes up to now. A writer announces each before it makes it, so these include all that a read
    /// which has ended can have seen.
    pub fn recent(&self) -> Result<MutexGuard<'_, Recent>, Error> {
        let mut recent = self.recent.lock().unwrap_or_else(PoisonError::into_inner);
        let (head, own) = (self.sealed.fresh_head()?, self.seal.seal());
        let newest = match Arc::ptr_eq(&head, &self.head) {
            true => own.clone(),
            false => self.sealed.accept(head, &self.verifier, own.collection())?.1.seal().clone(),
        };
        // The reading may have begun amid intents, and those before it count too.
        let (sequence, is_first) = (recent.sequence, !recent.has_read);
        let is_unread = |seal: &Seal| seal.sequence() > sequence || (is_first && seal.is_intent());
        let chain = is_unread(&newest).then(|| Entry::chain(&self.sealed.source, &newest));
        let entries = chain.into_iter().flatten().take_while(|entry| is_unread(&entry.seal));
        for change in entries.map_while(|entry| entry.changes().ok()).flatten() {
            let states = recent.states.entry(IdKey::of(&change.id)).or_default();
            for state in [change.old, change.new] {
                states.extend((!states.contains(&state)).then_some(state));
            }
        }
        recent.sequence = recent.sequence.max(newest.sequence());
        (recent.has_read, recent.is_unfinished) = (true, newest.is_intent());
        Ok(recent)
    }

    /// Whether a writer is between its intent and its commit. One that has died is not.
    pub fn is_being_written(&self) -> Result<bool, Error> {
        let is_free = |path| Lock::try_take(path).is_ok_and(|lock| lock.is_some());
        Ok(self.recent()?.is_unfinished && !self.sealed.path().is_some_and(is_free))
    }

    /// Fails on a proof that does not hold.
    pub fn proved(&self) -> Result<HashMap<&str, RowHash>, Rejection> {
        let proofs = self.sealed.proofs.iter();
        proofs.map(|proof| proof.as_ref().map_err(Clone::clone)?.verify(&self.seal)).collect()
    }

    /// For each id, why what was found under it is not allowed, if it is not.
    pub fn faults(&self, rows: &[(&str, Found)]) -> Result<Vec<Option<Fault>>, Error> {
        let (proved, ids) = (self.proved()?, rows.iter().map(|&(id, _)| id));
        let sealed = match proved.is_empty() {
            true => self.rows().and_then(|rows| find(rows.tree, &mut rows.nodes(), ids)),
            false => Ok(ids.filter_map(|id| Some((id, Some(*proved.get(id)?)))).collect()),
        };
        let sealed = sealed.map_err(Error::RowList)?;
        let fault = |&(id, found): &(&str, Found)| match (sealed.get(id), found) {
            (None, _) => Some(Fault::Unproved),
            (Some(&sealed), Found::Row(hash)) => fault_of(sealed, hash),
            (Some(sealed), Found::Nothing) => sealed.map(|_| Fault::RowMissing),
        };
        let mut faults = Vec::from_iter(rows.iter().map(fault));
        if faults.iter().any(Option::is_some) {
            let recent = self.recent()?;
            for (fault, &(id, found)) in faults.iter_mut().zip(rows) {
                fault.take_if(|_| recent.allows(IdKey::of(id), found));
            }
        }
        Ok(faults)
    }

    /// What is wrong if a search of the whole table for `wanted` rows has `found` so few.
    pub fn shortfall(&self, wanted: u64, found: u64) -> Result<Option<Fault>, Error> {
        let count = self.seal.seal().count();
        if found >= wanted.min(count) {
            return Ok(None);
        }
        let unsure = self.recent()?.states.values().filter(|states| states.contains(&None)).count();
        let sealed = count.saturating_sub(unsure as u64);
        Ok((found < wanted.min(sealed)).then_some(Fault::SearchShort { wanted, found, sealed }))
    }
}
