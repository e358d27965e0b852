//! Turns one batch of the input into signed rows.

use std::sync::Arc;

use arrow_array::builder::StringBuilder;
use arrow_array::{RecordBatch, StringArray};
use pinproof_core::UnixTime;
use pinproof_core::encoding::Digest;
use pinproof_core::keys::PrivateKey;
use pinproof_core::vector::{Coverage, Extra, FieldPath, Pinner, Record};

use super::layout::Layout;
use super::source::{Absent, InputBatch};
use super::{BadRecord, BatchError, BatchResult, vectors};
use crate::adapter::{ID, Intake, marks};
use crate::advancing::{RowState, new_state};
use crate::cells::{Cells, Ids, Texts, path_of};
use crate::signing::{Drafter, pin_json};
use crate::{Error, RecordProblem, Role, Signing};

pub(super) struct Job {
    pub layout: Layout,
    pub signing: Signing,
    pub table: String,
    pub now: UnixTime,
    coverage: Coverage,
    /// The fields that the store fills in or respells, and that are therefore signed once they are written.
    pub unpredictable: Vec<FieldPath>,
}

/// Rows that are ready to be signed.
pub(super) struct Prepared {
    /// The position of the first in the input.
    pub start: u64,
    /// As they are to be sent, but for their pins.
    pub sent: RecordBatch,
    /// As the store will return them. Only the vectors can differ.
    pub held: Cells,
    pub absent: Absent,
    pub drafts: Vec<Draft>,
}

/// What one row's pin is to say.
pub(super) struct Draft {
    pub extra: Extra,
    /// The digest of the fields whose values are known before they are written, if that is not all of them.
    pub predictable: Option<Digest>,
}

/// Rows with their pins.
pub(super) struct Signed {
    /// As they are to be sent.
    pub rows: RecordBatch,
    pub held: Cells,
    pub drafts: Vec<Draft>,
    pub pins: StringArray,
}

impl Signed {
    /// What a seal is to hold of each row.
    pub fn states(&self, with_text: bool) -> impl Iterator<Item = Result<RowState, Error>> {
        let state = move |row| new_state(&self.held, row, self.pins.value(row), with_text);
        (0..self.held.len()).map(state)
    }
}

impl Job {
    pub fn new(
        layout: Layout,
        signing: Signing,
        table: &str,
        now: UnixTime,
    ) -> Result<Self, Error> {
        signing.check(&layout.table, now)?;
        let coverage = signing.coverage(&layout.table)?;
        let path = |route| path_of(&layout.table, &route, coverage.container.as_deref());
        let unpredictable = layout.unpredictable(&signing.columns)?.into_iter().map(path).collect();
        Ok(Self { layout, signing, table: table.into(), now, coverage, unpredictable })
    }

    /// Makes sure that `input` can be signed and stored.
    pub fn check(&self, input: InputBatch) -> Result<Ids, Error> {
        let prepared = self.prepare(input)?;
        let Some(intake) = &self.layout.intake else { return Ok(prepared.held.ids) };
        // A pin counts towards a store's limits. Dummy pins have the right size.
        let start = prepared.start;
        let Signed { rows, held, .. } = self.sign_with(&self.dummy_pinner()?, prepared)?;
        check_texts(&rows, &**intake).map_err(|failure| failure.named(start, Some(&held.ids)))?;
        Ok(held.ids)
    }

    pub fn prepare(&self, input: InputBatch) -> Result<Prepared, Error> {
        let prepare = || {
            let (sent, held) = self.convert(&input)?;
            let drafter = self.drafter(&held);
            let draft = |row| {
                let draft = drafter.text(row).and_then(|_| self.draft(&drafter, row));
                draft.map_err(|problem| BadRecord { row, problem })
            };
            let drafts = (0..held.len()).map(draft).collect::<Result<_, _>>()?;
            Ok(Prepared { start: input.start, sent, held, absent: input.absent.clone(), drafts })
        };
        prepare().map_err(|failure: BatchError| {
            let column = self.layout.input_id.and_then(|index| input.rows.columns().get(index));
            failure.named(input.start, column.and_then(|ids| Ids::read(ids).ok()).as_ref())
        })
    }

