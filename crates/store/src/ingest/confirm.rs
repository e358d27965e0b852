//! Reads back what was written, to confirm that the store holds what was signed.

use std::collections::HashMap;
use std::time::Duration;

use arrow_array::{ArrayRef, BooleanArray, StringArray};
use arrow_select::filter::filter;
use futures::{StreamExt, TryStreamExt, stream};
use futures_timer::Delay;
use pinproof_core::vector::{Extra, Pin, Vector};

use super::input_changed;
use super::job::{Job, Signed};
use crate::adapter::{Intake, all_columns, ids_of};
use crate::advancing::{Turn, new_state};
use crate::cells::{self, Cells, Vectors};
use crate::signing::{Drafter, pin_json};
use crate::{Error, Fault, Pins, Role, Snapshot, Store};

const FIRST_WAIT: Duration = Duration::from_millis(100);

/// A row that has been written and not yet seen.
struct Pending<'a> {
    signed: &'a Signed,
    row: usize,
    /// What the store knows it by.
    key: String,
    /// What the store last returned in its place.
    found: String,
}

enum ReadBack {
    AsSigned,
    /// The row is ours, but for a vector that the store rounded, or fields that it filled in.
    Completed,
    Mismatch(String),
}

/// Waits until `store` serves every row of `group` as it was signed.
pub(super) async fn confirm(
    store: &dyn Store,
    job: &Job,
    group: &[Signed],
    turn: Option<&Turn>,
) -> Result<(), Error> {
    let Some(intake) = job.layout.intake.as_deref() else { return Ok(()) };
    let key_column = job.key_column();
    let mut pending = HashMap::new();
    for signed in group {
        for (row, key) in ids_of(&signed.rows, key_column)?.into_iter().enumerate() {
            let (id, key) = signed.held.ids.get(row).zip(key).ok_or_else(input_changed)?;
            pending.insert(id, Pending { signed, row, key, found: "no such row".into() });
        }
    }
    let (mut wait, mut waited) = (FIRST_WAIT, Duration::ZERO);
    loop {
        read(&*store.snapshot().await?, job, intake, key_column, &mut pending, turn).await?;
        let Some((id, row)) = pending.iter().min_by_key(|(id, _)| **id) else { return Ok(()) };
        if waited >= intake.max_read_lag() {
            return Err(Error::NotConfirmed { id: (*id).into(), found: row.found.clone() });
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
    turn: Option<&Turn>,
) -> Result<(), Error> {
    let (schema, signing) = (snapshot.schema(), &job.signing);
    let wanted = all_columns(&schema);
    let keys = pending.values().map(|row| row.key.clone()).collect();
    let mut pages = snapshot.read_back(key_column, keys, &wanted).await?;
    let (mut replacements, mut states) = (Vec::new(), Vec::new());
    while let Some(page) = pages.try_next().await? {
        let stored = Cells::read(page.rows, &schema, &signing.columns, signing.signs_source)?;
        let drafter = job.drafter(&stored);
        let mut new_pins = vec![None; stored.len()];
        for (stored_row, new_pin) in new_pins.iter_mut().enumerate() {
            let Some(id) = stored.ids.get(stored_row) else { continue };
            let Some(row) = pending.get_mut(id) else { continue };
            match row.compare(job, intake, (&stored, &drafter), stored_row)? {
                ReadBack::AsSigned => {}
                ReadBack::Completed => {
                    let pin = new_pin.insert(row.sign_again(job, &drafter, stored_row)?);
                    let state = |turn: &Turn| new_state(&stored, stored_row, pin, turn.covers_text);
                    states.extend(turn.map(state).transpose()?);
                }
                ReadBack::Mismatch(found) => {
                    row.found = found;
                    continue;
                }
            }
            pending.remove(id);
        }
        replacements.extend(to_replace(&page.addresses, new_pins)?);
    }
    // Only now, since a transaction's one connection has been busy with the scan.
    if !replacements.is_empty() {
        if let Some(turn) = turn {
            turn.announce(states).await?;
        }
        let pins = stream::iter(replacements).map(Ok).boxed();
        snapshot.write_pins(&signing.columns.pin, pins).await?;
    }
    Ok(())
}

impl Pending<'_> {
    fn compare(
        &self,
        job: &Job,
        intake: &dyn Intake,
        (stored, drafter): (&Cells, &Drafter<'_>),
        stored_row: usize,
    ) -> Result<ReadBack, Error> {
        let (Signed { rows, held, drafts, pins }, row) = (self.signed, self.row);
        // Our new pin is what tells the new row from a stale one.
        if stored.pins.get(stored_row).map(Pin::parse) != Some(Pin::parse(pins.value(row))) {
            return Ok(ReadBack::Mismatch("an older row or another pin".into()));
        }
        if stored.texts.get(stored_row) != held.texts.get(row) {
            return Ok(ReadBack::Mismatch("another text".into()));
        }
        let (record, draft) = (drafter.records.stored(stored_row), &drafts[row]);
        let difference = record.check(&draft.extra).err();
        if let Some(difference) = difference.clone()
            && draft.predictable.is_none_or(|digest| job.predictable(record) != Some(digest))
        {
            return Ok(ReadBack::Mismatch(format!("a row in which {}", Fault::from(difference))));
        }
        let sent =
            cells::column(rows, rows.schema_ref(), Role::Vector, &job.signing.columns.vector);
        let sent = Vectors::read(&sent?).ok_or_else(input_changed)?;
        let (sent, predicted) =
            sent.get(row).zip(held.vectors.get(row)).ok_or_else(input_changed)?;
        let all = |wanted: Vector<'_>, agree: &dyn Fn(f64, f64) -> bool| {
            stored.vectors.get(stored_row).is_some_and(|found| {
                found.dimensions() == wanted.dimensions()
                    && wanted.widened().zip(found.widened()).all(|(a, b)| agree(a, b))
            })
        };
        Ok(if all(predicted, &|a, b| a.to_bits() == b.to_bits()) {
            difference.map_or(ReadBack::AsSigned, |_| ReadBack::Completed)
        } else if all(sent, &|sent, found| intake.is_rounding_error(sent as f32, found as f32)) {
            ReadBack::Completed
        } else {
            ReadBack::Mismatch("another vector than it should".into())
        })
    }

    /// Signs the row as it is stored, in the place that the input gave it.
    fn sign_again(&self, job: &Job, stored: &Drafter<'_>, row: usize) -> Result<String, Error> {
        let bindings = self.signed.drafts[self.row].extra.beside_fields();
        let bindings = bindings.fold(Extra::new(), |extra, (key, value)| extra.with(key, value));
        let extra = stored.with_record(bindings, &stored.records.to_sign(row));
        let text = stored.text(row).map_err(Error::store)?;
        let content = (text, stored.vector(row).map_err(Error::store)?);
        let pin = pin_json(&job.signing.pinner, content, extra.map_err(Error::store)?, job.now)?;
        pin.map_err(Error::store)
    }
}

fn to_replace(addresses: &ArrayRef, pins: Vec<Option<String>>) -> Result<Option<Pins>, Error> {
    let is_new: BooleanArray = pins.iter().map(|pin| Some(pin.is_some())).collect();
    let addresses = filter(addresses, &is_new)?;
    let pins = StringArray::from_iter_values(pins.iter().flatten());
    Ok((!addresses.is_empty()).then(|| Pins { addresses, pins, settled: Vec::new() }))
}
