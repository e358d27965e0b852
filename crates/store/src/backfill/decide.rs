//! What becomes of each row when a table is signed.

use std::sync::Arc;

use arrow_array::builder::StringBuilder;
use arrow_array::{ArrayRef, BooleanArray};
use arrow_select::filter::filter;
use pinproof_core::UnixTime;
use pinproof_core::vector::{Extra, Pin, Rejection, Scope, SignError};

use super::Backfill;
use crate::adapter::{Intake, Route};
use crate::cells::{Cells, Ids, Value};
use crate::judge::{JudgedBatch, Verdict};
use crate::sealed::RowIndex;
use crate::signing::{Unsignable, with_pin};
use crate::{Error, Fault, Pins, Signing};

pub(super) enum Action {
    Pin,
    Rotate,
    Overwrite(Fault),
    Keep,
    KeepDiffering,
    Skip,
    Refuse(Fault),
}

/// The action for each row of a page, and the pins that were made.
pub(super) struct Decided {
    pub ids: Ids,
    pub actions: Vec<Action>,
    pub pins: Pins,
}

pub(super) struct Decider {
    pub signing: Signing,
    pub backfill: Backfill,
    pub table: String,
    pub now: UnixTime,
    /// For a pin that goes into a JSON column: its place, and the store's limits on that column.
    pub shared: Option<(Route, Option<Arc<dyn Intake>>)>,
    /// The only rows that may be signed, if a seal says so.
    pub sealed: Option<SealedRows>,
}

pub(super) struct SealedRows {
    pub index: Arc<RowIndex>,
    pub with_text: bool,
}

/// Why a row got no new pin.
enum Refusal {
    /// The row is at fault, and the job goes on.
    Row(Fault),
    /// The signer failed, and the job ends.
    Signer(SignError),
}

impl From<Fault> for Refusal {
    fn from(fault: Fault) -> Self {
        Self::Row(fault)
    }
}

impl From<Unsignable> for Refusal {
    fn from(problem: Unsignable) -> Self {
        match problem {
            Unsignable::Field(name) => Fault::FieldUnreadable(name).into(),
            Unsignable::Pin(problem) => SignError::Input(problem).into(),
        }
    }
}

impl From<SignError> for Refusal {
    fn from(error: SignError) -> Self {
        match error {
            SignError::Input(problem) => Self::Row(Rejection::from(problem).into()),
            other => Self::Signer(other),
        }
    }
}

impl Decider {
    pub fn page(
        &self,
        JudgedBatch { cells, verdicts, .. }: JudgedBatch,
        addresses: &ArrayRef,
    ) -> Result<Decided, Error> {
        let (mut actions, mut signed, mut pins) = (Vec::new(), Vec::new(), StringBuilder::new());
        for (row, verdict) in verdicts.into_iter().enumerate() {
            let (action, pin) = match self.row(&cells, row, verdict) {
                Ok(outcome) => outcome,
                Err(Refusal::Row(fault)) => (Action::Refuse(fault), None),
                Err(Refusal::Signer(error)) => return Err(Error::Sign(error)),
            };
            actions.push(action);
            signed.push(pin.is_some());
            if let Some(pin) = pin {
                pins.append_value(pin);
            }
        }
        let addresses = filter(addresses, &BooleanArray::from(signed))?;
        Ok(Decided { ids: cells.ids, actions, pins: Pins { addresses, pins: pins.finish() } })
    }

