//! A writer's turn at a seal, for the jobs that write to a [`Store`].

use std::sync::{Arc, Mutex, PoisonError};

use futures::TryStreamExt;
use pinproof_core::seal::Seal;
use pinproof_core::vector::Pinner;

use super::{Advancing, RowState, SealWriter};
use crate::lookup::{Wanted, rows_with_ids};
use crate::sealed::SealView;
use crate::sealed::files::Lock;
use crate::{Columns, Error, Store, parallel};

/// Its work on files and keys is done on the pool.
pub(crate) struct Turn {
    writer: Arc<Mutex<SealWriter>>,
    pub covers_text: bool,
}

impl Turn {
    /// Waits for the seal, and settles what an earlier writer left unfinished.
    pub async fn take(
        advancing: &Advancing,
        (store, columns): (&dyn Store, &Columns),
        collection: &str,
        pinner: Option<&Pinner>,
    ) -> Result<Self, Error> {
        let lock = Lock::take(advancing.path()?).await?;
        let (advancing, collection, pinner) =
            (advancing.clone(), collection.to_owned(), pinner.cloned());
        let writer = parallel::run(move || {
            let signer = pinner.as_ref().map(|pinner| (pinner.kid(), pinner.public_key()));
            SealWriter::open(&advancing, &collection, signer, lock)
        })
        .await?;
        let (unfinished, covers_text) =
            (Wanted::ids(writer.unfinished()), writer.seal().covers_text());
        let turn = Self { writer: Mutex::new(writer).into(), covers_text };
        if !unfinished.is_empty() {
            let stored: Vec<_> = match store.snapshot().await {
                Err(Error::NoTable { .. }) => Vec::new(),
                table => {
                    let pages = rows_with_ids(&*table?, columns, unfinished).await?;
                    pages.map_ok(|page| page.rows).try_collect().await?
                }
            };
            let columns = columns.clone();
            turn.run(move |writer| writer.settle(&stored, &columns)).await?;
        }
        Ok(turn)
    }

    async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut SealWriter) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        let writer = self.writer.clone();
        parallel::run(move || work(&mut writer.lock().unwrap_or_else(PoisonError::into_inner)))
            .await
    }

    /// The seal as it is before this writer's changes.
    pub async fn view(&self) -> Result<Arc<SealView>, Error> {
        self.run(|writer| writer.view().map(Arc::new)).await
    }

    pub async fn announce(&self, states: Vec<RowState>) -> Result<(), Error> {
        self.run(|writer| writer.announce(states)).await
    }

    pub async fn commit(self) -> Result<Seal, Error> {
        self.run(|writer| writer.commit().map(|()| writer.seal().clone())).await
    }
}
