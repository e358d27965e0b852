//! The values of fields, independent of their Arrow type.

use std::slice;

use arrow_array::cast::AsArray;
use arrow_array::types::*;
use arrow_array::{Array, downcast_dictionary_array, downcast_run_array};
use arrow_schema::{DataType, IntervalUnit, TimeUnit};
use pinproof_core::vector::Field;

use super::{Lists, json};
use crate::adapter::marks;

const MICROSECOND: i128 = 1_000;
const MILLISECOND: i128 = 1_000 * MICROSECOND;
const SECOND: i128 = 1_000 * MILLISECOND;
const DAY: i128 = 86_400 * SECOND;

/// The members of a struct, or the items of a list or a map.
fn children(data_type: &DataType) -> impl Iterator<Item = &arrow_schema::Field> {
    use DataType::{FixedSizeList, LargeList, LargeListView, List, ListView, Map, Struct};
    let fields = match data_type {
        Struct(members) => members,
        FixedSizeList(item, _) | List(item) | LargeList(item) | Map(item, _) => {
            slice::from_ref(item)
        }
        ListView(item) | LargeListView(item) => slice::from_ref(item),
        _ => &[][..],
    };
    fields.iter().map(AsRef::as_ref)
}

/// Whether `field` is, or has within it, a column of one of Arrow's JSON types.
pub(crate) fn holds_json(field: &arrow_schema::Field) -> bool {
    marks::is_arrow_json(field) || children(field.data_type()).any(holds_json)
}

/// The value that a record has for a cell of the column `field`.
pub(super) fn read_in_record<'a>(
    field: &arrow_schema::Field,
    array: &'a dyn Array,
    row: usize,
) -> Field<'a> {
    by_meaning(field, read(array, row))
}

fn by_meaning<'a>(field: &arrow_schema::Field, value: Field<'a>) -> Field<'a> {
    let mut children = children(field.data_type());
    match (value, field.data_type()) {
        (Field::Text(text), _) if field.metadata().is_empty() => Field::Text(text),
        (Field::Text(text), _) if marks::is_json(field) || marks::is_arrow_json(field) => {
            json::parse(&text)
        }
        (Field::Text(text), _) if marks::is_decimal(field) => {
            Field::decimal(&text).unwrap_or(Field::Text(text))
        }
        (Field::List(items), _) => match children.next() {
            Some(item) => Field::List(items.into_iter().map(|one| by_meaning(item, one)).collect()),
            None => Field::List(items),
        },
        (Field::Object(mut members), DataType::Struct(_)) => {
            for child in children {
                if let Some(member) = members.get_mut(&**child.name()) {
                    *member = by_meaning(child, std::mem::replace(member, Field::Null));
                }
            }
            if members.values().all(Field::is_null) { Field::Null } else { Field::Object(members) }
        }
        (value, _) => value,
    }
}

pub(crate) fn read(array: &dyn Array, row: usize) -> Field<'_> {
    use TimeUnit::{Microsecond, Millisecond, Nanosecond, Second};
    if array.is_null(row) {
        return Field::Null;
    }
    let time = |count: i128, unit: i128| Field::Time(count * unit);
    match array.data_type() {
        DataType::Null => Field::Null,
        DataType::Boolean => Field::Bool(array.as_boolean().value(row)),
        DataType::Int8 => Field::Integer(integer::<Int8Type>(array, row)),
        DataType::Int16 => Field::Integer(integer::<Int16Type>(array, row)),
        DataType::Int32 => Field::Integer(integer::<Int32Type>(array, row)),
        DataType::Int64 => Field::Integer(integer::<Int64Type>(array, row)),
        DataType::UInt8 => Field::Integer(integer::<UInt8Type>(array, row)),
        DataType::UInt16 => Field::Integer(integer::<UInt16Type>(array, row)),
        DataType::UInt32 => Field::Integer(integer::<UInt32Type>(array, row)),
        DataType::UInt64 => Field::Integer(integer::<UInt64Type>(array, row)),
        DataType::Float16 => Field::Float(value::<Float16Type>(array, row).into()),
        DataType::Float32 => Field::Float(value::<Float32Type>(array, row).into()),
        DataType::Float64 => Field::Float(value::<Float64Type>(array, row)),
        DataType::Decimal32(_, scale) => decimal(value::<Decimal32Type>(array, row), *scale),
        DataType::Decimal64(_, scale) => decimal(value::<Decimal64Type>(array, row), *scale),
        DataType::Decimal128(_, scale) => decimal(value::<Decimal128Type>(array, row), *scale),
        DataType::Decimal256(_, scale) => decimal(value::<Decimal256Type>(array, row), *scale),
        DataType::Utf8 => Field::Text(array.as_string::<i32>().value(row).into()),
        DataType::LargeUtf8 => Field::Text(array.as_string::<i64>().value(row).into()),
        DataType::Utf8View => Field::Text(array.as_string_view().value(row).into()),
        DataType::Binary => Field::Bytes(array.as_binary::<i32>().value(row)),
        DataType::LargeBinary => Field::Bytes(array.as_binary::<i64>().value(row)),
        DataType::BinaryView => Field::Bytes(array.as_binary_view().value(row)),
        DataType::FixedSizeBinary(_) => Field::Bytes(array.as_fixed_size_binary().value(row)),
        DataType::Date32 => time(integer::<Date32Type>(array, row), DAY),
        DataType::Date64 => time(integer::<Date64Type>(array, row), MILLISECOND),
        DataType::Timestamp(unit, _) => Field::Time(match unit {
            Second => integer::<TimestampSecondType>(array, row) * SECOND,
            Millisecond => integer::<TimestampMillisecondType>(array, row) * MILLISECOND,
            Microsecond => integer::<TimestampMicrosecondType>(array, row) * MICROSECOND,
            Nanosecond => integer::<TimestampNanosecondType>(array, row),
        }),
        DataType::Time32(unit) | DataType::Time64(unit) => Field::TimeOfDay(match unit {
            Second => integer::<Time32SecondType>(array, row) * SECOND,
            Millisecond => integer::<Time32MillisecondType>(array, row) * MILLISECOND,
            Microsecond => integer::<Time64MicrosecondType>(array, row) * MICROSECOND,
            Nanosecond => integer::<Time64NanosecondType>(array, row),
        }),
        DataType::Duration(unit) => Field::Duration(match unit {
            Second => integer::<DurationSecondType>(array, row) * SECOND,
            Millisecond => integer::<DurationMillisecondType>(array, row) * MILLISECOND,
            Microsecond => integer::<DurationMicrosecondType>(array, row) * MICROSECOND,
            Nanosecond => integer::<DurationNanosecondType>(array, row),
        }),
        DataType::Interval(unit) => interval(array, row, *unit),
        _ => read_nested(array, row).unwrap_or(Field::Unreadable),
    }
}

