//! The rows of an export, kept on disk until they are known to be intact.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{BufWriter, Write};
use std::sync::Arc;

use arrow_array::{Array, RecordBatch};
use arrow_ipc::reader::StreamReader;
use arrow_ipc::writer::StreamWriter;
use arrow_schema::{FieldRef, Schema};
use pinproof_store::adapter::{json, marks};
use pinproof_store::{BoxError, Columns, ExportedRows, Rows, Source};
use tempfile::NamedTempFile;

use crate::ChunkFile;

/// Private temporary files that take the rows of an [`export`](pinproof_store::export), and give them to
/// [`ingest`](pinproof_store::ingest). So what is signed is what was verified, whatever the source holds by then.
pub struct Spool {
    /// The typed columns, as an Arrow stream.
    columns: NamedTempFile,
    writer: Option<StreamWriter<BufWriter<File>>>,
    /// The rows' other fields, as JSON Lines.
    fields: NamedTempFile,
    has_fields: bool,
    /// The columns in which any row has a value.
    filled: BTreeSet<String>,
}

/// All that a [`Spool`] took.
pub struct Spooled {
    columns: NamedTempFile,
    fields: Option<(ChunkFile, NamedTempFile)>,
    filled: BTreeSet<String>,
}

impl Spool {
    /// An empty one, in the system's folder for temporary files.
    pub fn new() -> std::io::Result<Self> {
        let (columns, fields) = (NamedTempFile::new()?, NamedTempFile::new()?);
        Ok(Self { columns, writer: None, fields, has_fields: false, filled: BTreeSet::new() })
    }

    /// Adds rows.
    pub fn write(
        &mut self,
        ExportedRows { columns, fields, .. }: &ExportedRows,
    ) -> Result<(), BoxError> {
        let schema = columns.schema_ref();
        let writer = match &mut self.writer {
            Some(writer) => writer,
            none => none.insert(StreamWriter::try_new_buffered(self.columns.reopen()?, schema)?),
        };
        writer.write(columns)?;
        let filled = schema.fields().iter().zip(columns.columns());
        let filled = filled.filter(|(_, values)| values.logical_null_count() < values.len());
        self.filled.extend(filled.map(|(field, _)| field.name().clone()));

        let mut lines = Vec::new();
        for object in fields.iter().flatten() {
            for (name, _) in json::members(object).into_iter().flatten() {
                if schema.column_with_name(&name).is_some() {
                    return Err(format!("a row has a field {name:?} beside its own {name}, and a copy has one place for the two").into());
                }
                self.has_fields = true;
            }
            // Outside a string, a line end is only space.
            writeln!(lines, "{}", object.replace(['\n', '\r'], " "))?;
        }
        Ok(self.fields.write_all(&lines)?)
    }

    /// Ends the writing.
    pub fn finish(self) -> Result<Spooled, BoxError> {
        if let Some(writer) = self.writer {
            writer.into_inner()?.flush()?;
        }
        // No field stands for the id, the text or the vector.
        let [id, text, vector] = ["\0"; 3].map(String::from);
        let names = Columns { id, text, vector, ..Columns::default() };
        let read =
            self.has_fields.then(|| ChunkFile::open(self.fields.path(), &names)).transpose()?;
        Ok(Spooled {
            columns: self.columns,
            fields: read.map(|read| (read, self.fields)),
            filled: self.filled,
        })
    }
}

impl Spooled {
    /// The typed columns in which any row has a value.
    pub fn columns(&self) -> impl Iterator<Item = &str> {
        self.filled.iter().map(String::as_str)
    }
}

impl Source for Spooled {
    fn open(&self) -> Result<Rows, BoxError> {
        let typed = StreamReader::try_new_buffered(self.columns.reopen()?, None)?;
        // A part of the old store's own that no row uses, such as `chroma:uri`, means nothing to another.
        let is_used = |name: &String| self.filled.contains(name) || !name.contains(':');
        let schema = typed.schema();
        let used = Vec::from_iter(
            (0..schema.fields().len()).filter(|&at| is_used(schema.field(at).name())),
        );
        let rows = Box::new(typed.map(move |batch| Ok(batch?.project(&used)?)));
        let mut sides = vec![Side { rows, held: None }];
        if let Some((fields, _)) = &self.fields {
            sides.push(Side { rows: fields.open()?, held: None });
        }
        Ok(Box::new(std::iter::from_fn(move || side_by_side(&mut sides).transpose())))
    }
}

/// Some of the columns of every row.
struct Side {
    rows: Rows,
    held: Option<RecordBatch>,
}

fn side_by_side(sides: &mut [Side]) -> Result<Option<RecordBatch>, BoxError> {
    let mut batches = Vec::new();
    for side in sides.iter_mut() {
        let Some(batch) = side.held.take().map(Ok).or_else(|| side.rows.next()) else {
            return Ok(None);
        };
        batches.push(batch?);
    }
    let rows = batches.iter().map(RecordBatch::num_rows).min().unwrap_or(0);
    let (mut fields, mut columns) = (Vec::new(), Vec::new());
    for (side, batch) in sides.iter_mut().zip(batches) {
        side.held =
            Some(batch.slice(rows, batch.num_rows() - rows)).filter(|rest| rest.num_rows() > 0);
        for (field, values) in batch.schema_ref().fields().iter().zip(batch.columns()) {
            // A record that lacks a field is to lose it, as if it gave a null.
            if !marks::is_absent(field) {
                fields.push(as_typed(field));
                columns.push(values.slice(0, rows));
            }
        }
    }
    Ok(Some(RecordBatch::try_new(Arc::new(Schema::new(fields)), columns)?))
}

/// JSON stays JSON in a new column, and does not become text.
fn as_typed(field: &FieldRef) -> FieldRef {
    match marks::is_json(field) {
        true => marks::with(field.as_ref().clone(), "ARROW:extension:name", "arrow.json").into(),
        false => field.clone(),
    }
}