    pub fn sign(&self, prepared: Prepared) -> Result<Signed, Error> {
        self.sign_with(&self.signing.pinner, prepared)
    }

    /// The name of the ids by which the store finds a row.
    pub fn key_column(&self) -> &str {
        let schema = &self.layout.schema;
        let has_keys =
            marks::rest_column(schema).is_some() && schema.column_with_name(ID).is_some();
        if has_keys { ID } else { &self.signing.columns.id }
    }

    /// `rows` have some or all of the table's columns.
    pub fn cells(&self, rows: RecordBatch) -> Result<Cells, Error> {
        Cells::read(rows, &self.layout.table, &self.signing.columns, self.signing.signs_source)
    }

    pub fn drafter<'a>(&'a self, cells: &'a Cells) -> Drafter<'a> {
        Drafter::new(&self.signing, &self.table, cells, self.coverage.clone())
    }

    pub fn draft(&self, drafter: &Drafter<'_>, row: usize) -> Result<Draft, RecordProblem> {
        let record = drafter.records.to_sign(row);
        let extra = drafter.with_record(drafter.bindings(row)?, &record)?;
        Ok(Draft { extra, predictable: self.predictable(record) })
    }

    /// See [`Draft::predictable`].
    pub fn predictable(&self, mut record: Record<'_>) -> Option<Digest> {
        self.unpredictable.first()?;
        self.unpredictable.iter().for_each(|path| record.remove(path));
        record.digest().ok()
    }

    fn dummy_pinner(&self) -> Result<Pinner, Error> {
        let real = &self.signing.pinner;
        let pinner = Pinner::new(PrivateKey::from_seed(&[0; 32]), real.kid(), real.model());
        let pinner = pinner.map_err(|problem| Error::Sign(problem.into()))?;
        Ok(real.model_hash().into_iter().fold(pinner, Pinner::with_model_hash))
    }

    /// `input` as it is to be sent, and as the table will hold it.
    fn convert(&self, input: &InputBatch) -> BatchResult<(RecordBatch, Cells)> {
        let (columns, schema) = (&self.signing.columns, &self.layout.schema);
        let mut sent = self.layout.convert(input)?;
        let mut held = sent.clone();
        if let Some(intake) = &self.layout.intake {
            let index = schema.index_of(&Role::Vector.require(schema, &columns.vector)?.column)?;
            if let Some(vectors) = vectors::predict(sent.column(index), &**intake)? {
                for (batch, vectors) in [&mut sent, &mut held].into_iter().zip(vectors) {
                    let mut columns = batch.columns().to_vec();
                    columns[index] = vectors;
                    *batch = RecordBatch::try_new(Arc::clone(batch.schema_ref()), columns)?;
                }
            }
        }
        Ok((sent, self.cells(held)?))
    }

    fn sign_with(&self, pinner: &Pinner, prepared: Prepared) -> Result<Signed, Error> {
        let Prepared { start, sent, held, drafts, .. } = prepared;
        let sign = || {
            let (drafter, mut pins) = (self.drafter(&held), StringBuilder::new());
            for (row, draft) in drafts.iter().enumerate() {
                let bad = |problem| BadRecord { row, problem };
                let content = (drafter.text(row).map_err(bad)?, drafter.vector(row).map_err(bad)?);
                let pin = pin_json(pinner, content, draft.extra.clone(), self.now)?;
                pins.append_value(pin.map_err(bad)?);
            }
            let pins = pins.finish();
            Ok((self.layout.with_pins(sent, &pins)?, pins))
        };
        let (rows, pins) =
            sign().map_err(|failure: BatchError| failure.named(start, Some(&held.ids)))?;
        Ok(Signed { rows, held, drafts, pins })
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
