//! What each record must have to follow the last: its link, its hash, its key and its place.

use super::record::{Event, Kind, Record, from_hex, hash};
use crate::encoding::canonical::frame;
use crate::encoding::{Digest, DocumentError};
use crate::keys::PublicKey;
use crate::seal::IncrementalTree;

/// The first record that does not belong. Nothing from there on is believed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("record {index} (line {line}) {fault}")]
#[non_exhaustive]
pub struct Damage {
    /// Its position, from 0, which is also the number of good records.
    pub index: usize,
    /// Its line in the file, from 1.
    pub(crate) line: usize,
    /// Its `step_id`, which is not verified. Empty if it has none.
    pub step_id: String,
    /// What is wrong with it.
    pub fault: Fault,
}

/// What is wrong with a record.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message says what its variant means")]
pub enum Fault {
    #[error("is malformed: {0}")]
    Malformed(DocumentError),
    #[error("does not link to the record before it")]
    Link,
    #[error("has a payload that is not the one that was signed")]
    Content,
    #[error("has a signature that does not verify")]
    Signature,
    #[error("is signed by a key that does not hold the trail")]
    Signer,
    #[error("hands the trail over to no valid key")]
    Transition,
    #[error("is signed with ML-DSA, which cannot be checked")]
    Unsupported,
    #[error("has been given members or spellings that its signature does not cover")]
    Unsigned,
    #[error("was signed as record {0}, so records were cut out, repeated or moved")]
    Index(usize),
    #[error("was signed after other records than those before it")]
    History,
    #[error("lacks the index and the history that the record before it has")]
    Unplaced,
    #[error("follows a closing record, and does not mark a new run")]
    AfterClose,
}

impl Fault {
    /// The status of `spec/trail.md`, such as `tampered`.
    pub fn code(&self) -> &'static str {
        match self {
            Self::Malformed(_) => "malformed",
            Self::Content | Self::Signature | Self::Unsigned => "tampered",
            Self::Signer => "unauthorized_key",
            Self::Transition => "invalid_transition",
            Self::Unsupported => "unsupported_algorithm",
            Self::Link | Self::Index(_) | Self::History | Self::Unplaced | Self::AfterClose => {
                "broken_chain"
            }
        }
    }
}

const ML_DSA: &str = "ml-dsa-65";

#[derive(Clone, Copy, Debug, Default)]
pub(super) enum Holder {
    #[default]
    Nobody,
    Key(PublicKey),
    MlDsa,
}

/// All that is remembered of the records so far.
#[derive(Clone, Debug, Default)]
pub(super) struct Chain {
    pub(crate) length: usize,
    pub(crate) last_content: [u8; 32],
    pub(crate) history: IncrementalTree,
    pub(crate) holder: Holder,
    /// Whether the last record has the index and history hash that Pinproof adds.
    pub(crate) is_indexed: bool,
    pub(crate) is_closed: bool,
}

/// A signature that has yet to be checked. They are quicker to check together.
pub(super) struct Pending {
    pub(crate) key: PublicKey,
    pub(crate) message: Vec<u8>,
    pub(crate) signature: [u8; 64],
    pub(crate) leaf: Digest,
}

impl Chain {
    /// Adds `record`, on condition that the signature which this returns is valid.
    pub(crate) fn extend(&mut self, record: &Record) -> Result<Pending, Fault> {
        if record.prev_hash != hex::encode(self.last_content) {
            return Err(Fault::Link);
        }
        let content = hash(&record.payload);
        if record.content_hash != hex::encode(content) {
            return Err(Fault::Content);
        }
        let key = self.signer_of(record)?;
        let signature = record.signature.ok_or(Fault::Signature)?;
        let message = record.message([&self.last_content, &content]);
        let holder = self.check_place(record).and_then(|()| next_holder(record, key));
        // A forged record is named as that, and not for what it says.
        let is_genuine = || key.accepts(&message, &signature);
        self.holder =
            holder.map_err(|fault| if is_genuine() { fault } else { Fault::Signature })?;

        let leaf = IncrementalTree::leaf(&frame(
            "pinproof-trail-leaf-v1",
            &[&message[..], key.as_bytes()],
        ));
        self.history.push(leaf);
        (self.length, self.last_content) = (self.length + 1, content);
        self.is_indexed = record.place.is_some();
        self.is_closed =
            record.place.as_ref().is_some_and(|place| place.event == Some(Event::Close));
        Ok(Pending { key, message, signature, leaf })
    }

    fn signer_of(&self, record: &Record) -> Result<PublicKey, Fault> {
        match (self.holder, record.algorithm == ML_DSA) {
            (Holder::Nobody | Holder::MlDsa, true) if record.signer.is_none() => {
                Err(Fault::Unsupported)
            }
            (Holder::Nobody, false) => record
                .signer
                .and_then(|bytes| PublicKey::from_bytes(&bytes).ok())
                .ok_or(Fault::Signature),
            (Holder::Key(key), false) if record.signer.as_ref() == Some(key.as_bytes()) => Ok(key),
            _ => Err(Fault::Signer),
        }
    }

    fn check_place(&self, record: &Record) -> Result<(), Fault> {
        match &record.place {
            None if self.is_indexed => Err(Fault::Unplaced),
            None => Ok(()),
            Some(_) if !record.is_all_signed => Err(Fault::Unsigned),
            Some(place) if place.index != self.length => Err(Fault::Index(place.index)),
            Some(place) if place.history != self.history.root().to_string() => Err(Fault::History),
            Some(place) if self.is_closed && place.event != Some(Event::Resume) => {
                Err(Fault::AfterClose)
            }
            Some(_) => Ok(()),
        }
    }
}

fn next_holder(record: &Record, signer: PublicKey) -> Result<Holder, Fault> {
    let transition = record.payload.get("key_transition");
    if record.kind != Kind::KeyTransition {
        Ok(Holder::Key(signer))
    } else if transition.get("new_signature_algorithm").text() == Some(ML_DSA) {
        Ok(Holder::MlDsa)
    } else {
        let key = transition.get("new_signer_key").text().and_then(from_hex);
        key.and_then(|key| PublicKey::from_bytes(&key).ok())
            .map(Holder::Key)
            .ok_or(Fault::Transition)
    }
}
