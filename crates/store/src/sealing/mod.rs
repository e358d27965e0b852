//! Making a seal.

mod builder;
mod changes;

use std::path::{Path, PathBuf};

use pinproof_core::UnixTime;
use pinproof_core::keys::KeyRing;
use pinproof_core::seal::{Author, Seal};
use pinproof_core::vector::Verifier;
use pinproof_io::fs::is_same;
use serde_json::{Value, json};

pub(crate) use self::builder::SealBuilder;
pub use self::changes::{Changed, Changes};
use crate::audit::{Scan, Tally};
use crate::sealed::files::{self, Lock};
use crate::{AuditReport, Error, Observer, Policy, Sealed, Store, parallel};

/// Who signs a new seal, and where it goes.
#[derive(Clone, Debug)]
#[must_use]
pub struct Sealing {
    author: Author,
    output: PathBuf,
    previous: Option<PathBuf>,
    state: Option<PathBuf>,
    accepts_changes: bool,
    allows_unknown_changes: bool,
    is_dry_run: bool,
}

impl Sealing {
    /// Writes the seal to `output`, and its other files beside it. If a seal is there already, the new
    /// one follows it and takes its place.
    pub fn new(author: Author, output: impl Into<PathBuf>) -> Self {
        Self {
            author,
            output: output.into(),
            previous: None,
            state: None,
            accepts_changes: false,
            allows_unknown_changes: false,
            is_dry_run: false,
        }
    }

    /// Follows the seal in this file, which is left as it is.
    pub fn after(self, previous: impl Into<PathBuf>) -> Self {
        Self { previous: Some(previous.into()), ..self }
    }

    /// Refuses to follow any but the newest seal of this [state file](Sealed::state), and notes the new one
    /// there.
    pub fn state(self, path: impl Into<PathBuf>) -> Self {
        Self { state: Some(path.into()), ..self }
    }

    /// Seals the table even though it differs from the last seal. The new seal vouches for every change, so
    /// also for a deletion or a rollback by someone else. Read the changes of a run without this first.
    pub fn accept_changes(self) -> Self {
        Self { accepts_changes: true, ..self }
    }

    /// Follows a seal whose row list is lost, or whose key is no longer trusted. A row that was deleted or rolled
    /// back since then goes unnoticed.
    pub fn allow_unknown_changes(self) -> Self {
        Self { allows_unknown_changes: true, ..self }
    }

    /// Reports what has changed, and writes no seal.
    pub fn dry_run(self) -> Self {
        Self { is_dry_run: true, ..self }
    }

    /// Writes a first seal of no rows, for writers to [advance](crate::Advancing). No store is looked at. This
    /// blocks.
    pub fn start(&self, collection: &str, covers_text: bool, now: UnixTime) -> Result<Seal, Error> {
        self.start_with(Lock::wait_for(&self.output)?, collection, covers_text, now)
    }

    pub(crate) fn start_with(
        &self,
        lock: Lock,
        collection: &str,
        covers_text: bool,
        now: UnixTime,
    ) -> Result<Seal, Error> {
        if files::is_present(&self.output) {
            return Err(files::error_at(&self.output)(std::io::ErrorKind::AlreadyExists.into()));
        }
        let policy =
            Policy { checks_source: covers_text, ..Policy::new(Verifier::new(KeyRing::default())) };
        let audit = AuditReport { collection: collection.into(), ..AuditReport::default() };
        let builder = SealBuilder::new(self, &policy, collection, now, Some(lock))?;
        builder.finish(audit, &mut ())?.seal.ok_or(Error::Unsealable("a dry run starts no seal"))
    }

    /// The output, if there is a seal there that writers may be advancing.
    pub(crate) fn contested(&self) -> Option<&Path> {
        Some(&*self.output).filter(|output| !self.is_dry_run && output.is_file())
    }

