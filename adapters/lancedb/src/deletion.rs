//! Deletes rows by their addresses, which also reaches those whose ids are repeated or null.

use std::collections::BTreeSet;
use std::sync::Arc;

use lance::Dataset;
use lance::dataset::transaction::Operation;
use pinproof_store::Error;

use crate::{guard, pins};

/// The table's next version, after one commit.
pub(crate) async fn delete(
    dataset: &Arc<Dataset>,
    addresses: &BTreeSet<u64>,
) -> Result<Dataset, Error> {
    let (mut updated_fragments, mut deleted_fragment_ids) = (Vec::new(), Vec::new());
    for rows in Vec::from_iter(addresses).chunk_by(|one, other| *one >> 32 == *other >> 32) {
        let (id, offsets) =
            (rows[0] >> 32, Vec::from_iter(rows.iter().map(|&&address| address as u32)));
        let fragment = dataset
            .get_fragment(id as usize)
            .ok_or_else(|| Error::conflict("a fragment has gone"))?;
        match guard::call(fragment.extend_deletions(offsets)).await? {
            Some(fragment) => updated_fragments.push(fragment.metadata().clone()),
            None => deleted_fragment_ids.push(id),
        }
    }
    let predicate = format!("{} rows by address", addresses.len());
    pins::commit(dataset, Operation::Delete { updated_fragments, deleted_fragment_ids, predicate })
        .await
}
