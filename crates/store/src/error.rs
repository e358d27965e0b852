use std::io;
use std::path::PathBuf;

use arrow_schema::{ArrowError, DataType};
use pinproof_core::encoding::Printable;
use pinproof_core::seal;
use pinproof_core::vector::{DecimalsError, Pin, PinError, Rejection, SignError};

use crate::{Fault, Finding, Role};

/// An error of a store, a file or a signer.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// Why a job could not be done. Except for [`Error::BadHit`], it says nothing about the rows.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message says what its variant means")]
pub enum Error {
    #[error("there is no table {}; the tables are: {}", Printable::quoted(name), list(present))]
    NoTable { name: String, present: Vec<String> },
    #[error(
        "there is no {role} column {}; the columns are: {}",
        Printable::quoted(name),
        list(present)
    )]
    MissingColumn { role: Role, name: String, present: Vec<String> },
    #[error(
        "the {role} column {} is of type {}, and must hold {}",
        Printable::quoted(name), Printable::new(&found.to_string()), role.types()
    )]
    ColumnType { role: Role, name: String, found: DataType },
    #[error(
        "more than one column could be the {role} column, so name it; they are: {}",
        list(present)
    )]
    AmbiguousColumn { role: Role, present: Vec<String> },
    #[error("the column {} cannot both hold the pins and be signed by them", Printable::quoted(.0))]
    PinColumnSigned(String),
    #[error("the column {} holds other values than pins, which would be lost", Printable::quoted(.0))]
    NotPins(String),
    #[error(
        "{} is both a column and a path into one; put the column's name, or each part of the path, \
         in double quotes",
        Printable::quoted(.0)
    )]
    AmbiguousName(String),
    #[error(
        "pins cannot be written at {}: they need a column of their own, or a JSON column of the store",
        Printable::quoted(.0)
    )]
    PinPath(String),
    #[error("{} cannot be excluded: pins must cover it", Printable::quoted(.0))]
    ExcludedAndSigned(String),
    #[error(
        "the table's other pins cover every field, and would fail if pins were written at {}",
        Printable::quoted(.0)
    )]
    BreaksOtherPins(String),
    #[error("a trigger changes the column {} whenever a pin is written, so no pin can cover it", Printable::quoted(.0))]
    ChangedByStore(String),
    #[error("cannot verify: {} is lossy, and does not return the vectors that it is given", Printable::new(.0))]
    Lossy(String),
    #[error("the table's metric is {}, and another was asked for", Printable::new(.0))]
    Metric(String),
    #[error("the table's vectors are {0}, and another precision was asked for")]
    Precision(DataType),
    #[error("the table has no rows, so there is nothing to check")]
    EmptyTable,
    #[error(
        "the table has {counted} rows, but a scan returned {scanned}: it ended early, or the count is wrong"
    )]
    RowCount { counted: u64, scanned: u64 },
    #[error(
        "there is no such table, and only the framework knows its columns: let it create the table"
    )]
    FrameworkTable,
    #[error("the input has no rows")]
    EmptyInput,
    #[error("the input has two columns for {}", Printable::quoted(.0))]
    RepeatedColumn(String),
    #[error("the input has no column {}, which the table requires", Printable::quoted(.0))]
    RequiredColumn(String),
    #[error(
        "the store rewrites the JSON column {}, so as an id or a text it can be signed only once it is stored",
        Printable::quoted(.0)
    )]
    RewrittenColumn(String),
    /// `number` counts the input's records from 1.
    #[error(
        "record {number}{}: {problem}",
        id.as_deref().map(|id| format!(" (id {})", Printable::quoted(id))).unwrap_or_default()
    )]
    Record { number: u64, id: Option<String>, problem: RecordProblem },
    #[error(
        "the row {} was written, but the store returns {found}, so it will not verify",
        Printable::quoted(id)
    )]
    NotConfirmed { id: String, found: String },
    #[error("the key ring has another key under the id {}: give the new key its own", Printable::quoted(.0))]
    KeyIdTaken(String),
    #[error("the key ring does not allow this signature: {0}")]
    KeyMayNotSign(Rejection),
    #[error("[{}] {}", .0.code(), .0)]
    Seal(seal::Rejection),
    #[error("the seal covers the {0} of each row, which must therefore be signed and checked")]
    SealCovers(&'static str),
    #[error("rows cannot be held to the seal, as {}", Printable::new(.0).cut(300))]
    RowList(String),
    #[error("the seal has no row {}", Printable::quoted(.0))]
    NotSealed(String),
    #[error("cannot seal: {0}")]
    Unsealable(&'static str),
    #[error("what changed since seal {sequence} cannot be shown, as {}", Printable::new(why).cut(300))]
    ChangesUnknown { sequence: u64, why: String },
    #[error("the state file remembers seal {0} as the newest, and that is not the seal to follow")]
    NotNewest(u64),
    #[error("cannot remember the newest seal in the user's state folder: {0}")]
    StateFolder(std::io::Error),
    #[error("cannot sign the seal: {0}")]
    SignSeal(seal::SignError),
    #[error("no row verifies, which points to the keys or the flags; nothing was changed")]
    NothingVerifies,
    #[error("the parts do not make up the table: {0}")]
    Parts(String),
    #[error("cannot use {}: {cause}", Printable::new(&path.to_string_lossy()))]
    File { path: PathBuf, cause: io::Error },
    #[error("the query vector has {query} elements, and the table's have {table}")]
    QueryShape { query: usize, table: usize },
    #[error("the query vector is unusable: {0}")]
    QueryVector(PinError),
    #[error("pins cover the column {}, and the store did not return it", Printable::quoted(.0))]
    NotSelected(String),
    #[error("a hit failed verification: {0}")]
    BadHit(Box<Finding>),
    #[error("cannot sign: {0}")]
    Sign(SignError),
    #[error("{}", Printable::new(&.0.to_string()))]
    Input(BoxError),
    #[error("this build lacks the store {0}; build it with `--features {0}`")]
    NotBuilt(&'static str),
    #[error("the table or collection has not been named")]
    TableUnnamed,
    /// The location, an option, a key or a certificate file cannot be used as it was given.
    #[error("{}", Printable::new(.0))]
    InvalidSetting(String),
    /// The store cannot be reached, or is overloaded. The job may succeed later.
    #[error("{}", Printable::new(.0))]
    Unavailable(String),
    /// The store refused the API key or the password.
    #[error("{}", Printable::new(.0))]
    Denied(String),
    /// Another writer got in the way. The job can be run again.
    #[error("{}", Printable::new(.0))]
    Conflict(String),
    /// The store, as it is set up, cannot do what was asked.
    #[error("{}", Printable::new(.0))]
    Unsupported(String),
    /// The store's answer breaks its own protocol.
    #[error("{}", Printable::new(.0))]
    Protocol(String),
    /// Any other failure of the store or its client.
    #[error("{}", Printable::new(&.0.to_string()))]
    Store(BoxError),
}

/// Why one record of the input was refused.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message says what its variant means")]
pub enum RecordProblem {
    #[error("it has no value for {}", Printable::quoted(.0))]
    Missing(String),
    #[error("record {0} has the same id")]
    RepeatedId(u64),
    #[error("its vector is not a list of numbers, or has over {} of them", Pin::MAX_DIM)]
    NotNumbers,
    #[error("its vector has {found} elements, and the table's have {expected}")]
    Dimensions { found: usize, expected: usize },
    #[error("element {index} of its vector is NaN, infinite or too large for {precision}")]
    Element { index: usize, precision: DataType },
    #[error(
        "the column {} is of type {}, which cannot hold its value",
        Printable::quoted(column), Printable::new(&data_type.to_string())
    )]
    Value { column: String, data_type: DataType },
    #[error("{}", Printable::new(.0))]
    Unstorable(String),
    #[error("its value for {} is not JSON, or is nested over 64 levels deep; exclude that field", Printable::quoted(.0))]
    Unreadable(String),
    #[error("its field {} is text, so only the whole of it can be excluded", Printable::quoted(.0))]
    ExcludedInText(String),
    #[error(
        "the input does not give {}, so the stored row would keep what it has there, and no pin of this key vouches for that: {fault}",
        Printable::quoted(field)
    )]
    Unvouched { field: String, fault: Box<Fault> },
    #[error("the stored row has the field {}, which this one lacks; delete that row first", Printable::quoted(.0))]
    LeftOver(String),
    #[error(transparent)]
    Decimals(DecimalsError),
    #[error(transparent)]
    Pin(PinError),
}

