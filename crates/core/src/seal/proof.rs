use serde_json::{Value, json};

use super::{Leaf, Rejection, Tree, VerifiedSeal, tree};
use crate::encoding::document::{self, Node};
use crate::encoding::{Digest, DocumentError};
use crate::vector::RowHash;

/// Shows that one row is in a seal, without the other rows.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Proof {
    id: String,
    row: RowHash,
    index: u64,
    path: Vec<Digest>,
}

impl Proof {
    /// The largest proof.
    pub const MAX_BYTES: usize = 1 << 20;

    /// The proof for the row `id`, if `tree` has it with this hash.
    pub fn new(tree: &Tree, id: &str, row: RowHash) -> Option<Self> {
        let (index, path) = tree.path_to(Leaf::new(id, row))?;
        Some(Self { id: id.into(), row, index, path })
    }

    /// Reads a proof's file.
    pub fn parse(file: &[u8]) -> Result<Self, Rejection> {
        let read = || -> Result<_, DocumentError> {
            let json = document::parse_file(file, Self::MAX_BYTES)?;
            let root = Node::root(&json);
            root.check_version("pinproof_proof_version")?;
            Ok(Self {
                id: root.get("id")?.name()?,
                row: RowHash(root.get("hash")?.parsed()?),
                index: root.get("index")?.count(0)?,
                path: root.get("path")?.at_most(64)?.list(Node::parsed)?,
            })
        };
        read().map_err(Rejection::ProofMalformed)
    }

    /// The document.
    pub fn to_json(&self) -> Value {
        let Self { id, row, index, path } = self;
        json!({"pinproof_proof_version": 1, "id": id, "hash": row, "index": index, "path": path})
    }

    /// The id and the hash of a row that `seal` holds. Compare them with those of the row at hand.
    pub fn verify(&self, seal: &VerifiedSeal) -> Result<(&str, RowHash), Rejection> {
        let (leaf, seal) = (Leaf::new(&self.id, self.row), seal.seal());
        match tree::root_from_path(leaf, self.index, seal.count(), &self.path) {
            Some(root) if root == seal.root() => Ok((&self.id, self.row)),
            _ => Err(Rejection::ProofInvalid),
        }
    }
}