    /// The seal to follow. No other file is ever written over.
    fn previous(&self) -> Result<Option<(Seal, Sealed)>, Error> {
        let open = |path: &Path| {
            let sealed = Sealed::open(path)?.without_state();
            match sealed.newest() {
                Err(Error::Seal(why)) => Err(files::error_at(path)(files::invalid(why))),
                newest => Ok((newest?, sealed)),
            }
        };
        let present = files::is_present(&self.output).then(|| open(&self.output)).transpose()?;
        present.iter().try_for_each(|(seal, _)| files::check_upgradable(&self.output, seal))?;
        let written =
            [files::list_path, files::log_path, files::index_path].map(|path| path(&self.output));
        if let Some(other) =
            written.iter().find(|path| present.is_none() && files::is_present(path))
        {
            return Err(files::error_at(other)(files::invalid("it exists, and is beside no seal")));
        }
        present.iter().try_for_each(|(seal, _)| files::check_upgradable(&self.output, seal))?;
        let written =
            [&written[..], &[self.output.clone(), files::staged_list_path(&self.output)]].concat();
        let is_written = |state| written.iter().any(|path| is_same(state, path));
        if self.state.as_deref().is_some_and(is_written) {
            return Err(Error::Unsealable("the state needs a file of its own"));
        }
        match (self.previous.as_deref().map(open).transpose()?, present) {
            // This very job was stopped after it had written the seal.
            (Some(named), Some(present))
                if present.0.previous() == Some(named.0.hash())
                    && files::is_present(&files::staged_list_path(&self.output)) =>
            {
                Ok(Some(present))
            }
            (Some(named), Some(present)) if named.0 != present.0 => {
                Err(Error::Unsealable("the output holds another seal than the one to follow"))
            }
            (named, present) => Ok(named.or(present)),
        }
    }

    /// Without the list of changes, a new seal would vouch for a deletion unnoticed.
    fn check_known(&self, previous: Option<&Seal>, unknown: Option<&String>) -> Result<(), Error> {
        match previous.zip(unknown).filter(|_| !self.allows_unknown_changes) {
            Some((seal, why)) => {
                Err(Error::ChangesUnknown { sequence: seal.sequence(), why: why.clone() })
            }
            None => Ok(()),
        }
    }
}

/// What [`seal`] did.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[must_use = "nothing is sealed unless every row verified: see `seal`"]
pub struct SealReport {
    /// The verdicts of the rows.
    pub audit: AuditReport,
    /// The seal that was written, unless the audit had findings, the job stopped, or this was a dry run.
    pub seal: Option<Seal>,
    /// Whether the table has changes that were not [accepted](Sealing::accept_changes).
    pub stopped: bool,
    /// The rows that were added, replaced or removed since the previous seal, or why that is not known.
    pub changes: Result<Changes, String>,
}

impl SealReport {
    /// The report as `vectorpin seal --json` prints it.
    pub fn to_json(&self) -> Value {
        json!({
            "audit": self.audit.to_json(),
            "seal": self.seal.as_ref().map(Seal::to_json),
            "stopped": self.stopped,
            "changes": self.changes.as_ref().ok(),
            "changes_unknown": self.changes.as_ref().err(),
        })
    }
}

/// Verifies every row of the table and, if all pass, signs one commitment to them. This takes the store's word
/// for which rows there are. Writers that [advance](crate::Advancing) the last seal wait meanwhile.
///
/// If the rows differ from the last seal's, it only reports how, unless [`Sealing::accept_changes`] is set.
pub async fn seal(
    store: &dyn Store,
    policy: &Policy,
    sealing: &Sealing,
    now: UnixTime,
    observer: &mut dyn Observer,
) -> Result<SealReport, Error> {
    let lock = match sealing.contested() {
        Some(output) => Some(Lock::take(output).await?),
        None => None,
    };
    let (owned, name) = ((sealing.clone(), policy.clone()), store.name().to_owned());
    let builder =
        parallel::run(move || SealBuilder::new(&owned.0, &owned.1, &name, now, lock)).await?;
    let mut scan = Scan::start(store, policy, |judge| judge.hashing(policy.checks_source)).await?;
    let mut builder = builder.for_rows(scan.table.total);
    let mut tally = Tally::new(policy.clone(), scan.table.clone(), None)?;
    scan.run(&mut tally, observer, |page| builder.add(page)).await?;
    builder.finish(tally.finish(observer), observer)
}
