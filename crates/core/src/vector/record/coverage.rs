//! The entries of `extra` that hold a record's digest, and say what it is of.

use super::path::{escape, unescape};
use super::{FieldPath, Record, hints};
use crate::encoding::Digest;
use crate::vector::Extra;

const DIGEST: &str = "pinproof.record";
const EXCLUDED: &str = "pinproof.record.excluded";
const CONTAINER: &str = "pinproof.record.container";
const SOURCE: &str = "pinproof.record.source";
const NO_SOURCE: &str = "none";

/// What a signer says of how a row's [`Record`] is read. By default it is every field.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Coverage {
    /// The fields that may change.
    pub excluded: Vec<FieldPath>,
    /// The object in which a framework keeps the fields.
    pub container: Option<String>,
    /// Whether the row was signed with no text. Any text that it has is then a field like the others.
    pub lacks_source: bool,
}

impl Extra {
    /// Binds the pin to `record`, which was read under `coverage`. The error is a field that is unreadable.
    pub fn with_record(self, record: &Record<'_>, coverage: &Coverage) -> Result<Self, FieldPath> {
        let digest = record.digest()?;
        let mut excluded = Vec::from_iter(coverage.excluded.iter().map(FieldPath::encode));
        excluded.sort_unstable();
        excluded.dedup();
        let entries = [
            (DIGEST, Some(digest.to_string())),
            (EXCLUDED, (!excluded.is_empty()).then(|| excluded.join(","))),
            (CONTAINER, coverage.container.as_deref().map(escape)),
            (SOURCE, coverage.lacks_source.then(|| NO_SOURCE.into())),
            (hints::KEY, hints::of(record)),
        ];
        let given = entries.into_iter().filter_map(|(key, value)| Some((key, value?)));
        Ok(given.fold(self, |extra, (key, value)| extra.with(key, &value)))
    }

    /// How the pin's record was read, or `None` if it has no digest of one.
    pub fn coverage(&self) -> Option<Coverage> {
        self.get(DIGEST)?;
        // A path that cannot be read excludes nothing.
        let paths = self.get(EXCLUDED).into_iter().flat_map(|list| list.split(','));
        Some(Coverage {
            excluded: paths.filter_map(FieldPath::decode).collect(),
            container: self.get(CONTAINER).and_then(unescape),
            lacks_source: self.get(SOURCE) == Some(NO_SOURCE),
        })
    }

    /// The digest of the pin's record.
    pub fn record_digest(&self) -> Option<Digest> {
        self.get(DIGEST)?.parse().ok()
    }

    /// The entries that do not depend on the row's fields: its bindings, and the signer's own.
    pub fn beside_fields(&self) -> impl Iterator<Item = (&str, &str)> {
        let of_record = [DIGEST, EXCLUDED, CONTAINER, SOURCE, hints::KEY];
        self.iter().filter(move |(key, _)| {
            !of_record.contains(key) && !key.starts_with(Self::FIELD_PREFIX)
        })
    }
}
