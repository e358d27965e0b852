//! The Merkle tree of RFC 6962 §2.1, which trails and seals of version 1 use.

use sha2::{Digest as _, Sha256};

use crate::encoding::canonical::push_frame;
use crate::encoding::{Digest, Messages};
use crate::vector::RowHash;

/// One row's part in a tree.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Leaf(pub(super) Digest);

impl Leaf {
    /// The leaf of the row `id`.
    pub fn new(id: &str, row: RowHash) -> Self {
        let mut bytes = Vec::with_capacity(64 + id.len());
        Self::write(&mut bytes, id, row);
        Self(Digest::of(&bytes))
    }

    pub(super) fn of_each<'a>(
        rows: impl Iterator<Item = (&'a str, RowHash)>,
    ) -> impl Iterator<Item = Self> {
        let mut leaves = Messages::default();
        rows.for_each(|(id, row)| leaves.push(|out| Self::write(out, id, row)));
        leaves.digests().into_iter().map(Self)
    }

    fn write(out: &mut Vec<u8>, id: &str, row: RowHash) {
        // The context starts with a leaf's own first byte, which saves a copy.
        push_frame(out, "\0pinproof-seal-leaf-v1", [id.as_bytes(), row.0.as_bytes()]);
    }

    #[cfg(any(feature = "trail", test))]
    pub(super) fn of(data: &[u8]) -> Self {
        Self(Digest::of(&[&[0], data].concat()))
    }
}

/// The leaves of a collection. They are sorted, so the order of a scan does not count.
#[derive(Clone, Debug)]
pub struct Tree(Vec<Leaf>);

impl Tree {
    /// The tree of `leaves`, repeats included.
    pub fn new(mut leaves: Vec<Leaf>) -> Self {
        leaves.sort_unstable();
        Self(leaves)
    }

    /// The number of leaves.
    pub fn count(&self) -> u64 {
        self.0.len() as u64
    }

    /// Computes the root.
    pub fn root(&self) -> Digest {
        root(&self.0)
    }

    /// The position of `leaf`, and its audit path.
    pub(super) fn path_to(&self, leaf: Leaf) -> Option<(u64, Vec<Digest>)> {
        let index = self.0.binary_search(&leaf).ok()?;
        Some((index as u64, path(&self.0, index)))
    }
}

pub(super) fn node(left: Digest, right: Digest) -> Digest {
    let hash = Sha256::new_with_prefix([1]).chain_update(left.0).chain_update(right.0);
    Digest(hash.finalize().into())
}

/// The largest power of two below `count`, which is at least 2.
fn split(count: u64) -> u64 {
    1 << (count - 1).ilog2()
}

fn halves(leaves: &[Leaf]) -> (&[Leaf], &[Leaf]) {
    leaves.split_at(split(leaves.len() as u64) as usize)
}

pub(super) fn root(leaves: &[Leaf]) -> Digest {
    match leaves {
        [] => Digest::of(&[]),
        [leaf] => leaf.0,
        _ => {
            let (left, right) = halves(leaves);
            node(root(left), root(right))
        }
    }
}

fn path(leaves: &[Leaf], index: usize) -> Vec<Digest> {
    if leaves.len() == 1 {
        return Vec::new();
    }
    let (left, right) = halves(leaves);
    let (mut path, sibling) = match index.checked_sub(left.len()) {
        None => (path(left, index), right),
        Some(index) => (path(right, index), left),
    };
    path.push(root(sibling));
    path
}

/// The root that `path` leads to, if it fits the leaf at `index` in a tree of `count`.
pub(super) fn root_from_path(
    leaf: Leaf,
    index: u64,
    count: u64,
    path: &[Digest],
) -> Option<Digest> {
    match path.split_last() {
        None if count == 1 && index == 0 => Some(leaf.0),
        Some((&sibling, below)) if count > 1 => match split(count) {
            left if index < left => Some(node(root_from_path(leaf, index, left, below)?, sibling)),
            left => Some(node(sibling, root_from_path(leaf, index - left, count - left, below)?)),
        },
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn leaves(count: u8) -> Vec<Leaf> {
        (0..count).map(|number| Leaf::of(&[number])).collect()
    }

    #[test]
    fn seven_leaves_make_the_tree_that_the_rfc_draws() {
        let all = leaves(7);
        let [a, b, c, d, e, f, j] = std::array::from_fn(|index| all[index].0);
        let (g, h, i) = (node(a, b), node(c, d), node(e, f));
        let (k, l) = (node(g, h), node(i, j));
        assert_eq!(root(&all), node(k, l));
        let paths = [0, 3, 4, 6].map(|index| path(&all, index));
        assert_eq!(paths, [vec![b, h, l], vec![c, g, l], vec![f, j, k], vec![i, k]]);
    }

    #[test]
    fn a_path_leads_to_the_root_from_its_own_place_alone() {
        for count in 1..=20 {
            let (all, count) = (leaves(count), u64::from(count));
            for (index, &leaf) in (0..).zip(&all) {
                let path = path(&all, index as usize);
                let holds = |&at: &u64| root_from_path(leaf, at, count, &path) == Some(root(&all));
                assert_eq!(Vec::from_iter((0..count + 3).filter(holds)), [index]);
                assert_eq!(
                    root_from_path(leaf, index, count, &[&path[..], &[leaf.0]].concat()),
                    None
                );
            }
        }
    }
}
