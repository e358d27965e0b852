use serde_json::{Value, json};

use super::keyed::{self, Branch, MAX_DEPTH};
use super::{Key, KeyedTree, Leaf, NodeSource, Rejection, Seal, Tree, VerifiedSeal, tree};
use crate::encoding::document::{self, Node};
use crate::encoding::{Digest, DocumentError};
use crate::vector::RowHash;

/// Shows that one row is in a seal, without the other rows.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Proof {
    id: String,
    row: RowHash,
    path: Path,
}

/// The way from a row to the root, in the tree of each version of a seal.
#[derive(Clone, Debug, PartialEq, Eq)]
enum Path {
    Sorted { index: u64, siblings: Vec<Digest> },
    Keyed { branches: Vec<Branch>, leaves: Vec<Leaf> },
}

impl Proof {
    /// The largest proof.
    pub const MAX_BYTES: usize = 1 << 20;

    /// The proof for the row `id`, if `tree` has it.
    pub fn new<N: NodeSource>(
        tree: KeyedTree,
        nodes: &mut N,
        id: &str,
    ) -> Result<Option<Self>, N::Error> {
        let proof = |(branches, leaves, row)| Self {
            id: id.into(),
            row,
            path: Path::Keyed { branches, leaves },
        };
        Ok(tree.path_to(nodes, id)?.map(proof))
    }

    /// The proof for the row `id` in a seal of version 1, if `tree` has it with this hash.
    pub fn new_v1(tree: &Tree, id: &str, row: RowHash) -> Option<Self> {
        let (index, siblings) = tree.path_to(Leaf::new(id, row))?;
        Some(Self { id: id.into(), row, path: Path::Sorted { index, siblings } })
    }

    /// Reads a proof's file.
    pub fn parse(file: &[u8]) -> Result<Self, Rejection> {
        let read = || -> Result<_, DocumentError> {
            let json = document::parse_file(file, Self::MAX_BYTES)?;
            let root = Node::root(&json);
            let (version, path) = (root.version("pinproof_proof_version", 2)?, root.get("path")?);
            let path = match version {
                1 => Path::Sorted {
                    index: root.get("index")?.count(0)?,
                    siblings: path.at_most(64)?.list(Node::parsed)?,
                },
                _ => Path::Keyed {
                    branches: path.at_most(MAX_DEPTH as usize)?.list(read_branch)?,
                    leaves: root
                        .get("leaves")?
                        .at_most(1024)?
                        .list(|leaf| leaf.parsed().map(Leaf))?,
                },
            };
            Ok(Self {
                id: root.get("id")?.name()?,
                row: RowHash(root.get("hash")?.parsed()?),
                path,
            })
        };
        read().map_err(Rejection::ProofMalformed)
    }

    /// The document.
    pub fn to_json(&self) -> Value {
        let Self { id, row, path } = self;
        match path {
            Path::Sorted { index, siblings } => {
                json!({"pinproof_proof_version": 1, "id": id, "hash": row, "index": index, "path": siblings})
            }
            Path::Keyed { branches, leaves } => {
                let branch = |one: &Branch| json!({"count": one.count, "children": one.children});
                json!({
                    "pinproof_proof_version": 2,
                    "id": id,
                    "hash": row,
                    "path": Value::from_iter(branches.iter().map(branch)),
                    "leaves": Vec::from_iter(leaves.iter().map(|leaf| leaf.0)),
                })
            }
        }
    }

    /// The id and the hash of a row that `seal` holds. Compare them with those of the row at hand.
    pub fn verify(&self, seal: &VerifiedSeal) -> Result<(&str, RowHash), Rejection> {
        self.holds(seal.seal()).then_some((&*self.id, self.row)).ok_or(Rejection::ProofInvalid)
    }

    fn holds(&self, seal: &Seal) -> bool {
        let (key, leaf) = (Key::of(&self.id), Leaf::new(&self.id, self.row));
        match (&self.path, seal.version()) {
            (Path::Sorted { index, siblings }, 1) => {
                tree::root_from_path(leaf, *index, seal.count(), siblings) == Some(seal.root())
            }
            (Path::Keyed { branches, leaves }, 2) => {
                let descend = |expected, (depth, branch): (u32, &Branch)| {
                    (branch.hash() == expected).then(|| branch.children[key.digit(depth)])
                };
                let bucket = (0..).zip(branches).try_fold(seal.root(), descend);
                bucket == Some(keyed::bucket_hash(leaves)) && leaves.contains(&leaf)
            }
            _ => false,
        }
    }
}

fn read_branch(branch: &Node<'_>) -> Result<Branch, DocumentError> {
    let list = branch.get("children")?;
    let children = list.list(Node::parsed)?.try_into().map_err(|_| list.error("not 16 hashes"))?;
    Ok(Branch { count: branch.get("count")?.count(0)?, children })
}
