//! An audit whose rows are judged in parts, by any number of processes or machines.

use std::collections::{BTreeMap, BTreeSet};

use arrow_array::RecordBatch;
use pinproof_core::UnixTime;
use pinproof_core::encoding::Digest;
use pinproof_core::seal::{Key, Seal};
use pinproof_core::vector::RowHash;
use serde::{Deserialize, Serialize};

use crate::audit::{AuditReport, Comparison, Summary, TableInfo, Tally};
use crate::cells::Ids;
use crate::judge::Judge;
use crate::sealed::files::Lock;
use crate::sealing::SealBuilder;
use crate::spill::Spill;
use crate::unchecked::Unchecked;
use crate::{Error, Fault, Observer, Policy, SealReport, Sealed, Sealing};

/// One audit of one version of a table, in parts. Each worker and the merger make the same one.
///
/// Its functions block, and use only the calling thread. Parts are not signed: whoever can change one on its
/// way decides the outcome.
#[derive(Clone, Debug)]
#[must_use]
pub struct Split {
    policy: Policy,
    table_info: TableInfo,
}

impl Split {
    /// The table `name` has `rows` rows at `version`.
    pub fn new(policy: Policy, name: &str, version: Option<u64>, rows: u64) -> Self {
        let table_info = TableInfo { name: name.into(), version, total: rows, gaps: Vec::new() };
        Self { policy, table_info }
    }

    /// Judges `rows`, which start at the position `start` of the table.
    ///
    /// If the policy's seal has its row list, this loads that, and skips the signatures of the rows in it.
    pub fn part(&self, start: u64, rows: RecordBatch) -> Result<Part, Error> {
        let (policy, name) = (&self.policy, &self.table_info.name);
        let judge = Judge::new(policy.clone(), name, rows.schema())?.hashing(self.hashes_text());
        let verified = |(seal, rows): (Seal, _)| {
            Some((seal.verify(&policy.verifier, policy.collection_for(name)).ok()?, rows))
        };
        let judge = match policy.seal.as_ref().and_then(Sealed::loaded).and_then(verified) {
            Some((seal, rows)) => judge.presuming(seal, rows),
            None => judge,
        };
        let judged = judge.judge(rows)?;
        let Summary { ids, faults, hashes, kids, uncovered, has_presumed, .. } =
            Summary::of(judged, &judge);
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
            totals: Totals {
                kids,
                uncovered,
                has_presumed,
                baseline_unchecked: Summary::baseline_unchecked(&judge),
            },
        })
    }

    /// Starts to add up the parts of an audit.
    pub fn merge(&self) -> Result<Merge, Error> {
        self.merging(None)
    }

    /// Starts to add up parts into a new seal. Writers of the last one wait until that has ended.
    pub fn merge_for_seal(&self, sealing: &Sealing, now: UnixTime) -> Result<Merge, Error> {
        let lock = sealing.contested().map(Lock::wait_for).transpose()?;
        let builder = SealBuilder::new(sealing, &self.policy, &self.table_info.name, now, lock)?;
        self.merging(Some(builder.for_rows(self.table_info.total)))
    }

    fn merging(&self, seal_builder: Option<SealBuilder>) -> Result<Merge, Error> {
        let (policy, table) = (self.policy.clone(), self.table_info.clone());
        let rows = Spill::new(table.total);
        let seal = Comparison::new(&policy, &table.name, rows.first_prefix())?;
        Ok(Merge {
            job: self.job(),
            tally: Tally::new(policy, table.clone(), seal)?,
            table,
            seal_builder,
            ranges: BTreeMap::new(),
            rows,
        })
    }

    fn hashes_text(&self) -> bool {
        let seal = self.policy.seal.as_ref().and_then(|sealed| sealed.newest().ok());
        seal.map_or(self.policy.checks_source, |seal| seal.covers_text())
    }

    /// A digest of everything that a verdict depends on, other than the rows.
    fn job(&self) -> Digest {
        let TableInfo { name, total, .. } = &self.table_info;
        let policy = Policy { seal: None, ..self.policy.clone() };
        let job = (env!("CARGO_PKG_VERSION"), name, total, policy, self.hashes_text());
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
    totals: Totals,
}

