//! Short hashes of single fields. They decide nothing, and only name the field once a digest has failed.

use std::collections::BTreeSet;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};

use super::{FieldPath, Record, bytes};
use crate::encoding::Digest;
use crate::vector::{Extra, Field};

pub(super) const KEY: &str = "pinproof.record.fields";
/// The last item of a list that had no room for every field.
const MORE: &str = "*";
const HASH_BYTES: usize = 3;

/// How a record differs from the one that was signed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Difference {
    /// The field has another value.
    Edited(FieldPath),
    /// The signed record lacked the field.
    Added(FieldPath),
    /// The signed record had the field.
    Removed(FieldPath),
    /// The field's value has no hash.
    Unreadable(FieldPath),
    /// The pin had no room to name the field.
    Unnamed,
}

fn hash(value: &Field<'_>) -> Option<String> {
    let mut bytes = Vec::new();
    bytes::write_value(&mut bytes, value)?;
    Some(BASE64_URL_SAFE_NO_PAD.encode(&Digest::of(&bytes).as_bytes()[..HASH_BYTES]))
}

pub(super) fn of(record: &Record<'_>) -> Option<String> {
    let mut list = String::new();
    for (path, value) in record.iter() {
        list.extend([&path.encode(), ":", &hash(value)?, ","]);
        if list.len() > Extra::MAX_VALUE_BYTES + 1 {
            let fitting = list[..Extra::MAX_VALUE_BYTES - MORE.len()].rfind(',');
            return Some([&list[..fitting.map_or(0, |comma| comma + 1)], MORE].concat());
        }
    }
    list.pop().map(|_| list)
}

fn signed(extra: &Extra) -> impl Iterator<Item = (FieldPath, &str)> {
    let items = extra.get(KEY).into_iter().flat_map(|list| list.split(','));
    items.filter_map(|item| {
        let (path, hash) = item.split_once(':')?;
        Some((FieldPath::decode(path)?, hash))
    })
}

pub(super) fn lists(extra: &Extra, path: &FieldPath) -> bool {
    signed(extra).any(|(listed, _)| listed == *path)
}

impl Record<'_> {
    /// The first field that the hints of `extra` name, and that the record does not have.
    pub fn first_lacking(&self, extra: &Extra) -> Option<FieldPath> {
        let own = BTreeSet::from_iter(self.iter().map(|(path, _)| path));
        signed(extra).map(|(path, _)| path).find(|path| !own.contains(path))
    }

    /// Compares the record with the one whose digest is in `extra`.
    pub fn check(&self, extra: &Extra) -> Result<(), Difference> {
        if Some(self.digest().map_err(Difference::Unreadable)?) == extra.record_digest() {
            return Ok(());
        }
        let mut found = self.iter();
        for (path, signed_hash) in signed(extra) {
            match found.next() {
                Some((other, _)) if other < path => return Err(Difference::Added(other)),
                Some((same, value)) if same == path => {
                    if hash(value).as_deref() != Some(signed_hash) {
                        return Err(Difference::Edited(path));
                    }
                }
                _ => return Err(Difference::Removed(path)),
            }
        }
        let is_whole = !extra.get(KEY).is_some_and(|list| list.ends_with(MORE));
        let added = found.next().filter(|_| is_whole);
        Err(added.map_or(Difference::Unnamed, |(path, _)| Difference::Added(path)))
    }
}
