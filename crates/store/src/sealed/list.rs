//! The row list: the id and hash of each sealed row. It is unsigned, and counts once it gives the seal's root.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek};
use std::path::Path;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use pinproof_core::seal::{Leaf, Proof, Seal, Tree};
use pinproof_core::vector::RowHash;
use serde::{Deserialize, Serialize};

use crate::finding::{IdKey, SeenIds};
use crate::{Error, Fault};

pub(crate) const ABSENT: &str = "there is no row list beside the seal";
const WRONG_LIST: &str = "the row list is not the one that was written with this seal";
const MAX_LINE_BYTES: usize = 1 << 20;

#[derive(Serialize, Deserialize)]
struct Line<'a> {
    #[serde(borrow)]
    id: Cow<'a, str>,
    hash: RowHash,
}

pub(crate) fn line(id: &str, hash: RowHash) -> Result<String, Error> {
    let line = serde_json::to_string(&Line { id: id.into(), hash }).map_err(Error::store)?;
    match line.len() < MAX_LINE_BYTES - 2 {
        true => Ok(line),
        false => Err(Error::Unsealable("a row's id is over 1 MiB")),
    }
}

/// A file stays open, so that a later seal at its path does not take its place.
enum Source {
    File(Mutex<File>),
    Bytes(Vec<u8>),
}

impl Source {
    /// Ids can be long, so they are read as a stream each time and never all held.
    fn for_each(
        &self,
        visit: impl FnMut(&str, RowHash) -> Result<(), String>,
    ) -> Result<(), String> {
        match self {
            Self::Bytes(bytes) => read_lines(&bytes[..], visit),
            Self::File(file) => {
                let mut file = file.lock().unwrap_or_else(PoisonError::into_inner);
                file.rewind().map_err(unreadable)?;
                read_lines(&*file, visit)
            }
        }
    }
}

fn unreadable(error: io::Error) -> String {
    format!("the row list cannot be read: {error}")
}

fn read_lines(
    file: impl Read,
    mut visit: impl FnMut(&str, RowHash) -> Result<(), String>,
) -> Result<(), String> {
    let mut reader = BufReader::new(pinproof_io::utf8_reader(file));
    let (mut line, mut number) = (Vec::new(), 0);
    loop {
        line.clear();
        number += 1;
        let mut limited = (&mut reader).take(MAX_LINE_BYTES as u64 + 1);
        match limited.read_until(b'\n', &mut line).map_err(unreadable)? {
            0 => return Ok(()),
            length if length > MAX_LINE_BYTES => {
                return Err(format!("line {number} of the row list is over 1 MiB"));
            }
            _ => {}
        }
        let text = line.trim_ascii();
        if !text.is_empty() {
            let row: Line<'_> = serde_json::from_slice(text)
                .map_err(|error| format!("line {number} of the row list is malformed: {error}"))?;
            visit(&row.id, row.hash)?;
        }
    }
}

pub(crate) struct RowList {
    source: Arc<Source>,
    index: OnceLock<Result<Arc<RowIndex>, String>>,
}

impl RowList {
    pub fn new(file: Vec<u8>) -> Self {
        Self { source: Arc::new(Source::Bytes(file)), index: OnceLock::new() }
    }

    pub fn open(path: &Path) -> Result<Self, String> {
        // Opening a pipe would wait for ever.
        if !path.is_file() {
            return Err(ABSENT.into());
        }
        let file = File::open(path).map_err(unreadable)?;
        Ok(Self { source: Arc::new(Source::File(file.into())), index: OnceLock::new() })
    }

    /// The tree of the list, if it is that of `seal`. `visit` sees each row before that is known.
    fn tree(
        &self,
        seal: &Seal,
        mut visit: impl FnMut(&str, RowHash, Leaf),
    ) -> Result<Tree, String> {
        let mut leaves = Vec::new();
        self.source.for_each(|id, hash| {
            if leaves.len() as u64 == seal.count() {
                return Err(WRONG_LIST.into());
            }
            visit(id, hash, *leaves.push_mut(Leaf::new(id, hash)));
            Ok(())
        })?;
        let tree = Tree::new(leaves);
        let is_sealed = tree.count() == seal.count() && tree.root() == seal.root();
        is_sealed.then_some(tree).ok_or(WRONG_LIST.into())
    }

    /// `seal` must be the same each time.
    pub fn index(&self, seal: &Seal) -> Result<Arc<RowIndex>, String> {
        let read = || {
            let mut rows = Vec::new();
            self.tree(seal, |id, _, leaf| rows.push((IdKey::of(id), leaf)))?;
            rows.sort_unstable();
            Ok(Arc::new(RowIndex { rows, source: Some(self.source.clone()) }))
        };
        self.index.get_or_init(read).clone()
    }

    pub fn prove(&self, seal: &Seal, wanted: &str) -> Result<Option<Proof>, String> {
        let mut found = None;
        let tree =
            self.tree(seal, |id, hash, _| found = found.or((id == wanted).then_some(hash)))?;
        Ok(found.and_then(|hash| Proof::new(&tree, wanted, hash)))
    }
}

/// Rows that are known to be in a seal, in 44 bytes each.
pub(crate) struct RowIndex {
    /// Sorted.
    rows: Vec<(IdKey, Leaf)>,
    /// `None` if these are only the rows for which there were proofs.
    source: Option<Arc<Source>>,
}

impl RowIndex {
    pub(crate) fn of_proofs(proved: Vec<(&str, RowHash)>) -> Self {
        let entry = |(id, hash)| (IdKey::of(id), Leaf::new(id, hash));
        let mut rows: Vec<_> = proved.into_iter().map(entry).collect();
        rows.sort_unstable();
        Self { rows, source: None }
    }

    fn find(&self, id: &str) -> Option<Leaf> {
        let position = self.rows.binary_search_by_key(&IdKey::of(id), |&(key, _)| key).ok()?;
        Some(self.rows[position].1)
    }

    /// Why a row with this id and hash is not in the seal, if it is not.
    pub fn fault(&self, id: Option<&str>, hash: Option<RowHash>) -> Option<Fault> {
        match id.and_then(|id| Some((id, self.find(id)?))) {
            Some((id, leaf)) if hash.is_some_and(|hash| Leaf::new(id, hash) == leaf) => None,
            Some(_) => Some(Fault::RowReplaced),
            None if self.source.is_some() => Some(Fault::RowAdded),
            None => Some(Fault::Unproved),
        }
    }

    /// Hands on each sealed id that is not among `seen`, in the order of the list.
    pub fn missing_ids(&self, seen: &SeenIds, mut visit: impl FnMut(&str)) -> Result<(), String> {
        let mut left = self.rows.iter().filter(|(key, _)| !seen.contains(*key)).count();
        if let Some(source) = self.source.as_ref().filter(|_| left > 0) {
            source.for_each(|id, hash| {
                // The file may have been written to since it was checked.
                if !seen.contains(IdKey::of(id)) && self.fault(Some(id), Some(hash)).is_none() {
                    left = left.saturating_sub(1);
                    visit(id);
                }
                Ok(())
            })?;
        }
        if left == 0 { Ok(()) } else { Err("the row list changed while it was read".into()) }
    }
}
