//! Seals, audits in parts, and signed reports.

use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};

use pinproof_core::seal::{Author, Report};
use pinproof_store::{Error, Sealed, Sealing, Split, shortfall};
use serde::Deserialize;
use serde_json::Value;

use crate::keys::Keys;
use crate::pins::{Batch, Column};
use crate::rows::{RowOptions, Rows};
use crate::signer::Signer;
use crate::{Failure, Outcome, options, portable, time};

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        match error {
            Error::Seal(rejection) => rejection.into(),
            Error::ChangesUnknown { .. } => Self::new("CHANGES_UNKNOWN", error),
            Error::NotNewest(_) => Self::new("SEAL_STALE", error),
            Error::RowList(_) => Self { unavailable: true, ..Self::new("ROW_LIST_INVALID", error) },
            Error::Parts(_) | Error::RowCount { .. } => {
                Self { unavailable: true, ..Self::new("PARTS_INVALID", error) }
            }
            Error::File { .. } | Error::StateFolder(_) => Self::system(error),
            other => Self::argument(other),
        }
    }
}

/// A seal, with its row list or proofs. Clones share the list.
#[derive(Clone)]
pub struct Seal(pub(crate) Sealed);

impl Seal {
    /// From the contents of the files. `state` is the path of a state file.
    pub fn new(seal: &[u8], list: Option<&[u8]>, proofs: &[&[u8]], state: Option<&str>) -> Self {
        let sealed = list.into_iter().fold(Sealed::new(seal), Sealed::list);
        let sealed = proofs.iter().copied().fold(sealed, Sealed::proof);
        Self(state.into_iter().fold(sealed, Sealed::state))
    }

    /// From the file `path`, and the row list beside it. With no `state`, one that `remembers` uses the user's
    /// state folder.
    pub fn open(path: &str, state: Option<&str>, remembers: bool) -> Outcome<Self> {
        let sealed = state.into_iter().fold(Sealed::open(path)?, Sealed::state);
        Ok(Self(if remembers { sealed } else { sealed.without_state() }))
    }

    /// Writes a first seal of no rows.
    pub fn create(path: &str, sealer: &Signer, collection: &str, covers_text: bool) -> Outcome<()> {
        Ok(Sealing::new(author(sealer), path)
            .start(collection, covers_text, time(None))
            .map(drop)?)
    }

    /// The newest seal as JSON, if it is well-formed.
    pub fn document(&self) -> Outcome<String> {
        Ok(self.0.newest()?.to_json().to_string())
    }

    /// The seal for rows that are about to be read.
    pub fn checkpoint(&self) -> Outcome<Self> {
        Ok(Self(self.0.checkpoint()?))
    }

    /// What is wrong if a search for `wanted` rows has `found` so few.
    pub fn shortfall(
        &self,
        keys: &Keys,
        options_json: &str,
        wanted: u64,
        found: u64,
    ) -> Outcome<Option<String>> {
        let settings: RowOptions = options(options_json)?;
        let policy = settings.policy(keys, Some(self), false)?;
        Ok(shortfall(&settings.collection_id, &policy, wanted, found)?
            .map(|fault| fault.to_string()))
    }

