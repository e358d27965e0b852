//! The one place where a row gets its verdict, for audits, verified reads and signing alike.

mod fields;

use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use pinproof_core::seal::VerifiedSeal;
use pinproof_core::vector::{
    Binding, Expected, Extra, Hashed, Pin, Rejection, RowHash, RowHashes, Scope, Vector, Verified,
};

use self::fields::FieldCheck;
use crate::adapter::{Route, marks};
use crate::cells::Cells;
use crate::finding::IdKey;
use crate::sealed::{Found, RowIndex, SealView};
use crate::{Error, Fault, Policy, Role};

/// Whether a row is what its pin says. Whether its id is unique is checked separately.
pub(crate) type Verdict = Result<Pin, Fault>;

/// A batch and the verdict of each of its rows.
pub(crate) struct JudgedBatch {
    pub cells: Cells,
    pub verdicts: Vec<Verdict>,
    /// Empty unless the judge is [hashing](Judge::hashing).
    pub hashes: Vec<Option<RowHash>>,
    /// Which rows passed on a seal's word.
    pub is_sealed: Vec<bool>,
}

/// The texts and the vectors of a batch, as far as they are checked.
struct Contents<'a> {
    cells: &'a Cells,
    texts: Vec<Option<Hashed<&'a str>>>,
    vectors: Vec<Option<Hashed<Vector<'a>>>>,
}

