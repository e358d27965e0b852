//! The one place where a row gets its verdict, for audits, verified reads and signing alike.

mod fields;

use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use pinproof_core::seal::VerifiedSeal;
use pinproof_core::vector::{Binding, Expected, Extra, Pin, Rejection, RowHash, Scope, Verified};

use self::fields::FieldCheck;
use crate::adapter::{Route, marks};
use crate::cells::Cells;
use crate::sealed::RowIndex;
use crate::{Error, Fault, Policy, Role};

/// Whether a row is what its pin says. Whether its id is unique is checked separately.
pub(crate) type Verdict = Result<Pin, Fault>;

/// A batch and the verdict of each of its rows.
pub(crate) struct JudgedBatch {
    pub cells: Cells,
    pub verdicts: Vec<Verdict>,
    /// Empty unless the judge is [hashing](Judge::hashing).
    pub hashes: Vec<Option<RowHash>>,
}

/// A policy applied to one table.
#[derive(Clone)]
pub(crate) struct Judge {
    pub policy: Policy,
    pub table: SchemaRef,
    /// What is checked in every row, whatever its pin covers.
    pub checked: Vec<Route>,
    /// The copies of the text that an application can be tricked into serving, by name.
    fallback_texts: Vec<(String, Route)>,
    /// What the store does to a vector that is written.
    rewrites: Option<String>,
    collection: String,
    seal: SealMode,
}

/// What a judge does about a seal.
#[derive(Clone)]
enum SealMode {
    Ignore,
    /// Refuses a row that is not among `rows`.
    Membership {
        rows: Arc<RowIndex>,
        with_text: bool,
    },
    /// Hashes every row, for a comparison of the whole. That must follow if `presumed` stands in for
    /// signatures.
    Hashing {
        with_text: bool,
        presumed: Option<Box<VerifiedSeal>>,
    },
}

impl Judge {
    /// Fails if the table lacks something that the policy must check.
    pub fn new(policy: Policy, table_name: &str, table: SchemaRef) -> Result<Self, Error> {
        let columns = &policy.columns;
        columns.check_distinct(&table, &policy.cover)?;
        let id = Role::Id.require(&table, &columns.id)?;
        let vector = Role::Vector.require(&table, &columns.vector)?;
        let rewrites = marks::rewrites(table.field_with_name(&vector.column)?).cloned();
        let (mut checked, mut fallback_texts) = (vec![id, vector], Vec::new());
        if policy.checks_source {
            checked.push(Role::Text.require(&table, &columns.text)?);
            for name in columns.fallback_texts() {
                fallback_texts
                    .extend(Route::find(&table, Role::Text, &name)?.map(|route| (name, route)));
            }
        }
        checked.extend(columns.pin_routes(&table)?);
        columns.tenant.iter().try_for_each(|name| Role::Tenant.require(&table, name).map(drop))?;
        for name in &policy.cover {
            checked.push(Role::Covered.require(&table, name)?);
        }
        let (collection, seal) = (policy.collection_for(table_name).into(), SealMode::Ignore);
        Ok(Self { policy, table, checked, fallback_texts, rewrites, collection, seal })
    }

    /// A judge of single rows, each of which must be in the policy's seal, if it has one. This then blocks.
    pub fn for_hits(policy: Policy, table_name: &str, table: SchemaRef) -> Result<Self, Error> {
        let mut judge = Self::new(policy, table_name, table)?;
        let seal = judge.policy.accept_seal(&judge.collection)?.transpose()?;
        if let Some((sealed, seal)) = judge.policy.seal.as_ref().zip(seal) {
            let (rows, with_text) = (sealed.rows(&seal)?, seal.seal().covers_text());
            judge.seal = SealMode::Membership { rows, with_text };
        }
        Ok(judge)
    }

    pub fn hashing(self, with_text: bool) -> Self {
        Self { seal: SealMode::Hashing { with_text, presumed: None }, ..self }
    }

    pub fn presuming(self, seal: VerifiedSeal) -> Self {
        let with_text = seal.seal().covers_text();
        Self { seal: SealMode::Hashing { with_text, presumed: Some(Box::new(seal)) }, ..self }
    }

