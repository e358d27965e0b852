//! Rows that the caller moves to and from a store with a client of its own.
//!
//! These functions block, and use only the calling thread.

use std::sync::Arc;

use arrow_array::RecordBatch;
use pinproof_core::UnixTime;
use pinproof_core::vector::SignError;

use crate::cells::Cells;
use crate::judge::Judge;
use crate::read::HitFilter;
use crate::signing::Unsignable;
use crate::{Error, Hits, OnBad, Policy, RecordProblem, Signing};

/// Verifies rows that were read from the table `name`, as the hits of one query. A covered column
/// that they lack is a finding.
pub fn verify_rows(
    name: &str,
    rows: RecordBatch,
    policy: &Policy,
    on_bad: OnBad,
) -> Result<Hits, Error> {
    let judge = Arc::new(Judge::for_hits(policy.clone(), name, rows.schema())?);
    HitFilter::new(judge.clone(), on_bad).apply(judge.judge(rows)?)
}

/// A pin for each of `rows`, which must be exactly what the table `name` will return.
pub fn sign_rows(
    name: &str,
    rows: RecordBatch,
    signing: &Signing,
    now: UnixTime,
) -> Result<Vec<String>, Error> {
    let (schema, columns) = (rows.schema(), &signing.columns);
    signing.check(&schema, now)?;
    let cells = Cells::read(rows, &schema, columns, true)?;
    let pin = |row| {
        let id = cells.ids.get(row);
        let refuse =
            |problem| Error::Record { number: row as u64 + 1, id: id.map(String::from), problem };
        let missing = |name: &String| refuse(RecordProblem::Missing(name.clone()));
        let id = id.ok_or_else(|| missing(&columns.id))?;
        let text = cells.texts.get(row).ok_or_else(|| missing(&columns.text))?;
        let vector = cells.vectors.get(row).ok_or_else(|| missing(&columns.vector))?;
        let extra = signing.extra(name, &cells, row, id).map_err(|why| refuse(why.into()))?;
        match signing.pinner.pin(text, vector, extra, now) {
            Ok(pin) => Ok(pin.to_json()),
            Err(SignError::Input(problem)) => Err(refuse(RecordProblem::Pin(problem))),
            Err(error) => Err(Error::Sign(error)),
        }
    };
    (0..cells.len()).map(pin).collect()
}

impl From<Unsignable> for RecordProblem {
    fn from(problem: Unsignable) -> Self {
        match problem {
            Unsignable::Pin(problem) => Self::Pin(problem),
            Unsignable::Field(name) => Self::Uncoverable(name),
        }
    }
}
