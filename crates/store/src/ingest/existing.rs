//! What a table already holds under the ids that are about to be written.

use std::collections::HashMap;
use std::iter::repeat;
use std::sync::Arc;

use arrow_array::{RecordBatch, StringArray};
use futures::TryStreamExt;

use super::job::{Job, Signed};
use crate::adapter::json::{self, Editable};
use crate::adapter::{ID, Route, columns_of, ids_of};
use crate::cells::{RouteReader, Texts, Value};
use crate::finding::IdKey;
use crate::{Error, RecordProblem, Role, Snapshot};

/// Where the store's own ids are derived from ours, a row that another tool gave another would not
/// be replaced, but repeated. `numbers` has the number of each record of the input.
pub(super) async fn check_keys(
    table: &dyn Snapshot,
    job: &Job,
    numbers: &HashMap<IdKey, u64>,
) -> Result<(), Error> {
    let Some(intake) = job.layout.intake.as_ref().filter(|_| job.layout.derives_keys()) else {
        return Ok(());
    };
    let name = &job.signing.columns.id;
    let routes = [Route::top(ID), Role::Id.require(&table.schema(), name)?];
    let mut pages = table.scan(&columns_of(&routes)).await?;
    while let Some(page) = pages.try_next().await? {
        for pair in ids_of(&page.rows, ID)?.into_iter().zip(ids_of(&page.rows, name)?) {
            if let (Some(key), Some(id)) = pair
                && let Some(&number) = numbers.get(&IdKey::of(&id))
                && intake.key(&id) != key
            {
                let why =
                    format!("the store has it under its own id {key}; give that in a column id");
                return Err(Error::Record {
                    number,
                    id: Some(id),
                    problem: RecordProblem::Unstorable(why),
                });
            }
        }
    }
    Ok(())
}

/// A batch of a group, and a row of that batch.
pub(super) type Place = (usize, usize);

/// The place of each row of `batches`, by the id that the store knows it by.
pub(super) fn places<'a>(
    batches: impl Iterator<Item = &'a RecordBatch>,
    key_column: &str,
) -> Result<HashMap<String, Place>, Error> {
    let mut places = HashMap::new();
    for (index, batch) in batches.enumerate() {
        let keys = ids_of(batch, key_column)?.into_iter().enumerate();
        places.extend(keys.filter_map(|(row, key)| Some((key?, (index, row)))));
    }
    Ok(places)
}

/// A store replaces a JSON object whole. So where the input gives only some members of one, this adds
/// the others that `table` has.
pub(super) async fn keep_other_members(
    table: &dyn Snapshot,
    job: &Job,
    group: &mut [Signed],
) -> Result<(), Error> {
    let (shared, key_column, schema) = (&job.layout.shared, job.key_column(), table.schema());
    let places = places(group.iter().map(|signed| &signed.rows), key_column)?;
    let key = Role::Id.require(&schema, key_column)?;
    let columns = columns_of(shared.iter().chain([&key]));
    let mut pages = table.read_back(key_column, places.keys().cloned().collect(), &columns).await?;
    while let Some(page) = pages.try_next().await? {
        let mut pairs: HashMap<usize, Vec<_>> = HashMap::new();
        for (old, key) in ids_of(&page.rows, key_column)?.into_iter().enumerate() {
            if let Some(&(index, row)) = key.and_then(|key| places.get(&key)) {
                pairs.entry(index).or_default().push((row, old));
            }
        }
        for (route, (&index, pairs)) in shared.iter().flat_map(|route| repeat(route).zip(&pairs)) {
            let rows = &mut group[index].rows;
            *rows = with_members(rows, route, &page.rows, pairs.iter().copied())?;
        }
    }
    Ok(())
}

/// `rows`, whose objects at `route` also have the other members of those in `stored`. Each of `pairs` is a row
/// and its stored row.
pub(super) fn with_members(
    rows: &RecordBatch,
    route: &Route,
    stored: &RecordBatch,
    pairs: impl Iterator<Item = (usize, usize)>,
) -> Result<RecordBatch, Error> {
    let (index, mut columns) =
        (rows.schema_ref().index_of(&route.column)?, rows.columns().to_vec());
    let texts = Texts::read(&columns[index])?;
    let mut cells: Vec<_> =
        (0..rows.num_rows()).map(|row| texts.get(row).map(String::from)).collect();
    let reader = RouteReader::new(stored, stored.schema_ref(), route);
    for (row, old) in pairs {
        let Some(Value::Json(old)) = reader.as_ref().and_then(|reader| reader.get(old)) else {
            continue;
        };
        let cell = cells[row].clone().unwrap_or_else(|| "null".into());
        let new = json::get(&cell, &route.path).unwrap_or_default();
        // A store with flat fields keeps an object as JSON text.
        let (new_text, old) = (json::text(&new), json::text(&old).map_or(old, Into::into));
        let new = new_text.as_deref().unwrap_or(&new);
        let given = Vec::from_iter(json::members(new).into_iter().flatten().map(|(name, _)| name));
        let mut kept = json::members(&old).into_iter().flatten().peekable();
        if kept.peek().is_none() {
            continue;
        }
        let mut draft = Editable::Raw(new.into());
        for (name, value) in kept.filter(|(name, _)| !given.contains(name)) {
            draft.set(&[name], value.into());
        }
        let merged =
            if new_text.is_some() { json::quote(&draft.to_string()) } else { draft.to_string() };
        cells[row] = json::with(&cell, &route.path, merged).or(Some(cell));
    }
    columns[index] = Arc::new(StringArray::from(cells));
    Ok(RecordBatch::try_new(rows.schema(), columns)?)
}
