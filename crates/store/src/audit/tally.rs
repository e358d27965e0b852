//! Adds up judged rows into a report.

use std::collections::BTreeMap;
use std::sync::Arc;

use pinproof_core::encoding::Printable;
use pinproof_core::seal::{Prefix, Rejection, Seal};

use super::{AuditReport, Comparison, Summary};
use crate::finding::SeenIds;
use crate::sealed::SealView;
use crate::unchecked::Unchecked;
use crate::{Error, Fault, Finding, Observer, Policy, Snapshot};

/// More failing rows than this are not the work of a writer who was caught half way.
const MAX_DOUBTS: usize = 100_000;

/// The table as a whole.
#[derive(Clone, Debug)]
pub(crate) struct TableInfo {
    pub name: String,
    pub version: Option<u64>,
    pub total: u64,
    pub gaps: Vec<String>,
}

impl TableInfo {
    pub async fn of(name: &str, snapshot: &dyn Snapshot) -> Result<Self, Error> {
        let total = snapshot.count().await?;
        Ok(Self { name: name.into(), version: snapshot.version(), total, gaps: snapshot.gaps() })
    }
}

/// What is wrong with one row, or with the lack of one.
struct Faults {
    /// `None` for a row that is missing.
    position: Option<u64>,
    content: Option<Fault>,
    identity: Option<Fault>,
    sealed: Option<Fault>,
}

/// Rows come in shards, each of which has all the rows of its ids. A single run has one.
pub(crate) struct Tally {
    policy: Policy,
    report: AuditReport,
    seal: Option<Result<Comparison, Rejection>>,
    /// Whether any row was not allowed by the seal.
    breaks_seal: bool,
    seen: SeenIds,
    /// The rows that fail and are to be read again, by id. `None` if that will not be done.
    doubts: Option<BTreeMap<String, Vec<Faults>>>,
    is_isolated: bool,
    unchecked: Unchecked,
    baseline_unchecked: Unchecked,
}

impl Tally {
    pub fn new(
        policy: Policy,
        TableInfo { name, version, total, gaps }: TableInfo,
        seal: Option<Result<Comparison, Rejection>>,
    ) -> Result<Self, Error> {
        // With a seal, an emptied table is a finding.
        if total == 0 && !policy.allows_empty && seal.is_none() {
            return Err(Error::EmptyTable);
        }
        let report = AuditReport {
            collection: policy.collection_for(&name).into(),
            table: name,
            version,
            gaps,
            model: policy.model.clone(),
            tenant: policy.tenant.clone(),
            ..AuditReport::default()
        };
        Ok(Self {
            policy,
            report,
            seal,
            breaks_seal: false,
            seen: SeenIds::default(),
            doubts: None,
            is_isolated: true,
            unchecked: Unchecked::default(),
            baseline_unchecked: Unchecked::default(),
        })
    }

    /// Holds back the findings of rows that a writer may have been changing, until [`Self::finish`].
    pub fn doubting(self, is_isolated: bool) -> Self {
        Self { doubts: Some(BTreeMap::new()), is_isolated, ..self }
    }

    /// The policy's seal, if it was accepted.
    pub fn view(&self) -> Option<Arc<SealView>> {
        Some(self.seal.as_ref()?.as_ref().ok()?.view.clone())
    }

    pub fn add_baseline(&mut self, baseline_unchecked: Unchecked) {
        self.baseline_unchecked.merge(baseline_unchecked);
    }

    /// Makes room for a shard of this many rows.
    pub fn reserve(&mut self, rows: u64) {
        self.seen = SeenIds::with_capacity(rows);
    }

    /// Moves on from the shard that the comparison was made for.
    pub fn begin_shard(&mut self, prefix: Prefix) -> Result<(), Error> {
        self.seal.iter_mut().flatten().try_for_each(|seal| seal.begin_shard(prefix))
    }

    pub fn add(
        &mut self,
        mut page: Summary,
        positions: impl IntoIterator<Item = u64>,
        observer: &mut dyn Observer,
    ) -> Result<(), Error> {
        observer.advance(page.faults.len() as u64);
        // In a loop of their own, so that the processor can wait for several cache misses at once.
        let identities = Vec::from_iter(page.id_keys.iter().map(|&id| self.seen.insert_key(id)));
        let seal = self.seal.as_mut().and_then(|seal| seal.as_mut().ok());
        let differences = seal.map(|seal| seal.page(&page, &identities)).transpose()?;
        let mut differences = differences.into_iter().flatten();
        let faults = std::mem::take(&mut page.faults).into_iter().zip(identities);
        for (row, ((content, identity), position)) in faults.zip(positions).enumerate() {
            let (sealed, is_changing) = differences
                .next()
                .flatten()
                .map_or((None, false), |one| (one.fault, one.is_changing));
            // With no seal to say which rows are being written, any may be.
            let may_be_torn = self.seal.is_none() && !self.is_isolated && identity.is_none();
            let is_in_doubt = match &content {
                Some(fault) if may_be_torn => !self.policy.tolerates(fault),
                _ => is_changing && sealed.is_some(),
            };
            let faults = Faults { position: Some(position), content, identity, sealed };
            self.doubt_or_count(page.ids.get(row), faults, is_in_doubt, observer);
        }
        let keys = page.kids.iter().filter_map(|kid| self.policy.verifier.ring().get(kid));
        self.report.keys.extend(keys.map(|entry| (entry.kid.clone(), entry.key)));
        self.report.signatures_presumed |= page.has_presumed;
        self.unchecked.merge(page.uncovered);
        Ok(())
    }

