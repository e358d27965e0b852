//! Deletes rows from a table and from its seal.

use std::collections::BTreeSet;

use futures::TryStreamExt;
use pinproof_core::seal::Seal;

use crate::adapter::ids_of;
use crate::advancing::Turn;
use crate::lookup::{Wanted, rows_with_ids};
use crate::sealed::Found;
use crate::{Advancing, Columns, Error, Store, parallel};

/// What [`delete`] did.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct DeleteReport {
    /// The rows that were deleted from the table.
    pub deleted: u64,
    /// The rows that were taken out of the seal.
    pub unsealed: u64,
    /// The ids that neither had. Escape them before showing them.
    pub unknown: Vec<String>,
    /// The seal afterwards.
    pub seal: Seal,
}

/// Deletes every row that has one of `ids`, and advances the seal of `collection` past them.
///
/// An id that only the seal has is taken out of it, which accepts that the row is gone.
pub async fn delete(
    store: &dyn Store,
    columns: &Columns,
    ids: impl IntoIterator<Item = impl Into<String>>,
    (advancing, collection): (&Advancing, &str),
) -> Result<DeleteReport, Error> {
    let ids: BTreeSet<String> = ids.into_iter().map(Into::into).collect();
    let _lock = store.lock().await?;
    let turn = Turn::take(advancing, (store, columns), collection, None).await?;
    let (view, all) = (turn.view().await?, ids.clone());
    let is_sealed = parallel::run(move || {
        view.faults(&Vec::from_iter(all.iter().map(|id| (&**id, Found::Nothing))))
    })
    .await?;
    let unsealed = is_sealed.iter().flatten().count() as u64;
    let mut unknown: BTreeSet<_> =
        ids.iter().zip(is_sealed).filter(|(_, fault)| fault.is_none()).map(|(id, _)| id).collect();

    let (table, mut addresses) = (store.snapshot().await?, Vec::new());
    let mut pages = rows_with_ids(&*table, columns, Wanted::ids(ids.clone())).await?;
    while let Some(page) = pages.try_next().await? {
        for id in ids_of(&page.rows, &columns.id)?.iter().flatten() {
            unknown.remove(id);
        }
        addresses.push(page.addresses);
    }
    let deleted = addresses.iter().map(|page| page.len() as u64).sum();
    turn.announce(ids.iter().map(|id| (id.clone(), None)).collect()).await?;
    if deleted > 0 {
        table.delete(addresses).await?;
    }
    let unknown = unknown.into_iter().cloned().collect();
    Ok(DeleteReport { deleted, unsealed, unknown, seal: turn.commit().await? })
}
