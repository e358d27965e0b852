use std::ops::Range;

use arrow_array::cast::AsArray;
use arrow_array::types::{Float16Type, Float32Type, Float64Type};
use arrow_array::{Array, ArrayRef, OffsetSizeTrait};
use arrow_schema::DataType;
use pinproof_core::vector::Vector;

/// The type of the elements, if `data_type` is any kind of list.
pub(crate) fn element_type(data_type: &DataType) -> Option<&DataType> {
    use DataType::{FixedSizeList, LargeList, LargeListView, List, ListView};
    match data_type {
        FixedSizeList(item, _) | List(item) | LargeList(item) => Some(item.data_type()),
        ListView(item) | LargeListView(item) => Some(item.data_type()),
        _ => None,
    }
}

/// A column of any kind of list.
#[derive(Clone, Copy)]
pub(crate) struct Lists<'a>(pub &'a dyn Array);

impl<'a> Lists<'a> {
    /// The array that holds the elements of all rows, and the part of it that is `row`'s.
    /// `None` for a null list, and for a column that is no list.
    pub fn get(self, row: usize) -> Option<(&'a ArrayRef, Range<usize>)> {
        fn list<O: OffsetSizeTrait>(array: &dyn Array, row: usize) -> (&ArrayRef, Range<usize>) {
            let (lists, offsets) = (array.as_list::<O>(), array.as_list::<O>().offsets());
            (lists.values(), offsets[row].as_usize()..offsets[row + 1].as_usize())
        }
        fn view<O: OffsetSizeTrait>(array: &dyn Array, row: usize) -> (&ArrayRef, Range<usize>) {
            let lists = array.as_list_view::<O>();
            let start = lists.offsets()[row].as_usize();
            (lists.values(), start..start + lists.sizes()[row].as_usize())
        }
        if self.0.is_null(row) {
            return None;
        }
        match self.0.data_type() {
            DataType::FixedSizeList(..) => {
                let lists = self.0.as_fixed_size_list();
                let size = lists.value_length() as usize;
                Some((lists.values(), row * size..(row + 1) * size))
            }
            DataType::List(_) => Some(list::<i32>(self.0, row)),
            DataType::LargeList(_) => Some(list::<i64>(self.0, row)),
            DataType::ListView(_) => Some(view::<i32>(self.0, row)),
            DataType::LargeListView(_) => Some(view::<i64>(self.0, row)),
            _ => None,
        }
    }
}

/// A column of lists of floats. Nothing is copied.
pub(crate) struct Vectors(ArrayRef);

impl Vectors {
    pub fn read(column: &ArrayRef) -> Option<Self> {
        element_type(column.data_type())?.is_floating().then(|| Self(column.clone()))
    }

    /// `None` for a null vector. So too for one with a null element, since the bytes under a null
    /// can be the signed ones while readers see no value.
    pub fn get(&self, row: usize) -> Option<Vector<'_>> {
        let (values, range) = Lists(&self.0).get(row)?;
        if values.null_count() > 0 && range.clone().any(|index| values.is_null(index)) {
            return None;
        }
        Some(match values.data_type() {
            DataType::Float16 => Vector::F16(&values.as_primitive::<Float16Type>().values()[range]),
            DataType::Float32 => Vector::F32(&values.as_primitive::<Float32Type>().values()[range]),
            _ => Vector::F64(&values.as_primitive::<Float64Type>().values()[range]),
        })
    }
}