    /// `batch` has every column of the table.
    pub fn judge(&self, batch: RecordBatch) -> Result<JudgedBatch, Error> {
        let mut names = self.table.fields().iter().map(|field| field.name());
        if let Some(name) = names.find(|name| batch.column_by_name(name).is_none()) {
            return Err(Error::NotSelected(name.clone()));
        }
        let Policy { columns, checks_source, .. } = &self.policy;
        let cells = Cells::read(batch, &self.table, columns, *checks_source)?;
        let rows = 0..cells.len();
        let presumed = match &self.seal {
            SealMode::Hashing { presumed, .. } => presumed.as_ref(),
            _ => None,
        };
        let pins =
            rows.clone().filter(|_| presumed.is_none()).filter_map(|row| cells.pins.get(row));
        let mut authentic = self.policy.verifier.authenticate(pins).into_iter();
        let mut fields = FieldCheck::new(&self.policy, &cells);
        let verdict = |row| {
            let stored = cells.pins.get(row).ok_or(Fault::Unpinned)?;
            let pin = if let Some(seal) = presumed {
                let pin = seal.presume(stored).ok_or(Fault::Unproved)?;
                self.check_content(&cells, row, |expected| pin.check(expected))?
            } else {
                let pin = authentic.next().ok_or(Fault::Unpinned)??;
                self.check_content(&cells, row, |expected| {
                    pin.check(expected).map(Verified::into_pin)
                })?
            };
            self.check_bindings(pin.extra(), &cells, row)?;
            fields.row(&pin, row)?;
            self.check_fallback_texts(pin.extra(), &cells, row)?;
            match &self.seal {
                SealMode::Membership { rows, with_text } => rows
                    .fault(cells.ids.get(row), self.hash_passed(&cells, row, &pin, *with_text))
                    .map_or(Ok(pin), Err),
                _ => Ok(pin),
            }
        };
        let verdicts: Vec<_> = rows.map(verdict).collect();
        let hashes = match self.seal {
            SealMode::Hashing { with_text, .. } => self.hashes(&cells, &verdicts, with_text),
            _ => Vec::new(),
        };
        Ok(JudgedBatch { cells, verdicts, hashes })
    }

    /// `check` compares the row's pin with what is expected of it.
    fn check_content(
        &self,
        cells: &Cells,
        row: usize,
        check: impl FnOnce(&Expected<'_>) -> Result<Pin, Rejection>,
    ) -> Verdict {
        let policy = &self.policy;
        let text = cells.texts.get(row);
        let own_tenant = policy.columns.tenant.as_ref().map(|_| cells.tenant(row).unwrap_or(""));
        let mut expected = Expected::signature_only()
            .binding(Scope::Record, cells.ids.get(row).map_or(Binding::Unchecked, Binding::IfBound))
            .binding(Scope::Collection, Binding::IfBound(&self.collection))
            .binding(
                Scope::Tenant,
                policy
                    .tenant
                    .as_deref()
                    .or(own_tenant)
                    .map_or(Binding::Unchecked, Binding::Exactly),
            );
        if policy.checks_vector {
            expected = expected.vector(cells.vectors.get(row).ok_or(Fault::VectorMissing)?);
        }
        if let Some(text) = text {
            expected = expected.source(text);
        }
        if let Some(model) = &policy.model {
            expected = expected.model(model);
        }
        let pin = check(&expected).map_err(|rejection| match (rejection, &self.rewrites) {
            (Rejection::VectorTampered, Some(how)) => Fault::VectorRewritten(how.clone()),
            (other, _) => other.into(),
        })?;
        if policy.checks_source && text.is_none() {
            return Err(Fault::SourceMissing);
        }
        Ok(pin)
    }

    /// Checks for missing bindings. Those that a pin has were compared in `check_content`.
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

    /// Where a pin leaves the node open to change, no other copy may say something else.
    fn check_fallback_texts(&self, extra: &Extra, cells: &Cells, row: usize) -> Result<(), Fault> {
        let is_covered = |name: &String| extra.field_digest(name).is_some();
        if self.fallback_texts.is_empty()
            || extra.record_digest().is_some()
            || self.policy.columns.node_fields().iter().all(is_covered)
        {
            return Ok(());
        }
        let agrees = |route| {
            cells.value(route, row).is_some_and(|copy| {
                copy.is_null() || copy.into_text(Role::Text).as_deref() == cells.texts.get(row)
            })
        };
        match self.fallback_texts.iter().find(|(_, route)| !agrees(route)) {
            Some((name, _)) => Err(Fault::CopyDiffers(name.clone())),
            None => Ok(()),
        }
    }

    /// The hash of a row whose content has passed.
    fn hash_passed(
        &self,
        cells: &Cells,
        row: usize,
        pin: &Pin,
        with_text: bool,
    ) -> Option<RowHash> {
        match self.policy.checks_vector {
            true => cells.hash_matching(row, pin, with_text),
            false => cells.hash(row, pin, with_text),
        }
    }

    /// A row that fails is hashed too: one whose key has since been revoked is still the row that was sealed.
    fn hashes(&self, cells: &Cells, verdicts: &[Verdict], with_text: bool) -> Vec<Option<RowHash>> {
        let hash = |(row, verdict): (usize, &Verdict)| match verdict {
            Ok(pin) => self.hash_passed(cells, row, pin, with_text),
            Err(fault) => {
                let pin = Pin::parse(cells.pins.get(row)?).ok()?;
                // The hash has only the digest that the pin signed, which is then not the record's.
                if fault.is_of_record() && pin.extra().record_digest().is_some() {
                    return None;
                }
                cells.hash(row, &pin, with_text)
            }
        };
        verdicts.iter().enumerate().map(hash).collect()
    }
}
