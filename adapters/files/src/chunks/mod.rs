//! Files of chunks: rows with an id, a text and perhaps a vector and more.

mod delimited;
mod feather;
mod lines;
pub(crate) mod objects;
pub(crate) mod parquet;
mod quotes;
mod shards;

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;
use std::sync::Arc;

use arrow_array::{FixedSizeListArray, RecordBatch};
use arrow_schema::{Field, Schema, SchemaRef};
use flate2::bufread::MultiGzDecoder;
use pinproof_io::csv::is_same_name;
use pinproof_io::fs::has_extension;
use pinproof_store::adapter::PAGE_BYTES as BATCH_BYTES;
use pinproof_store::{BoxError, Columns, Rows, Source};

use self::shards::Shard;
use crate::npy::{self, Npy};
use crate::{FileError, Problem, npz};

pub(crate) const MAX_RECORD_BYTES: usize = 64 << 20;
pub(crate) const MAX_COLUMNS: usize = 1000;

/// A batch ends at this many rows, or once it has [`BATCH_BYTES`].
pub(crate) const BATCH_ROWS: usize = 2048;
const GZIP_MAGIC: &[u8] = b"\x1f\x8b";

/// A format, and what a first reading of a file learned.
trait Format: Send + Sync {
    fn schema(&self) -> SchemaRef;
    fn rows(&self) -> u64;
    fn read(&self, path: &Path) -> Result<Rows, FileError>;
}

/// Rows to ingest, from JSON Lines, a JSON array, CSV, Parquet or Feather. They are streamed, never held whole.
pub struct ChunkFile {
    shards: Vec<(Shard, Arc<dyn Format>)>,
    rows: u64,
    vector_column: String,
    vectors: Option<Shard>,
}

impl ChunkFile {
    /// Tells the format from the contents, and reads a text file through once to learn its columns. A text
    /// file may be compressed with gzip. `path` may also be a folder of shards, or `-` for standard input.
    ///
    /// `columns` finds the header of a CSV file below any title rows.
    pub fn open(path: impl AsRef<Path>, columns: &Columns) -> Result<Self, FileError> {
        let (mut of_json, mut shards) = (Vec::new(), Vec::new());
        for shard in Shard::all_at(path.as_ref())? {
            match infer(&shard, columns).map_err(|error| shard.named(error))? {
                Some(format) if format.rows() > 0 => shards.push((shard, format)),
                Some(_) => {}
                None => of_json.push(shard),
            }
        }
        let mut rows = shards.iter().map(|(_, format)| format.rows()).sum();
        let json: Arc<dyn Format> = Arc::new(lines::JsonLines::infer(&of_json, columns)?);
        if json.rows() > 0 {
            rows += json.rows();
            shards.extend(of_json.into_iter().map(|shard| (shard, json.clone())));
        }
        let (first, format) =
            shards.first().ok_or_else(|| Problem::Empty.in_file(path.as_ref()))?;
        let differs = |(_, other): &&(_, Arc<dyn Format>)| {
            other.schema().fields() != format.schema().fields()
        };
        if let Some((other, _)) = shards.iter().find(differs) {
            return Err(Problem::OtherShard(first.name.clone()).in_file(&other.name));
        }
        Ok(Self { shards, rows, vector_column: columns.vector.clone(), vectors: None })
    }

    /// Takes the vectors from a `.npy` or `.npz` matrix whose row *i* embeds chunk *i*.
    pub fn with_vectors(self, path: impl AsRef<Path>) -> Result<Self, FileError> {
        let (path, schema) = (path.as_ref(), self.shards[0].1.schema());
        let file = Shard::new(path, npz::unpack(path).map_err(|problem| problem.in_file(path))?);
        let vectors = Npy::open(file.path()).map_err(|problem| problem.in_file(path))?.rows;
        if let Some(field) =
            schema.fields().iter().find(|field| is_same_name(field.name(), &self.vector_column))
        {
            return Err(Problem::VectorsTwice(field.name().clone()).in_file(path));
        }
        if vectors != self.rows {
            return Err(Problem::VectorCount { vectors, chunks: self.rows }.in_file(path));
        }
        Ok(Self { vectors: Some(file), ..self })
    }
}

