use std::collections::BTreeSet;

use futures::StreamExt;
use lancedb::Table;
use lancedb::query::{ExecutableQuery, HasQuery, Select};
use pinproof_store::{Error, HitStream, Hits, OnBad, Policy, VERDICT_COLUMN, verify_query};

use crate::guard;
use crate::snapshot::served_schema;

/// Runs a query on `table`, and verifies each hit before handing it on.
///
/// Any query will do: vector, full-text, hybrid or a filter. The columns that verification needs
/// are fetched even if the query does not select them, and left out of the result again.
pub async fn verified<Q>(
    table: &Table,
    mut query: Q,
    policy: &Policy,
    on_bad: OnBad,
) -> Result<HitStream, Error>
where
    Q: ExecutableQuery + HasQuery + Clone,
{
    let schema = served_schema(&*guard::call(table.schema()).await?);
    let selected = selected_names(&query.mut_query().select);
    let run = |needed: BTreeSet<String>| {
        let mut query = query.clone();
        let unselected =
            |name: &String| selected.as_ref().is_some_and(|selected| !selected.contains(name));
        widen(&mut query.mut_query().select, needed.into_iter().filter(unselected));
        async move { Ok(guard::batches(guard::call(query.execute()).await?)) }
    };
    let hits = verify_query(table.name(), schema.clone(), policy, on_bad, run).await?;
    let Some(selected) = selected else { return Ok(hits) };
    let narrow = move |hits: Result<Hits, Error>| {
        let mut hits = hits?;
        // What the table lacks is the query's own, such as a distance or a score.
        let is_kept = |name: &String| {
            selected.contains(name)
                || name == VERDICT_COLUMN
                || schema.column_with_name(name).is_none()
        };
        let fields = hits.rows.schema_ref().fields().iter().enumerate();
        let kept: Vec<_> =
            fields.filter(|(_, field)| is_kept(field.name())).map(|(index, _)| index).collect();
        hits.rows = hits.rows.project(&kept)?;
        Ok(hits)
    };
    Ok(hits.map(narrow).boxed())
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