fn read_nested(array: &dyn Array, row: usize) -> Option<Field<'_>> {
    Some(match array.data_type() {
        DataType::Dictionary(..) => downcast_dictionary_array!(
            array => read(array.values(), array.key(row)?),
            _ => return None,
        ),
        DataType::RunEndEncoded(..) => downcast_run_array!(
            array => read(array.values(), array.get_physical_index(row)),
            _ => return None,
        ),
        DataType::Union(..) => {
            let union = array.as_union();
            read(union.child(union.type_id(row)), union.value_offset(row))
        }
        DataType::Struct(members) => {
            let columns = members.iter().zip(array.as_struct().columns());
            let members = columns.map(|(name, column)| (name.name().into(), read(column, row)));
            Field::Object(members.collect())
        }
        DataType::Map(..) => {
            let map = array.as_map();
            let pair = |at| Field::List(vec![read(map.keys(), at), read(map.values(), at)]);
            let entries = map.offsets()[row] as usize..map.offsets()[row + 1] as usize;
            Field::List(entries.map(pair).collect())
        }
        _ => {
            let (items, range) = Lists(array).get(row)?;
            Field::List(range.map(|index| read(items, index)).collect())
        }
    })
}

fn value<T: ArrowPrimitiveType>(array: &dyn Array, row: usize) -> T::Native {
    array.as_primitive::<T>().value(row)
}

fn integer<T: ArrowPrimitiveType<Native: Into<i128>>>(array: &dyn Array, row: usize) -> i128 {
    value::<T>(array, row).into()
}

/// Arrow's own formatting cuts off the digits that are beyond a column's precision.
fn decimal(unscaled: impl ToString, scale: i8) -> Field<'static> {
    let (digits, places) = (unscaled.to_string(), usize::from(scale.unsigned_abs()));
    let (sign, digits) = digits.split_at(usize::from(digits.starts_with('-')));
    let zeros = "0".repeat(places);
    let mut spelled = [sign, "0", &zeros, digits, if scale < 0 { &zeros } else { "" }].concat();
    spelled.insert(spelled.len() - if scale < 0 { 0 } else { places }, '.');
    Field::decimal(&spelled).unwrap_or(Field::Unreadable)
}

fn interval(array: &dyn Array, row: usize, unit: IntervalUnit) -> Field<'static> {
    match unit {
        IntervalUnit::YearMonth => {
            Field::Interval(value::<IntervalYearMonthType>(array, row), 0, 0)
        }
        IntervalUnit::DayTime => {
            let span = value::<IntervalDayTimeType>(array, row);
            Field::Interval(0, span.days, i64::from(span.milliseconds) * MILLISECOND as i64)
        }
        IntervalUnit::MonthDayNano => {
            let span = value::<IntervalMonthDayNanoType>(array, row);
            Field::Interval(span.months, span.days, span.nanoseconds)
        }
    }
}
