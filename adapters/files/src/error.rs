use std::io;
use std::path::{Path, PathBuf};

use pinproof_core::encoding::Printable;
use pinproof_core::vector::DecimalsError;

use crate::chunks::{MAX_COLUMNS, MAX_RECORD_BYTES};

/// A file that could not be read. The message is safe to show in a terminal.
#[derive(Debug, thiserror::Error)]
#[error(
    "{}{}: {}",
    Printable::new(&path.to_string_lossy()),
    line.map(|line| format!(", line {line}")).unwrap_or_default(),
    Printable::new(&problem.to_string())
)]
#[non_exhaustive]
pub struct FileError {
    /// The file.
    pub path: PathBuf,
    /// Where in a text file, from 1.
    pub line: Option<u64>,
    /// What is wrong.
    pub problem: Problem,
}

/// What is wrong with a file.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message says what its variant means")]
pub enum Problem {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("not a regular file; it is read more than once, so a pipe or folder will not do")]
    NotRegular,
    #[error("this is {0}; save the chunks as JSON Lines, CSV, Parquet or Feather")]
    OtherFormat(&'static str),
    #[error("the file has no rows")]
    Empty,
    #[error("the text is not UTF-8; save the file as UTF-8, or as UTF-16 with a byte order mark")]
    Encoding,
    #[error("a record is at most {} MiB", MAX_RECORD_BYTES >> 20)]
    TooLong,
    #[error("a file has at most {MAX_COLUMNS} columns")]
    TooManyColumns,
    #[error("each line must be one JSON object: {0}")]
    Json(String),
    #[error("a JSON array of chunks must hold only objects, and end with `]`")]
    Array,
    #[error(
        "it has {0}, which is not JSON. pandas and Python write NaN for a missing value: write null in its place"
    )]
    NotFinite(&'static str),
    #[error(
        "the id {0:.40} is a float, and an id must be a string or an integer. pandas makes floats of a column \
         of integers that lacks a value"
    )]
    FloatId(String),
    #[error("its format or its columns differ from those of {}", .0.display())]
    OtherShard(PathBuf),
    #[error("this is a folder within the shards; give the folder that holds the files themselves")]
    NestedFolder,
    #[error(
        "the job that writes these shards has not finished: there is a _temporary and no _SUCCESS"
    )]
    Unfinished,
    #[error("not a readable Feather file: {0}")]
    Feather(String),
    #[error("a batch of a Feather file is at most 1 GiB; write the file with a smaller chunksize")]
    BatchTooLarge,
    #[error("not a readable .npz file: {0}")]
    Npz(String),
    #[error("the name {} is given twice", Printable::quoted(.0))]
    RepeatedName(String),
    #[error("{} must be {}", Printable::quoted(.0), .1)]
    WrongType(String, &'static str),
    #[error(
        "the row has {found} fields, and the header has {expected}; \
         text that holds the separator must be in double quotes"
    )]
    FieldCount { found: usize, expected: usize },
    #[error("a space follows each separator and would become part of the values; save it without")]
    SpaceAfterSeparator,
    #[error("its header has {0} rows above it, and at most 20 title rows are passed over")]
    TitleRows(usize),
    #[error("a double quote is opened and never closed")]
    UnclosedQuote,
    #[error(
        "a value starts with a double quote, and goes on after the next one; put the whole value in \
         double quotes, and write each of its own twice"
    )]
    StrayQuote,
    #[error(
        "a double quote opens here and closes on a later line, and each of those lines looks like a row \
         of its own. If they are rows, put each such value in double quotes, and write its own twice. If \
         they are one value, give the chunks as JSON Lines"
    )]
    AmbiguousQuote,
    #[error("the file changed while it was read")]
    Changed,
    #[error("not a readable Parquet file: {0}")]
    Parquet(String),
    #[error("not a readable .npy file: {0}")]
    Npy(String),
    #[error("not a readable FAISS index: {0}")]
    Faiss(String),
    #[error("there is not enough memory for its {0} vectors")]
    TooManyVectors(u64),
    #[error("this FAISS {0} index is lossy")]
    Lossy(&'static str),
    #[error(
        "there is no such side file; it has one JSON object a line, with the id and text of each \
         vector. Pickles are never read, so export LangChain's documents first"
    )]
    NoSideFile,
    #[error("it holds {vectors} vectors, and there are {chunks} chunks; row i must embed chunk i")]
    VectorCount { vectors: u64, chunks: u64 },
    #[error("the chunks have a column {} too; give the vectors in one place", Printable::quoted(.0))]
    VectorsTwice(String),
    #[error("it holds {0} vectors, and one is needed")]
    NotOneVector(u64),
    #[error(transparent)]
    Decimals(#[from] DecimalsError),
}

impl Problem {
    pub(crate) fn in_file(self, path: &Path) -> FileError {
        FileError { path: path.into(), line: None, problem: self }
    }

    pub(crate) fn at_line(self, path: &Path, line: u64) -> FileError {
        FileError { path: path.into(), line: Some(line), problem: self }
    }
}
