//! Rows that the caller moves to and from a store with a client of its own.
//!
//! These functions block, and use only the calling thread.

use std::sync::Arc;

use arrow_array::RecordBatch;
use pinproof_core::UnixTime;

use crate::cells::Cells;
use crate::judge::Judge;
use crate::read::HitFilter;
use crate::signing::{Drafter, pin_json};
use crate::{Error, Fault, Hits, OnBad, Policy, Signing};

/// Verifies rows that were read from the table `name`, as the hits of one query. They must have
/// all the table's columns, and none that the query added.
pub fn verify_rows(
    name: &str,
    rows: RecordBatch,
    policy: &Policy,
    on_bad: OnBad,
) -> Result<Hits, Error> {
    let judge = Arc::new(Judge::for_hits(policy.clone(), name, rows.schema())?);
    HitFilter::new(judge.clone(), on_bad).apply(judge.judge(rows)?)
}

/// What is wrong if a search of the whole table `name` for `wanted` rows has `found` fewer, and the policy's
/// seal has more. Count the hits before any are dropped.
pub fn shortfall(
    name: &str,
    policy: &Policy,
    wanted: u64,
    found: u64,
) -> Result<Option<Fault>, Error> {
    let view = policy.accept_seal(policy.collection_for(name))?.transpose()?;
    view.map_or(Ok(None), |view| view.shortfall(wanted, found))
}

/// A pin for each of `rows`, which must be exactly what the table `name` will return.
pub fn sign_rows(
    name: &str,
    rows: RecordBatch,
    signing: &Signing,
    now: UnixTime,
) -> Result<Vec<String>, Error> {
    let schema = rows.schema();
    signing.check(&schema, now)?;
    let cells = Cells::read(rows, &schema, &signing.columns, signing.signs_source)?;
    let drafter = Drafter::new(signing, name, &cells, signing.coverage(&schema)?);
    let pin = |row| {
        let id = cells.ids.get(row).map(String::from);
        let refuse = |problem| Error::Record { number: row as u64 + 1, id: id.clone(), problem };
        let extra = drafter.extra(row).map_err(refuse)?;
        let content = (drafter.text(row).map_err(refuse)?, drafter.vector(row).map_err(refuse)?);
        pin_json(&signing.pinner, content, extra, now)?.map_err(refuse)
    };
    (0..cells.len()).map(pin).collect()
}
