//! The bytes that are hashed for a value.

use compact_str::ToCompactString;

use crate::vector::{Field, Members};

const NAN_BITS: u64 = 0x7ff8 << 48;

/// `None` if the value is unreadable.
pub(super) fn write_value(out: &mut Vec<u8>, value: &Field<'_>) -> Option<()> {
    write(out, value, false)
}

pub(super) fn write_string(out: &mut Vec<u8>, letter: u8, string: impl AsRef<str>) {
    out.push(letter);
    write_bytes(out, string.as_ref().as_bytes());
}

fn write_bytes(out: &mut Vec<u8>, bytes: &[u8]) {
    out.extend((bytes.len() as u64).to_be_bytes());
    out.extend_from_slice(bytes);
}

fn write(out: &mut Vec<u8>, value: &Field<'_>, is_in_node: bool) -> Option<()> {
    match value {
        Field::Null => out.push(b'n'),
        Field::Bool(value) => out.extend([b'b', u8::from(*value)]),
        Field::Integer(number) => write_string(out, b'd', number.to_compact_string()),
        Field::Decimal(digits) => write_string(out, b'd', digits),
        // Adding zero turns -0 into 0.
        Field::Float(number) if number.fract() == 0.0 => {
            write_string(out, b'd', format!("{:.0}", number + 0.0));
        }
        Field::Float(number) => {
            out.push(b'f');
            out.extend(if number.is_nan() { NAN_BITS } else { number.to_bits() }.to_be_bytes());
        }
        Field::Text(text) => write_string(out, b's', text),
        Field::Bytes(bytes) => {
            out.push(b'x');
            write_bytes(out, bytes);
        }
        Field::Time(nanoseconds) => write_string(out, b't', nanoseconds.to_compact_string()),
        Field::TimeOfDay(nanoseconds) => write_string(out, b'c', nanoseconds.to_compact_string()),
        Field::Duration(nanoseconds) => write_string(out, b'u', nanoseconds.to_compact_string()),
        Field::Interval(months, days, nanoseconds) => {
            write_string(out, b'v', months.to_compact_string());
            write_bytes(out, days.to_compact_string().as_bytes());
            write_bytes(out, nanoseconds.to_compact_string().as_bytes());
        }
        Field::List(items) => {
            out.push(b'l');
            items.iter().try_for_each(|item| write(out, item, is_in_node))?;
            out.push(b'e');
        }
        Field::Object(members) => write_members(out, b'o', members, is_in_node)?,
        Field::Node(members) => write_members(out, b'j', members, true)?,
        Field::Unreadable => return None,
    }
    Some(())
}

fn write_members(out: &mut Vec<u8>, letter: u8, all: &Members, is_in_node: bool) -> Option<()> {
    out.push(letter);
    for (name, value) in all.iter().filter(|(_, value)| is_in_node || !value.is_null()) {
        write_string(out, b'k', name);
        write(out, value, is_in_node)?;
    }
    out.push(b'e');
    Some(())
}
