use std::borrow::Cow;

use compact_str::CompactString;

use super::PinError;
use super::pin::Version;
use crate::encoding::{Digest, nfc};

/// Starts an id that is bound by its hash.
const HASHED_ID_PREFIX: &str = "pinproof.sha256:";

/// What a pin can be bound to, so that it is valid in one place only.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Scope {
    /// The id of the row.
    Record,
    /// The table or collection.
    Collection,
    /// The customer or organisation that owns the row.
    Tenant,
}

impl Scope {
    fn key(self) -> &'static str {
        match self {
            Self::Record => "vectorpin.record_id",
            Self::Collection => "vectorpin.collection_id",
            Self::Tenant => "vectorpin.tenant_id",
        }
    }
}

/// The signed strings in a pin's `extra`: bindings, the digest of its record, and entries of your own.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Extra {
    /// Sorted by key. The order of UTF-8 bytes is the order of code points.
    entries: Vec<(CompactString, CompactString)>,
}

impl Extra {
    /// The most entries in a pin.
    pub(crate) const MAX_ENTRIES: usize = 32;
    /// The longest key.
    pub(crate) const MAX_KEY_BYTES: usize = 128;
    /// The longest value.
    pub(crate) const MAX_VALUE_BYTES: usize = 1024;
    /// Starts the key of a field that is covered by name, which follows.
    pub(super) const FIELD_PREFIX: &str = "pinproof.field.";

    /// No entries.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets an entry, in NFC. The limits are checked when the pin is made.
    pub fn with(mut self, key: &str, value: &str) -> Self {
        let entry = (CompactString::from(nfc(key)), nfc(value).into());
        match self.search(&entry.0) {
            Ok(position) => self.entries[position] = entry,
            Err(position) => self.entries.insert(position, entry),
        }
        self
    }

    /// Binds the pin to `id`. Any id will do, and distinct ids stay distinct.
    pub fn bind(self, scope: Scope, id: &str) -> Self {
        self.with(scope.key(), &bound_form(id))
    }

    /// The value for `key`.
    pub fn get(&self, key: &str) -> Option<&str> {
        self.iter().find_map(|(own, value)| (own == key).then_some(value))
    }

    /// The id that the pin is bound to, as the pin holds it.
    pub fn binding(&self, scope: Scope) -> Option<&str> {
        self.get(scope.key())
    }

    /// The names of the fields that a pin with no [record](Self::coverage) covers one by one.
    pub fn covered(&self) -> impl Iterator<Item = &str> {
        self.iter().filter_map(|(key, _)| key.strip_prefix(Self::FIELD_PREFIX))
    }

    /// The [digest](super::Field::digest) of the covered field `name`.
    pub fn field_digest(&self, name: &str) -> Option<Digest> {
        self.get(&[Self::FIELD_PREFIX, name].concat())?.parse().ok()
    }

    /// Every entry, in order of key.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.entries.iter().map(|(key, value)| (key.as_str(), value.as_str()))
    }

    pub(super) fn from_entries(
        mut entries: Vec<(CompactString, CompactString)>,
    ) -> Result<Self, PinError> {
        entries.sort_unstable();
        match entries.windows(2).find(|pair| pair[0].0 == pair[1].0) {
            Some(pair) => Err(PinError::RepeatedKey(pair[0].0.to_string())),
            None => Ok(Self { entries }),
        }
    }

    pub(super) fn validate(&self, version: Version) -> Result<(), PinError> {
        if self.entries.len() > Self::MAX_ENTRIES {
            return Err(PinError::TooManyEntries(self.entries.len()));
        }
        for (key, value) in self.iter() {
            if key.len() > Self::MAX_KEY_BYTES {
                return Err(PinError::KeyTooLong(key.into()));
            }
            if value.len() > Self::MAX_VALUE_BYTES {
                return Err(PinError::ValueTooLong(key.into()));
            }
            version.check_text("a key of extra", key)?;
            version.check_text("a value of extra", value)?;
        }
        Ok(())
    }

    fn search(&self, key: &str) -> Result<usize, usize> {
        self.entries.binary_search_by(|(other, _)| other.as_str().cmp(key))
    }
}

/// An id as `extra` holds it: itself where it can be, and otherwise its hash.
///
/// An id that looks like such a hash is hashed as well, so it cannot pose as the id behind it.
pub(super) fn bound_form(id: &str) -> Cow<'_, str> {
    let fits = id.len() <= Extra::MAX_VALUE_BYTES && Version::V2.check_text("id", id).is_ok();
    if fits && !id.starts_with(HASHED_ID_PREFIX) {
        Cow::Borrowed(id)
    } else {
        let hash = hex::encode(Digest::of(id.as_bytes()).as_bytes());
        Cow::Owned([HASHED_ID_PREFIX, &hash].concat())
    }
}
