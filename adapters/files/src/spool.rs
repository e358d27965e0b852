//! The rows of an export, kept on disk until they are known to be intact.

use std::io::{BufWriter, Write};

use arrow_ipc::writer::StreamWriter;
use pinproof_store::adapter::json::{self, Editable};
use pinproof_store::adapter::marks;
use pinproof_store::{BoxError, Columns, ExportedRows};
use tempfile::NamedTempFile;

use crate::ChunkFile;

/// A private temporary file that takes the rows of an [`export`](pinproof_store::export), and gives them to
/// [`ingest`](pinproof_store::ingest). So what is signed is what was verified, whatever the source holds by then.
pub struct Spool {
    file: NamedTempFile,
    /// Typed columns stay typed. Rows with any JSON are written as JSON Lines.
    typed: Option<StreamWriter<BufWriter<std::fs::File>>>,
}

impl Spool {
    /// An empty one, in the system's folder for temporary files.
    pub fn new() -> std::io::Result<Self> {
        Ok(Self { file: NamedTempFile::new()?, typed: None })
    }

    /// Adds rows.
    pub fn write(&mut self, rows: &ExportedRows) -> Result<(), BoxError> {
        let schema = rows.columns.schema_ref();
        if rows.fields.is_none() && !schema.fields().iter().any(|field| marks::is_json(field)) {
            let writer = match &mut self.typed {
                Some(writer) => writer,
                none => none.insert(StreamWriter::try_new_buffered(self.file.reopen()?, schema)?),
            };
            return Ok(writer.write(&rows.columns)?);
        }
        let columns = schema.fields().iter().zip(rows.columns.columns());
        let columns = columns
            .map(|(field, values)| json::cells(field, values).map(|cells| (field.name(), cells)));
        let (columns, mut lines) = (columns.collect::<Result<Vec<_>, _>>()?, Vec::new());
        for row in 0..rows.columns.num_rows() {
            let own = columns.iter().map(|(name, cells)| (String::clone(name), &*cells[row]));
            let fields = rows.fields.iter().filter_map(|all| json::members(&all[row])).flatten();
            let members = own.filter(|(_, value)| *value != "null").chain(fields);
            let object = Editable::Object(
                members.map(|(name, value)| (name, Editable::Raw(value.into()))).collect(),
            );
            // Outside a string, a line end is only space.
            writeln!(lines, "{}", object.to_string().replace(['\n', '\r'], " "))?;
        }
        Ok(self.file.write_all(&lines)?)
    }

    /// All that was added. They can be read for as long as the spool lasts.
    pub fn rows(&mut self) -> Result<ChunkFile, BoxError> {
        if let Some(writer) = self.typed.take() {
            writer.into_inner()?.flush()?;
        }
        Ok(ChunkFile::open(self.file.path(), &Columns::default())?)
    }
}
