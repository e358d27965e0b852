//! What a pin says that replaces one that verified. A new key must not say more than the old one did, or
//! something else, unless that was asked for.

use arrow_schema::Schema;
use pinproof_core::vector::{Coverage, Extra, FieldPath, Pin, Rejection, Scope};

use super::Backfill;
use crate::adapter::Route;
use crate::cells::{name_of, path_of};
use crate::{Error, Fault, Role, Signing};

pub(super) struct Rotation<'a> {
    pub signing: &'a Signing,
    pub backfill: &'a Backfill,
    pub old: &'a Pin,
}

impl Rotation<'_> {
    /// The old pin's coverage, with the fields that are now excluded and without those that must be covered.
    pub fn coverage(&self, table: &Schema) -> Result<Coverage, Error> {
        let Some(old) = self.old.extra().coverage() else { return self.signing.coverage(table) };
        let mut new = self.signing.coverage_in(table, old.container.clone())?;
        new.excluded.extend(old.excluded);
        for name in &self.signing.cover {
            let route = Route::find(table, Role::Covered, name)?;
            for path in route.map(|route| path_of(table, &route, old.container.as_deref())).iter() {
                new.excluded.retain(|excluded| !excluded.overlaps(path));
            }
        }
        Ok(Coverage { lacks_source: old.lacks_source, ..new })
    }

    /// Whether the old pin says all that one with `bindings` and `coverage` would.
    pub fn says_the_same(&self, bindings: &Extra, coverage: &Coverage) -> bool {
        self.has(bindings)
            && self.old.model() == self.signing.pinner.model()
            && self.covers(coverage)
    }

    /// Whether the row is to be signed again.
    pub fn is_due(&self, bindings: &Extra, coverage: &Coverage) -> bool {
        let is_current = self.old.kid() == self.signing.pinner.kid() && self.old.version() == 2;
        let binds_more = self.backfill.allows_unbound && !self.has(bindings);
        self.backfill.rotates && (!is_current || binds_more || !self.covers(coverage))
    }

    fn has(&self, bindings: &Extra) -> bool {
        bindings.iter().all(|(key, value)| self.old.extra().get(key) == Some(value))
    }

    fn covers(&self, new: &Coverage) -> bool {
        self.old.extra().coverage().is_some_and(|old| {
            first_dropped(&old, new).is_none() && first_dropped(new, &old).is_none()
        })
    }

    /// `bindings` with the old pin's, and with its signer's own entries.
    pub fn carry_over(&self, bindings: Extra, coverage: &Coverage) -> Result<Extra, Fault> {
        let (model, signed) = (self.signing.pinner.model(), self.old.extra());
        if self.old.model() != model {
            let (signed, expected) = (self.old.model().into(), model.into());
            return Err(Rejection::ModelMismatch { signed, expected }.into());
        }
        for scope in [Scope::Record, Scope::Collection, Scope::Tenant] {
            match (signed.binding(scope), bindings.binding(scope)) {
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
        let old = signed.coverage().unwrap_or_default();
        if !old.lacks_source && !self.signing.signs_source {
            return Err(Fault::SourceUnchecked);
        }
        if let Some(path) =
            first_dropped(&old, coverage).filter(|_| !self.backfill.allows_uncovered)
        {
            return Err(Fault::FieldNotCovered(name_of(path)));
        }
        Ok(signed.beside_fields().fold(bindings, |extra, (key, value)| extra.with(key, value)))
    }
}

/// The first field that `one` excludes and `other` does not.
fn first_dropped<'a>(one: &'a Coverage, other: &Coverage) -> Option<&'a FieldPath> {
    one.excluded.iter().find(|path| !other.excluded.contains(path))
}
