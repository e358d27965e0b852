//! JSON Lines: one object a line, whose members are the columns.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow_array::{
    ArrayRef, BooleanArray, Float64Array, Int64Array, NullArray, RecordBatch, StringArray,
};
use arrow_schema::{DataType, Field, Schema, SchemaRef};
use pinproof_store::adapter::json::Members;
use pinproof_store::adapter::marks;
use pinproof_store::{BoxError, Columns, Rows};

use super::{
    BATCH_BYTES, BATCH_ROWS, Format, MAX_COLUMNS, MAX_RECORD_BYTES, is_same_name, open_text,
};
use crate::{FileError, Problem};

/// The narrowest type that holds every value of a column so far.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Null,
    Bool,
    /// An integer that a float holds exactly.
    SmallInteger,
    Integer,
    Float,
    Text,
    /// A list or an object, as it is written.
    Nested,
    /// Anything else, as text: a huge number, or a mixture.
    Json,
}

impl Kind {
    fn of(json: &str) -> Self {
        match json.as_bytes() {
            [b'n', ..] => Self::Null,
            [b't' | b'f', ..] => Self::Bool,
            [b'"', ..] => Self::Text,
            [b'[' | b'{', ..] => Self::Nested,
            _ => match json.parse::<i64>() {
                Ok(integer) if integer.unsigned_abs() <= 1 << f64::MANTISSA_DIGITS => {
                    Self::SmallInteger
                }
                Ok(_) => Self::Integer,
                Err(_)
                    if json.contains(['.', 'e', 'E']) && json.parse().is_ok_and(f64::is_finite) =>
                {
                    Self::Float
                }
                Err(_) => Self::Json,
            },
        }
    }

    fn or(self, other: Self) -> Self {
        match (self, other) {
            (Self::Null, kind) | (kind, Self::Null) => kind,
            (Self::SmallInteger, kind @ (Self::Integer | Self::Float))
            | (kind @ (Self::Integer | Self::Float), Self::SmallInteger) => kind,
            _ if self == other => self,
            _ => Self::Json,
        }
    }

    fn field(self, name: &str) -> Field {
        let data_type = match self {
            Self::Nested => return marks::json(name),
            Self::Null => DataType::Null,
            Self::Bool => DataType::Boolean,
            Self::SmallInteger | Self::Integer => DataType::Int64,
            Self::Float => DataType::Float64,
            Self::Text | Self::Json => DataType::Utf8,
        };
        Field::new(name, data_type, true)
    }
}

#[derive(Clone)]
pub(super) struct JsonLines {
    positions: HashMap<String, usize>,
    schema: SchemaRef,
    rows: u64,
}

impl JsonLines {
    pub fn infer(path: &Path, wanted: &Columns) -> Result<Self, FileError> {
        let (mut positions, mut rows) = (HashMap::new(), 0);
        // The name and kind of each column, and the last row that had it.
        let mut columns: Vec<(String, Kind, u64)> = Vec::new();
        let mut note = |Members(members): Members<'_>| {
            rows += 1;
            for (name, json) in members {
                let position = *positions.entry(name.clone()).or_insert(columns.len());
                if position == MAX_COLUMNS {
                    return Err(Problem::TooManyColumns);
                }
                if position == columns.len() {
                    columns.push((name.clone(), Kind::Null, 0));
                }
                let (_, kind, last_row) = &mut columns[position];
                if *last_row == rows {
                    return Err(Problem::RepeatedName(name));
                }
                check_role(&name, json.get(), wanted)?;
                (*kind, *last_row) = (kind.or(Kind::of(json.get())), rows);
            }
            Ok(())
        };
        let mut lines = Lines::open(path)?;
        while lines.next(&mut note)?.is_some() {}
        let fields = columns.into_iter().map(|(name, kind, _)| kind.field(&name));
        Ok(Self { positions, schema: Arc::new(Schema::new(fields.collect::<Vec<_>>())), rows })
    }

    fn next_batch(&self, lines: &mut Lines) -> Result<Option<RecordBatch>, BoxError> {
        let mut columns = vec![Vec::new(); self.positions.len()];
        let (mut rows, mut bytes) = (0, 0);
        while rows < BATCH_ROWS && bytes < BATCH_BYTES {
            let mut add = |Members(members): Members<'_>| {
                rows += 1;
                columns.iter_mut().for_each(|column| column.push(None));
                for (name, json) in members {
                    let position = *self.positions.get(&name).ok_or(Problem::Changed)?;
                    columns[position][rows - 1] = cell_text(json.get())?;
                }
                Ok(())
            };
            match lines.next(&mut add)? {
                Some(length) => bytes += length,
                None if rows == 0 => return Ok(None),
                None => break,
            }
        }
        let typed = columns.into_iter().zip(self.schema.fields()).map(|(values, field)| {
            to_array(values, field.data_type()).ok_or_else(|| Problem::Changed.in_file(&lines.path))
        });
        Ok(Some(RecordBatch::try_new(self.schema.clone(), typed.collect::<Result<_, _>>()?)?))
    }
}

