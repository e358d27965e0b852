//! An audit whose rows are judged in parts, by any number of processes or machines.

use std::collections::{BTreeMap, BTreeSet};

use arrow_array::RecordBatch;
use pinproof_core::UnixTime;
use pinproof_core::encoding::Digest;
use pinproof_core::vector::RowHash;
use serde::{Deserialize, Serialize};

use crate::audit::{AuditReport, Summary, TableInfo, Tally};
use crate::cells::Ids;
use crate::judge::Judge;
use crate::sealing::SealBuilder;
use crate::unchecked::Unchecked;
use crate::{Error, Fault, Observer, Policy, SealReport, Sealing};

/// One audit of one version of a table, in parts. Each worker and the merger make the same one.
///
/// Its functions block, and use only the calling thread. Parts are not signed: whoever can change one on its
/// way decides the outcome.
#[derive(Clone, Debug)]
#[must_use]
pub struct Split {
    policy: Policy,
    table_info: TableInfo,
    is_presuming: bool,
}

impl Split {
    /// The table `name` has `rows` rows at `version`.
    pub fn new(policy: Policy, name: &str, version: Option<u64>, rows: u64) -> Self {
        let table_info = TableInfo { name: name.into(), version, total: rows, gaps: Vec::new() };
        Self { policy, table_info, is_presuming: false }
    }

    /// Lets the policy's seal stand in for the pins' signatures. Unless the table is intact, merging then
    /// fails with [`Error::SignaturesNeeded`], and the audit has to be run again without this.
    pub fn presuming(self) -> Self {
        Self { is_presuming: self.policy.seal.is_some(), ..self }
    }

    /// Judges `rows`, which start at the position `start` of the table.
    pub fn part(&self, start: u64, rows: RecordBatch) -> Result<Part, Error> {
        let policy = &self.policy;
        let seal = policy.seal.as_ref().and_then(|sealed| sealed.seal().ok());
        let mut judge = Judge::new(policy.clone(), &self.table_info.name, rows.schema())?
            .hashing(seal.map_or(policy.checks_source, |seal| seal.covers_text()));
        if let Some(seal) = seal.filter(|_| self.is_presuming) {
            let collection = policy.collection_for(&self.table_info.name);
            let seal = seal.clone().verify(&policy.verifier, collection);
            judge = judge.presuming(seal.map_err(|_| Error::SignaturesNeeded)?);
        }
        let judged = judge.judge(rows)?;
        let Summary { ids, faults, hashes, kids, uncovered, .. } = Summary::of(judged, &judge);
        let row = |(row, (fault, hash)): (_, (Option<Fault>, _))| Row {
            id: ids.get(row).map(String::from),
            hash,
            fault: fault.map(|fault| (fault.code().into(), fault.to_string())),
        };
        Ok(Part {
            job: self.job(),
            version: self.table_info.version,
            start,
            rows: faults.into_iter().zip(hashes).enumerate().map(row).collect(),
            kids,
            uncovered,
            baseline_unchecked: Summary::baseline_unchecked(&judge),
        })
    }

    /// Starts to add up the parts of an audit.
    pub fn merge(&self) -> Result<Merge, Error> {
        let tally = Tally::new(self.policy.clone(), self.table_info.clone())?;
        let tally = if self.is_presuming { tally.presuming() } else { tally.with_row_list() };
        Ok(self.merging(tally, None))
    }

    /// Starts to add up parts into a new seal.
    pub fn merge_for_seal(&self, sealing: &Sealing, now: UnixTime) -> Result<Merge, Error> {
        let seal_builder = SealBuilder::new(sealing, &self.policy, &self.table_info.name, now)?;
        let tally = Tally::new(self.policy.clone(), self.table_info.clone())?.with_root();
        Ok(self.merging(tally, Some(seal_builder)))
    }

    fn merging(&self, tally: Tally, seal_builder: Option<SealBuilder>) -> Merge {
        Merge {
            job: self.job(),
            version: self.table_info.version,
            tally,
            seal_builder,
            pending: BTreeMap::new(),
        }
    }