    fn row(
        &self,
        cells: &Cells,
        row: usize,
        verdict: Verdict,
    ) -> Result<(Action, Option<String>), Refusal> {
        let backfill = &self.backfill;
        let (action, old) = match verdict {
            Ok(pin) => (Action::Rotate, Some(pin)),
            Err(fault) if self.sealed.is_some() => return Err(fault.into()),
            // Whoever has the key could have made any of these rows.
            Err(fault @ Fault::Rejected(Rejection::KeyRevoked { .. })) => return Err(fault.into()),
            Err(Fault::Unpinned) => (Action::Pin, None),
            // Without their keys, nothing says that these rows fail, so they are never signed over.
            Err(fault @ Fault::Rejected(Rejection::UnknownKey { .. }))
                if backfill.old_keys.is_none() =>
            {
                let was_asked = backfill.rotates || backfill.resigns_failing;
                return if was_asked { Err(fault.into()) } else { Ok((Action::Skip, None)) };
            }
            Err(fault) if backfill.resigns_failing => (Action::Overwrite(fault), None),
            Err(fault) => return Err(fault.into()),
        };
        let id = cells.ids.get(row).ok_or(Fault::IdMissing)?;
        let vector = cells.vectors.get(row).ok_or(Fault::VectorMissing)?;
        let text = cells.texts.get(row).ok_or(Fault::SourceMissing)?;
        vector.validate().map_err(SignError::Input)?;
        let mut extra = self.signing.extra(&self.table, cells, row, id)?;
        let mut pinner = &self.signing.pinner;
        let with_old_hash;
        if let Some(old) = &old {
            let is_current = old.kid() == pinner.kid() && old.version() == 2;
            if !backfill.rotates || (is_current && !self.adds_bindings(old, &extra)) {
                let is_same = extra.iter().all(|(key, value)| old.extra().get(key) == Some(value));
                let is_same = is_same && old.model() == pinner.model();
                return Ok((if is_same { Action::Keep } else { Action::KeepDiffering }, None));
            }
            if let Some(SealedRows { index, with_text }) = &self.sealed {
                index.fault(Some(id), cells.hash(row, old, *with_text)).map_or(Ok(()), Err)?;
            }
            extra = self.carry_over(old, extra)?;
            if let (Some(hash), None) = (old.model_hash(), pinner.model_hash()) {
                with_old_hash = pinner.clone().with_model_hash(hash);
                pinner = &with_old_hash;
            }
        }
        if backfill.is_dry_run {
            return Ok((action, None));
        }
        let pin = pinner.pin(text, vector, extra, self.now)?.to_json();
        self.check_pin_fits(cells, row, &pin).map_err(Fault::NoRoom)?;
        Ok((action, Some(pin)))
    }

    fn check_pin_fits(&self, cells: &Cells, row: usize, pin: &str) -> Result<(), String> {
        let Some((route, intake)) = &self.shared else { return Ok(()) };
        let column = Route::top(&route.column);
        let cell = match cells.value(&column, row) {
            Some(Value::Json(cell)) => cell,
            _ => "null".into(),
        };
        with_pin(&cell, route, pin, intake.as_deref()).map(drop)
    }

    /// Whether `new` binds something that `old` does not, and that was asked for.
    fn adds_bindings(&self, old: &Pin, new: &Extra) -> bool {
        self.backfill.allows_unbound && new.iter().any(|(key, _)| old.extra().get(key).is_none())
    }

    /// `new` with all that `old` holds. A new key must not say more than the old one did, or
    /// something else.
    fn carry_over(&self, old: &Pin, new: Extra) -> Result<Extra, Fault> {
        let (model, signed) = (self.signing.pinner.model(), old.extra());
        if old.model() != model {
            return Err(Rejection::ModelMismatch {
                signed: old.model().into(),
                expected: model.into(),
            }
            .into());
        }
        for scope in [Scope::Record, Scope::Collection, Scope::Tenant] {
            match (signed.binding(scope), new.binding(scope)) {
                (Some(signed), Some(expected)) if signed != expected => {
                    let (signed, expected) = (signed.into(), expected.into());
                    return Err(Rejection::BindingMismatch { scope, signed, expected }.into());
                }
                (None, Some(_)) if !self.backfill.allows_unbound => {
                    return Err(Fault::Unbound(scope));
                }
                _ => {}
            }
        }
        let uncovered = new.covered().find(|name| signed.field_digest(name).is_none());
        if let Some(name) = uncovered.filter(|_| !self.backfill.allows_unbound) {
            return Err(Fault::FieldNotCovered(name.into()));
        }
        Ok(signed.iter().fold(new, |extra, (key, value)| extra.with(key, value)))
    }
}