impl Format for JsonLines {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn rows(&self) -> u64 {
        self.rows
    }

    fn read(&self, path: &Path) -> Result<Rows, FileError> {
        let (format, mut lines) = (self.clone(), Lines::open(path)?);
        Ok(Box::new(std::iter::from_fn(move || format.next_batch(&mut lines).transpose())))
    }
}

/// Other columns may keep any value as JSON, but that must not pass for an id or a text.
fn check_role(name: &str, json: &str, wanted: &Columns) -> Result<(), Problem> {
    if json.starts_with(['"', 'n']) {
        Ok(())
    } else if is_same_name(name, &wanted.text) {
        Err(Problem::WrongType(name.into(), "a string"))
    } else if is_same_name(name, &wanted.id)
        && !json.bytes().all(|byte| byte == b'-' || byte.is_ascii_digit())
    {
        Err(Problem::WrongType(name.into(), "a string or an integer"))
    } else {
        Ok(())
    }
}

/// The text of a string, and any other value as it is written.
fn cell_text(json: &str) -> Result<Option<String>, Problem> {
    match json.as_bytes() {
        [b'"' | b'n', ..] => serde_json::from_str(json).map_err(malformed),
        _ => Ok(Some(json.into())),
    }
}

fn to_array(values: Vec<Option<String>>, data_type: &DataType) -> Option<ArrayRef> {
    fn parsed<T: std::str::FromStr>(values: &[Option<String>]) -> Option<Vec<Option<T>>> {
        values.iter().map(|value| value.as_deref().map(str::parse).transpose().ok()).collect()
    }
    Some(match data_type {
        DataType::Null => Arc::new(NullArray::new(values.len())),
        DataType::Boolean => Arc::new(BooleanArray::from(parsed::<bool>(&values)?)),
        DataType::Int64 => Arc::new(Int64Array::from(parsed::<i64>(&values)?)),
        DataType::Float64 => Arc::new(Float64Array::from(parsed::<f64>(&values)?)),
        _ => Arc::new(StringArray::from(values)),
    })
}

fn malformed(error: serde_json::Error) -> Problem {
    // The parser sees one line at a time, so its own line number is always 1.
    Problem::Json(
        error.to_string().replace(" at line 1 column ", " at column ").chars().take(200).collect(),
    )
}

pub(crate) struct Lines {
    input: BufReader<Box<dyn Read + Send>>,
    path: PathBuf,
    number: u64,
}

impl Lines {
    pub fn open(path: &Path) -> Result<Self, FileError> {
        let input = BufReader::new(open_text(path).map_err(|problem| problem.in_file(path))?);
        Ok(Self { input, path: path.into(), number: 0 })
    }

    /// Hands on the objects of the next line, and returns its length.
    pub fn next(
        &mut self,
        each: &mut dyn FnMut(Members<'_>) -> Result<(), Problem>,
    ) -> Result<Option<usize>, FileError> {
        self.number += 1;
        let mut line = Vec::new();
        let mut read = || {
            self.input.by_ref().take(MAX_RECORD_BYTES as u64 + 1).read_until(b'\n', &mut line)?;
            if line.len() > MAX_RECORD_BYTES {
                return Err(Problem::TooLong);
            }
            // Files joined end to end can have a byte order mark on any line.
            let text = str::from_utf8(&line)
                .map_err(|_| Problem::Encoding)?
                .trim_start_matches('\u{feff}');
            let mut objects = serde_json::Deserializer::from_str(text.trim_end()).into_iter();
            objects.try_for_each(|object| each(object.map_err(malformed)?))
        };
        read().map_err(|problem| problem.at_line(&self.path, self.number))?;
        Ok(Some(line.len()).filter(|&length| length > 0))
    }
}