    /// A digest of everything that a verdict depends on, other than the rows.
    fn job(&self) -> Digest {
        let TableInfo { name, total, .. } = &self.table_info;
        let seal =
            self.policy.seal.as_ref().map(|sealed| sealed.seal().ok().map(|seal| seal.hash()));
        let policy = Policy { seal: None, ..self.policy.clone() };
        let job = (env!("CARGO_PKG_VERSION"), name, total, policy, seal, self.is_presuming);
        Digest::of(format!("{job:?}").as_bytes())
    }
}

/// The verdicts of some rows. It can travel in any format of `serde`, between equal versions of this crate.
#[derive(Serialize, Deserialize)]
pub struct Part {
    job: Digest,
    version: Option<u64>,
    start: u64,
    rows: Vec<Row>,
    kids: BTreeSet<String>,
    uncovered: Unchecked,
    baseline_unchecked: Unchecked,
}

#[derive(Serialize, Deserialize)]
struct Row {
    id: Option<String>,
    hash: Option<RowHash>,
    /// Its code and its message.
    fault: Option<(String, String)>,
}

impl Part {
    fn end(&self) -> u64 {
        self.start.saturating_add(self.rows.len() as u64)
    }
}

/// Adds up parts, in any order, to the report that a single run gives.
pub struct Merge {
    job: Digest,
    version: Option<u64>,
    tally: Tally,
    seal_builder: Option<SealBuilder>,
    /// The parts that arrived out of order, by their first row.
    pending: BTreeMap<u64, Part>,
}

impl Merge {
    /// Takes a part. One that repeats rows, or belongs to another audit, is an error.
    pub fn add(&mut self, part: Part, observer: &mut dyn Observer) -> Result<(), Error> {
        let (start, end) = (part.start, part.end());
        if part.version != self.version {
            return Err(Error::Parts("a part was read from another version of the table".into()));
        }
        if part.job != self.job {
            return Err(Error::Parts("a part is of another table, policy or key ring".into()));
        }
        if end > self.tally.total() {
            return Err(Error::RowCount { counted: self.tally.total(), scanned: end });
        }
        if part.rows.is_empty() {
            self.tally.add_baseline(part.baseline_unchecked);
            return Ok(());
        }
        let before = self.pending.range(..end).next_back();
        if start < before.map_or(self.tally.done(), |(_, other)| other.end()) {
            return Err(Error::Parts(format!("the part from row {start} repeats rows")));
        }
        self.pending.insert(start, part);
        while let Some(part) = self.pending.remove(&self.tally.done()) {
            self.count(part, observer)?;
        }
        Ok(())
    }

    fn count(&mut self, part: Part, observer: &mut dyn Observer) -> Result<(), Error> {
        let Part { rows, kids, uncovered, baseline_unchecked, .. } = part;
        let ids = Ids::of(rows.iter().map(|row| row.id.as_deref()));
        let hashes = rows.iter().map(|row| row.hash).collect();
        let fault = |row: Row| row.fault.map(|(code, detail)| Fault::relayed(&code, detail));
        let faults = rows.into_iter().map(fault).collect();
        let summary = Summary::new(ids, faults, hashes, kids, uncovered);
        self.seal_builder
            .iter_mut()
            .try_for_each(|seal_builder| seal_builder.add(&summary, observer))?;
        self.tally.add_baseline(baseline_unchecked);
        self.tally.add(summary, observer)
    }

    /// The report, or an error if a part was lost.
    pub fn finish(self, observer: &mut dyn Observer) -> Result<AuditReport, Error> {
        self.conclude(observer).map(|(report, _)| report)
    }

    /// As [`Self::finish`], and writes the seal of [`Split::merge_for_seal`] if every row verified.
    pub fn seal(self, observer: &mut dyn Observer) -> Result<SealReport, Error> {
        let (report, seal_builder) = self.conclude(observer)?;
        seal_builder
            .ok_or(Error::Unsealable("the parts were merged for an audit"))?
            .finish(report, observer)
    }

    fn conclude(
        self,
        observer: &mut dyn Observer,
    ) -> Result<(AuditReport, Option<SealBuilder>), Error> {
        let (done, total) = (self.tally.done(), self.tally.total());
        if done < total {
            let last = self.pending.keys().next().unwrap_or(&total) - 1;
            return Err(Error::Parts(format!("no part has the rows {done} to {last}")));
        }
        Ok((self.tally.finish(observer)?, self.seal_builder))
    }
}
