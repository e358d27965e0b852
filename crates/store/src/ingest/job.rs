//! Turns one batch of the input into signed rows.

use std::sync::Arc;

use arrow_array::builder::StringBuilder;
use arrow_array::{RecordBatch, StringArray};
use pinproof_core::UnixTime;
use pinproof_core::keys::PrivateKey;
use pinproof_core::vector::{Pinner, SignError, Vector};

use super::layout::Layout;
use super::{BadRecord, BatchError, BatchResult, input_changed, vectors};
use crate::adapter::{ID, Intake, marks};
use crate::cells::{Cells, Ids, Texts};
use crate::{Error, RecordProblem, Role, Signing};

pub(super) struct Job {
    pub layout: Layout,
    pub signing: Signing,
    pub table: String,
    pub now: UnixTime,
}

/// Rows with their pins.
pub(super) struct Signed {
    /// As they are to be sent.
    pub rows: RecordBatch,
    /// As the store will return them. Only the vectors can differ.
    pub expected: Cells,
    pub pins: StringArray,
}

impl Job {
    /// Makes sure that `input`, whose first record is at `start`, can be signed and stored.
    pub fn check(&self, start: u64, input: &RecordBatch) -> Result<Ids, Error> {
        let ids = match &self.layout.intake {
            None => self.prepare(input).map(|(_, cells)| cells.ids),
            // A pin counts towards a store's limits. Dummy pins have the right size.
            Some(intake) => self.sign_with(&self.dummy_pinner()?, input).and_then(|signed| {
                check_texts(&signed.rows, &**intake)?;
                Ok(signed.expected.ids)
            }),
        };
        ids.map_err(|failure| self.refuse(start, input, failure))
    }

    pub fn sign(&self, start: u64, input: &RecordBatch) -> Result<Signed, Error> {
        self.sign_with(&self.signing.pinner, input)
            .map_err(|failure| self.refuse(start, input, failure))
    }

    /// The name of the ids by which the store finds a row.
    pub fn key_column(&self) -> &str {
        let schema = &self.layout.schema;
        let has_keys =
            marks::rest_column(schema).is_some() && schema.column_with_name(ID).is_some();
        if has_keys { ID } else { &self.signing.columns.id }
    }

    fn dummy_pinner(&self) -> Result<Pinner, Error> {
        let real = &self.signing.pinner;
        let pinner = Pinner::new(PrivateKey::from_seed(&[0; 32]), real.kid(), real.model());
        let pinner = pinner.map_err(|problem| Error::Sign(problem.into()))?;
        Ok(real.model_hash().into_iter().fold(pinner, Pinner::with_model_hash))
    }

    /// `input` as it is to be sent, and as the table will hold it.
    fn prepare(&self, input: &RecordBatch) -> BatchResult<(RecordBatch, Cells)> {
        let (columns, schema) = (&self.signing.columns, &self.layout.schema);
        let mut sent = self.layout.convert(input)?;
        let mut stored = sent.clone();
        if let Some(intake) = &self.layout.intake {
            let index = schema.index_of(&Role::Vector.require(schema, &columns.vector)?.column)?;
            if let Some(vectors) = vectors::predict(sent.column(index), &**intake)? {
                for (batch, vectors) in [&mut sent, &mut stored].into_iter().zip(vectors) {
                    let mut columns = batch.columns().to_vec();
                    columns[index] = vectors;
                    *batch = RecordBatch::try_new(Arc::clone(batch.schema_ref()), columns)?;
                }
            }
        }
        let cells = Cells::read(stored, schema, columns, true)?;
        for row in 0..cells.len() {
            let required =
                [(cells.ids.get(row), &columns.id), (cells.texts.get(row), &columns.text)];
            if let Some((_, name)) = required.into_iter().find(|(value, _)| value.is_none()) {
                return Err(BadRecord { row, problem: RecordProblem::Missing(name.clone()) }.into());
            }
        }
        Ok((sent, cells))
    }

    fn sign_with(&self, pinner: &Pinner, input: &RecordBatch) -> BatchResult<Signed> {
        let (sent, expected) = self.prepare(input)?;
        let mut pins = StringBuilder::new();
        for row in 0..expected.len() {
            let vector = expected.vectors.get(row).ok_or_else(input_changed)?;
            pins.append_value(self.pin(pinner, &expected, row, vector)?);
        }
        let pins = pins.finish();
        Ok(Signed { rows: self.layout.with_pins(sent, &pins)?, expected, pins })
    }

    /// The pin for `row` of `cells`, with `vector` as its vector.
    pub fn pin(
        &self,
        pinner: &Pinner,
        cells: &Cells,
        row: usize,
        vector: Vector<'_>,
    ) -> BatchResult<String> {
        let (id, text) = cells.ids.get(row).zip(cells.texts.get(row)).ok_or_else(input_changed)?;
        let problem = match self.signing.extra(&self.table, cells, row, id) {
            Ok(extra) => match pinner.pin(text, vector, extra, self.now) {
                Ok(pin) => return Ok(pin.to_json()),
                Err(SignError::Input(problem)) => RecordProblem::Pin(problem),
                Err(error) => return Err(Error::Sign(error).into()),
            },
            Err(problem) => problem.into(),
        };
        Err(BadRecord { row, problem }.into())
    }

    fn refuse(&self, start: u64, input: &RecordBatch, failure: BatchError) -> Error {
        let BadRecord { row, problem } = match failure {
            BatchError::Record(bad) => bad,
            BatchError::Job(error) => return error,
        };
        let ids =
            self.layout.input_id.and_then(|index| Ids::read(input.columns().get(index)?).ok());
        let id = ids.and_then(|ids| ids.get(row).map(String::from));
        Error::Record { number: start + row as u64 + 1, id, problem }
    }
}

fn check_texts(rows: &RecordBatch, intake: &dyn Intake) -> BatchResult<()> {
    for (field, column) in rows.schema_ref().fields().iter().zip(rows.columns()) {
        if !field.data_type().is_string() {
            continue;
        }
        let texts = Texts::read(column)?;
        for (row, text) in (0..rows.num_rows()).filter_map(|row| Some((row, texts.get(row)?))) {
            let refuse = |why| BadRecord { row, problem: RecordProblem::Unstorable(why) };
            intake.text(field.name(), text).map_err(refuse)?;
        }
    }
    Ok(())
}