    /// Finds the sealed rows that the shard lacked.
    pub fn end_shard(&mut self, observer: &mut dyn Observer) -> Result<(), Error> {
        let (seen, mut seal) = (std::mem::take(&mut self.seen), self.seal.take());
        let missing = |id: String, is_changing| {
            let sealed = Some(Fault::RowMissing);
            let faults = Faults { position: None, content: None, identity: None, sealed };
            self.doubt_or_count(Some(&id), faults, is_changing, observer);
        };
        let outcome = seal.iter_mut().flatten().next().map(|seal| seal.missing(&seen, missing));
        self.seal = seal;
        outcome.unwrap_or(Ok(()))
    }

    fn doubt_or_count(
        &mut self,
        id: Option<&str>,
        faults: Faults,
        is_in_doubt: bool,
        observer: &mut dyn Observer,
    ) {
        match (&mut self.doubts, id) {
            (Some(doubts), Some(id)) if is_in_doubt && doubts.len() < MAX_DOUBTS => {
                doubts.entry(id.into()).or_default().push(faults);
            }
            _ => self.count(id, faults, observer),
        }
    }

    pub fn doubted(&self) -> Vec<String> {
        self.doubts.iter().flat_map(BTreeMap::keys).cloned().collect()
    }

    /// Drops the findings of `id`, under which the store now has one good row, or rightly none.
    pub fn clear(&mut self, id: &str, has_row: bool) {
        let doubts = self.doubts.as_mut().and_then(|doubts| doubts.remove(id)).unwrap_or_default();
        // If only repeats were in doubt, the first row has been counted.
        if has_row && doubts.iter().any(|faults| faults.identity.is_none()) {
            self.report.total += 1;
            self.report.verified += 1;
        }
    }

    /// Counts one row, and records those of its faults that the policy does not allow.
    fn count(&mut self, id: Option<&str>, faults: Faults, observer: &mut dyn Observer) {
        let (Self { policy, report, .. }, Faults { position, content, identity, sealed }) =
            (&mut *self, faults);
        report.total += u64::from(position.is_some());
        report.ambiguous_ids += u64::from(identity.is_some());
        let identity = identity
            .filter(|fault| !policy.allows_ambiguous_ids && Some(fault) != content.as_ref());
        match (&content, &identity, &sealed) {
            _ if position.is_none() => {}
            (Some(Fault::Unpinned), ..) => report.unpinned += 1,
            (None, None, None) => report.verified += 1,
            _ => report.failed += 1,
        }
        let (content, breaks_seal) =
            (content.filter(|fault| !policy.tolerates(fault)), sealed.is_some());
        for fault in [content, identity, sealed].into_iter().flatten() {
            report.findings.record(Finding::new(position.unwrap_or(u64::MAX), id, fault), observer);
        }
        self.breaks_seal |= breaks_seal;
    }

    /// The last shard must have been ended.
    pub fn finish(mut self, observer: &mut dyn Observer) -> AuditReport {
        for (id, rows) in self.doubts.take().unwrap_or_default() {
            rows.into_iter().for_each(|faults| self.count(Some(&id), faults, observer));
        }
        let of_table = match self.seal.take() {
            Some(Ok(comparison)) => self.compare(comparison),
            refused => refused.and_then(Result::err).map(Fault::Seal),
        };
        if let Some(fault) = of_table {
            self.report.findings.record(Finding::new(0, None, fault), observer);
        }
        let not_checked = self.skipped_checks();
        let Self { mut report, mut unchecked, baseline_unchecked, .. } = self;
        if report.verified == 0 {
            unchecked.merge(baseline_unchecked);
        }
        report.unchecked_columns = unchecked.into_names();
        let column = |name: &String| format!("column {}", Printable::quoted(name));
        let columns = report.unchecked_columns.iter().map(column);
        report.not_checked =
            not_checked.chain(report.gaps.iter().cloned()).chain(columns).collect();
        report
    }

    fn compare(&mut self, comparison: Comparison) -> Option<Fault> {
        let seal = self.report.seal.insert(comparison.view.seal.seal().clone());
        let (sequence, sealed, found) = (seal.sequence(), seal.count(), self.report.total);
        let unnamed;
        (self.report.root, unnamed) = comparison.finish();
        let differs = self.breaks_seal || unnamed.is_some();
        differs.then_some(Fault::SealMismatch { sequence, sealed, found, unnamed })
    }

    fn skipped_checks(&self) -> impl Iterator<Item = String> + use<> {
        let Self { policy, report, .. } = self;
        let gaps = [
            (!policy.checks_source, "text"),
            (!policy.checks_vector, "vector"),
            (policy.model.is_none(), "model"),
            (policy.tenant.is_none() && policy.columns.tenant.is_none(), "tenant"),
            (policy.allows_unbound, "place of unbound pins"),
            (policy.tolerates(&Fault::Unpinned) && report.unpinned > 0, "unpinned rows"),
            (report.seal.is_none(), "deleted rows"),
            (
                report.seal.as_ref().is_some_and(Seal::is_intent),
                "which state the rows of an unfinished write are in",
            ),
            (
                report.seal.is_some()
                    && policy.seal.as_ref().is_some_and(|sealed| !sealed.has_state()),
                "later seals",
            ),
        ];
        gaps.into_iter().filter(|&(is_skipped, _)| is_skipped).map(|(_, name)| name.into())
    }
}
