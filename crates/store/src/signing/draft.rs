//! What a new pin says of its row.

use pinproof_core::UnixTime;
use pinproof_core::vector::{Coverage, Extra, Field, Pinner, Record, Scope, SignError, Vector};

use super::Signing;
use crate::cells::{Cells, Records, name_of};
use crate::{Error, RecordProblem};

/// Drafts the pins of one batch.
pub(crate) struct Drafter<'a> {
    pub records: Records<'a>,
    signing: &'a Signing,
    table: &'a str,
    cells: &'a Cells,
}

impl<'a> Drafter<'a> {
    /// `table` is the table's name.
    pub fn new(signing: &'a Signing, table: &'a str, cells: &'a Cells, coverage: Coverage) -> Self {
        Self { records: Records::new(cells, coverage), signing, table, cells }
    }

    /// The row's bindings, and the digest of its record.
    pub fn extra(&self, row: usize) -> Result<Extra, RecordProblem> {
        self.with_record(self.bindings(row)?, &self.records.to_sign(row))
    }

    pub fn bindings(&self, row: usize) -> Result<Extra, RecordProblem> {
        let Signing { columns, collection, tenant, .. } = self.signing;
        let missing = |name: &String| RecordProblem::Missing(name.clone());
        let id = self.cells.ids.get(row).ok_or_else(|| missing(&columns.id))?;
        let own = |name| self.cells.tenant(row).ok_or_else(|| missing(name));
        let tenant = columns.tenant.as_ref().map(own).transpose()?.or(tenant.as_deref());
        let extra = Extra::new()
            .bind(Scope::Record, id)
            .bind(Scope::Collection, collection.as_deref().unwrap_or(self.table));
        Ok(tenant.into_iter().fold(extra, |extra, tenant| extra.bind(Scope::Tenant, tenant)))
    }

    pub fn with_record(&self, extra: Extra, record: &Record<'_>) -> Result<Extra, RecordProblem> {
        let coverage = &self.records.coverage;
        // A path leads into no text, so it would leave nothing out, and the row would fail once it changed.
        for excluded in coverage.excluded.iter().filter(|path| path.names.len() > 1) {
            if let Some((path, Field::Text(_))) =
                record.iter().find(|(path, _)| path.contains(excluded))
            {
                return Err(RecordProblem::ExcludedInText(name_of(&path)));
            }
        }
        extra
            .with_record(record, coverage)
            .map_err(|path| RecordProblem::Unreadable(name_of(&path)))
    }

    /// The text to sign.
    pub fn text(&self, row: usize) -> Result<&'a str, RecordProblem> {
        let text =
            if self.records.coverage.lacks_source { Some("") } else { self.cells.texts.get(row) };
        text.ok_or_else(|| RecordProblem::Missing(self.signing.columns.text.clone()))
    }

    pub fn vector(&self, row: usize) -> Result<Vector<'a>, RecordProblem> {
        let missing = || RecordProblem::Missing(self.signing.columns.vector.clone());
        self.cells.vectors.get(row).ok_or_else(missing)
    }
}

/// The pin as JSON. The outer error ends the job, and the inner one is the row's.
pub(crate) fn pin_json(
    pinner: &Pinner,
    (text, vector): (&str, Vector<'_>),
    extra: Extra,
    now: UnixTime,
) -> Result<Result<String, RecordProblem>, Error> {
    match pinner.pin(text, vector, extra, now) {
        Ok(pin) => Ok(Ok(pin.to_json())),
        Err(SignError::Input(problem)) => Ok(Err(RecordProblem::Pin(problem))),
        Err(error) => Err(Error::Sign(error)),
    }
}
