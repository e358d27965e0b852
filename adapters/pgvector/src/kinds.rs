//! PostgreSQL's types as Arrow's, and back.

use std::sync::Arc;

use arrow_array::builder::{ListBuilder, PrimitiveBuilder};
use arrow_array::types::{Float16Type, Float32Type};
use arrow_array::{
    ArrayRef, ArrowPrimitiveType, BinaryArray, BooleanArray, Float32Array, Float64Array,
    Int16Array, Int32Array, Int64Array, StringArray,
};
use arrow_cast::cast;
use arrow_schema::{DataType, Field, TimeUnit};
use pgvector::{HalfVector, Vector};
use pinproof_store::adapter::marks;
use pinproof_store::{Error, Precision};
use tokio_postgres::Row;
use tokio_postgres::types::{FromSql, Type};

use crate::connection::store_error;

/// How a column is read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Bool,
    Int16,
    Int32,
    Int64,
    Float32,
    Float64,
    Bytes,
    Date,
    Timestamp,
    Uuid,
    Decimal,
    /// `json`, `jsonb` and arrays.
    Json,
    Vector,
    HalfVector,
    /// Text, and any other type as the server spells it.
    Text,
}

impl Kind {
    pub fn of(type_name: &str, is_array: bool) -> Self {
        match type_name {
            _ if is_array => Self::Json,
            "bool" => Self::Bool,
            "int2" => Self::Int16,
            "int4" => Self::Int32,
            "int8" => Self::Int64,
            "float4" => Self::Float32,
            "float8" => Self::Float64,
            "bytea" => Self::Bytes,
            "date" => Self::Date,
            "timestamp" | "timestamptz" => Self::Timestamp,
            "uuid" => Self::Uuid,
            "numeric" => Self::Decimal,
            "json" | "jsonb" => Self::Json,
            "vector" => Self::Vector,
            "halfvec" => Self::HalfVector,
            _ => Self::Text,
        }
    }

    pub fn field(self, name: &str, length: Option<usize>) -> Field {
        let data_type = match self {
            Self::Json => return marks::json(name),
            Self::Decimal => return marks::decimal(name),
            Self::Vector => return marks::vectors(name, Precision::F32, length),
            Self::HalfVector => {
                let vectors = marks::vectors(name, Precision::F16, length);
                return marks::rewriting(vectors, "rounding to float16");
            }
            Self::Bool => DataType::Boolean,
            Self::Int16 => DataType::Int16,
            Self::Int32 => DataType::Int32,
            Self::Int64 => DataType::Int64,
            Self::Float32 => DataType::Float32,
            Self::Float64 => DataType::Float64,
            Self::Bytes => DataType::Binary,
            Self::Date => DataType::Date32,
            Self::Timestamp => DataType::Timestamp(TimeUnit::Microsecond, Some("+00:00".into())),
            Self::Uuid | Self::Text => DataType::Utf8,
        };
        Field::new(name, data_type, true)
    }

    /// The SQL that selects the quoted `column` in the form that [`Self::read`] takes.
    pub fn select(self, column: &str, type_name: &str) -> String {
        // Infinite dates and times have no number, so they map to the minimum and maximum.
        let as_integer = |number: String, sql: &str, min: i64, max: i64| {
            format!(
                "CASE WHEN pg_catalog.isfinite({column}) THEN ({number})::{sql} \
                 WHEN {column} > 'epoch' THEN '{max}' WHEN {column} < 'epoch' THEN '{min}' END"
            )
        };
        match self {
            Self::Json if type_name.starts_with('_') => {
                format!("pg_catalog.to_jsonb({column})::text")
            }
            Self::Json | Self::Uuid | Self::Decimal | Self::Text => format!("{column}::text"),
            Self::Date => as_integer(
                format!("{column} - date 'epoch'"),
                "int4",
                i32::MIN.into(),
                i32::MAX.into(),
            ),
            Self::Timestamp => as_integer(
                format!("extract(epoch FROM {column}) * 1000000"),
                "int8",
                i64::MIN,
                i64::MAX,
            ),
            // Their binary form as `bytea`, a type that the driver knows. A row of one value has 12 bytes before it.
            Self::Vector | Self::HalfVector => {
                format!("nullif(pg_catalog.substr(pg_catalog.record_send(ROW({column})), 13), '')")
            }
            _ => column.into(),
        }
    }

