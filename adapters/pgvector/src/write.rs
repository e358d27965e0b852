//! The statements that change a table. Values are always parameters.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, RecordBatch};
use arrow_cast::cast;
use arrow_schema::{DataType, Field, FieldRef};
use futures::stream::{BoxStream, TryStreamExt};
use pinproof_store::adapter::{Route, json};
use pinproof_store::net::batches;
use pinproof_store::{Error, Pins};

use crate::catalog::{COLLECTION_ID, Column, Table, Target, extension_schema, quote};
use crate::connection::{Session, Transaction, text, texts};
use crate::kinds::{Kind, sql_type};
use crate::merge;

const STATEMENT_ROWS: usize = 4096;
const STATEMENT_BYTES: usize = 32 << 20;

/// One version of the row `t`. A change makes another, so a pin reaches only the version it is for.
pub(crate) const ADDRESS: &str = "t.tableoid::text || ' ' || t.ctid::text || ' ' || t.xmin::text";

/// The SQL for each of `fields` as a new column.
async fn definitions(transaction: &Transaction, fields: &[FieldRef]) -> Result<Vec<String>, Error> {
    let vectors = extension_schema(transaction).await?;
    let define =
        |field: &FieldRef| Ok(format!("{} {}", quote(field.name())?, sql_type(field, &vectors)));
    fields.iter().map(define).collect()
}

pub(crate) async fn create(
    transaction: &Transaction,
    target: &Target,
    fields: &[FieldRef],
    id_column: &str,
) -> Result<(), Error> {
    let (columns, key) = (definitions(transaction, fields).await?.join(", "), quote(id_column)?);
    let sql = format!("CREATE TABLE {} ({columns}, PRIMARY KEY ({key}))", target.sql);
    transaction.run(&sql).await
}

pub(crate) async fn add_columns(
    transaction: &Transaction,
    target: &Target,
    fields: Vec<Field>,
) -> Result<(), Error> {
    let fields: Vec<_> = fields.into_iter().map(Arc::new).collect();
    let columns = definitions(transaction, &fields).await?.join(", ADD COLUMN ");
    transaction.alter(&format!("ALTER TABLE {} ADD COLUMN {columns}", target.sql)).await
}

