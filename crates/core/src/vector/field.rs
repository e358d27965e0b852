use std::borrow::Cow;
use std::collections::BTreeMap;

use sha2::{Digest as _, Sha256};

use crate::encoding::Digest;

/// Values by name.
pub type Members<'a> = BTreeMap<Cow<'a, str>, Field<'a>>;

/// The value of a field, apart from how a store happens to spell it.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Field<'a> {
    /// No value.
    Null,
    /// True or false.
    Bool(bool),
    /// An integer of any width.
    Integer(i128),
    /// A number in its shortest exact digits. See [`Field::decimal`].
    Decimal(String),
    /// A float of any width, widened exactly.
    Float(f64),
    /// Text, byte for byte: it is not normalised.
    Text(Cow<'a, str>),
    /// Raw bytes.
    Bytes(&'a [u8]),
    /// A date or a moment, in nanoseconds since 1970-01-01T00:00:00Z.
    Time(i128),
    /// Nanoseconds since midnight.
    TimeOfDay(i128),
    /// Nanoseconds.
    Duration(i128),
    /// Months, days and nanoseconds.
    Interval(i32, i32, i64),
    /// Values in order.
    List(Vec<Field<'a>>),
    /// Values by name. A null member is the same as none.
    Object(Members<'a>),
    /// The JSON object from which LlamaIndex serves a row. Its null members count.
    Node(Members<'a>),
    /// What has no hash, such as JSON that is nested too deeply.
    Unreadable,
}

impl Field<'_> {
    /// The number that `digits` spell, as `-12.50` does. `None` for any other text.
    pub fn decimal(digits: &str) -> Option<Self> {
        let unsigned = digits.strip_prefix('-');
        let magnitude = unsigned.unwrap_or(digits);
        let (whole, fraction) = magnitude.split_once('.').unwrap_or((magnitude, ""));
        if whole.is_empty() || !whole.bytes().chain(fraction.bytes()).all(|b| b.is_ascii_digit()) {
            return None;
        }
        let whole = Some(whole.trim_start_matches('0')).filter(|rest| !rest.is_empty());
        let (sign, whole) = (unsigned.map_or("", |_| "-"), whole.unwrap_or("0"));
        let shortest = match fraction.trim_end_matches('0') {
            "" => format!("{sign}{whole}"),
            fraction => format!("{sign}{whole}.{fraction}"),
        };
        Some(shortest.parse().map_or(Self::Decimal(shortest), Self::Integer))
    }

    /// Whether there is no value.
    pub fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    /// The hash that a pin holds of a field that it [covers by name](super::Extra::covered). `None` for a
    /// type that has none.
    pub fn digest(&self) -> Option<Digest> {
        let tagged = |tag: &[u8; 1]| Sha256::new_with_prefix(tag);
        let add = |hash: Sha256, value: &Field| Some(hash.chain_update(value.digest()?.0));
        let hash = match self {
            Self::Null => tagged(b"n"),
            Self::Bool(value) => tagged(b"b").chain_update([u8::from(*value)]),
            Self::Integer(value) => tagged(b"i").chain_update(value.to_string()),
            Self::Float(value) => tagged(b"f").chain_update(value.to_le_bytes()),
            Self::Text(value) => tagged(b"s").chain_update(value.as_bytes()),
            Self::Bytes(value) => tagged(b"x").chain_update(value),
            Self::Time(value) => tagged(b"t").chain_update(value.to_string()),
            Self::List(items) => items.iter().try_fold(tagged(b"l"), add)?,
            Self::Object(members) => (members.iter())
                .filter(|(_, value)| !value.is_null())
                .try_fold(tagged(b"o"), |hash, (name, value)| {
                    add(add(hash, &Field::Text(name.clone()))?, value)
                })?,
            _ => return None,
        };
        Some(Digest(hash.finalize().into()))
    }
}
