//! The seal itself.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::statement::{Kind, Statement};
use super::{Author, KeyedTree, Rejection, RowChange, SignError, log};
use crate::UnixTime;
use crate::encoding::document::Node;
use crate::encoding::{Digest, DocumentError};
use crate::keys::{PublicKey, TrustedKey};
use crate::vector::{self, Expected, Pin, Verifier};

const SEAL: Kind = Kind {
    name: "seal",
    contexts: &["pinproof-seal-v1", "pinproof-seal-v2"],
    version: "pinproof_seal_version",
    max_bytes: Seal::MAX_BYTES,
};

/// What a full seal is to say. Every row must have been verified, signature included.
#[derive(Clone, Debug)]
pub struct Contents<'a> {
    /// The collection's name.
    pub collection: &'a str,
    /// The tree of its rows.
    pub tree: KeyedTree,
    /// Whether the rows were hashed with their text.
    pub covers_text: bool,
    /// The keys under which the rows verified, by id.
    pub keys: &'a BTreeMap<String, PublicKey>,
}

/// How a writer moves a seal on.
#[derive(Clone, Copy, Debug)]
pub enum Step<'a> {
    /// Announces changes before they are made, with the id and key that signed any new pins.
    Intent(&'a [RowChange], Option<(&'a str, PublicKey)>),
    /// Applies changes, which give this tree, and ends every intent.
    Commit(&'a [RowChange], KeyedTree),
    /// Follows a seal of version 1 with a full one, whose tree has the same rows.
    Upgrade(KeyedTree),
}

/// A well-formed seal. It is only a claim until [`Seal::verify`] accepts it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Seal {
    statement: Statement,
    sequence: u64,
    previous: Option<Digest>,
    count: u64,
    root: Digest,
    covers_text: bool,
    keys: BTreeMap<String, String>,
    base: u64,
    settled: u64,
    changed: u64,
    changes: Digest,
}

impl Seal {
    /// The largest seal.
    pub const MAX_BYTES: usize = 1 << 20;

    /// Signs the full seal that comes after `previous`, or else a first one.
    pub fn sign(
        contents: &Contents<'_>,
        previous: Option<&Self>,
        author: &Author,
        now: UnixTime,
    ) -> Result<Self, SignError> {
        let keys = contents.keys.iter().map(|(kid, key)| (kid, key.to_base64url()));
        let members = Self::members(previous, contents.tree, contents.covers_text, keys.collect());
        Ok(Self::read(Statement::sign(&SEAL, members, contents.collection, author, now)?)?)
    }

    /// Those of a full seal.
    fn members(previous: Option<&Self>, tree: KeyedTree, covers_text: bool, keys: Value) -> Value {
        let sequence = previous.map_or(1, |previous| previous.sequence + 1);
        json!({
            "sequence": sequence,
            "previous": previous.map(Self::hash),
            "base": sequence,
            "settled": sequence,
            "count": tree.count,
            "root": tree.root,
            "changed": 0,
            "changes": log::digest(&[]),
            "covers_text": covers_text,
            "keys": keys,
        })
    }

    /// Signs the seal that `step` leads to. The new one vouches for all that this one says, so verify it first.
    pub fn next(&self, step: Step<'_>, author: &Author, now: UnixTime) -> Result<Self, SignError> {
        let (changes, tree) = match step {
            Step::Intent(changes, _) => (Some(changes), self.tree()),
            Step::Commit(changes, tree) => (Some(changes), tree),
            Step::Upgrade(tree) => (None, tree),
        };
        // A key vouches for signatures that it has checked or seen made, and not for those that another key took
        // in. That one may turn out to be stolen. So `keys` then stays empty until the next full seal.
        let mut keys = self.keys.clone();
        keys.retain(|_, _| author.kid() == self.kid());
        if let Step::Intent(_, Some((kid, key))) = step
            && (!keys.is_empty() || self.count == 0)
        {
            keys.entry(kid.into()).or_insert_with(|| key.to_base64url());
        }
        let mut members = Self::members(Some(self), tree, self.covers_text, json!(keys));
        if let Some(changes) = changes {
            members["base"] = self.base.into();
            members["changed"] = changes.len().into();
            members["changes"] = json!(log::digest(changes));
        }
        if let Step::Intent(..) = step {
            members["settled"] = self.settled.into();
        }
        Ok(Self::read(Statement::sign(&SEAL, members, self.collection(), author, now)?)?)
    }

    /// Reads a seal's file.
    pub fn parse(file: &[u8]) -> Result<Self, Rejection> {
        Statement::parse(&SEAL, file).and_then(Self::read).map_err(Rejection::SealMalformed)
    }

    fn read(statement: Statement) -> Result<Self, DocumentError> {
        let root = Node::root(&statement.json);
        let (sequence, previous) =
            (root.get("sequence")?.count(1)?, root.maybe("previous", Node::parsed)?);
        if previous.is_none() != (sequence == 1) || !root.object()?.contains_key("previous") {
            return Err(root.error("previous is null in the first seal, and a hash in any other"));
        }
        let (mut base, mut settled, mut changed) = (sequence, sequence, 0);
        let mut changes = log::digest(&[]);
        if statement.version > 1 {
            (base, settled) = (root.get("base")?.count(1)?, root.get("settled")?.count(1)?);
            (changed, changes) = (root.get("changed")?.count(0)?, root.get("changes")?.parsed()?);
        }
        if base > settled || settled > sequence || (base == sequence && changed > 0) {
            return Err(root.error("base, settled, sequence and changed do not agree"));
        }
        Ok(Self {
            sequence,
            previous,
            base,
            settled,
            changed,
            changes,
            count: root.get("count")?.count(0)?,
            root: root.get("root")?.parsed()?,
            covers_text: root.get("covers_text")?.flag()?,
            keys: root.get("keys")?.members(|key| key.text().map(String::from))?,
            statement,
        })
    }

