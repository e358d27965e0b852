//! Files of chunks: rows with an id, a text and perhaps a vector and more.

mod delimited;
pub(crate) mod lines;
pub(crate) mod parquet;
mod quotes;

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow_array::{FixedSizeListArray, RecordBatch};
use arrow_schema::{Field, Schema, SchemaRef};
use pinproof_io::csv::is_same_name;
use pinproof_store::{BoxError, Columns, Rows, Source};

use crate::npy::{self, Npy};
use crate::{FileError, Problem};

pub(crate) const MAX_RECORD_BYTES: usize = 64 << 20;
pub(crate) const MAX_COLUMNS: usize = 1000;

/// A batch ends at this many rows, or once it has this many bytes.
const BATCH_ROWS: usize = 2048;
const BATCH_BYTES: usize = 16 << 20;

/// A format, and what a first reading of a file learned.
trait Format: Send + Sync {
    fn schema(&self) -> SchemaRef;
    fn rows(&self) -> u64;
    fn read(&self, path: &Path) -> Result<Rows, FileError>;
}

/// Rows to ingest, from JSON Lines, CSV or Parquet. They are streamed, never held whole.
pub struct ChunkFile {
    path: PathBuf,
    format: Box<dyn Format>,
    vector_column: String,
    vectors: Option<PathBuf>,
}

impl ChunkFile {
    /// Tells the format from the contents, and reads a text file through once to learn its columns.
    ///
    /// `columns` finds the header of a CSV file below any title rows.
    pub fn open(path: impl AsRef<Path>, columns: &Columns) -> Result<Self, FileError> {
        let path = path.as_ref();
        let mut start = Vec::new();
        let read =
            open_text(path).and_then(|text| Ok(text.take(1 << 16).read_to_end(&mut start)?));
        read.map_err(|problem| problem.in_file(path))?;
        let format: Box<dyn Format> =
            match recognise(path, &start).map_err(|problem| problem.in_file(path))? {
                Kind::Lines => Box::new(lines::JsonLines::infer(path, columns)?),
                Kind::Delimited => Box::new(delimited::Delimited::infer(path, &start, columns)?),
                Kind::Parquet => Box::new(parquet::Parquet::infer(path)?),
            };
        if format.rows() == 0 {
            return Err(Problem::Empty.in_file(path));
        }
        Ok(Self { path: path.into(), format, vector_column: columns.vector.clone(), vectors: None })
    }

    /// Takes the vectors from a `.npy` matrix whose row *i* embeds chunk *i*.
    pub fn with_vectors(self, path: impl AsRef<Path>) -> Result<Self, FileError> {
        let (path, schema) = (path.as_ref(), self.format.schema());
        let vectors = Npy::open(path).map_err(|problem| problem.in_file(path))?.rows;
        if let Some(field) =
            schema.fields().iter().find(|field| is_same_name(field.name(), &self.vector_column))
        {
            return Err(Problem::VectorsTwice(field.name().clone()).in_file(path));
        }
        if vectors != self.format.rows() {
            return Err(Problem::VectorCount { vectors, chunks: self.format.rows() }.in_file(path));
        }
        Ok(Self { vectors: Some(path.into()), ..self })
    }
}

impl Source for ChunkFile {
    fn open(&self) -> Result<Rows, BoxError> {
        let chunks = self.format.read(&self.path)?;
        let Some(path) = self.vectors.clone() else { return Ok(chunks) };
        let vectors = Npy::open(&path).map_err(|problem| problem.in_file(&path))?;
        let column = self.vector_column.clone();
        let mut joined = Joined { chunks, pending: None, vectors, path, column, done: 0 };
        Ok(Box::new(std::iter::from_fn(move || joined.next_batch().transpose())))
    }
}

/// Chunks side by side with the rows of a matrix.
struct Joined {
    chunks: Rows,
    pending: Option<RecordBatch>,
    vectors: Npy,
    path: PathBuf,
    column: String,
    done: u64,
}

impl Joined {
    fn next_batch(&mut self) -> Result<Option<RecordBatch>, BoxError> {
        let Some(batch) = self.pending.take().map(Ok).or_else(|| self.chunks.next()).transpose()?
        else {
            return Ok(None);
        };
        let rows = batch.num_rows().min(BATCH_BYTES.div_ceil(self.vectors.row_bytes()));
        self.pending =
            (rows < batch.num_rows()).then(|| batch.slice(rows, batch.num_rows() - rows));
        let values = self.vectors.read(self.done..self.done + rows as u64);
        let values = values.map_err(|problem| problem.in_file(&self.path))?;
        self.done += rows as u64;

        let item = Arc::new(Field::new_list_field(values.data_type().clone(), true));
        let field = Field::new_fixed_size_list(
            &self.column,
            item.clone(),
            self.vectors.dimensions as i32,
            true,
        );
        let vectors =
            FixedSizeListArray::try_new(item, self.vectors.dimensions as i32, values, None)?;
        let (schema, mut columns, _) = batch.slice(0, rows).into_parts();
        let fields: Vec<_> = schema.fields().iter().cloned().chain([Arc::new(field)]).collect();
        columns.push(Arc::new(vectors));
        Ok(Some(RecordBatch::try_new(Arc::new(Schema::new(fields)), columns)?))
    }
}

enum Kind {
    Lines,
    Delimited,
    Parquet,
}

fn recognise(path: &Path, start: &[u8]) -> Result<Kind, Problem> {
    let others: [(&[u8], _); 6] = [
        (b"PK\x03\x04", "a zip archive or a spreadsheet"),
        (b"\xd0\xcf\x11\xe0", "a spreadsheet"),
        (b"\x1f\x8b", "compressed with gzip"),
        (b"\x28\xb5\x2f\xfd", "compressed with zstd"),
        (b"ARROW1", "an Arrow IPC file"),
        (npy::MAGIC, "a .npy file, which holds only vectors"),
    ];
    if let Some(&(_, name)) = others.iter().find(|(magic, _)| start.starts_with(magic)) {
        return Err(Problem::OtherFormat(name));
    }
    let is_named = |endings: &[&str]| {
        path.extension()
            .is_some_and(|found| endings.iter().any(|ending| found.eq_ignore_ascii_case(ending)))
    };
    if start.starts_with(b"PAR1") || is_named(&["parquet"]) {
        return Ok(Kind::Parquet);
    }
    // UTF-16 with no byte order mark has a zero in every other byte.
    if start.iter().take(2).any(|&byte| byte == 0) {
        return Err(Problem::Encoding);
    }
    match start.trim_ascii_start() {
        _ if is_named(&["csv", "tsv"]) && !start.trim_ascii_start().starts_with(b"{\"") => {
            Ok(Kind::Delimited)
        }
        [b'{', ..] => Ok(Kind::Lines),
        [b'[', ..] => Err(Problem::OtherFormat("a JSON array")),
        _ if is_named(&["jsonl", "ndjson", "json"]) => Ok(Kind::Lines),
        _ => Ok(Kind::Delimited),
    }
}

pub(crate) fn open_regular(path: &Path) -> Result<File, Problem> {
    // Checked first, since opening a pipe waits for a writer.
    if !path.metadata()?.is_file() {
        return Err(Problem::NotRegular);
    }
    Ok(File::open(path)?)
}

/// The file as UTF-8 with no byte order mark. Bytes that are not UTF-8 come through unchanged.
fn open_text(path: &Path) -> Result<Box<dyn Read + Send>, Problem> {
    Ok(Box::new(pinproof_io::utf8_reader(open_regular(path)?)))
}
