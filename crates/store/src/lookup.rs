//! Finds rows by their ids.

use std::collections::HashSet;

use arrow_array::BooleanArray;
use arrow_select::filter::{filter, filter_record_batch};
use futures::{StreamExt, TryStreamExt, future};

use crate::adapter::{ID, all_columns, marks};
use crate::cells::{self, Ids};
use crate::{Columns, Error, Page, Pages, Role, Snapshot};

/// Some ids. `None` stands for the rows that have none.
#[derive(Clone, Default)]
pub(crate) struct Wanted(pub HashSet<Option<String>>);

impl Wanted {
    pub fn ids(ids: impl IntoIterator<Item = String>) -> Self {
        Self(ids.into_iter().map(Some).collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

/// The rows that have one of the ids, with all their columns. No page is empty.
pub(crate) async fn rows_with_ids(
    table: &dyn Snapshot,
    columns: &Columns,
    Wanted(wanted): Wanted,
) -> Result<Pages, Error> {
    let (schema, name) = (table.schema(), columns.id.clone());
    let (route, all) = (Role::Id.require(&schema, &name)?, all_columns(&schema));
    // A store with no fixed columns finds rows only by its own ids.
    let is_key =
        route.path.is_empty() && (route.column == ID || marks::rest_column(&schema).is_none());
    let pages = match wanted.iter().cloned().collect::<Option<Vec<_>>>() {
        Some(ids) if ids.is_empty() => futures::stream::empty().boxed(),
        Some(ids) if is_key => table.read_back(&route.column, ids, &all).await?,
        _ => table.scan(&all).await?,
    };
    let select = move |Page { rows, addresses }| {
        let ids = Ids::read(&cells::column(&rows, &schema, Role::Id, &name)?)?;
        let is_wanted = |row| Some(wanted.contains(&ids.get(row).map(String::from)));
        let kept: BooleanArray = (0..rows.num_rows()).map(is_wanted).collect();
        let page = Page {
            rows: filter_record_batch(&rows, &kept)?,
            addresses: filter(&addresses, &kept)?,
        };
        Ok(Some(page).filter(|page| !page.addresses.is_empty()))
    };
    Ok(pages.try_filter_map(move |page| future::ready(select(page))).boxed())
}
