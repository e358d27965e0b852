//! The scans that check a table before any row is signed.

use std::sync::Arc;

use futures::TryStreamExt;

use crate::adapter::columns_of;
use crate::cells::{self, Ids, RawPins, RouteReader};
use crate::unchecked::Unchecked;
use crate::walk::every_row;
use crate::{Columns, Error, Fault, Finding, Findings, Observer, Role, Signing, Snapshot};

/// In JSON any name leads somewhere, so a misspelt one would pass silently. Some row must therefore have it.
pub(super) async fn check_covered(snapshot: &dyn Snapshot, signing: &Signing) -> Result<(), Error> {
    let schema = snapshot.schema();
    let routes = signing.cover.iter().map(|name| Role::Covered.require(&schema, name));
    let mut unseen = routes.collect::<Result<Vec<_>, _>>()?;
    unseen.retain(|route| !route.path.is_empty() && route.data_type(&schema).is_none());
    if unseen.is_empty() {
        return Ok(());
    }
    let (mut present, mut has_rows) = (Unchecked::default(), false);
    let mut pages = snapshot.scan(&columns_of(&unseen)).await?;
    while !unseen.is_empty()
        && let Some(page) = pages.try_next().await?
    {
        let rows: Vec<_> = (0..page.rows.num_rows()).collect();
        has_rows |= !rows.is_empty();
        unseen.retain(|route| {
            let reader = RouteReader::new(&page.rows, &schema, route);
            rows.iter().filter_map(|&row| reader.as_ref()?.get(row)).all(|value| value.is_null())
        });
        present.record(&schema, &page.rows, &rows, &unseen);
    }
    match unseen.first().filter(|_| has_rows) {
        Some(route) => {
            let (name, present) = (route.name(&schema), present.into_names());
            Err(Error::MissingColumn { role: Role::Covered, name, present })
        }
        None => Ok(()),
    }
}

/// Whether any row has a pin.
pub(crate) async fn has_pins(snapshot: &dyn Snapshot, columns: &Columns) -> Result<bool, Error> {
    let schema = snapshot.schema();
    let routes = &columns.pin_routes(&schema)?;
    if routes.is_empty() {
        return Ok(false);
    }
    let mut pages = snapshot.scan(&columns_of(routes)).await?;
    while let Some(page) = pages.try_next().await? {
        let pins = RawPins::read(&page.rows, &schema, routes)?;
        if (0..page.rows.num_rows()).any(|row| pins.get(row).is_some()) {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Whether a row lacks a pin, although another has one or the table `was_signed`.
pub(super) async fn has_lost_pins(
    (snapshot, total): (&Arc<dyn Snapshot>, u64),
    columns: &Columns,
    was_signed: bool,
    observer: &mut dyn Observer,
) -> Result<bool, Error> {
    let (schema, mut rows, mut pinned) = (snapshot.schema(), 0, 0);
    let routes = &columns.pin_routes(&schema)?;
    if routes.is_empty() {
        return Ok(was_signed && total > 0);
    }
    // The rows that a short scan missed could be the ones with pins.
    let mut pages = every_row(snapshot, total, columns_of(routes)).await?;
    while let Some(page) = pages.try_next().await? {
        let pins = RawPins::read(&page.rows, &schema, routes)?;
        rows += page.rows.num_rows();
        pinned += (0..page.rows.num_rows()).filter_map(|row| pins.get(row)).count();
        if (was_signed || pinned > 0) && pinned < rows {
            return Ok(true);
        }
        observer.advance(page.rows.num_rows() as u64);
    }
    Ok(false)
}

/// A finding for each row with no pin.
pub(super) async fn unpinned(
    snapshot: &dyn Snapshot,
    columns: &Columns,
    observer: &mut dyn Observer,
) -> Result<Findings, Error> {
    let schema = snapshot.schema();
    let (id, routes) = (Role::Id.require(&schema, &columns.id)?, columns.pin_routes(&schema)?);
    let mut pages = snapshot.scan(&columns_of(routes.iter().chain([&id]))).await?;
    let (mut findings, mut start) = (Findings::default(), 0);
    while let Some(page) = pages.try_next().await? {
        let ids = Ids::read(&cells::column(&page.rows, &schema, Role::Id, &columns.id)?)?;
        let pins = RawPins::read(&page.rows, &schema, &routes)?;
        for row in (0..page.rows.num_rows()).filter(|&row| pins.get(row).is_none()) {
            let finding = Finding::new(start + row as u64, ids.get(row), Fault::Unpinned);
            findings.record(finding, observer);
        }
        start += page.rows.num_rows() as u64;
    }
    Ok(findings)
}
