//! The digest of all of a row's fields, as `spec/record.md` has it.

mod bytes;
mod coverage;
mod hints;
mod path;

use std::borrow::Cow;

pub use self::coverage::Coverage;
pub use self::hints::Difference;
pub use self::path::{FieldPath, Side};
use super::{Field, Members, Pin, source};
use crate::encoding::Digest;

const DOMAIN: &[u8] = b"pinproof-record-v1";

/// The fields of one row, other than its id, text, vector and pin.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Record<'a> {
    /// Sorted by side and name. None is null.
    fields: Vec<Entry<'a>>,
}

/// One field of a [`Record`].
pub type Entry<'a> = (Side, Cow<'a, str>, Field<'a>);

impl<'a> Record<'a> {
    /// The record of `fields`, in any order.
    pub fn new(mut fields: Vec<Entry<'a>>) -> Self {
        fields.retain(|(.., value)| !value.is_null());
        fields.sort_by(|a, b| (a.0, &a.1).cmp(&(b.0, &b.1)));
        Self { fields }
    }

    /// Leaves out the value at `path`. An object that is then empty goes too, since it may have been made
    /// only to hold that value.
    pub fn remove(&mut self, path: &FieldPath) {
        self.fields.retain_mut(|(side, name, value)| match path.names.split_first() {
            _ if *side != path.side => true,
            Some((first, _)) if first != name => true,
            Some((_, below)) => !take(value, below),
            None => false,
        });
    }

    /// Leaves out the last field that holds the text of `pin` and is not among its hints. It is for a
    /// verifier that does not know where the text is.
    pub fn remove_source(&mut self, pin: &Pin) {
        let is_source = |(side, name, value): &Entry| {
            matches!(value, Field::Text(text) if source::digest(text) == pin.source_hash)
                && !hints::lists(&pin.extra, &FieldPath::top(*side, name))
        };
        if let Some(position) = self.fields.iter().rposition(is_source) {
            self.fields.remove(position);
        }
    }

    /// The path and the value of each field, in the order in which they are hashed.
    pub fn iter(&self) -> impl Iterator<Item = (FieldPath, &Field<'a>)> {
        self.fields.iter().map(|(side, name, value)| (FieldPath::top(*side, name), value))
    }

    /// The digest, or else the first field that is unreadable.
    pub fn digest(&self) -> Result<Digest, FieldPath> {
        let mut bytes = Vec::with_capacity(512);
        bytes.extend(DOMAIN);
        for (side, name, value) in &self.fields {
            bytes::write_string(&mut bytes, if *side == Side::Inside { b'k' } else { b'K' }, name);
            bytes::write_value(&mut bytes, value).ok_or_else(|| FieldPath::top(*side, name))?;
        }
        Ok(Digest::of(&bytes))
    }
}

/// Takes what is at `path` out of `value`, and says whether nothing is left of `value`.
fn take(value: &mut Field<'_>, path: &[String]) -> bool {
    let Some((name, below)) = path.split_first() else { return true };
    if let Field::Node(members) = value {
        take_from_node(members, path);
    }
    let Field::Object(members) = value else { return false };
    if members.get_mut(&**name).is_some_and(|member| take(member, below)) {
        members.remove(&**name);
    }
    members.values().all(Field::is_null)
}

/// In a node, an object of nulls is not the same as none.
fn take_from_node(members: &mut Members<'_>, path: &[String]) {
    match path {
        [name] => drop(members.remove(&**name)),
        [name, below @ ..] if let Some(Field::Object(inner)) = members.get_mut(&**name) => {
            take_from_node(inner, below);
        }
        _ => {}
    }
}
