//! The one place where a row gets its verdict, for audits, verified reads and signing alike.

use std::collections::BTreeSet;

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use pinproof_core::vector::{Authentic, Binding, Expected, Extra, Scope, Verified};

use crate::cells::Cells;
use crate::{Error, Fault, Policy, Role};

/// Whether a row is what its pin says. Whether its id is unique is a matter between rows.
pub(crate) type Verdict = Result<Verified, Fault>;

/// What became of one batch.
pub(crate) enum Judged<T> {
    Done(T),
    /// Trusted pins cover these columns of the table, which were not read.
    Needs(BTreeSet<String>),
}

/// A batch and the verdict of each of its rows.
pub(crate) struct Ruling {
    pub cells: Cells,
    pub verdicts: Vec<Verdict>,
}

/// A policy applied to one table.
pub(crate) struct Judge {
    pub policy: Policy,
    pub table: SchemaRef,
    collection: String,
}

impl Judge {
    /// Fails if the table lacks something that the policy must check.
    pub fn new(policy: Policy, table_name: &str, table: SchemaRef) -> Result<Self, Error> {
        let columns = &policy.columns;
        columns.check_distinct(&policy.cover)?;
        Role::Id.require(&table, &columns.id)?;
        Role::Vector.require(&table, &columns.vector)?;
        if policy.checks_source {
            Role::Text.require(&table, &columns.text)?;
        }
        if table.column_with_name(&columns.pin).is_some() {
            Role::Pin.require(&table, &columns.pin)?;
        }
        policy.cover.iter().try_for_each(|name| Role::Covered.require(&table, name))?;
        let collection = policy.collection.clone().unwrap_or_else(|| table_name.into());
        Ok(Self { policy, table, collection })
    }

    /// The columns that every batch must have.
    pub fn columns(&self) -> BTreeSet<String> {
        let Policy { columns, cover, checks_source, .. } = &self.policy;
        let text = checks_source.then_some(&columns.text);
        let wanted = [&columns.id, &columns.vector, &columns.pin].into_iter().chain(text);
        let wanted = wanted.chain(cover);
        wanted.filter(|name| self.table.column_with_name(name).is_some()).cloned().collect()
    }

    pub fn judge(&self, batch: RecordBatch) -> Result<Judged<Ruling>, Error> {
        let cells = Cells::read(batch, &self.policy.columns, self.policy.checks_source)?;
        let rows = 0..cells.len();
        let pins = rows.clone().filter_map(|row| cells.pins.get(row));
        let mut authentic = self.policy.verifier.authenticate(pins).into_iter();
        let mut unread = BTreeSet::new();
        let verdict = |row| {
            let pin = cells.pins.get(row).and_then(|_| authentic.next()).ok_or(Fault::Unpinned)?;
            let verified = self.check_content(pin?, &cells, row)?;
            self.check_bindings(verified.pin().extra(), &cells, row)?;
            self.check_fields(verified.pin().extra(), &cells, row, &mut unread)?;
            Ok(verified)
        };
        let verdicts = rows.map(verdict).collect();
        Ok(match unread.is_empty() {
            true => Judged::Done(Ruling { cells, verdicts }),
            false => Judged::Needs(unread),
        })
    }

    fn check_content(&self, pin: Authentic, cells: &Cells, row: usize) -> Verdict {
        let policy = &self.policy;
        let text = cells.texts.get(row);
        let mut expected = Expected::signature_only()
            .vector(cells.vectors.get(row).ok_or(Fault::VectorMissing)?)
            .binding(Scope::Record, cells.ids.get(row).map_or(Binding::Unchecked, Binding::IfBound))
            .binding(Scope::Collection, Binding::IfBound(&self.collection))
            .binding(
                Scope::Tenant,
                policy.tenant.as_deref().map_or(Binding::Unchecked, Binding::Exactly),
            );
        if let Some(text) = text {
            expected = expected.source(text);
        }
        if let Some(model) = &policy.model {
            expected = expected.model(model);
        }
        let verified = pin.check(&expected)?;
        if policy.checks_source && text.is_none() {
            return Err(Fault::SourceMissing);
        }
        Ok(verified)
    }

    /// The bindings that a pin has were compared with its content. These are the absent ones.
    fn check_bindings(&self, extra: &Extra, cells: &Cells, row: usize) -> Result<(), Fault> {
        if extra.binding(Scope::Record).is_some() && cells.ids.get(row).is_none() {
            return Err(Fault::IdMissing);
        }
        let mut required = [Scope::Record, Scope::Collection].into_iter();
        match required.find(|&scope| extra.binding(scope).is_none()) {
            Some(scope) if !self.policy.allows_unbound => Err(Fault::Unbound(scope)),
            _ => Ok(()),
        }
    }

    fn check_fields(
        &self,
        extra: &Extra,
        cells: &Cells,
        row: usize,
        unread: &mut BTreeSet<String>,
    ) -> Result<(), Fault> {
        if let Some(name) = self.policy.cover.iter().find(|name| extra.field_digest(name).is_none())
        {
            return Err(Fault::FieldNotCovered(name.clone()));
        }
        let is_unread = |name: &&str| {
            cells.batch.column_by_name(name).is_none()
                && self.table.column_with_name(name).is_some()
        };
        unread.extend(extra.covered().filter(is_unread).map(String::from));
        let intact = |name: &str| {
            cells
                .field(name, row)
                .is_some_and(|value| extra.field_digest(name) == Some(value.digest()))
        };
        match extra.covered().find(|name| !intact(name)) {
            Some(name) => Err(Fault::FieldChanged(name.into())),
            None => Ok(()),
        }
    }
}
