//! Reads back what was written, to confirm that the store holds what was signed.

use std::collections::HashMap;
use std::time::Duration;

use arrow_array::{ArrayRef, BooleanArray, StringArray};
use arrow_select::filter::filter;
use futures::{StreamExt, TryStreamExt, stream};
use futures_timer::Delay;
use pinproof_core::vector::{Pin, Vector};

use super::job::{Job, Signed};
use super::{BatchError, input_changed};
use crate::adapter::{Intake, ids_of};
use crate::cells::{self, Cells, Vectors};
use crate::{Error, Pins, Role, Snapshot, Store};

const FIRST_WAIT: Duration = Duration::from_millis(100);

/// A row that has been written and not yet seen.
struct Pending<'a> {
    signed: &'a Signed,
    row: usize,
    /// What the store knows it by.
    key: String,
    /// What the store last returned in its place.
    found: &'static str,
}

enum ReadBack {
    AsSigned,
    /// The row is ours, and the store's rounding left the vector slightly off the prediction.
    Rounded,
    Mismatch(&'static str),
}

/// Waits until `store` serves every row of `group` as it was signed.
pub(super) async fn confirm(store: &dyn Store, job: &Job, group: &[Signed]) -> Result<(), Error> {
    let Some(intake) = job.layout.intake.as_deref() else { return Ok(()) };
    let key_column = job.key_column();
    let mut pending = HashMap::new();
    for signed in group {
        for (row, key) in ids_of(&signed.rows, key_column)?.into_iter().enumerate() {
            let (id, key) = signed.expected.ids.get(row).zip(key).ok_or_else(input_changed)?;
            pending.insert(id, Pending { signed, row, key, found: "no such row" });
        }
    }
    let (mut wait, mut waited) = (FIRST_WAIT, Duration::ZERO);
    loop {
        read(&*store.snapshot().await?, job, intake, key_column, &mut pending).await?;
        let Some((id, row)) = pending.iter().min_by_key(|(id, _)| **id) else { return Ok(()) };
        if waited >= intake.max_read_lag() {
            return Err(Error::NotConfirmed { id: (*id).into(), found: row.found });
        }
        Delay::new(wait).await;
        waited += wait;
        wait = (2 * wait).min(intake.max_read_lag() / 8).max(FIRST_WAIT);
    }
}

/// Takes the rows that the store now serves out of `pending`.
async fn read(
    snapshot: &dyn Snapshot,
    job: &Job,
    intake: &dyn Intake,
    key_column: &str,
    pending: &mut HashMap<&str, Pending<'_>>,
) -> Result<(), Error> {
    let (columns, schema) = (&job.signing.columns, snapshot.schema());
    let wanted: Vec<_> =
        job.layout.schema.fields().iter().map(|field| field.name().clone()).collect();
    let keys = pending.values().map(|row| row.key.clone()).collect();
    let mut pages = snapshot.read_back(key_column, keys, &wanted).await?;
    while let Some(page) = pages.try_next().await? {
        let stored = Cells::read(page.rows, &schema, columns, true)?;
        let mut new_pins = vec![None; stored.len()];
        for (stored_row, new_pin) in new_pins.iter_mut().enumerate() {
            let Some(id) = stored.ids.get(stored_row) else { continue };
            let Some(row) = pending.get_mut(id) else { continue };
            match row.compare(job, intake, &stored, stored_row)? {
                ReadBack::AsSigned => {}
                ReadBack::Rounded => *new_pin = Some(row.sign_again(job, &stored, stored_row)?),
                ReadBack::Mismatch(found) => {
                    row.found = found;
                    continue;
                }
            }
            pending.remove(id);
        }
        replace_pins(snapshot, &columns.pin, &page.addresses, new_pins).await?;
    }
    Ok(())
}

impl Pending<'_> {
    fn compare(
        &self,
        job: &Job,
        intake: &dyn Intake,
        stored: &Cells,
        stored_row: usize,
    ) -> Result<ReadBack, Error> {
        let (Signed { rows, expected, pins }, row) = (self.signed, self.row);
        // Our new pin is what tells the new row from a stale one.
        if stored.pins.get(stored_row).map(Pin::parse) != Some(Pin::parse(pins.value(row))) {
            return Ok(ReadBack::Mismatch("an older row or another pin"));
        }
        if stored.texts.get(stored_row) != expected.texts.get(row) {
            return Ok(ReadBack::Mismatch("another text"));
        }
        let digest =
            |cells: &Cells, name: &str, row| cells.field(name, row, |value| value.digest());
        let is_intact =
            |name: &String| digest(stored, name, stored_row) == digest(expected, name, row);
        if !job.signing.cover.iter().all(is_intact) {
            return Ok(ReadBack::Mismatch("another value in a covered column"));
        }
        let sent =
            cells::column(rows, rows.schema_ref(), Role::Vector, &job.signing.columns.vector);
        let sent = Vectors::read(&sent?).ok_or_else(input_changed)?;
        let (sent, predicted) =
            sent.get(row).zip(expected.vectors.get(row)).ok_or_else(input_changed)?;
        let all = |wanted: Vector<'_>, agree: &dyn Fn(f64, f64) -> bool| {
            stored.vectors.get(stored_row).is_some_and(|found| {
                found.dimensions() == wanted.dimensions()
                    && wanted.widened().zip(found.widened()).all(|(a, b)| agree(a, b))
            })
        };
        Ok(if all(predicted, &|a, b| a.to_bits() == b.to_bits()) {
            ReadBack::AsSigned
        } else if all(sent, &|sent, found| intake.is_rounding_error(sent as f32, found as f32)) {
            ReadBack::Rounded
        } else {
            ReadBack::Mismatch("another vector than it should")
        })
    }

    /// Only the vector is the store's. All else is signed as the input gave it.
    fn sign_again(&self, job: &Job, stored: &Cells, stored_row: usize) -> Result<String, Error> {
        let vector = stored.vectors.get(stored_row).ok_or_else(input_changed)?;
        let pin = job.pin(&job.signing.pinner, &self.signed.expected, self.row, vector);
        pin.map_err(|failure| match failure {
            BatchError::Job(error) => error,
            BatchError::Record(bad) => Error::store(bad.problem),
        })
    }
}

async fn replace_pins(
    snapshot: &dyn Snapshot,
    column: &str,
    addresses: &ArrayRef,
    pins: Vec<Option<String>>,
) -> Result<(), Error> {
    let is_new: BooleanArray = pins.iter().map(|pin| Some(pin.is_some())).collect();
    if is_new.true_count() > 0 {
        let addresses = filter(addresses, &is_new)?;
        let pins = Pins { addresses, pins: StringArray::from_iter_values(pins.iter().flatten()) };
        snapshot.write_pins(column, stream::iter([Ok(pins)]).boxed()).await?;
    }
    Ok(())
}
