//! Adds up judged rows, in order, and compares the whole with a seal.

use std::sync::Arc;
use std::thread;

use pinproof_core::encoding::{Digest, Printable};
use pinproof_core::seal::{self, Leaf, Tree, VerifiedSeal};
use rayon::ThreadPoolBuilder;
use rayon::prelude::*;

use super::{AuditReport, Summary};
use crate::finding::SeenIds;
use crate::sealed::RowIndex;
use crate::unchecked::Unchecked;
use crate::{Error, Fault, Finding, Observer, Policy, Snapshot};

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

#[derive(Clone)]
pub(crate) struct Tally {
    policy: Policy,
    report: AuditReport,
    seal: Option<Result<VerifiedSeal, seal::Rejection>>,
    /// The seal's row list, or why there is none, once rows are to be named.
    list: Option<Result<Arc<RowIndex>, String>>,
    /// Whether signatures are being skipped, in which case only a clean report is reliable.
    is_presuming: bool,
    /// `None` if no root is needed, or once a row has had no leaf.
    leaves: Option<Vec<Leaf>>,
    seen: SeenIds,
    unchecked: Unchecked,
    baseline_unchecked: Unchecked,
    done: u64,
}

impl Tally {
    /// This blocks while a seal is held against its state file.
    pub fn new(
        policy: Policy,
        TableInfo { name, version, total, gaps }: TableInfo,
    ) -> Result<Self, Error> {
        let collection = policy.collection_for(&name).to_owned();
        let seal = policy.accept_seal(&collection)?;
        // With a seal, an emptied table is a finding.
        if total == 0 && !policy.allows_empty && seal.is_none() {
            return Err(Error::EmptyTable);
        }
        let (model, tenant) = (policy.model.clone(), policy.tenant.clone());
        let report = AuditReport {
            table: name,
            collection,
            version,
            total,
            gaps,
            model,
            tenant,
            ..AuditReport::default()
        };
        Ok(Self {
            leaves: matches!(seal, Some(Ok(_))).then(Vec::new),
            policy,
            report,
            seal,
            list: None,
            is_presuming: false,
            seen: SeenIds::default(),
            unchecked: Unchecked::default(),
            baseline_unchecked: Unchecked::default(),
            done: 0,
        })
    }

    pub fn total(&self) -> u64 {
        self.report.total
    }

    /// The position of the next row.
    pub fn done(&self) -> u64 {
        self.done
    }

    /// The policy's seal, if it was accepted.
    pub fn seal(&self) -> Option<&VerifiedSeal> {
        self.seal.as_ref()?.as_ref().ok()
    }

    /// A copy for rows whose signatures are skipped. Any finding ends it with
    /// [`Error::SignaturesNeeded`].
    pub fn presuming(&self) -> Self {
        Self { is_presuming: true, ..self.clone() }
    }

    /// Reads the seal's row list, which blocks.
    pub fn with_row_list(self) -> Self {
        let sealed = self.policy.seal.as_ref().filter(|_| self.seal().is_some());
        Self { list: sealed.map(|sealed| sealed.index()), ..self }
    }

    /// Also computes the root, for a new seal.
    pub fn with_root(self) -> Self {
        Self { leaves: Some(Vec::new()), ..self }
    }

    pub fn add_baseline(&mut self, baseline_unchecked: Unchecked) {
        self.baseline_unchecked.merge(baseline_unchecked);
    }

