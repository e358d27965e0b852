//! The rows of one seal, each proved against its root as it is read.

use std::collections::HashMap;
use std::path::PathBuf;
use std::slice;
use std::sync::{Arc, Mutex, PoisonError};
use std::thread;

use pinproof_core::encoding::Digest;
use pinproof_core::seal::{Key, KeyedTree, NodeSource, Prefix, Seal, TreeNode};
use pinproof_core::vector::RowHash;
use pinproof_io::{fs, state};
use prefetch_index::prefetch_index;

use super::index::{self, Index};
use super::rebuild::{caught_up, rebuilt};
use super::source::Source;
use crate::Fault;
use crate::finding::IdKey;

/// A reader lets a waiting writer in after this many nodes.
const NODES_PER_TURN: u32 = 256;
const ROWS_PER_THREAD: u64 = 1 << 16;

pub(crate) struct SealedRows {
    source: Arc<Source>,
    seal: Seal,
    pub tree: KeyedTree,
    /// This reader's own index, for the nodes that the writers' cannot give.
    own: Mutex<Option<Index>>,
}

impl SealedRows {
    pub fn new(source: Arc<Source>, seal: Seal) -> Result<Self, String> {
        let (own, tree) = match seal.version() {
            1 => rebuilt(None, &source, &seal).map(|(index, tree)| (Some(index), tree))?,
            _ => (None, seal.tree()),
        };
        Ok(Self { source, seal, tree, own: own.into() })
    }

    pub fn nodes(&self) -> Nodes<'_> {
        let path = self.source.shared_index().filter(|_| self.seal.version() > 1);
        Nodes { rows: self, shared: path.and_then(|path| Index::open(&path).ok()), reads: 0 }
    }

    fn own_node(&self, hash: Digest) -> Result<TreeNode, String> {
        let mut own = self.own.lock().unwrap_or_else(PoisonError::into_inner);
        let mut tries = [true, false].into_iter();
        loop {
            if let Some(node) = own.as_ref().and_then(|mut index| index.get(hash).ok()) {
                return Ok(node);
            }
            let may_reuse = tries.next().ok_or_else(|| index::unusable("it lacks a node"))?;
            *own = Some(self.own_index(may_reuse)?);
        }
    }

    /// It is kept in the user's state folder if there is one, so that the next process need only catch up.
    fn own_index(&self, may_reuse: bool) -> Result<Index, String> {
        let lock = |path: PathBuf| Some((fs::lock(&path.with_added_extension("lock")).ok()?, path));
        let identity = self.source.identity();
        let path =
            identity.and_then(|own| state::writable_file("indexes", slice::from_ref(&own)).ok());
        let (_lock, path) = path.and_then(lock).unzip();
        let old = path.as_deref().filter(|_| may_reuse);
        match old.and_then(|path| caught_up(path, &self.source, &self.seal)) {
            Some(index) => Ok(index),
            None => Ok(rebuilt(path.as_deref(), &self.source, &self.seal)?.0),
        }
    }

    /// Every row whose key starts with `prefix`, in memory.
    pub fn load(&self, prefix: Prefix) -> Result<RowIndex, String> {
        let load = |prefixes: &[Prefix]| {
            let mut rows = Vec::new();
            let is_wanted = |other| prefixes.iter().any(|own| own.overlaps(other));
            self.tree.visit_pages(&mut self.nodes(), is_wanted, |page| {
                let keys = IdKey::of_each(page.iter().map(|(id, _)| Some(&**id)));
                let page = keys.into_iter().flatten().zip(page.iter().map(|&(_, hash)| hash));
                rows.extend(
                    page.filter(|(key, _)| prefixes.iter().any(|own| own.contains(key.in_tree()))),
                );
            })?;
            rows.sort_unstable_by_key(|&(key, _)| key);
            Ok::<_, String>(rows)
        };
        let cores = thread::available_parallelism().map_or(1, usize::from);
        let threads = cores.min((self.tree.count / ROWS_PER_THREAD) as usize);
        if threads <= 1 {
            return load(&[prefix]).map(RowIndex::new);
        }
        // On threads of its own: this also runs in processes that have forked, where a standing pool would hang.
        let children = Vec::from_iter(prefix.children());
        thread::scope(|scope| {
            let shares = children.chunks(children.len().div_ceil(threads));
            let mut rows = Vec::new();
            for share in Vec::from_iter(shares.map(|share| scope.spawn(move || load(share)))) {
                let more = share.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
                rows.reserve_exact(more.len());
                rows.extend(more);
            }
            Ok(RowIndex::new(rows))
        })
    }
}

/// Hands on the rows of `tree` that have one of `keys`, and perhaps some others.
pub(crate) fn visit_keys(
    tree: KeyedTree,
    nodes: &mut impl NodeSource<Error = String>,
    keys: impl Iterator<Item = Key>,
    visit: impl FnMut(String, RowHash),
) -> Result<(), String> {
    let mut keys = Vec::from_iter(keys);
    keys.sort_unstable();
    if keys.is_empty() {
        Ok(())
    } else {
        tree.visit(nodes, |prefix| prefix.contains_any(&keys), visit)
    }
}