#[derive(Serialize, Deserialize)]
struct Row {
    id: Option<String>,
    hash: Option<RowHash>,
    /// Its code and its message.
    fault: Option<(String, String)>,
}

/// What a part says of its rows as a whole.
#[derive(Serialize, Deserialize)]
struct Totals {
    kids: BTreeSet<String>,
    has_presumed: bool,
    uncovered: Unchecked,
    baseline_unchecked: Unchecked,
}

/// Adds up parts, in any order, to the report that a single run gives.
///
/// It sorts their rows into a temporary file, and holds only one shard of them in memory.
pub struct Merge {
    job: Digest,
    table: TableInfo,
    tally: Tally,
    seal_builder: Option<SealBuilder>,
    /// Where each part so far starts and ends.
    ranges: BTreeMap<u64, u64>,
    /// Each row with its position.
    rows: Spill<(u64, Row)>,
}

impl Merge {
    /// Takes a part. One that repeats rows, or belongs to another audit, is an error.
    pub fn add(&mut self, part: Part, observer: &mut dyn Observer) -> Result<(), Error> {
        let Part { job, version, start, rows, totals } = part;
        let end = start.saturating_add(rows.len() as u64);
        if version != self.table.version {
            return Err(Error::Parts("a part was read from another version of the table".into()));
        }
        if job != self.job {
            return Err(Error::Parts("a part is of another table, policy or key ring".into()));
        }
        if end > self.table.total {
            return Err(Error::RowCount { counted: self.table.total, scanned: end });
        }
        if !rows.is_empty() {
            if self.ranges.range(..end).next_back().is_some_and(|(_, &other_end)| start < other_end)
            {
                return Err(Error::Parts(format!("the part from row {start} repeats rows")));
            }
            self.ranges.insert(start, end);
        }
        for row in (start..).zip(rows) {
            // A row with no id repeats none, so any shard will do.
            let key = row.1.id.as_deref().map_or(Key(row.0.reverse_bits()), Key::of);
            self.rows.push(key, &row)?;
        }
        let Totals { kids, has_presumed, uncovered, baseline_unchecked } = totals;
        let totals = Summary::new(Ids::of([].into_iter()), Vec::new(), Vec::new(), kids, uncovered);
        self.tally.add_baseline(baseline_unchecked);
        self.tally.add(Summary { has_presumed, ..totals }, [], observer)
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
        let Self { table, mut tally, mut seal_builder, ranges, rows, .. } = self;
        let mut done = 0;
        for (start, end) in ranges.into_iter().chain([(table.total, table.total)]) {
            if done < start {
                return Err(Error::Parts(format!("no part has the rows {done} to {}", start - 1)));
            }
            done = end;
        }
        for (number, shard) in rows.into_shards().enumerate() {
            let (prefix, mut rows) = shard?;
            if number > 0 {
                tally.begin_shard(prefix)?;
            }
            rows.sort_unstable_by_key(|&(position, _)| position);
            let (positions, rows): (Vec<_>, _) = rows.into_iter().unzip();
            let summary = summary_of(rows);
            seal_builder.iter_mut().try_for_each(|builder| builder.add(&summary))?;
            tally.add(summary, positions, observer)?;
            tally.end_shard(observer)?;
        }
        Ok((tally.finish(observer), seal_builder))
    }
}

fn summary_of(rows: Vec<Row>) -> Summary {
    let ids = Ids::of(rows.iter().map(|row| row.id.as_deref()));
    let hashes = rows.iter().map(|row| row.hash).collect();
    let fault = |row: Row| row.fault.map(|(code, detail)| Fault::relayed(&code, detail));
    let faults = rows.into_iter().map(fault).collect();
    Summary::new(ids, faults, hashes, BTreeSet::new(), Unchecked::default())
}
