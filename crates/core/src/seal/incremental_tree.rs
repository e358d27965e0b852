//! The tree of RFC 6962 over a list that only grows.

use super::tree::{Leaf, node};
use crate::encoding::Digest;

/// The roots of the full subtrees, the largest first, each with its height.
#[derive(Clone, Debug, Default)]
pub(crate) struct IncrementalTree(Vec<(u8, Digest)>);

impl IncrementalTree {
    pub(crate) fn leaf(data: &[u8]) -> Digest {
        Leaf::of(data).0
    }

    pub(crate) fn push(&mut self, leaf: Digest) {
        let (mut height, mut root) = (0, leaf);
        while let Some((_, left)) = self.0.pop_if(|last| last.0 == height) {
            (height, root) = (height + 1, node(left, root));
        }
        self.0.push((height, root));
    }

    pub(crate) fn root(&self) -> Digest {
        let roots = self.0.iter().rev().map(|&(_, root)| root);
        roots.reduce(|right, left| node(left, right)).unwrap_or_else(|| Digest::of(&[]))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_root_is_that_of_the_whole_tree() {
        let (mut incremental, mut leaves) = (IncrementalTree::default(), Vec::new());
        for number in 0..70 {
            assert_eq!(incremental.root(), super::super::tree::root(&leaves));
            incremental.push(IncrementalTree::leaf(&[number]));
            leaves.push(Leaf::of(&[number]));
        }
    }
}
