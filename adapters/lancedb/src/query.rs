use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::UInt64Type;
use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::{DataType, Field, Schema};
use futures::{StreamExt, TryStreamExt};
use lancedb::Table;
use lancedb::query::{ExecutableQuery, HasQuery, Select};
use pinproof_store::adapter::all_columns;
use pinproof_store::{Error, HitStream, Hits, OnBad, Policy, VERDICT_COLUMN, verify_query};

use crate::guard;
use crate::snapshot::served_schema;

const ROW_ID: &str = "_rowid";

/// Runs a query on `table`, and verifies each hit before handing it on.
///
/// Any query will do: vector, full-text, hybrid or a filter. A pin covers its whole row, so every column
/// is fetched even if the query does not select it, and left out of the result again. A blob comes as its bytes.
pub async fn verified<Q>(
    table: &Table,
    mut query: Q,
    policy: &Policy,
    on_bad: OnBad,
) -> Result<HitStream, Error>
where
    Q: ExecutableQuery + HasQuery,
{
    let schema = served_schema(&*guard::call(table.schema()).await?);
    let blobs: Arc<[String]> = guard::call(table.blob_columns()).await?.into();
    let request = query.mut_query();
    let (selected, wants_row_id) = (selected_names(&request.select), request.with_row_id);
    let is_selected = move |name: &String| selected.as_ref().is_none_or(|all| all.contains(name));
    widen(&mut request.select, all_columns(&schema).into_iter().filter(|name| !is_selected(name)));
    let adds_row_id = !wants_row_id && !blobs.is_empty();
    request.with_row_id |= adds_row_id;
    let run = async {
        let (table, batches) = (table.clone(), guard::batches(guard::call(query.execute()).await?));
        Ok(batches.and_then(move |rows| with_blobs(table.clone(), blobs.clone(), rows)).boxed())
    };
    let hits = verify_query(table.name(), schema.clone(), policy, on_bad, run).await?;
    let narrow = move |hits: Result<Hits, Error>| {
        let mut hits = hits?;
        // What the table lacks is the query's own, such as a distance or a score.
        let is_kept = |name: &String| {
            (is_selected(name) || name == VERDICT_COLUMN || schema.column_with_name(name).is_none())
                && !(adds_row_id && name == ROW_ID)
        };
        let fields = hits.rows.schema_ref().fields().iter().enumerate();
        let kept: Vec<_> =
            fields.filter(|(_, field)| is_kept(field.name())).map(|(index, _)| index).collect();
        hits.rows = hits.rows.project(&kept)?;
        Ok(hits)
    };
    Ok(hits.map(narrow).boxed())
}

/// A query returns only where each blob is and how long, and a pin is for its bytes.
async fn with_blobs(
    table: Table,
    blobs: Arc<[String]>,
    rows: RecordBatch,
) -> Result<RecordBatch, Error> {
    let ids = rows.column_by_name(ROW_ID).and_then(|ids| ids.as_primitive_opt::<UInt64Type>());
    let Some(ids) = ids.filter(|_| !blobs.is_empty()) else { return Ok(rows) };
    let (mut fields, mut columns) = (rows.schema_ref().fields().to_vec(), rows.columns().to_vec());
    for name in blobs.iter() {
        let position = rows.schema_ref().index_of(name).map_err(|_| {
            Error::unsupported(format!(
                "the blob {name:?} is within another column, so only an audit can check it"
            ))
        })?;
        fields[position] = Field::new(name, DataType::LargeBinary, true).into();
        columns[position] =
            Arc::new(guard::call(table.fetch_blobs(name, ids.values())).await?) as ArrayRef;
    }
    Ok(RecordBatch::try_new(Arc::new(Schema::new(fields)), columns)?)
}

/// The names of the columns that a query returns, or `None` for all.
fn selected_names(select: &Select) -> Option<Vec<String>> {
    match select {
        Select::All => None,
        Select::Columns(names) => Some(names.clone()),
        Select::Dynamic(columns) => Some(columns.iter().map(|(name, _)| name.clone()).collect()),
        Select::Expr(columns) => Some(columns.iter().map(|(name, _)| name.clone()).collect()),
    }
}

fn widen(select: &mut Select, names: impl Iterator<Item = String>) {
    let quoted = |name: &str| format!("`{}`", name.replace('`', "``"));
    match select {
        Select::All => {}
        Select::Columns(columns) => columns.extend(names),
        Select::Dynamic(columns) => columns.extend(names.map(|name| (name.clone(), quoted(&name)))),
        Select::Expr(columns) => {
            columns.extend(
                names.map(|name| (name.clone(), lancedb::datafusion::prelude::ident(name))),
            );
        }
    }
}
