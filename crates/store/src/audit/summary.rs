use std::collections::{BTreeMap, BTreeSet};

use arrow_array::RecordBatch;
use pinproof_core::vector::RowHash;

use crate::Fault;
use crate::cells::Ids;
use crate::finding::IdKey;
use crate::judge::{Judge, JudgedBatch};
use crate::unchecked::Unchecked;

/// What an audit keeps of a page. The rest is freed on the pool, off the one thread that counts.
pub(crate) struct Summary {
    pub ids: Ids,
    pub faults: Vec<Option<Fault>>,
    /// Empty unless the judge hashes rows.
    pub hashes: Vec<Option<RowHash>>,
    /// The keys of the pins that verified.
    pub kids: BTreeSet<String>,
    pub uncovered: Unchecked,
    /// The key of each id, worked out here so that counting stays light.
    pub id_keys: Vec<Option<IdKey>>,
    /// Which rows the judge has found in the seal. It may be empty.
    pub is_sealed: Vec<bool>,
    /// Whether a seal stood in for any signature.
    pub has_presumed: bool,
}

impl Summary {
    pub fn new(
        ids: Ids,
        faults: Vec<Option<Fault>>,
        hashes: Vec<Option<RowHash>>,
        kids: BTreeSet<String>,
        uncovered: Unchecked,
    ) -> Self {
        let id_keys = IdKey::of_each((0..faults.len()).map(|row| ids.get(row)));
        Self {
            ids,
            faults,
            hashes,
            kids,
            uncovered,
            id_keys,
            is_sealed: Vec::new(),
            has_presumed: false,
        }
    }

    pub fn of(
        JudgedBatch { cells, verdicts, hashes, is_sealed }: JudgedBatch,
        judge: &Judge,
    ) -> Self {
        let mut rows_by_cover: BTreeMap<Vec<&str>, Vec<usize>> = BTreeMap::new();
        let (mut kids, mut excluded) = (BTreeSet::new(), BTreeSet::new());
        for (row, verdict) in verdicts.iter().enumerate() {
            let Ok(pin) = verdict else { continue };
            match pin.extra().coverage() {
                Some(coverage) => excluded.extend(coverage.excluded),
                None => rows_by_cover.entry(pin.extra().covered().collect()).or_default().push(row),
            }
            kids.insert(pin.kid());
        }
        let mut uncovered = Unchecked::default();
        uncovered.record_excluded(&excluded);
        for (cover, rows) in rows_by_cover {
            let covered = cover.into_iter().filter_map(|name| cells.route(name));
            let checked: Vec<_> = judge.checked.iter().cloned().chain(covered).collect();
            uncovered.record(&judge.table, &cells.batch, &rows, &checked);
        }
        let kids = kids.into_iter().map(String::from).collect();
        let faults = verdicts.into_iter().map(Result::err).collect();
        let has_presumed = is_sealed.contains(&true);
        Self { is_sealed, has_presumed, ..Self::new(cells.ids, faults, hashes, kids, uncovered) }
    }

    /// The columns that are unchecked if no row verifies.
    pub fn baseline_unchecked(judge: &Judge) -> Unchecked {
        let (mut columns, empty) =
            (Unchecked::default(), RecordBatch::new_empty(judge.table.clone()));
        columns.record(&judge.table, &empty, &[], &judge.checked);
        columns
    }

    /// The id and the hash of `row`, as far as it has them.
    pub fn row(&self, row: usize) -> (Option<&str>, Option<RowHash>) {
        (self.ids.get(row), self.hashes.get(row).copied().flatten())
    }
}
