//! Holds all the rows of a table to a seal.

use std::sync::Arc;

use pinproof_core::seal::{Key, KeyedTree, Leaf, Prefix, Rejection, Tree};

use super::Summary;
use crate::finding::{IdKey, SeenIds};
use crate::judge::Judge;
use crate::sealed::rows::visit_keys;
use crate::sealed::{Found, RowIndex, SealView};
use crate::{Error, Fault, Policy};

pub(crate) struct Comparison {
    pub view: Arc<SealView>,
    basis: Basis,
    /// Whether a row is not as the seal's tree has it, though the writer may have changed it since.
    differs: bool,
}

enum Basis {
    /// The sealed rows of the shard at hand, and how many of them have been met.
    Rows { rows: Arc<RowIndex>, met: usize },
    /// The sealed rows cannot be had, so only the roots can be compared. `None` once a row has had no leaf.
    Root { why: String, leaves: Option<Vec<(Key, Leaf)>> },
}

/// A row that is not as the seal has it.
pub(crate) struct Difference {
    /// `None` if a change of the writer's explains it.
    pub fault: Option<Fault>,
    /// Whether the writer has named the row, which may then have been read while half written.
    pub is_changing: bool,
}

impl Comparison {
    /// With the policy's seal, if it has one, and for the rows of `first`. This blocks, as the other functions may.
    pub fn new(
        policy: &Policy,
        table: &str,
        first: Prefix,
    ) -> Result<Option<Result<Self, Rejection>>, Error> {
        let compare = |view: SealView| {
            let basis = match view.rows().and_then(|rows| rows.load(first)) {
                Ok(rows) => Basis::Rows { rows: rows.into(), met: 0 },
                Err(why) => Basis::Root { why, leaves: Some(Vec::new()) },
            };
            Self { view: view.into(), basis, differs: false }
        };
        Ok(policy.accept_seal(policy.collection_for(table))?.map(|view| view.map(compare)))
    }

    /// Moves on to the rows of `prefix`.
    pub fn begin_shard(&mut self, prefix: Prefix) -> Result<(), Error> {
        if let Basis::Rows { .. } = self.basis {
            let rows =
                self.view.rows().and_then(|rows| rows.load(prefix)).map_err(Error::RowList)?;
            self.basis = Basis::Rows { rows: rows.into(), met: 0 };
        }
        Ok(())
    }

    /// `judge`, hashing rows for this comparison, and skipping the signatures of those that are sealed.
    pub fn equip(&self, judge: Judge) -> Judge {
        match &self.basis {
            Basis::Rows { rows, .. } => judge.presuming(self.view.seal.clone(), rows.clone()),
            Basis::Root { .. } => judge.hashing(self.view.covers_text()),
        }
    }

    /// How each row differs. `identities` says which have no id, or that of an earlier row.
    pub fn page(
        &mut self,
        page: &Summary,
        identities: &[Option<Fault>],
    ) -> Result<Vec<Option<Difference>>, Error> {
        let (rows, met) = match &mut self.basis {
            Basis::Rows { rows, met } => (rows, met),
            Basis::Root { leaves, .. } => {
                let leaf = |row| page.row(row).0.zip(page.row(row).1);
                let leaf = |row| leaf(row).map(|(id, hash)| (Key::of(id), Leaf::new(id, hash)));
                match (leaves.as_mut(), (0..identities.len()).map(leaf).collect::<Option<Vec<_>>>())
                {
                    (Some(leaves), Some(more)) => leaves.extend(more),
                    _ => *leaves = None,
                }
                return Ok(identities.iter().map(|_| None).collect());
            }
        };
        let fault = |(row, identity): (usize, &Option<Fault>)| match identity {
            Some(_) => Some(Fault::RowAdded),
            None if page.is_sealed.get(row) == Some(&true) => None,
            None => rows.fault(page.id_keys[row], page.row(row).1),
        };
        let faults = Vec::from_iter(identities.iter().enumerate().map(fault));
        *met += faults.iter().filter(|fault| **fault != Some(Fault::RowAdded)).count();
        if faults.iter().all(Option::is_none) {
            return Ok(identities.iter().map(|_| None).collect());
        }
        self.differs = true;
        let recent = self.view.recent()?;
        let difference = |(row, fault): (usize, Option<Fault>)| {
            let (id, found) = (page.id_keys[row], Found::Row(page.row(row).1));
            let is_allowed =
                identities[row].is_none() && id.is_some_and(|id| recent.allows(id, found));
            let is_changing = id.is_some_and(|id| recent.names(id));
            fault.map(|fault| Difference { fault: (!is_allowed).then_some(fault), is_changing })
        };
        Ok(faults.into_iter().enumerate().map(difference).collect())
    }

    /// Hands on each id of the shard that is not among `seen` and should be, and whether the writer has named it.
    pub fn missing(
        &mut self,
        seen: &SeenIds,
        mut visit: impl FnMut(String, bool),
    ) -> Result<(), Error> {
        let Basis::Rows { rows, met } = &self.basis else { return Ok(()) };
        if *met == rows.keys().len() {
            return Ok(());
        }
        self.differs = true;
        let recent = self.view.recent()?;
        let is_missing = |id: &IdKey| !seen.contains(*id) && !recent.allows(*id, Found::Nothing);
        let keys = rows.keys().filter(is_missing).map(IdKey::in_tree);
        let sealed = self.view.rows().map_err(Error::RowList)?;
        let name = |id: String, _| {
            let key = IdKey::of(&id);
            if is_missing(&key) && rows.get(key).is_some() {
                visit(id, recent.names(key));
            }
        };
        visit_keys(sealed.tree, &mut sealed.nodes(), keys, name).map_err(Error::RowList)
    }

    /// The root of the rows as they were read, if that is known. And if it is all that could be compared, and
    /// is not the seal's, the reason why no row can be named.
    pub fn finish(self) -> (Option<pinproof_core::encoding::Digest>, Option<String>) {
        let seal = self.view.seal.seal();
        let Basis::Root { why, leaves } = self.basis else {
            return ((!self.differs).then(|| seal.root()), None);
        };
        let tree = leaves.map(|leaves| match seal.version() {
            1 => {
                let tree = Tree::new(leaves.into_iter().map(|(_, leaf)| leaf).collect());
                KeyedTree { count: tree.count(), root: tree.root() }
            }
            _ => KeyedTree::of(leaves),
        });
        (tree.map(|tree| tree.root), (tree != Some(seal.tree())).then_some(why))
    }
}
