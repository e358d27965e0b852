use std::collections::BTreeMap;

use sha2::{Digest as _, Sha256};

use crate::encoding::Digest;

/// The value of a covered field, apart from how a store happens to spell it.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Field<'a> {
    /// No value.
    Null,
    /// True or false.
    Bool(bool),
    /// An integer of any width.
    Integer(i128),
    /// A float of any width, widened exactly.
    Float(f64),
    /// Text, byte for byte: it is not normalised.
    Text(&'a str),
    /// Raw bytes.
    Bytes(&'a [u8]),
    /// A date or a moment, in nanoseconds since 1970-01-01T00:00:00Z.
    Time(i128),
    /// Values in order.
    List(Vec<Field<'a>>),
    /// Values by name. A null member is the same as none.
    Object(BTreeMap<&'a str, Field<'a>>),
}

impl Field<'_> {
    /// SHA-256 of one letter for the type, then the value. Nested values go in as their digests.
    pub fn digest(&self) -> Digest {
        let tagged = |tag: &[u8; 1]| Sha256::new_with_prefix(tag);
        let hash = match self {
            Self::Null => tagged(b"n"),
            Self::Bool(value) => tagged(b"b").chain_update([u8::from(*value)]),
            Self::Integer(value) => tagged(b"i").chain_update(value.to_string()),
            Self::Float(value) => tagged(b"f").chain_update(value.to_le_bytes()),
            Self::Text(value) => tagged(b"s").chain_update(value),
            Self::Bytes(value) => tagged(b"x").chain_update(value),
            Self::Time(value) => tagged(b"t").chain_update(value.to_string()),
            Self::List(items) => {
                items.iter().fold(tagged(b"l"), |hash, item| hash.chain_update(item.digest().0))
            }
            Self::Object(members) => (members.iter())
                .filter(|(_, value)| !matches!(value, Self::Null))
                .flat_map(|(name, value)| [Field::Text(name).digest(), value.digest()])
                .fold(tagged(b"o"), |hash, digest| hash.chain_update(digest.0)),
        };
        Digest(hash.finalize().into())
    }
}
