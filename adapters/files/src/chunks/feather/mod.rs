//! Arrow's own format: a Feather file, or a stream as Hugging Face's datasets keep.

mod sizes;

use std::io::{BufReader, Read, Seek};
use std::path::Path;
use std::sync::Arc;

use arrow_array::RecordBatchReader;
use arrow_ipc::reader::{FileReader, StreamReader};
use arrow_schema::{ArrowError, SchemaRef};
use pinproof_store::Rows;
use pinproof_store::adapter::marks;

use super::{Format, MAX_COLUMNS, open_regular, with_schema};
use crate::{FileError, Problem};

pub(super) const FILE_MAGIC: &[u8] = b"ARROW1";
pub(super) const STREAM_MAGIC: &[u8] = b"\xff\xff\xff\xff";

pub(super) struct Feather {
    schema: SchemaRef,
    rows: u64,
}

impl Feather {
    pub fn infer(path: &Path) -> Result<Self, FileError> {
        let batches = open(path).map_err(|problem| problem.in_file(path))?;
        let schema = Arc::new(marks::cleared(&batches.schema()));
        if schema.fields().len() > MAX_COLUMNS {
            return Err(Problem::TooManyColumns.in_file(path));
        }
        let rows = batches.map(|batch| batch.map(|batch| batch.num_rows() as u64));
        let rows = rows.sum::<Result<_, _>>().map_err(|error| unreadable(&error).in_file(path))?;
        Ok(Self { schema, rows })
    }
}

impl Format for Feather {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn rows(&self) -> u64 {
        self.rows
    }

    fn read(&self, path: &Path) -> Result<Rows, FileError> {
        let (schema, path) = (self.schema.clone(), path.to_owned());
        let batches = open(&path).map_err(|problem| problem.in_file(&path))?;
        Ok(Box::new(batches.map(move |batch| {
            with_schema(&schema, batch.map_err(|error| unreadable(&error).in_file(&path))?)
        })))
    }
}

fn open(path: &Path) -> Result<Box<dyn RecordBatchReader + Send>, Problem> {
    let (mut file, mut start) = (open_regular(path)?, [0; FILE_MAGIC.len()]);
    file.read_exact(&mut start)?;
    sizes::check(&file, start == FILE_MAGIC)?;
    file.rewind()?;
    let file = BufReader::new(file);
    Ok(match start == FILE_MAGIC {
        true => Box::new(FileReader::try_new(file, None).map_err(|error| unreadable(&error))?),
        false => Box::new(StreamReader::try_new(file, None).map_err(|error| unreadable(&error))?),
    })
}

fn unreadable(error: &ArrowError) -> Problem {
    Problem::Feather(error.to_string())
}