/// Updates and inserts in one statement, which unlike `ON CONFLICT` needs no unique index. It returns the
/// number of rows that were there already.
pub(crate) async fn upsert(
    transaction: &Transaction,
    (target, table): (&Target, &Table),
    (id_column, shared): (&str, &[Route]),
    rows: &RecordBatch,
) -> Result<u64, Error> {
    let (mut names, mut typed, mut sets, mut cells) =
        (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    let mut members = Vec::new();
    for (index, (field, array)) in rows.schema_ref().fields().iter().zip(rows.columns()).enumerate()
    {
        let (column, name) = (table.column(field.name())?, quote(field.name())?);
        typed.push(format!("c{index} {}", column.sql_type));
        let paths = shared.iter().filter(|route| route.column == column.name);
        let value = match &paths.map(|route| &route.path[..]).collect::<Vec<_>>()[..] {
            [] => format!("r.c{index}"),
            paths => {
                let sides = (&*format!("t.{name}::json"), &*format!("r.c{index}::json"));
                format!("({})::{}", merge::members(sides, paths, &mut members), column.sql_type)
            }
        };
        // An identity column may not be set, even to the value that it has.
        sets.extend((column.name != id_column).then(|| format!("{name} = {value}")));
        names.push(name);
        cells.push(to_json(column, field, array)?);
    }
    let (mut values, id) = ("r.*".to_owned(), rows.schema_ref().index_of(id_column)?);
    if let Some(collection) = &target.collection {
        names.push(COLLECTION_ID.into());
        values += &format!(", '{collection}'");
    }
    let (key, into, in_collection) = (&names[id], &target.sql, target.condition());
    let sql = format!(
        "WITH r AS (SELECT * FROM pg_catalog.json_to_recordset($1::text::json) AS r({})), \
         updated AS (UPDATE {into} t SET {} FROM r WHERE t.{key} = r.c{id} AND {in_collection} RETURNING t.{key} AS id) \
         INSERT INTO {into} ({}) OVERRIDING SYSTEM VALUE SELECT {values} FROM r \
         WHERE r.c{id} NOT IN (SELECT id FROM updated)",
        typed.join(", "),
        sets.join(", "),
        names.join(", "),
    );
    let object = |row: usize| {
        let members =
            cells.iter().enumerate().map(|(index, cells)| format!("\"c{index}\":{}", cells[row]));
        format!("{{{}}}", members.collect::<Vec<_>>().join(","))
    };
    let mut inserted = 0;
    for objects in
        batches((0..rows.num_rows()).map(object), STATEMENT_ROWS, STATEMENT_BYTES, String::len)
    {
        inserted += transaction
            .execute(&sql, &[text(&format!("[{}]", objects.join(","))), texts(&members)])
            .await?;
    }
    Ok((rows.num_rows() as u64).saturating_sub(inserted))
}

/// Each cell as JSON that the column's type reads exactly.
fn to_json(column: &Column, field: &FieldRef, array: &ArrayRef) -> Result<Vec<String>, Error> {
    if matches!(column.kind, Kind::Float32 | Kind::Float64) {
        // JSON has no NaN or infinity.
        let digits = cast(array, &DataType::Utf8)?;
        return Ok(digits
            .as_string::<i32>()
            .iter()
            .map(|cell| cell.map_or("null".into(), json::quote))
            .collect());
    }
    let encode = |cell: String| match column.kind {
        _ if cell == "null" => cell,
        Kind::Vector | Kind::HalfVector => json::quote(&cell),
        Kind::Bytes => format!("\"\\\\x{}", &cell[1..]),
        _ => cell,
    };
    Ok(json::cells(field, array)?.into_iter().map(encode).collect())
}

/// Commits each page of pins. Only their column is written, and within JSON only their place.
pub(crate) async fn pins(
    session: &Session,
    (target, table): (&Target, &Table),
    column: &Column,
    path: &[String],
    mut pins: BoxStream<'_, Result<Pins, Error>>,
) -> Result<u64, Error> {
    let name = quote(&column.name)?;
    let value = match (column.kind, path.len()) {
        (Kind::Bytes, _) => "pg_catalog.convert_to(p.pin, 'UTF8')".into(),
        (_, 0) => "p.pin".into(),
        // From the pin outwards, each object is what it was with one member set.
        (_, depth) => (1..=depth).rev().fold("p.pin::jsonb".to_owned(), |inner, index| {
            let old = format!("t.{name}::jsonb #> ($3::text[])[1:{}]", index - 1);
            format!("(coalesce(nullif({old}, 'null'), '{{}}') || pg_catalog.jsonb_build_object(($3::text[])[{index}], {inner}))")
        }),
    };
    let value =
        if column.kind == Kind::Json { format!("{value}::{}", column.sql_type) } else { value };
    // The subquery still sees the row as it was, and so what else the update has changed.
    let changed = match table.has_triggers {
        true => format!(
            "(SELECT min(new.key) FROM {} was, pg_catalog.jsonb_each(pg_catalog.to_jsonb(t)) new \
             WHERE was.ctid = pg_catalog.split_part(p.address, ' ', 2)::tid AND was.tableoid = t.tableoid \
             AND new.key <> ALL($4::text[]) AND new.value <> pg_catalog.to_jsonb(was) -> new.key)",
            target.sql
        ),
        false => "NULL::text".into(),
    };
    let sql = format!(
        "WITH written AS (UPDATE {} t SET {name} = {value} \
         FROM ROWS FROM (pg_catalog.unnest($1::text[]), pg_catalog.unnest($2::text[])) p(address, pin) \
         WHERE t.ctid = pg_catalog.split_part(p.address, ' ', 2)::tid AND {ADDRESS} = p.address \
         RETURNING {changed} AS changed) \
         SELECT pg_catalog.count(*), min(changed) FROM written",
        target.sql
    );
    let (mut commits, mut missed) = (0, 0);
    while let Some(page) = pins.try_next().await? {
        let addresses: Vec<_> = page.addresses.as_string::<i32>().iter().collect();
        if addresses.is_empty() {
            continue;
        }
        let may_change = [page.excluded(), vec![column.name.clone()]].concat();
        let (transaction, pins) = (session.write().await?, page.pins.iter().collect::<Vec<_>>());
        // The planner does not expect to find rows by address, and might scan the table for each page.
        transaction.run("SET LOCAL enable_seqscan = off").await?;
        let parameters = [texts(&addresses), texts(&pins), texts(&path), texts(&may_change)];
        let outcome = transaction.row(&sql, &parameters).await?;
        if let Some(name) = outcome.get::<_, Option<&str>>(1) {
            return Err(Error::ChangedByStore(name.into()));
        }
        let written = outcome.get::<_, i64>(0) as u64;
        session.finish(transaction).await?;
        (commits, missed) =
            (commits + 1, missed + (addresses.len() as u64).saturating_sub(written));
    }
    match missed {
        0 => Ok(commits),
        _ => Err(Error::conflict(format!(
            "another writer changed {missed} of the rows while they were signed, or a policy forbids \
             updating them; those got no new pin, and the others did"
        ))),
    }
}

/// Deletes the rows at `addresses`: all of them or none.
pub(crate) async fn delete(
    session: &Session,
    target: &Target,
    addresses: &[&str],
) -> Result<(), Error> {
    let sql = format!(
        "WITH gone AS (DELETE FROM {} t USING pg_catalog.unnest($1::text[]) p(address) \
         WHERE t.ctid = pg_catalog.split_part(p.address, ' ', 2)::tid AND {ADDRESS} = p.address RETURNING 1) \
         SELECT pg_catalog.count(*) FROM gone",
        target.sql
    );
    let transaction = session.write().await?;
    transaction.run("SET LOCAL enable_seqscan = off").await?;
    match transaction.row(&sql, &[texts(&addresses)]).await?.get::<_, i64>(0) as usize {
        deleted if deleted == addresses.len() => session.finish(transaction).await,
        _ => Err(Error::conflict(
            "another writer changed the rows meanwhile, or a policy forbids deleting them; none was deleted",
        )),
    }
}
