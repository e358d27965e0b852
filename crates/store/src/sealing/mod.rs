//! Making a seal.

mod changes;

use std::io::Write;
use std::path::{Path, PathBuf};

use pinproof_core::UnixTime;
use pinproof_core::keys::TrustedKey;
use pinproof_core::seal::{Author, Contents, Seal};
use pinproof_core::vector::Verifier;
use pinproof_io::fs::{AtomicFile, Permissions, is_same};
use serde_json::{Value, json};

use self::changes::Comparison;
pub use self::changes::{Changed, Changes};
use crate::audit::{self, Summary, TableInfo, Tally};
use crate::judge::Judge;
use crate::sealed::{files, list};
use crate::signing::with_own_key;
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
    /// Writes the seal to `output`, and its row list to `output.rows`. If a seal is there already, the new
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

    /// The seal to follow. No other file is ever written over.
    fn previous(&self) -> Result<Option<Sealed>, Error> {
        let open = |path: &Path| {
            let sealed = Sealed::open(path)?.without_state();
            sealed.seal().map_err(files::invalid).map_err(files::error_at(path))?;
            Ok::<_, Error>(sealed)
        };
        let present = files::is_present(&self.output).then(|| open(&self.output)).transpose()?;
        let list = files::list_path(&self.output);
        if present.is_none() && files::is_present(&list) {
            return Err(files::error_at(&list)(files::invalid("it exists, and is beside no seal")));
        }
        let written = [&self.output, &list, &files::staged_list_path(&self.output)];
        let is_written = |state| written.iter().any(|path| is_same(state, path));
        if self.state.as_deref().is_some_and(is_written) {
            return Err(Error::Unsealable("the state needs a file of its own"));
        }
        match (self.previous.as_deref().map(open).transpose()?, present) {
            // This very job was stopped after it had written the seal.
            (Some(named), Some(present))
                if present.seal()?.previous() == Some(named.seal()?.hash())
                    && present.staged_list(&self.output).is_some() =>
            {
                Ok(Some(present))
            }
            (Some(named), Some(present)) if named.seal != present.seal => {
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

/// Verifies every row of one version of the table and, if all pass, signs one commitment to them.
///
/// If the rows differ from the last seal's, it only reports how, unless [`Sealing::accept_changes`] is set.
pub async fn seal(
    store: &dyn Store,
    policy: &Policy,
    sealing: &Sealing,
    now: UnixTime,
    observer: &mut dyn Observer,
) -> Result<SealReport, Error> {
    let (owned, name) = ((sealing.clone(), policy.clone()), store.name().to_owned());
    let mut seal_builder =
        parallel::run(move || SealBuilder::new(&owned.0, &owned.1, &name, now)).await?;
    let snapshot = store.snapshot().await?;
    let judge = Judge::new(policy.clone(), store.name(), snapshot.schema())?;
    let tally = Tally::new(policy.clone(), TableInfo::of(store.name(), &*snapshot).await?)?;
    let (judge, tally) = (judge.hashing(policy.checks_source), tally.with_root());
    let report = audit::scan(&snapshot, judge, tally, observer, |page, observer| {
        seal_builder.add(page, observer)
    })
    .await?;
    seal_builder.finish(report, observer)
}

/// A seal while its rows come in.
pub(crate) struct SealBuilder {
    sealing: Sealing,
    /// The policy's keys, and the sealer's.
    verifier: Verifier,
    now: UnixTime,
    covers_text: bool,
    previous: Option<Seal>,
    changes: Result<Comparison, String>,
    list: AtomicFile,
}

impl SealBuilder {
    /// Fails now on whatever would keep the seal from being written or accepted. This blocks.
    pub fn new(
        sealing: &Sealing,
        policy: &Policy,
        table: &str,
        now: UnixTime,
    ) -> Result<Self, Error> {
        policy.check_can_seal()?;
        let (author, collection) = (&sealing.author, policy.collection_for(table));
        let ring = policy.verifier.ring().clone();
        let ring = with_own_key(ring, (author.kid(), author.public_key()), collection, None, now)?;
        ring.get(author.kid())
            .map_or(Ok(()), TrustedKey::may_seal)
            .map_err(Error::KeyMayNotSign)?;
        let (verifier, covers_text) = (Verifier::new(ring), policy.checks_source);
        let sealed = sealing.previous()?;
        let previous = sealed.as_ref().and_then(|sealed| sealed.seal.clone().ok());
        if let Some(path) = &sealing.state
            && let Some((newest, hash)) =
                files::update_state(path, |state| state.newest(collection))?
            // A sealer that was stopped may have written the next seal, and not yet noted it.
            && previous.as_ref().is_none_or(|seal| seal.hash() != hash && seal.previous() != Some(hash))
        {
            return Err(Error::NotNewest(newest));
        }
        let changes = match &sealed {
            Some(sealed) => Comparison::since(sealed, &verifier, collection, covers_text)?,
            None => Err("this is the first seal".into()),
        };
        sealing.check_known(previous.as_ref(), changes.as_ref().err())?;
        if let Some((sealed, path)) =
            sealed.zip(sealing.state.as_ref()).filter(|_| !sealing.is_dry_run)
        {
            // Record it if trusted, or a second interruption would leave the state two seals behind.
            let _ = sealed.state(path).verify(&verifier, collection);
        }
        let list =
            AtomicFile::create(&files::staged_list_path(&sealing.output), Permissions::Inherited)
                .map_err(files::error_at(&sealing.output))?;
        Ok(Self { sealing: sealing.clone(), verifier, now, covers_text, previous, changes, list })
    }

    pub fn add(&mut self, page: &Summary, observer: &mut dyn Observer) -> Result<(), Error> {
        for (id, hash) in (0..page.faults.len()).map(|row| page.row(row)) {
            if let Some((id, hash)) = id.zip(hash) {
                writeln!(self.list, "{}", list::line(id, hash)?)
                    .map_err(files::error_at(&self.sealing.output))?;
            }
            self.changes.iter_mut().for_each(|changes| changes.add_row(id, hash, observer));
        }
        Ok(())
    }

    /// Writes the files if `audit` is clean. This blocks.
    pub fn finish(
        self,
        audit: AuditReport,
        observer: &mut dyn Observer,
    ) -> Result<SealReport, Error> {
        let Self { sealing, verifier, now, covers_text, previous, changes, mut list } = self;
        let changes = changes.and_then(|changes| changes.finish(observer));
        sealing.check_known(previous.as_ref(), changes.as_ref().err())?;
        let has_changes = changes.as_ref().is_ok_and(|changes| *changes != Changes::default());
        let stopped = has_changes && !sealing.accepts_changes && !sealing.is_dry_run;
        let may_seal = audit.is_intact() && !stopped && !sealing.is_dry_run;
        let Some(root) = audit.root.filter(|_| may_seal) else {
            return Ok(SealReport { audit, seal: None, stopped, changes });
        };
        let (collection, count, keys) = (&*audit.collection, audit.total, &audit.keys);
        let contents = Contents { collection, count, root, covers_text, keys };
        let seal = Seal::sign(&contents, previous.as_ref(), &sealing.author, now)?;
        let verified = seal.clone().verify(&verifier, collection)?;
        let failed = files::error_at(&sealing.output);
        let mut file =
            AtomicFile::create(&sealing.output, Permissions::Inherited).map_err(&failed)?;
        writeln!(file, "{:#}", seal.to_json()).map_err(&failed)?;
        file.sync().and_then(|()| list.sync()).map_err(&failed)?;
        // Wherever this stops, the seal that is there has its list, in place or waiting.
        let (output, last) = (&sealing.output, Sealed::open(&sealing.output).ok());
        let commit = || {
            if last.is_some_and(|last| last.staged_list(output).is_some()) {
                files::promote_list(output)?;
            }
            list.commit().and_then(|()| file.commit()).map_err(&failed)?;
            files::promote_list(output)
        };
        match &sealing.state {
            // Under the lock, so that of two sealers that follow one seal only the first writes.
            Some(path) => files::update_state(path, |state| {
                let mut next = state.clone();
                next.admit(&verified)?;
                commit().map(|()| *state = next)
            })??,
            None => commit()?,
        }
        Ok(SealReport { audit, seal: Some(seal), stopped, changes })
    }
}
