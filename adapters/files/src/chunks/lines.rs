//! JSON objects as rows, whose members are the columns.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use arrow_array::{
    ArrayRef, BinaryArray, BooleanArray, Float64Array, Int64Array, NullArray, RecordBatch,
    StringArray,
};
use arrow_schema::{DataType, Field, Schema, SchemaRef};
use pinproof_store::adapter::json::Members;
use pinproof_store::adapter::marks;
use pinproof_store::{BoxError, Columns, Rows};

use super::objects::{Objects, malformed};
use super::shards::Shard;
use super::{BATCH_BYTES, BATCH_ROWS, Format, MAX_COLUMNS, is_same_name};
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
    /// Anything else, as it is written: a huge number, or a mixture.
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

    fn field(self, name: &str, wanted: &Columns) -> Field {
        let is_text = is_same_name(name, &wanted.id) || is_same_name(name, &wanted.vector);
        let data_type = match self {
            Self::Nested | Self::Json if !is_text => return marks::json(name),
            Self::Null => DataType::Null,
            Self::Bool => DataType::Boolean,
            Self::SmallInteger | Self::Integer => DataType::Int64,
            Self::Float => DataType::Float64,
            Self::Text | Self::Nested | Self::Json => DataType::Utf8,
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
    /// The columns and the rows of all `shards` together.
    pub fn infer(shards: &[Shard], wanted: &Columns) -> Result<Self, FileError> {
        let (mut positions, mut rows, mut values) = (HashMap::new(), 0, 0);
        // The name and kind of each column, and the last row that had it.
        let mut columns: Vec<(String, Kind, u64)> = Vec::new();
        let mut note = |Members(members): Members<'_>| {
            (rows, values) = (rows + 1, values + members.len() as u64);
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
        for shard in shards {
            let mut objects = Objects::open(shard.path()).map_err(|error| shard.named(error))?;
            while objects.next(&mut note).map_err(|error| shard.named(error))?.is_some() {}
        }
        let absent = (values < rows * columns.len() as u64).then(marks::absent);
        let fields = columns.into_iter().map(|(name, kind, _)| kind.field(&name, wanted));
        Ok(Self {
            positions,
            schema: Arc::new(Schema::new(Vec::from_iter(fields.chain(absent)))),
            rows,
        })
    }

    fn next_batch(&self, objects: &mut Objects) -> Result<Option<RecordBatch>, BoxError> {
        let mut columns = vec![Vec::new(); self.positions.len()];
        let (mut rows, mut bytes, mut absent) = (0, 0, Vec::new());
        while rows < BATCH_ROWS && bytes < BATCH_BYTES {
            let mut add = |Members(members): Members<'_>| {
                rows += 1;
                columns.iter_mut().for_each(|column| column.push(None));
                let bits = absent.push_mut(vec![0; columns.len().div_ceil(8)]);
                (0..columns.len()).for_each(|position| bits[position / 8] |= 1 << (position % 8));
                for (name, json) in members {
                    let position = *self.positions.get(&name).ok_or(Problem::Changed)?;
                    columns[position][rows - 1] =
                        cell_text(json.get(), self.schema.field(position))?;
                    bits[position / 8] &= !(1 << (position % 8));
                }
                Ok(())
            };
            match objects.next(&mut add)? {
                Some(length) => bytes += length,
                None if rows == 0 => return Ok(None),
                None => break,
            }
        }
        let typed = columns.into_iter().zip(self.schema.fields()).map(|(values, field)| {
            to_array(values, field.data_type())
                .ok_or_else(|| Problem::Changed.in_file(&objects.path))
        });
        let mut typed = typed.collect::<Result<Vec<_>, _>>()?;
        if typed.len() < self.schema.fields().len() {
            typed.push(Arc::new(BinaryArray::from_iter_values(absent)));
        }
        Ok(Some(RecordBatch::try_new(self.schema.clone(), typed)?))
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
        let (format, mut objects) = (self.clone(), Objects::open(path)?);
        Ok(Box::new(std::iter::from_fn(move || format.next_batch(&mut objects).transpose())))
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
        Err(match json.parse::<f64>() {
            Ok(_) => Problem::FloatId(json.into()),
            Err(_) => Problem::WrongType(name.into(), "a string or an integer"),
        })
    } else {
        Ok(())
    }
}

/// The text of a string, and any other value as it is written. In a column of JSON, a string keeps its quotes.
fn cell_text(json: &str, column: &Field) -> Result<Option<String>, Problem> {
    match json.as_bytes() {
        [b'n', ..] => Ok(None),
        [b'"', ..] if !marks::is_json(column) => {
            serde_json::from_str(json).map_err(|error| malformed(&error, json))
        }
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
