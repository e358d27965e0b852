//! A store in memory. It is also the shortest example of an adapter.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use arrow_array::cast::AsArray;
use arrow_array::types::UInt64Type;
use arrow_array::{Array, ArrayRef, RecordBatch, StringArray, UInt64Array, new_null_array};
use arrow_schema::{DataType, Field, Schema, SchemaRef};
use arrow_select::{concat::concat_batches, interleave::interleave, take::take_record_batch};
use async_trait::async_trait;
use futures::stream::{self, BoxStream, StreamExt, TryStreamExt};

use crate::adapter::numbers_at;
use crate::{Error, Page, Pages, Pins, Snapshot, Store, Write};

/// One table in memory, for tests and small jobs. Clones share it.
#[derive(Clone)]
pub struct MemoryStore {
    name: String,
    current: Arc<Mutex<Option<Version>>>,
}

#[derive(Clone)]
struct Version {
    number: u64,
    rows: RecordBatch,
}

impl MemoryStore {
    /// A table that does not exist until it is written.
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), current: Arc::default() }
    }

    /// Every row.
    pub fn rows(&self) -> Result<RecordBatch, Error> {
        Ok(self.existing(&self.lock())?.rows)
    }

    /// Replaces every row with no check, as anyone who can write to a store could.
    pub fn set_rows(&self, rows: RecordBatch) {
        let mut current = self.lock();
        let number = current.as_ref().map_or(1, |last| last.number + 1);
        *current = Some(Version { number, rows });
    }

    fn lock(&self) -> MutexGuard<'_, Option<Version>> {
        self.current.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn existing(&self, current: &Option<Version>) -> Result<Version, Error> {
        current
            .clone()
            .ok_or_else(|| Error::NoTable { name: self.name.clone(), present: Vec::new() })
    }

    fn update(
        &self,
        change: impl FnOnce(&Version) -> Result<RecordBatch, Error>,
    ) -> Result<(), Error> {
        let mut current = self.lock();
        let last = self.existing(&current)?;
        *current = Some(Version { number: last.number + 1, rows: change(&last)? });
        Ok(())
    }
}

#[async_trait]
impl Store for MemoryStore {
    fn name(&self) -> &str {
        &self.name
    }

    async fn snapshot(&self) -> Result<Arc<dyn Snapshot>, Error> {
        Ok(Arc::new(MemorySnapshot { version: self.existing(&self.lock())?, store: self.clone() }))
    }

    async fn add_columns(&self, fields: Vec<Field>) -> Result<(), Error> {
        self.update(|Version { rows, .. }| {
            fields.into_iter().try_fold(rows.clone(), |rows, field| {
                let nulls = new_null_array(field.data_type(), rows.num_rows());
                with_column(&rows, field, nulls)
            })
        })
    }

    async fn write(&self, mode: Write<'_>, batches: Vec<RecordBatch>) -> Result<(), Error> {
        let Some(first) = batches.first() else { return Ok(()) };
        let rows = concat_batches(first.schema_ref(), &batches)?;
        match mode {
            Write::Upsert { id_column } => self.update(|last| upsert(&last.rows, &rows, id_column)),
            Write::Create { .. } => match &mut *self.lock() {
                Some(_) => Err(Error::conflict("the table exists already")),
                absent => {
                    *absent = Some(Version { number: 1, rows });
                    Ok(())
                }
            },
        }
    }
}

struct MemorySnapshot {
    store: MemoryStore,
    version: Version,
}

impl MemorySnapshot {
    /// The rows of `current`, if addresses still lead to the same ones.
    fn unchanged<'a>(&self, current: &'a Version) -> Result<&'a RecordBatch, Error> {
        match current.number == self.version.number {
            true => Ok(&current.rows),
            false => Err(Error::conflict("the table was written meanwhile; run the job again")),
        }
    }
}

#[async_trait]
impl Snapshot for MemorySnapshot {
    fn version(&self) -> Option<u64> {
        Some(self.version.number)
    }

    fn schema(&self) -> SchemaRef {
        self.version.rows.schema()
    }

    async fn count(&self) -> Result<u64, Error> {
        Ok(self.version.rows.num_rows() as u64)
    }