/// The hash of each of `ids` that `tree` has.
pub(crate) fn find<'a>(
    tree: KeyedTree,
    nodes: &mut impl NodeSource<Error = String>,
    ids: impl Iterator<Item = &'a str>,
) -> Result<HashMap<&'a str, Option<RowHash>>, String> {
    let mut found: HashMap<_, _> = ids.map(|id| (id, None)).collect();
    let keys = Vec::from_iter(found.keys().map(|id| Key::of(id)));
    visit_keys(tree, nodes, keys.into_iter(), |id, hash| {
        found.get_mut(&*id).into_iter().for_each(|state| *state = Some(hash));
    })?;
    Ok(found)
}

/// One read's way to the nodes.
pub(crate) struct Nodes<'a> {
    rows: &'a SealedRows,
    shared: Option<Index>,
    reads: u32,
}

impl NodeSource for Nodes<'_> {
    type Error = String;

    fn get(&mut self, hash: Digest) -> Result<TreeNode, String> {
        if let Some(mut shared) = self.shared.as_ref() {
            if self.reads.is_multiple_of(NODES_PER_TURN) {
                shared.begin_reading();
            }
            self.reads = self.reads.wrapping_add(1);
            match shared.get(hash) {
                Ok(node) => return Ok(node),
                Err(_) => self.shared = None,
            }
        }
        self.rows.own_node(hash)
    }
}

/// Rows that are known to be in a seal, sorted, in 44 bytes each.
pub(crate) struct RowIndex {
    rows: Vec<(IdKey, RowHash)>,
    /// Where each group of four to eight rows starts. It spares a search most of its cache misses.
    starts: Vec<usize>,
    /// A row's group is its key's distance from the first key, less this many low bits.
    shift: u32,
}

impl RowIndex {
    fn new(rows: Vec<(IdKey, RowHash)>) -> Self {
        let mut index = Self { rows, starts: Vec::new(), shift: 0 };
        let span = index.rows.last().and_then(|&(id, _)| index.group(id)).unwrap_or(0);
        index.shift = (span / (index.rows.len() as u64 / 8 + 1)).max(1).ilog2();
        for (position, &(id, _)) in index.rows.iter().enumerate() {
            index.starts.resize(index.group(id).unwrap_or(0) as usize + 1, position);
        }
        index.starts.push(index.rows.len());
        index
    }

    fn group(&self, id: IdKey) -> Option<u64> {
        Some(id.in_tree().0.checked_sub(self.rows.first()?.0.in_tree().0)? >> self.shift)
    }

    fn rows_near(&self, id: IdKey) -> Option<&[(IdKey, RowHash)]> {
        let &[start, end] = self.starts.get(self.group(id)?.try_into().ok()?..)?.first_chunk()?;
        Some(&self.rows[start..end])
    }

    pub fn get(&self, id: IdKey) -> Option<RowHash> {
        let rows = self.rows_near(id)?;
        Some(rows[rows.binary_search_by_key(&id, |&(key, _)| key).ok()?].1)
    }

    /// The look-ups wait for memory together.
    pub fn get_each(&self, ids: &[Option<IdKey>]) -> Vec<Option<RowHash>> {
        let mut hashes = Vec::with_capacity(ids.len());
        for ids in ids.chunks(64) {
            for group in ids.iter().filter_map(|&id| self.group(id?)) {
                prefetch_index(&self.starts, group as usize);
            }
            for rows in ids.iter().filter_map(|&id| self.rows_near(id?)) {
                (0..=rows.len().min(12)).for_each(|at| prefetch_index(rows, at));
            }
            hashes.extend(ids.iter().map(|&id| self.get(id?)));
        }
        hashes
    }

    pub fn keys(&self) -> impl ExactSizeIterator<Item = IdKey> {
        self.rows.iter().map(|&(key, _)| key)
    }

    /// Why a row with this id and hash is not among them, if it is not.
    pub fn fault(&self, id: Option<IdKey>, hash: Option<RowHash>) -> Option<Fault> {
        fault_of(id.and_then(|id| self.get(id)), hash)
    }
}

/// Why a row that has `hash` is not as a seal has it, if it is not.
pub(crate) fn fault_of(sealed: Option<RowHash>, hash: Option<RowHash>) -> Option<Fault> {
    match sealed {
        None => Some(Fault::RowAdded),
        _ => (sealed != hash).then_some(Fault::RowReplaced),
    }
}

#[test]
fn an_index_finds_each_of_its_rows_and_no_other() {
    let row = |number: u32| {
        let hash = serde_json::json!(Digest::of(&number.to_be_bytes()));
        (IdKey::of(&number.to_string()), serde_json::from_value::<RowHash>(hash).unwrap())
    };
    let mut all = Vec::from_iter((0..3000).map(row));
    all.sort_unstable_by_key(|&(key, _)| key);
    let ids = Vec::from_iter(all.iter().map(|&(key, _)| Some(key)).chain([None]));
    // A shard's keys lie close together.
    for (kept, step) in [(0..0, 1), (7..8, 1), (0..3000, 2999), (1000..1100, 2), (0..3000, 1)] {
        let rows = Vec::from_iter(all[kept].iter().copied().step_by(step));
        let expected: HashMap<_, _> = rows.iter().copied().collect();
        let expected = Vec::from_iter(ids.iter().map(|&id| expected.get(&id?).copied()));
        assert_eq!(RowIndex::new(rows).get_each(&ids), expected);
    }
}