    pub fn add(&mut self, mut page: Summary, observer: &mut dyn Observer) -> Result<(), Error> {
        if self.done == 0 {
            self.seen = SeenIds::with_capacity(self.report.total);
        }
        observer.advance(page.faults.len() as u64);
        match (&mut self.leaves, &page.leaves) {
            (Some(leaves), Some(more)) => leaves.extend_from_slice(more),
            _ => self.leaves = None,
        }
        // In a loop of their own, so that the processor can wait for several cache misses at once.
        let identities = Vec::from_iter(page.id_keys.iter().map(|&id| self.seen.insert_key(id)));
        let faults = std::mem::take(&mut page.faults).into_iter().zip(identities);
        for (row, (content, identity)) in faults.enumerate() {
            let (id, hash) = page.row(row);
            let sealed = match (&self.list, &identity) {
                (Some(Ok(_)), Some(_)) => Some(Fault::RowAdded),
                (Some(Ok(list)), None) => list.fault(id, hash),
                _ => None,
            };
            for fault in self.count(content, identity, sealed) {
                self.record(Finding::new(self.done, id, fault), observer)?;
            }
            self.done += 1;
        }
        let keys = page.kids.iter().filter_map(|kid| self.policy.verifier.ring().get(kid));
        self.report.keys.extend(keys.map(|entry| (entry.kid.clone(), entry.key)));
        self.unchecked.merge(page.uncovered);
        Ok(())
    }

    /// Counts one row, and returns those of its faults that the policy does not allow.
    fn count(
        &mut self,
        content: Option<Fault>,
        identity: Option<Fault>,
        sealed: Option<Fault>,
    ) -> impl Iterator<Item = Fault> + use<> {
        let Self { policy, report, .. } = self;
        report.ambiguous_ids += u64::from(identity.is_some());
        let identity = identity
            .filter(|fault| !policy.allows_ambiguous_ids && Some(fault) != content.as_ref());
        match (&content, &identity, &sealed) {
            (Some(Fault::Unpinned), ..) => report.unpinned += 1,
            (None, None, None) => report.verified += 1,
            _ => report.failed += 1,
        }
        let content = content.filter(|fault| !policy.tolerates(fault));
        [content, identity, sealed].into_iter().flatten()
    }

    fn record(&mut self, finding: Finding, observer: &mut dyn Observer) -> Result<(), Error> {
        if self.is_presuming {
            return Err(Error::SignaturesNeeded);
        }
        self.report.findings.record(finding, observer);
        Ok(())
    }

    pub fn finish(mut self, observer: &mut dyn Observer) -> Result<AuditReport, Error> {
        self.report.root = self.leaves.take().map(root);
        match self.seal.take() {
            Some(Ok(seal)) => self.compare(&seal, observer)?,
            Some(Err(why)) => self.record(Finding::new(0, None, Fault::Seal(why)), observer)?,
            None => {}
        }
        self.report.signatures_presumed = self.is_presuming;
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
        Ok(report)
    }

    fn compare(&mut self, seal: &VerifiedSeal, observer: &mut dyn Observer) -> Result<(), Error> {
        let (seal, found) = (seal.seal(), self.report.total);
        self.report.seal = Some(seal.clone());
        if found == seal.count() && self.report.root == Some(seal.root()) {
            return Ok(());
        }
        let unnamed = match self.list.take() {
            Some(Ok(list)) => {
                let Self { seen, report, .. } = self;
                let mut missing = |id: &str| {
                    let finding = Finding::new(found, Some(id), Fault::RowMissing);
                    report.findings.record(finding, observer);
                };
                list.missing_ids(seen, &mut missing).err()
            }
            other => other.and_then(Result::err),
        };
        let (sequence, sealed) = (seal.sequence(), seal.count());
        let fault = Fault::SealMismatch { sequence, sealed, found, unnamed };
        self.record(Finding::new(0, None, fault), observer)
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
                report.seal.is_some()
                    && policy.seal.as_ref().is_some_and(|sealed| !sealed.has_state()),
                "later seals",
            ),
        ];
        gaps.into_iter().filter(|&(is_skipped, _)| is_skipped).map(|(_, name)| name.into())
    }
}

/// On threads of its own: this also runs in processes that have forked, where a standing pool would hang.
fn root(mut leaves: Vec<Leaf>) -> Digest {
    let threads = thread::available_parallelism().map_or(1, usize::from).min(leaves.len() >> 16);
    let Some(pool) =
        (threads > 1).then(|| ThreadPoolBuilder::new().num_threads(threads).build().ok()).flatten()
    else {
        return Tree::new(leaves).root();
    };
    pool.install(|| {
        leaves.par_sort_unstable();
        Tree::new(leaves).root_by(|runs, root| runs.into_par_iter().map(root).collect())
    })
}
