//! Makes a seal's index from its row list and its log.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use pinproof_core::seal::{Key, KeyedTree, Leaf, Seal, Tree};
use pinproof_core::vector::RowHash;

use super::files;
use super::index::{Index, Update, unusable};
use super::lines::{Entry, read_list};
use super::source::{Part, Source};
use crate::spill::Spill;

const WRONG_LIST: &str = "the row list is not the one that was written with this seal";

/// An index that is being built. Only one process at a time may build that of a path.
pub(crate) struct NewIndex {
    pub index: Index,
    staged: Option<Staged>,
}

/// A file that is removed unless it takes the place of `target`.
struct Staged {
    path: PathBuf,
    target: PathBuf,
}

impl Drop for Staged {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}

/// SQLite would play a journal that was left behind into the next file of that name.
fn remove_journal(database: &Path) -> io::Result<()> {
    let mut journal = database.as_os_str().to_owned();
    journal.push("-journal");
    files::remove_if_present(journal.as_ref())
}

impl NewIndex {
    /// One for `target`, or else one that is gone once it is dropped.
    pub fn create(target: Option<&Path>, source: &Source) -> Result<Self, String> {
        let stage = |target: &Path| {
            let staged = Staged { path: target.with_added_extension("new"), target: target.into() };
            files::remove_if_present(&staged.path).and_then(|()| remove_journal(&staged.path))?;
            File::create_new(&staged.path)?;
            if let Source::Path(seal) = source {
                files::share_like_list(seal, &staged.path)?;
            }
            Ok::<_, io::Error>(staged)
        };
        let staged = target.map(stage).transpose().map_err(unusable)?;
        Ok(Self { index: Index::create(staged.as_ref().map(|staged| &*staged.path))?, staged })
    }

    pub fn commit(self) -> Result<Index, String> {
        let Some(Staged { path, target }) = &self.staged else { return Ok(self.index) };
        drop(self.index);
        remove_journal(target).and_then(|()| fs::rename(path, target)).map_err(unusable)?;
        Index::open(target)
    }
}

/// The index at `path`, if it has the tree of `seal` or the log can bring it there.
pub(crate) fn caught_up(path: &Path, source: &Source, seal: &Seal) -> Option<Index> {
    let index = Index::open(path).ok().filter(|_| seal.version() > 1)?;
    if !index.has(seal.tree()) {
        let (sequence, tree) = index.newest().filter(|(sequence, _)| *sequence >= seal.base())?;
        index.write(seal.sequence(), |nodes| replay(nodes, source, (sequence, tree), seal)).ok()?;
    }
    Some(index)
}

/// A new index of the rows of `seal`, and their tree. That is the seal's own, unless the seal is of version 1.
pub(crate) fn rebuilt(
    path: Option<&Path>,
    source: &Source,
    seal: &Seal,
) -> Result<(Index, KeyedTree), String> {
    // A sealer may have been stopped before it had put its list in place.
    let from = |part| from_list(part, path, source, seal);
    from(Part::StagedList).or_else(|_| from(Part::List))
}

/// As [`rebuilt`], from one list.
pub(crate) fn from_list(
    part: Part,
    path: Option<&Path>,
    source: &Source,
    seal: &Seal,
) -> Result<(Index, KeyedTree), String> {
    let (mut spill, mut leaves) = (Spill::<(String, RowHash)>::new(seal.count()), Vec::new());
    read_list(source, part, |id, hash| {
        leaves.extend((seal.version() == 1).then(|| Leaf::new(id, hash)));
        spill.push(Key::of(id), &(id.into(), hash)).map_err(|error| error.to_string())
    })?;
    if seal.version() == 1 {
        check_v1(Tree::new(leaves), seal)?;
    }
    let new = NewIndex::create(path, source)?;
    let tree = new.index.write(seal.sequence(), |nodes| {
        let mut tree = KeyedTree::empty();
        for shard in spill.into_shards() {
            let (_, rows) = shard.map_err(|error| error.to_string())?;
            tree = tree.update(nodes, rows.iter().map(|(id, hash)| (&**id, Some(*hash))))?;
        }
        if seal.version() == 1 {
            Ok(tree)
        } else {
            replay(nodes, source, (seal.base(), tree), seal)
        }
    })?;
    Ok((new.commit()?, tree))
}

/// Applies the commits after `sequence`, which must lead to the tree of `seal`.
fn replay(
    nodes: &mut Update<'_>,
    source: &Source,
    (sequence, mut tree): (u64, KeyedTree),
    seal: &Seal,
) -> Result<KeyedTree, String> {
    for sequence in sequence.saturating_add(1)..=seal.settled() {
        let entry = Entry::open(source, sequence)?;
        if !entry.seal.is_intent() {
            tree = tree.update(nodes, entry.changes()?.iter().map(|row| (&*row.id, row.new)))?;
        }
    }
    (tree == seal.tree()).then_some(tree).ok_or(WRONG_LIST.into())
}

pub(crate) fn check_v1(tree: Tree, seal: &Seal) -> Result<Tree, String> {
    let is_sealed = tree.count() == seal.count() && tree.root() == seal.root();
    is_sealed.then_some(tree).ok_or(WRONG_LIST.into())
}
