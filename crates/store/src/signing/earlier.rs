//! What the pins that a table has already say about new ones. They are not verified, so they can stop a job or
//! warn of an oversight, and never allow anything.

use std::collections::BTreeSet;

use futures::TryStreamExt;
use pinproof_core::vector::{Pin, Scope};

use super::Signing;
use crate::adapter::{Route, columns_of, split_path};
use crate::cells::{RawPins, name_of, path_of};
use crate::{Columns, Error, Role, Snapshot};

/// Something that pins in the table say, and the new ones do not.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Omitted {
    /// They bind a tenant.
    Tenant,
    /// They let this field change.
    Exclusion(String),
}

impl Signing {
    /// What the table's first pins say and new ones would not.
    pub(crate) async fn omitted(&self, table: &dyn Snapshot) -> Result<Vec<Omitted>, Error> {
        let (columns, default_name) = (&self.columns, Columns::default().pin);
        let stored = first_pins(table, columns).await?;
        let pins: Vec<_> = stored.iter().filter_map(|pin| Pin::parse(pin).ok()).collect();
        // The default name says what a column is for, even if its pins are all broken.
        if split_path(&columns.pin).last() != Some(&default_name) {
            if pins.is_empty() && !stored.is_empty() {
                return Err(Error::NotPins(columns.pin.clone()));
            }
            self.check_spares_other_pins(table).await?;
        }
        let has_tenant = self.tenant.is_some() || columns.tenant.is_some();
        let (mut omitted, own) = (BTreeSet::new(), self.coverage(&table.schema())?.excluded);
        for extra in pins.iter().map(Pin::extra) {
            let tenant = extra.binding(Scope::Tenant).filter(|_| !has_tenant);
            omitted.extend(tenant.map(|_| Omitted::Tenant));
            let excluded = extra.coverage().into_iter().flat_map(|coverage| coverage.excluded);
            let dropped = excluded.filter(|path| !own.contains(path));
            omitted.extend(dropped.map(|path| Omitted::Exclusion(name_of(&path))));
        }
        Ok(omitted.into_iter().collect())
    }

    /// To the pins in the usual place, a second pin in a row is one more field.
    async fn check_spares_other_pins(&self, table: &dyn Snapshot) -> Result<(), Error> {
        let (schema, name) = (table.schema(), &self.columns.pin);
        let route = Route::find(&schema, Role::Pin, name)?.unwrap_or_else(|| Route::top(name));
        let others = first_pins(table, &Columns::default()).await?;
        let mut coverages =
            others.iter().filter_map(|pin| Pin::parse(pin).ok()?.extra().coverage());
        let covers_ours = coverages.any(|coverage| {
            let ours = path_of(&schema, &route, coverage.container.as_deref());
            !coverage.excluded.iter().any(|excluded| excluded.contains(&ours))
        });
        if covers_ours { Err(Error::BreaksOtherPins(name.clone())) } else { Ok(()) }
    }
}

async fn first_pins(table: &dyn Snapshot, columns: &Columns) -> Result<Vec<Vec<u8>>, Error> {
    let schema = table.schema();
    let routes = columns.pin_routes(&schema)?;
    if routes.is_empty() {
        return Ok(Vec::new());
    }
    let Some(page) = table.scan(&columns_of(&routes)).await?.try_next().await? else {
        return Ok(Vec::new());
    };
    let pins = RawPins::read(&page.rows, &schema, &routes)?;
    Ok((0..page.rows.num_rows()).filter_map(|row| pins.get(row)).map(Vec::from).collect())
}
