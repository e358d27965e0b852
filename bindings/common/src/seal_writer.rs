//! A writer's turn at a seal.

use std::sync::{Mutex, PoisonError};

use pinproof_core::keys::Signer as _;
use pinproof_store::{Advancing, Error};

use crate::keys::Keys;
use crate::rows::{RowOptions, Rows};
use crate::seals::{Seal, author};
use crate::signer::Signer;
use crate::{Failure, Outcome, options};

/// It holds the seal's lock until it is closed.
pub struct SealWriter(Mutex<Option<pinproof_store::SealWriter>>);

impl SealWriter {
    /// `None` while another writer has the seal. `signer` is the key of the new rows.
    pub fn try_open(
        seal: &Seal,
        (sealer, signer): (&Signer, Option<&Signer>),
        keys: &Keys,
        options_json: &str,
    ) -> Outcome<Option<Self>> {
        let settings: RowOptions = options(options_json)?;
        keys.check_published(sealer.key_id())?;
        let advancing =
            Advancing::new(seal.0.clone(), author(sealer)).trusting(keys.current()?.ring().clone());
        let signer = signer.map(|signer| (signer.key_id(), signer.public_key()));
        let writer = advancing.try_write(&settings.collection_id, signer)?;
        Ok(writer.map(|writer| Self(Some(writer).into())))
    }

    fn with<T>(
        &self,
        work: impl FnOnce(&mut pinproof_store::SealWriter) -> Result<T, Error>,
    ) -> Outcome<T> {
        let mut writer = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        Ok(work(writer.as_mut().ok_or_else(|| Failure::argument("the write has ended"))?)?)
    }

    /// The ids of the rows whose changes are announced and not yet committed.
    pub fn unfinished(&self) -> Outcome<Vec<String>> {
        self.with(|writer| Ok(writer.unfinished()))
    }

    /// Commits those of the changes that `stored` shows.
    pub fn settle(&self, stored: Option<Rows>, options_json: &str) -> Outcome<()> {
        let settings: RowOptions = options(options_json)?;
        let columns = settings.columns(stored.as_ref().is_some_and(|rows| rows.are_records));
        self.with(|writer| writer.settle(stored.map(Rows::into_batch).as_slice(), &columns))
    }

    /// Announces that `rows` are to be written with `pins`.
    pub fn intend(&self, rows: Rows, pins: &[String], options_json: &str) -> Outcome<()> {
        let columns = options::<RowOptions>(options_json)?.columns(rows.are_records);
        self.with(|writer| writer.intend(rows.into_batch(), pins, &columns))
    }

    /// Announces that these rows are to be deleted.
    pub fn intend_delete(&self, ids: Vec<String>) -> Outcome<()> {
        self.with(|writer| writer.intend_delete(ids))
    }

    /// Announces that every row is to be deleted.
    pub fn intend_clear(&self) -> Outcome<()> {
        self.with(|writer| writer.intend_clear())
    }

    /// Commits all that was announced.
    pub fn commit(&self) -> Outcome<()> {
        self.with(|writer| writer.commit())
    }

    /// Lets the next writer in.
    pub fn close(&self) {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).take();
    }
}