    /// Column `index` of `rows`, as the type of `field`.
    pub fn read(self, rows: &[Row], index: usize, field: &Field) -> Result<ArrayRef, Error> {
        fn all<'a, T: FromSql<'a>, A: FromIterator<Option<T>>>(
            rows: &'a [Row],
            index: usize,
        ) -> Result<Arc<A>, Error> {
            rows.iter()
                .map(|row| row.try_get(index).map_err(store_error))
                .collect::<Result<_, _>>()
                .map(Arc::new)
        }
        let array: ArrayRef = match self {
            Self::Bool => all::<bool, BooleanArray>(rows, index)?,
            Self::Int16 => all::<i16, Int16Array>(rows, index)?,
            Self::Int32 | Self::Date => all::<i32, Int32Array>(rows, index)?,
            Self::Int64 | Self::Timestamp => all::<i64, Int64Array>(rows, index)?,
            Self::Float32 => all::<f32, Float32Array>(rows, index)?,
            Self::Float64 => all::<f64, Float64Array>(rows, index)?,
            Self::Bytes => all::<&[u8], BinaryArray>(rows, index)?,
            Self::Json | Self::Uuid | Self::Decimal | Self::Text => {
                all::<&str, StringArray>(rows, index)?
            }
            Self::Vector => lists::<_, Float32Type>(rows, index, Vector::as_slice)?,
            Self::HalfVector => lists::<_, Float16Type>(rows, index, HalfVector::as_slice)?,
        };
        Ok(cast(&array, field.data_type())?)
    }
}

fn lists<V: for<'a> FromSql<'a>, T: ArrowPrimitiveType>(
    rows: &[Row],
    index: usize,
    elements: fn(&V) -> &[T::Native],
) -> Result<ArrayRef, Error> {
    let mut lists = ListBuilder::new(PrimitiveBuilder::<T>::new());
    for row in rows {
        let vector =
            Option::<V>::from_sql_nullable(&Type::BYTEA, row.try_get(index).map_err(store_error)?);
        let vector = vector
            .map_err(|error| Error::store(format!("PostgreSQL sent a bad vector: {error}")))?;
        lists.values().append_slice(vector.as_ref().map(elements).unwrap_or_default());
        lists.append(vector.is_some());
    }
    Ok(Arc::new(lists.finish()))
}

/// The type of a new column for `field`. `vectors` is the schema that pgvector is installed in.
pub(crate) fn sql_type(field: &Field, vectors: &str) -> String {
    use DataType::*;
    match field.data_type() {
        FixedSizeList(item, size) if *item.data_type() == Float16 => {
            format!("{vectors}.halfvec({size})")
        }
        FixedSizeList(item, size) if *item.data_type() == Float32 => {
            format!("{vectors}.vector({size})")
        }
        _ if marks::is_arrow_json(field) => "jsonb".into(),
        _ if marks::is_decimal(field) => "numeric".into(),
        Boolean => "boolean".into(),
        UInt64 => "numeric".into(),
        integer if integer.is_integer() => "bigint".into(),
        float if float.is_floating() => "double precision".into(),
        decimal if decimal.is_decimal() => "numeric".into(),
        FixedSizeBinary(16) => "uuid".into(),
        bytes if bytes.is_binary() => "bytea".into(),
        Date32 | Date64 => "date".into(),
        Timestamp(..) => "timestamptz".into(),
        nested if nested.is_nested() => "jsonb".into(),
        _ => "text".into(),
    }
}
