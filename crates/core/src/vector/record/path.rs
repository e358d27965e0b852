use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'_').remove(b'-');
const EVERY_FIELD: &str = "*";

/// Where a row keeps a field. An application reads the two differently, so a value may not move between them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Side {
    /// Among the columns, in the payload, or in a framework's metadata.
    Inside,
    /// Beside that payload or metadata, as a second vector is.
    Outside,
}

/// A field of a [`Record`](super::Record), or a value within one.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct FieldPath {
    /// The field's side.
    pub side: Side,
    /// The field's name, and then those of the members to follow. With none, it is every field inside.
    pub names: Vec<String>,
}

impl FieldPath {
    /// The whole of the field `name`.
    pub fn top(side: Side, name: &str) -> Self {
        Self { side, names: vec![name.into()] }
    }

    /// Whether `other` is this or within it.
    pub fn contains(&self, other: &Self) -> bool {
        self.side == other.side && other.names.starts_with(&self.names)
    }

    /// Whether either is within the other.
    pub fn overlaps(&self, other: &Self) -> bool {
        self.contains(other) || other.contains(self)
    }

    /// The path as a pin holds it.
    pub(super) fn encode(&self) -> String {
        if self.names.is_empty() {
            return EVERY_FIELD.into();
        }
        let names = Vec::from_iter(self.names.iter().map(|name| escape(name))).join(".");
        if self.side == Side::Outside { format!("/{names}") } else { names }
    }

    pub(super) fn decode(text: &str) -> Option<Self> {
        if text == EVERY_FIELD {
            return Some(Self { side: Side::Inside, names: Vec::new() });
        }
        let (side, names) =
            text.strip_prefix('/').map_or((Side::Inside, text), |names| (Side::Outside, names));
        Some(Self { side, names: names.split('.').map(unescape).collect::<Option<_>>()? })
    }
}

pub(super) fn escape(name: &str) -> String {
    utf8_percent_encode(name, ESCAPED).to_string()
}

pub(super) fn unescape(name: &str) -> Option<String> {
    Some(percent_decode_str(name).decode_utf8().ok()?.into())
}