    /// Checks that a key of `verifier` sealed `collection`, and was entitled to.
    pub fn verify(self, verifier: &Verifier, collection: &str) -> Result<VerifiedSeal, Rejection> {
        let ring = verifier.ring();
        let sealer = self.statement.verify(&SEAL, ring)?.clone();
        sealer.may_seal().map_err(|cause| Rejection::Untrusted { what: SEAL.name, cause })?;
        if self.collection() != collection {
            let (sealed, expected) = (self.statement.collection, collection.into());
            return Err(Rejection::OtherCollection { sealed, expected });
        }
        let is_same = |key: &TrustedKey| self.keys.get(&key.kid) == Some(&key.key.to_base64url());
        let shared_keys = ring.keys().iter().map(is_same).collect();
        Ok(VerifiedSeal { seal: self, verifier: verifier.clone(), sealer, shared_keys })
    }

    /// The document.
    pub fn to_json(&self) -> &Value {
        &self.statement.json
    }

    /// The bytes that the signature is over.
    pub fn signed_bytes(&self) -> &[u8] {
        &self.statement.message
    }

    /// The hash by which the next seal names this one.
    pub fn hash(&self) -> Digest {
        Digest::of(self.signed_bytes())
    }

    /// The collection's name.
    pub fn collection(&self) -> &str {
        &self.statement.collection
    }

    /// The id of the key that is said to have signed it.
    pub fn kid(&self) -> &str {
        &self.statement.kid
    }

    /// Its number among the seals of its collection, from 1.
    pub fn sequence(&self) -> u64 {
        self.sequence
    }

    /// The hash of the seal before it.
    pub fn previous(&self) -> Option<Digest> {
        self.previous
    }

    /// The version of its format.
    pub fn version(&self) -> u8 {
        self.statement.version
    }

    /// The number of the latest full seal, whose rows the row list has.
    pub fn base(&self) -> u64 {
        self.base
    }

    /// The number of the latest seal that left nothing unfinished. All after it are intents.
    pub fn settled(&self) -> u64 {
        self.settled
    }

    /// Whether it only announces its changes.
    pub fn is_intent(&self) -> bool {
        self.settled < self.sequence
    }

    /// The number of its changes.
    pub fn changed(&self) -> u64 {
        self.changed
    }

    /// Whether these are its changes.
    pub fn has_changes(&self, changes: &[RowChange]) -> bool {
        changes.len() as u64 == self.changed && log::digest(changes) == self.changes
    }

    /// Whether it knows another key than `key` by the id `kid`.
    pub fn has_other_key(&self, kid: &str, key: PublicKey) -> bool {
        self.keys.get(kid).is_some_and(|known| *known != key.to_base64url())
    }

    /// Its tree, unless it is of version 1, whose root is that of another kind.
    pub fn tree(&self) -> KeyedTree {
        KeyedTree { count: self.count, root: self.root }
    }

    /// The number of rows.
    pub fn count(&self) -> u64 {
        self.count
    }

    /// The root of their tree.
    pub fn root(&self) -> Digest {
        self.root
    }

    /// Whether the rows were hashed with their text.
    pub fn covers_text(&self) -> bool {
        self.covers_text
    }
}

/// A seal that a trusted key signed for the expected collection.
#[derive(Clone, Debug)]
pub struct VerifiedSeal {
    seal: Seal,
    verifier: Verifier,
    sealer: TrustedKey,
    /// For each key of the ring, whether the sealer knew the same key by that id.
    shared_keys: Vec<bool>,
}

impl VerifiedSeal {
    /// What was signed.
    pub fn seal(&self) -> &Seal {
        &self.seal
    }

    /// Runs the checks that come before a pin's signature. `None` if one fails, or if the sealer's word
    /// cannot stand in for this signature.
    pub fn presume(&self, pin: &[u8]) -> Option<Presumed> {
        let pin = Pin::parse(pin).ok()?;
        let key = self.verifier.select_key(&pin).ok()?;
        // Otherwise a sealer could pass off rows that it may not sign as another key's.
        let could_sign = self.sealer.check_model(pin.model()).is_ok()
            && pin.signed_at().is_some_and(|time| time <= self.seal.statement.signed_at);
        (self.shared_keys[key] && could_sign).then_some(Presumed(pin))
    }
}

/// A pin whose signature has not been checked. It is good only if its row proves to be in the seal.
#[derive(Clone, Debug)]
pub struct Presumed(Pin);

impl Presumed {
    /// Compares the pin with what is expected of it. The result is still only a claim.
    pub fn check(self, expected: &Expected<'_>) -> Result<Pin, vector::Rejection> {
        expected.check(&self.0).map(|()| self.0)
    }
}