impl Source for ChunkFile {
    fn open(&self) -> Result<Rows, BoxError> {
        let chunks = Box::new(self.shards.clone().into_iter().flat_map(|(shard, format)| {
            let rows = format.read(shard.path());
            let rows = rows.unwrap_or_else(|error| Box::new([Err(error.into())].into_iter()));
            rows.map(move |batch| {
                batch.map_err(|error| {
                    error.downcast().map_or_else(|other| other, |own| shard.named(*own).into())
                })
            })
        }));
        let Some(file) = self.vectors.clone() else { return Ok(chunks) };
        let vectors = Npy::open(file.path()).map_err(|problem| problem.in_file(&file.name))?;
        let column = self.vector_column.clone();
        let mut joined = Joined { chunks, pending: None, vectors, file, column, done: 0 };
        Ok(Box::new(std::iter::from_fn(move || joined.next_batch().transpose())))
    }
}

/// The format of `shard`, or `None` for JSON, whose shards need not each have every column.
fn infer(shard: &Shard, columns: &Columns) -> Result<Option<Arc<dyn Format>>, FileError> {
    let (path, mut start) = (shard.path(), Vec::new());
    let read = open_text(path).and_then(|text| Ok(text.take(1 << 16).read_to_end(&mut start)?));
    let kind = read.and_then(|_| recognise(&shard.name, &start));
    Ok(Some(match kind.map_err(|problem| problem.in_file(path))? {
        Kind::Json => return Ok(None),
        Kind::Delimited => Arc::new(delimited::Delimited::infer(path, &start, columns)?),
        Kind::Parquet => Arc::new(parquet::Parquet::infer(path)?),
        Kind::Feather => Arc::new(feather::Feather::infer(path)?),
    }))
}

/// `batch` under `schema`, which is its own less any marks that the file had.
fn with_schema(schema: &SchemaRef, batch: RecordBatch) -> Result<RecordBatch, BoxError> {
    Ok(RecordBatch::try_new(schema.clone(), batch.into_parts().1)?)
}

/// Chunks side by side with the rows of a matrix.
struct Joined {
    chunks: Rows,
    pending: Option<RecordBatch>,
    vectors: Npy,
    file: Shard,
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
        let values = values.map_err(|problem| problem.in_file(&self.file.name))?;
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
    Json,
    Delimited,
    Parquet,
    Feather,
}

fn recognise(path: &Path, start: &[u8]) -> Result<Kind, Problem> {
    let others: [(&[u8], _); 5] = [
        (npz::MAGIC, "a zip archive, a spreadsheet or a .npz file of vectors"),
        (b"\xd0\xcf\x11\xe0", "a spreadsheet"),
        (GZIP_MAGIC, "compressed with gzip twice"),
        (b"\x28\xb5\x2f\xfd", "compressed with zstd"),
        (npy::MAGIC, "a .npy file, which holds only vectors"),
    ];
    if let Some(&(_, name)) = others.iter().find(|(magic, _)| start.starts_with(magic)) {
        return Err(Problem::OtherFormat(name));
    }
    if start.starts_with(feather::FILE_MAGIC) || start.starts_with(feather::STREAM_MAGIC) {
        return Ok(Kind::Feather);
    }
    let path = if has_extension(path, "gz") { &path.with_extension("") } else { path };
    let is_named = |endings: &[&str]| endings.iter().any(|ending| has_extension(path, ending));
    if start.starts_with(b"PAR1") || is_named(&["parquet"]) {
        return Ok(Kind::Parquet);
    }
    // UTF-16 with no byte order mark has a zero in every other byte.
    if start.iter().take(2).any(|&byte| byte == 0) {
        return Err(Problem::Encoding);
    }
    match start.trim_ascii_start() {
        [_, ..] if is_named(&["csv", "tsv"]) && !start.trim_ascii_start().starts_with(b"{\"") => {
            Ok(Kind::Delimited)
        }
        [] | [b'{' | b'[', ..] => Ok(Kind::Json),
        _ if is_named(&["jsonl", "ndjson", "json"]) => Ok(Kind::Json),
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

/// The file, unpacked, as UTF-8 with no byte order mark. Bytes that are not UTF-8 come through unchanged.
fn open_text(path: &Path) -> Result<Box<dyn Read + Send>, Problem> {
    let mut file = BufReader::new(open_regular(path)?);
    Ok(match file.fill_buf()?.starts_with(GZIP_MAGIC) {
        true => Box::new(pinproof_io::utf8_reader(MultiGzDecoder::new(file))),
        false => Box::new(pinproof_io::utf8_reader(file)),
    })
}