    async fn scan(&self, columns: &[String]) -> Result<Pages, Error> {
        let positions = columns.iter().map(|name| self.schema().index_of(name));
        let rows = self.version.rows.project(&positions.collect::<Result<Vec<_>, _>>()?)?;
        let addresses = Arc::new(UInt64Array::from_iter_values(0..rows.num_rows() as u64));
        Ok(stream::iter([Ok(Page { rows, addresses })]).boxed())
    }

    async fn write_pins(
        &self,
        column: &str,
        pins: BoxStream<'_, Result<Pins, Error>>,
    ) -> Result<u64, Error> {
        let batches: Vec<_> = pins.try_collect().await?;
        if batches.iter().all(|batch| batch.pins.is_empty()) {
            return Ok(0);
        }
        self.store.update(|current| {
            let rows = self.unchanged(current)?;
            let old = strings(rows, column)?;
            let mut all = Vec::from_iter(&old);
            for Pins { addresses, pins, .. } in &batches {
                for (&address, pin) in
                    addresses.as_primitive::<UInt64Type>().values().iter().zip(pins)
                {
                    all[address as usize] = pin;
                }
            }
            let field = Field::new(column, DataType::Utf8, true);
            with_column(rows, field, Arc::new(StringArray::from(all)))
        })?;
        Ok(1)
    }

    async fn delete(&self, addresses: Vec<ArrayRef>) -> Result<(), Error> {
        let gone = numbers_at(&addresses);
        self.store.update(|current| {
            let rows = self.unchanged(current)?;
            let kept = (0..rows.num_rows() as u64).filter(|row| !gone.contains(row));
            Ok(take_record_batch(rows, &UInt64Array::from_iter_values(kept))?)
        })
    }
}

/// A column as text, or nulls if there is none.
fn strings(rows: &RecordBatch, name: &str) -> Result<StringArray, Error> {
    match rows.column_by_name(name) {
        Some(column) => Ok(arrow_cast::cast(column, &DataType::Utf8)?.as_string().clone()),
        None => Ok(StringArray::new_null(rows.num_rows())),
    }
}

/// `rows` with this column added, or in the place of the one of its name.
fn with_column(rows: &RecordBatch, field: Field, values: ArrayRef) -> Result<RecordBatch, Error> {
    let (mut fields, mut columns) = (rows.schema().fields().to_vec(), rows.columns().to_vec());
    match rows.schema().index_of(field.name()) {
        Ok(position) => (fields[position], columns[position]) = (field.into(), values),
        Err(_) => {
            fields.push(field.into());
            columns.push(values);
        }
    }
    Ok(RecordBatch::try_new(Arc::new(Schema::new(fields)), columns)?)
}

fn upsert(old: &RecordBatch, new: &RecordBatch, id_column: &str) -> Result<RecordBatch, Error> {
    const OLD: usize = 0;
    const NEW: usize = 1;
    let (old_ids, new_ids) = (strings(old, id_column)?, strings(new, id_column)?);
    let updates: HashMap<_, _> = new_ids.iter().zip(0..).collect();
    let mut is_added = vec![true; new.num_rows()];
    let source = |(id, row)| match updates.get(&id) {
        Some(&update) => {
            is_added[update] = false;
            (NEW, update)
        }
        None => (OLD, row),
    };
    let updated = Vec::from_iter(old_ids.iter().zip(0..).map(source));
    let added = (0..new.num_rows()).filter(|&row| is_added[row]).map(|row| (NEW, row));
    // A column that the new rows lack keeps its values, and is null in those that are added.
    let kept = Vec::from_iter((0..old.num_rows()).map(|row| (OLD, row)).chain(added.clone()));
    let merged = Vec::from_iter(updated.into_iter().chain(added));
    let column = |(field, values): (&Arc<Field>, &ArrayRef)| match new.column_by_name(field.name())
    {
        Some(given) => interleave(&[values, &arrow_cast::cast(given, field.data_type())?], &merged),
        None => interleave(&[values, &new_null_array(field.data_type(), new.num_rows())], &kept),
    };
    let columns = old.schema_ref().fields().iter().zip(old.columns()).map(column);
    Ok(RecordBatch::try_new(old.schema(), columns.collect::<Result<_, _>>()?)?)
}