    /// What is wrong with one row, by its pin and by the seal's proofs.
    pub fn verify_proved(
        &self,
        keys: &Keys,
        row: (&Column<&[u8]>, &Batch<'_>),
        expectations_json: &str,
    ) -> Outcome<Option<Failure>> {
        let verifier = keys.current()?;
        let accept = |collection: &str| Ok(self.0.verify(&verifier, collection)?);
        portable::seals::verify_proved((&verifier, self.0.proofs()), accept, row, expectations_json)
    }

    /// The proof for one row, as JSON.
    pub fn prove(&self, id: &str) -> Outcome<String> {
        Ok(self.0.prove(id)?.to_json().to_string())
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct TableOptions {
    rows: u64,
    version: Option<u64>,
    are_records: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct SealOptions {
    output: PathBuf,
    previous: Option<PathBuf>,
    state: Option<PathBuf>,
    timestamp: Option<i64>,
    #[serde(default)]
    dry_run: bool,
    #[serde(default)]
    accept_changes: bool,
    #[serde(default)]
    allow_unknown_changes: bool,
}

/// One audit of one table, in parts.
#[derive(Clone)]
pub struct Parts(Split);

impl Parts {
    /// The keys are those of this entry, for every part.
    pub fn new(
        keys: &Keys,
        seal: Option<&Seal>,
        policy_json: &str,
        table_json: &str,
    ) -> Outcome<Self> {
        let (settings, table): (RowOptions, TableOptions) =
            (options(policy_json)?, options(table_json)?);
        let policy = settings.policy(keys, seal, table.are_records)?;
        Ok(Self(Split::new(policy, &settings.collection_id, table.version, table.rows)))
    }

    /// The verdicts of the rows from the position `start`, to be handed to a [`Merge`].
    pub fn judge(&self, start: u64, rows: Rows) -> Outcome<Vec<u8>> {
        serde_json::to_vec(&self.0.part(start, rows.into_batch())?).map_err(Failure::system)
    }

    /// Starts to add up parts: into a seal, if there is a `sealer` with its options.
    pub fn merge(&self, sealer: Option<(&Signer, &str)>) -> Outcome<Merge> {
        let Some((signer, options_json)) = sealer else {
            return Ok(Merge { inner: Some(self.0.merge()?).into(), seals: false });
        };
        let SealOptions {
            output,
            previous,
            state,
            timestamp,
            dry_run,
            accept_changes,
            allow_unknown_changes,
        } = options(options_json)?;
        let sealing =
            previous.into_iter().fold(Sealing::new(author(signer), output), Sealing::after);
        let sealing = state.into_iter().fold(sealing, Sealing::state);
        let sealing = if dry_run { sealing.dry_run() } else { sealing };
        let sealing = if accept_changes { sealing.accept_changes() } else { sealing };
        let sealing = if allow_unknown_changes { sealing.allow_unknown_changes() } else { sealing };
        Ok(Merge {
            inner: Some(self.0.merge_for_seal(&sealing, time(timestamp))?).into(),
            seals: true,
        })
    }
}

/// Adds up parts. After an error, or its report, it takes no more.
pub struct Merge {
    inner: Mutex<Option<pinproof_store::Merge>>,
    seals: bool,
}

impl Merge {
    fn take(&self) -> Outcome<pinproof_store::Merge> {
        let merge = self.inner.lock().unwrap_or_else(PoisonError::into_inner).take();
        merge.ok_or_else(|| Failure::argument("the merge has ended"))
    }

    /// Takes what [`Parts::judge`] gave.
    pub fn add(&self, part: &[u8]) -> Outcome<()> {
        let mut merge = self.take()?;
        let part =
            serde_json::from_slice(part).map_err(|_| Error::Parts("a part is damaged".into()));
        merge.add(part?, &mut ())?;
        *self.inner.lock().unwrap_or_else(PoisonError::into_inner) = Some(merge);
        Ok(())
    }

    /// The report, as JSON.
    pub fn finish(&self) -> Outcome<String> {
        let report = match self.take()? {
            merge if self.seals => merge.seal(&mut ())?.to_json(),
            merge => merge.finish(&mut ())?.to_json(),
        };
        Ok(report.to_string())
    }
}

pub(crate) fn author(signer: &Signer) -> Author {
    Author::new(signer.clone(), signer.key_id())
}

/// The signed form of an audit's report.
pub fn sign_report(signer: &Signer, report_json: &str, now: Option<i64>) -> Outcome<String> {
    let report: Value = options(report_json)?;
    let collection = report["collection"].as_str().unwrap_or_default();
    let signed = Report::sign(&report, collection, &author(signer), time(now));
    Ok(format!("{:#}\n", signed.map_err(Failure::argument)?.to_json()))
}

/// The document in a signed report's file, if one of `keys` signed it.
pub fn verify_report(keys: &Keys, file: &[u8]) -> Outcome<String> {
    portable::seals::verify_report(keys.current()?.ring(), file)
}
