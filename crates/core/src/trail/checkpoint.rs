//! A trail's length and tree head, signed, to be kept where the agent cannot reach.

use serde_json::json;

use super::Trail;
use super::chain::Holder;
use super::record::from_hex;
use crate::UnixTime;
use crate::encoding::canonical::frame;
use crate::encoding::document::{Node, parse_file};
use crate::encoding::{Digest, DocumentError};
use crate::keys::{Signer, SignerError};
use crate::seal::IncrementalTree;

/// What a trail was at one time. [`Trail::extends`] checks it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Checkpoint {
    length: u64,
    head: Digest,
    signed_at: String,
    signature: [u8; 64],
}

impl Checkpoint {
    /// The largest file.
    pub const MAX_BYTES: usize = 4 << 10;

    /// Reads its file.
    pub fn parse(file: &[u8]) -> Result<Self, DocumentError> {
        let json = parse_file(file, Self::MAX_BYTES)?;
        let root = Node::root(&json);
        root.check_version("pinproof_checkpoint")?;
        let signature = root.get("signature")?;
        Ok(Self {
            length: root.get("length")?.count(1)?,
            head: root.get("head")?.parsed()?,
            signed_at: root.get("signed_at")?.name()?,
            signature: from_hex(signature.text()?).ok_or(signature.error("not 128 hex digits"))?,
        })
    }

    /// The number of records that it covers.
    pub fn length(&self) -> u64 {
        self.length
    }

    /// Its file.
    pub fn to_json(&self) -> String {
        let json = json!({
            "pinproof_checkpoint": 1,
            "length": self.length,
            "head": self.head,
            "signed_at": self.signed_at,
            "signature": hex::encode(self.signature),
        });
        format!("{json:#}\n")
    }

    pub(super) fn sign(
        length: usize,
        head: Digest,
        signer: &dyn Signer,
        now: UnixTime,
    ) -> Result<Self, SignerError> {
        let draft =
            Self { length: length as u64, head, signed_at: now.to_string(), signature: [0; 64] };
        Ok(Self { signature: signer.sign(&draft.message())?, ..draft })
    }

    fn message(&self) -> Vec<u8> {
        let fields =
            [&self.length.to_be_bytes()[..], self.head.as_bytes(), self.signed_at.as_bytes()];
        frame("pinproof-trail-checkpoint-v1", &fields)
    }

    pub(super) fn check(&self, trail: &Trail) -> Result<(), DocumentError> {
        let (length, all) = (self.length, &trail.signatures);
        let Some((covered, later)) = all.split_at_checked(length.try_into().unwrap_or(usize::MAX))
        else {
            let problem =
                format!("the checkpoint has {length} records, and the trail {}", all.len());
            return Err(DocumentError::whole(problem));
        };
        let mut history = IncrementalTree::default();
        covered.iter().for_each(|record| history.push(record.leaf));
        // The key that held the trail then is the one that was to sign next.
        let holder = match (later.first(), trail.chain.holder) {
            (Some(next), _) => Some(next.key),
            (None, Holder::Key(key)) if trail.chain.length == all.len() => Some(key),
            _ => covered.last().map(|last| last.key),
        };
        if history.root() != self.head {
            Err(DocumentError::whole(format!(
                "the first {length} records are not those of the checkpoint"
            )))
        } else if !holder.is_some_and(|key| key.accepts(&self.message(), &self.signature)) {
            Err(DocumentError::whole("the checkpoint is not signed by the trail's key"))
        } else {
            Ok(())
        }
    }
}
