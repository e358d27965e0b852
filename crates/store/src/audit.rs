use std::collections::BTreeSet;
use std::sync::Arc;

use crate::cells::Ids;
use crate::finding::SeenIds;
use crate::judge::{Judge, Ruling};
use crate::walk::Walk;
use crate::{Error, Fault, Finding, Findings, Observer, Policy, Stage, Store};

/// What an audit found. `total` is `verified + failed + unpinned`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
#[must_use = "an audit that ran is not an audit that passed: see `is_intact`"]
pub struct AuditReport {
    /// The version of the table that was read.
    pub version: Option<u64>,
    /// All rows.
    pub total: u64,
    /// Rows with a pin and no fault.
    pub verified: u64,
    /// Rows with a pin and a fault.
    pub failed: u64,
    /// Rows with no pin.
    pub unpinned: u64,
    /// Rows whose id is missing or repeats an earlier one, whether or not the policy allows it.
    pub ambiguous_ids: u64,
    /// The columns that were not checked in every verified row.
    pub unchecked_columns: Vec<String>,
    /// The faults. A row can have two: one of its content, and one of its id.
    pub findings: Findings,
}

impl AuditReport {
    /// Whether the table meets the policy.
    pub fn is_intact(&self) -> bool {
        self.findings.count() == 0
    }
}

/// Gives every row of one version of the table a verdict, whatever the other rows hold.
///
/// An error means that the table could not be checked. Faulty rows are in the report.
pub async fn audit(
    store: &dyn Store,
    policy: &Policy,
    observer: &mut dyn Observer,
) -> Result<AuditReport, Error> {
    let snapshot = store.snapshot().await?;
    let judge = Arc::new(Judge::new(policy.clone(), store.name(), snapshot.schema())?);
    let total = snapshot.count().await?;
    if total == 0 && !policy.allows_empty {
        return Err(Error::EmptyTable);
    }
    observer.stage(Stage::Auditing, Some(total));

    let mut report = AuditReport { version: snapshot.version(), total, ..AuditReport::default() };
    let mut seen = SeenIds::expecting(total);
    let optional = optional_columns(&judge);
    let mut unchecked = BTreeSet::new();
    let summarise = {
        let optional = optional.clone();
        move |ruling, _| Ok(Summary::of(ruling, &optional))
    };
    let mut walk = Walk::new(snapshot, total, judge, summarise);
    while let Some((start, Summary { ids, faults, uncovered })) = walk.next().await? {
        observer.advance(faults.len() as u64);
        unchecked.extend(uncovered);
        for (row, content) in faults.into_iter().enumerate() {
            let id = ids.get(row);
            for fault in report.count(policy, content, seen.meet(id)) {
                report.findings.record(Finding::new(start + row as u64, id, fault), observer);
            }
        }
    }
    let is_unchecked = |name: &String| report.verified == 0 || unchecked.contains(name);
    report.unchecked_columns = optional.into_iter().filter(is_unchecked).collect();
    Ok(report)
}

impl AuditReport {
    /// Counts one row, and returns those of its faults that the policy does not allow.
    fn count(
        &mut self,
        policy: &Policy,
        content: Option<Fault>,
        identity: Option<Fault>,
    ) -> impl Iterator<Item = Fault> + use<> {
        self.ambiguous_ids += u64::from(identity.is_some());
        let identity = identity
            .filter(|fault| !policy.allows_ambiguous_ids && Some(fault) != content.as_ref());
        match (&content, &identity) {
            (Some(Fault::Unpinned), _) => self.unpinned += 1,
            (None, None) => self.verified += 1,
            _ => self.failed += 1,
        }
        let content = content.filter(|fault| !policy.excuses(fault));
        content.into_iter().chain(identity)
    }
}

/// The columns that are checked only where a pin happens to cover them.
fn optional_columns(judge: &Judge) -> Vec<String> {
    let required = judge.columns();
    let names = judge.table.fields().iter().map(|field| field.name());
    names.filter(|name| !required.contains(*name)).cloned().collect()
}

/// What the audit keeps of a page. The rest is freed on the pool, off the one thread that counts.
struct Summary {
    ids: Ids,
    faults: Vec<Option<Fault>>,
    uncovered: Vec<String>,
}

impl Summary {
    fn of(Ruling { cells, verdicts }: Ruling, optional: &[String]) -> Self {
        let is_uncovered = |name: &&String| {
            let mut extras = verdicts.iter().flatten().map(|verified| verified.pin().extra());
            extras.any(|extra| extra.covered().all(|covered| covered != *name))
        };
        let uncovered = optional.iter().filter(is_uncovered).cloned().collect();
        Self { ids: cells.ids, faults: verdicts.into_iter().map(Result::err).collect(), uncovered }
    }
}