impl Error {
    /// Wraps an error of the store.
    pub fn store(error: impl Into<BoxError>) -> Self {
        Self::Store(error.into())
    }

    /// An [`Error::InvalidSetting`].
    pub fn invalid_setting(why: impl ToString) -> Self {
        Self::InvalidSetting(why.to_string())
    }

    /// An [`Error::Conflict`].
    pub fn conflict(why: impl ToString) -> Self {
        Self::Conflict(why.to_string())
    }

    /// An [`Error::Unsupported`].
    pub fn unsupported(why: impl ToString) -> Self {
        Self::Unsupported(why.to_string())
    }

    /// An [`Error::Protocol`].
    pub fn protocol(why: impl ToString) -> Self {
        Self::Protocol(why.to_string())
    }
}

impl From<seal::Rejection> for Error {
    fn from(rejection: seal::Rejection) -> Self {
        Self::Seal(rejection)
    }
}

impl From<seal::SignError> for Error {
    fn from(error: seal::SignError) -> Self {
        Self::SignSeal(error)
    }
}

impl From<ArrowError> for Error {
    fn from(error: ArrowError) -> Self {
        Self::store(error)
    }
}

fn list(names: &[String]) -> String {
    const SHOWN: usize = 30;
    let shown = names.iter().take(SHOWN).map(|name| Printable::quoted(name).to_string());
    let rest = (names.len() > SHOWN).then(|| format!("and {} more", names.len() - SHOWN));
    let text = shown.chain(rest).collect::<Vec<_>>().join(", ");
    if text.is_empty() { "none".into() } else { text }
}
