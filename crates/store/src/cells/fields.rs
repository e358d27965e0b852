//! The values of covered columns, independent of their Arrow type.

use std::slice;

use arrow_array::cast::AsArray;
use arrow_array::types::{
    ArrowPrimitiveType, Date32Type, Date64Type, Float16Type, Float32Type, Float64Type, Int8Type,
    Int16Type, Int32Type, Int64Type, TimestampMicrosecondType, TimestampMillisecondType,
    TimestampNanosecondType, TimestampSecondType, UInt8Type, UInt16Type, UInt32Type, UInt64Type,
};
use arrow_array::{Array, downcast_dictionary_array};
use arrow_schema::{DataType, TimeUnit};
use pinproof_core::vector::Field;

use super::{Lists, is_id};

const MICROSECOND: i128 = 1_000;
const MILLISECOND: i128 = 1_000 * MICROSECOND;
const SECOND: i128 = 1_000 * MILLISECOND;
const DAY: i128 = 86_400 * SECOND;

pub(crate) fn is_coverable(data_type: &DataType) -> bool {
    match data_type {
        DataType::Boolean | DataType::Date32 | DataType::Date64 | DataType::Timestamp(..) => true,
        DataType::Dictionary(_, values) => is_coverable(values),
        DataType::Union(..) | DataType::RunEndEncoded(..) => false,
        nested if nested.is_nested() => {
            children(nested).all(|child| is_coverable(child.data_type()))
        }
        other => other.is_floating() || is_id(other),
    }
}

/// The members of a struct, or the items of a list or a map.
pub(crate) fn children(data_type: &DataType) -> impl Iterator<Item = &arrow_schema::Field> {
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

/// `None` for a type that cannot be covered.
pub(crate) fn read(array: &dyn Array, row: usize) -> Option<Field<'_>> {
    if array.is_null(row) {
        return Some(Field::Null);
    }
    let time = |count: i64, unit: i128| Field::Time(i128::from(count) * unit);
    Some(match array.data_type() {
        DataType::Null => Field::Null,
        DataType::Boolean => Field::Bool(array.as_boolean().value(row)),
        DataType::Int8 => Field::Integer(value::<Int8Type>(array, row).into()),
        DataType::Int16 => Field::Integer(value::<Int16Type>(array, row).into()),
        DataType::Int32 => Field::Integer(value::<Int32Type>(array, row).into()),
        DataType::Int64 => Field::Integer(value::<Int64Type>(array, row).into()),
        DataType::UInt8 => Field::Integer(value::<UInt8Type>(array, row).into()),
        DataType::UInt16 => Field::Integer(value::<UInt16Type>(array, row).into()),
        DataType::UInt32 => Field::Integer(value::<UInt32Type>(array, row).into()),
        DataType::UInt64 => Field::Integer(value::<UInt64Type>(array, row).into()),
        DataType::Float16 => Field::Float(value::<Float16Type>(array, row).into()),
        DataType::Float32 => Field::Float(value::<Float32Type>(array, row).into()),
        DataType::Float64 => Field::Float(value::<Float64Type>(array, row)),
        DataType::Utf8 => Field::Text(array.as_string::<i32>().value(row)),
        DataType::LargeUtf8 => Field::Text(array.as_string::<i64>().value(row)),
        DataType::Utf8View => Field::Text(array.as_string_view().value(row)),
        DataType::Binary => Field::Bytes(array.as_binary::<i32>().value(row)),
        DataType::LargeBinary => Field::Bytes(array.as_binary::<i64>().value(row)),
        DataType::BinaryView => Field::Bytes(array.as_binary_view().value(row)),
        DataType::FixedSizeBinary(_) => Field::Bytes(array.as_fixed_size_binary().value(row)),
        DataType::Date32 => time(value::<Date32Type>(array, row).into(), DAY),
        DataType::Date64 => time(value::<Date64Type>(array, row), MILLISECOND),
        DataType::Timestamp(unit, _) => match unit {
            TimeUnit::Second => time(value::<TimestampSecondType>(array, row), SECOND),
            TimeUnit::Millisecond => {
                time(value::<TimestampMillisecondType>(array, row), MILLISECOND)
            }
            TimeUnit::Microsecond => {
                time(value::<TimestampMicrosecondType>(array, row), MICROSECOND)
            }
            TimeUnit::Nanosecond => time(value::<TimestampNanosecondType>(array, row), 1),
        },
        DataType::Dictionary(..) => downcast_dictionary_array!(
            array => read(array.values(), array.key(row)?)?,
            _ => return None,
        ),
        DataType::Struct(members) => {
            let columns = members.iter().zip(array.as_struct().columns());
            let members =
                columns.map(|(name, column)| Some((name.name().as_str(), read(column, row)?)));
            Field::Object(members.collect::<Option<_>>()?)
        }
        DataType::Map(..) => {
            let map = array.as_map();
            let pair = |index| {
                Some(Field::List(vec![read(map.keys(), index)?, read(map.values(), index)?]))
            };
            let entries = map.offsets()[row] as usize..map.offsets()[row + 1] as usize;
            Field::List(entries.map(pair).collect::<Option<_>>()?)
        }
        _ => {
            let (items, range) = Lists(array).get(row)?;
            Field::List(range.map(|index| read(items, index)).collect::<Option<_>>()?)
        }
    })
}

fn value<T: ArrowPrimitiveType>(array: &dyn Array, row: usize) -> T::Native {
    array.as_primitive::<T>().value(row)
}