impl<'a> Contents<'a> {
    fn hash(cells: &'a Cells, policy: &Policy) -> Self {
        let vector = |row| cells.vectors.get(row).filter(|_| policy.checks_vector);
        let texts = Hashed::texts((0..cells.len()).map(|row| cells.texts.get(row)));
        Self { cells, texts, vectors: Hashed::vectors((0..cells.len()).map(vector)) }
    }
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
    /// Refuses a row that the seal does not allow.
    Membership(Arc<SealView>),
    /// Hashes every row, for a comparison of the whole.
    Hashing {
        with_text: bool,
    },
    /// Does so too, and takes the seal's word for the signatures of these rows of it.
    Presuming(Box<VerifiedSeal>, Arc<RowIndex>),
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
        if let Some(view) = judge.policy.accept_seal(&judge.collection)?.transpose()? {
            view.proved()?;
            judge.seal = SealMode::Membership(view.into());
        }
        Ok(judge)
    }

    /// The seal of a judge [of hits](Self::for_hits).
    pub fn view(&self) -> Option<&Arc<SealView>> {
        if let SealMode::Membership(view) = &self.seal { Some(view) } else { None }
    }

    pub fn hashing(self, with_text: bool) -> Self {
        Self { seal: SealMode::Hashing { with_text }, ..self }
    }

    pub fn presuming(self, seal: VerifiedSeal, rows: Arc<RowIndex>) -> Self {
        Self { seal: SealMode::Presuming(seal.into(), rows), ..self }
    }

    /// `batch` has every column of the table.
    pub fn judge(&self, batch: RecordBatch) -> Result<JudgedBatch, Error> {
        let mut names = self.table.fields().iter().map(|field| field.name());
        if let Some(name) = names.find(|name| batch.column_by_name(name).is_none()) {
            return Err(Error::NotSelected(name.clone()));
        }
        let Policy { columns, checks_source, .. } = &self.policy;
        let cells = Cells::read(batch, &self.table, columns, *checks_source)?;
        let contents = Contents::hash(&cells, &self.policy);
        let mut fields = FieldCheck::new(&self.policy, &cells);
        let mut check_rest = |row, pin: Pin| {
            self.check_bindings(pin.extra(), &cells, row)?;
            fields.row(&pin, row)?;
            self.check_fallback_texts(pin.extra(), &cells, row).map(|()| pin)
        };
        let presumed = self.presume(&contents, &mut check_rest);
        let others = (0..cells.len()).filter(|&row| presumed[row].is_none());
        let pins = others.filter_map(|row| cells.pins.get(row));
        let mut authentic = self.policy.verifier.authenticate(pins).into_iter();
        let mut verify = |row| {
            let pin =
                cells.pins.get(row).and_then(|_| authentic.next()).ok_or(Fault::Unpinned)??;
            let check = |expected: &Expected<'_>| pin.check(expected).map(Verified::into_pin);
            check_rest(row, self.check_content(&contents, row, check)?)
        };
        let with_text = match &self.seal {
            SealMode::Hashing { with_text } => Some(*with_text),
            SealMode::Presuming(seal, _) => Some(seal.seal().covers_text()),
            _ => None,
        };
        let (mut verdicts, mut hashes) = (Vec::with_capacity(cells.len()), Vec::new());
        let is_sealed = presumed.iter().map(Option::is_some).collect();
        for (row, presumed) in presumed.into_iter().enumerate() {
            let (pin, hash) = presumed.unzip();
            let verdict = pin.map_or_else(|| verify(row), Ok);
            let hash = |with_text| hash.or_else(|| self.hash(&cells, row, &verdict, with_text));
            hashes.extend(with_text.map(hash));
            verdicts.push(verdict);
        }
        if let Some(view) = self.view() {
            hold_to_seal(view, &cells, &mut verdicts, |row, pin| {
                self.hash_passed(&cells, row, pin, view.covers_text())
            })?;
        }
        Ok(JudgedBatch { cells, verdicts, hashes, is_sealed })
    }

    /// The pin and the hash of each row that passes with the seal's word for its signature.
    fn presume(
        &self,
        contents: &Contents<'_>,
        mut check_rest: impl FnMut(usize, Pin) -> Verdict,
    ) -> Vec<Option<(Pin, RowHash)>> {
        let (cells, rows) = (contents.cells, 0..contents.cells.len());
        let SealMode::Presuming(seal, sealed) = &self.seal else { return vec![None; rows.len()] };
        let (with_text, mut hashes) = (seal.seal().covers_text(), RowHashes::default());
        let check = |row| {
            let pin = seal.presume(cells.pins.get(row)?)?;
            let pin = self.check_content(contents, row, |expected| pin.check(expected));
            let pin = pin.and_then(|pin| check_rest(row, pin)).ok()?;
            let (text, fields) = cells.sealed_parts(row, &pin, with_text)?;
            let vector =
                if self.policy.checks_vector { None } else { Some(cells.vectors.get(row)?) };
            hashes.push(&pin, vector, text.and(contents.texts[row]), &fields);
            Some(pin)
        };
        let pins = Vec::from_iter(rows.clone().map(check));
        let expected = sealed.get_each(&IdKey::of_each(rows.map(|row| cells.ids.get(row))));
        let mut hashes = hashes.finish();
        let held = |(pin, expected): (Option<Pin>, _)| {
            let (pin, hash) = (pin?, hashes.next()?);
            (expected == Some(hash)).then_some((pin, hash))
        };
        pins.into_iter().zip(expected).map(held).collect()
    }

    /// `check` compares the row's pin with what is expected of it.
    fn check_content(
        &self,
        Contents { cells, texts, vectors }: &Contents<'_>,
        row: usize,
        check: impl FnOnce(&Expected<'_>) -> Result<Pin, Rejection>,
    ) -> Verdict {
        let policy = &self.policy;
        let text = texts[row];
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
            expected = expected.hashed_vector(vectors[row].ok_or(Fault::VectorMissing)?);
        }
        if let Some(text) = text {
            expected = expected.hashed_source(text);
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
    fn hash(
        &self,
        cells: &Cells,
        row: usize,
        verdict: &Verdict,
        with_text: bool,
    ) -> Option<RowHash> {
        match verdict {
            Ok(pin) => self.hash_passed(cells, row, pin, with_text),
            Err(fault) => {
                let pin = Pin::parse(cells.pins.get(row)?).ok()?;
                // The hash has only the digest that the pin signed, which is then not the record's.
                if fault.is_of_record() && pin.extra().record_digest().is_some() {
                    return None;
                }
                cells.hash(row, &pin, with_text)
            }
        }
    }
}

/// Fails each row that has passed so far, and whose `hash` the seal does not allow.
pub(crate) fn hold_to_seal(
    view: &SealView,
    cells: &Cells,
    verdicts: &mut [Verdict],
    hash: impl Fn(usize, &Pin) -> Option<RowHash>,
) -> Result<(), Error> {
    // No seal has the empty id.
    let found = |(row, verdict): (usize, &Verdict)| {
        Some((
            cells.ids.get(row).unwrap_or_default(),
            Found::Row(hash(row, verdict.as_ref().ok()?)),
        ))
    };
    let faults = view.faults(&Vec::from_iter(verdicts.iter().enumerate().filter_map(found)))?;
    for (verdict, fault) in verdicts.iter_mut().filter(|verdict| verdict.is_ok()).zip(faults) {
        fault.into_iter().for_each(|fault| *verdict = Err(fault));
    }
    Ok(())
}
