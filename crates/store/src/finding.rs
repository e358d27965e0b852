use std::collections::{BTreeMap, HashSet};
use std::fmt;
use std::hash::{Hash, Hasher};

use pinproof_core::encoding::{Digest, Printable};
use pinproof_core::seal;
use pinproof_core::vector::{Rejection, Scope};
use serde::ser::{Serialize, SerializeStruct, Serializer};

use crate::RecordProblem;

/// What is wrong with a row, or with a table as a whole. Messages are safe to show in a terminal.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message says what its variant means")]
pub enum Fault {
    #[error(transparent)]
    Rejected(#[from] Rejection),
    #[error(
        "the vector is not the one that was signed; this store applies {}, which also breaks a pin \
         that was made for the vector as it was sent",
        Printable::new(.0)
    )]
    VectorRewritten(String),
    #[error("the row has no pin")]
    Unpinned,
    #[error("the pin is not bound to a {0}, so it would also verify in another place")]
    Unbound(Scope),
    #[error("the row has no id")]
    IdMissing,
    #[error("an earlier row has the same id")]
    DuplicateId,
    #[error("the vector is null, or has a null element")]
    VectorMissing,
    #[error("the text is missing, or is not UTF-8 text")]
    SourceMissing,
    #[error("the field {} does not hold the value that was signed", Printable::quoted(.0))]
    FieldChanged(String),
    #[error("the field {} was added after signing", Printable::quoted(.0))]
    FieldAdded(String),
    #[error("the field {} was removed after signing", Printable::quoted(.0))]
    FieldRemoved(String),
    #[error("a field was edited, added or removed after signing, and the pin cannot say which")]
    RecordChanged,
    #[error("the pin has no digest of its record, and does not cover the field {}", Printable::quoted(.0))]
    Uncovered(String),
    #[error("the pin does not cover the field {}", Printable::quoted(.0))]
    FieldNotCovered(String),
    #[error("{}, which LlamaIndex can serve in place of the signed text, differs from it", Printable::quoted(.0))]
    CopyDiffers(String),
    #[error("the value of {} is nested over 64 levels deep, or is not valid JSON", Printable::quoted(.0))]
    FieldUnreadable(String),
    #[error("the pin signs a text, which must be checked before the row is signed again")]
    SourceUnchecked,
    #[error("the row cannot be signed: {0}")]
    Unsignable(Box<RecordProblem>),
    #[error("the store cannot take the pin: {}", Printable::new(.0))]
    NoRoom(String),
    #[error(transparent)]
    Seal(seal::Rejection),
    #[error(
        "the rows are not those of seal {sequence}: it has {sealed}, and the table has {found}{}",
        unnamed.as_deref().map(|why| format!("; they cannot be named, as {}", Printable::new(why).cut(300)))
            .unwrap_or_default()
    )]
    SealMismatch { sequence: u64, sealed: u64, found: u64, unnamed: Option<String> },
    #[error("{}", Printable::new(.0))]
    Anchor(String),
    #[error("a search for {wanted} rows found only {found}, and the seal has {sealed}")]
    SearchShort { wanted: u64, found: u64, sealed: u64 },
    #[error("the seal has this row, and the table does not")]
    RowMissing,
    #[error("the seal does not have this row")]
    RowAdded,
    #[error("the seal has another pin or other content for this row")]
    RowReplaced,
    #[error("no proof shows that the seal has this row")]
    Unproved,
    /// A fault of a [`Part`](crate::Part), of which only the code and the message travel.
    #[error("{}", Printable::new(detail))]
    Relayed { code: &'static str, detail: String },
}

/// The codes of a row's own verdict. The first also stands for any that is unknown.
const ROW_CODES: [&str; 19] = [
    "PARSE_ERROR",
    "UNSUPPORTED_VERSION",
    "UNKNOWN_KEY",
    "KEY_REVOKED",
    "KEY_EXPIRED",
    "KEY_NOT_ALLOWED",
    "SIGNATURE_INVALID",
    "SHAPE_MISMATCH",
    "VECTOR_TAMPERED",
    "SOURCE_MISMATCH",
    "MODEL_MISMATCH",
    "RECORD_MISMATCH",
    "COLLECTION_MISMATCH",
    "TENANT_MISMATCH",
    "UNBOUND",
    "VECTOR_MISSING",
    "SOURCE_MISSING",
    "FIELD_MISMATCH",
    "UNCOVERED",
];

impl Fault {
    pub(crate) fn relayed(code: &str, detail: String) -> Self {
        // These two are counted apart from the others.
        let counted =
            [Self::Unpinned, Self::IdMissing].into_iter().find(|fault| fault.code() == code);
        let code = ROW_CODES.into_iter().find(|&known| known == code).unwrap_or(ROW_CODES[0]);
        counted.unwrap_or(Self::Relayed { code, detail })
    }

    /// Whether it is a fault of the table as a whole, and of no one row.
    pub fn is_of_table(&self) -> bool {
        matches!(
            self,
            Self::Seal(_) | Self::SealMismatch { .. } | Self::SearchShort { .. } | Self::Anchor(_)
        )
    }

    /// Whether the row's fields are not those that an authentic pin signed.
    pub(crate) fn is_of_record(&self) -> bool {
        use Fault::{FieldAdded, FieldChanged, FieldRemoved, FieldUnreadable, RecordChanged};
        matches!(
            self,
            FieldChanged(_) | FieldAdded(_) | FieldRemoved(_) | FieldUnreadable(_) | RecordChanged
        )
    }

    /// The stable, upper-case code.
    pub fn code(&self) -> &'static str {
        match self {
            Self::Rejected(rejection) => rejection.code(),
            Self::VectorRewritten(_) => Rejection::VectorTampered.code(),
            Self::CopyDiffers(_) => "SOURCE_MISMATCH",
            Self::NoRoom(_) => "NO_ROOM",
            Self::Seal(rejection) => rejection.code(),
            Self::SealMismatch { .. } | Self::Unproved => "SEAL_MISMATCH",
            Self::Anchor(_) => "ANCHOR_INVALID",
            Self::SearchShort { .. } => "SEARCH_SHORT",
            Self::RowMissing => "ROW_MISSING",
            Self::RowAdded => "ROW_ADDED",
            Self::RowReplaced => "ROW_REPLACED",
            Self::Relayed { code, .. } => code,
            Self::Unpinned => "UNPINNED",
            Self::Unbound(_) => "UNBOUND",
            Self::IdMissing => "ID_MISSING",
            Self::DuplicateId => "DUPLICATE_ID",
            Self::VectorMissing => "VECTOR_MISSING",
            Self::SourceMissing | Self::SourceUnchecked => "SOURCE_MISSING",
            Self::Uncovered(_) => "UNCOVERED",
            Self::FieldChanged(_)
            | Self::FieldAdded(_)
            | Self::FieldRemoved(_)
            | Self::RecordChanged
            | Self::FieldNotCovered(_)
            | Self::FieldUnreadable(_)
            | Self::Unsignable(_) => "FIELD_MISMATCH",
        }
    }
}

/// A fault, and the row that has it. It is serialised as `{id, code, detail}`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Finding {
    /// The row's position in the scan or among the hits, from 0. It says nothing for a missing row, or
    /// for the table as a whole.
    pub row: u64,
    /// The row's id, as stored. Escape it before showing it.
    pub id: Option<String>,
    /// What is wrong.
    pub fault: Fault,
}

impl Finding {
    pub(crate) fn new(row: u64, id: Option<&str>, fault: Fault) -> Self {
        Self { row, id: id.map(String::from), fault }
    }

    /// The fault in words, with the row's position where no id can point to it.
    pub fn detail(&self) -> String {
        match self.id.is_some() || self.fault.is_of_table() {
            true => self.fault.to_string(),
            false => format!("{} (at position {})", self.fault, self.row),
        }
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let placeholder = if self.fault.is_of_table() { "(the table)" } else { "(no id)" };
        let id = Printable::new(self.id.as_deref().unwrap_or(placeholder)).cut(120);
        write!(f, "{id} [{}] {}", self.fault.code(), self.detail())
    }
}

impl Serialize for Finding {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut object = serializer.serialize_struct("Finding", 3)?;
        object.serialize_field("id", &self.id)?;
        object.serialize_field("code", self.fault.code())?;
        object.serialize_field("detail", &self.detail())?;
        object.end()
    }
}

/// A count of all findings and a copy of the first ones. An [`Observer`](crate::Observer) sees
/// every one.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Findings {
    codes: BTreeMap<&'static str, u64>,
    first: Vec<Finding>,
}

impl Findings {
    /// How many findings [`Findings::first`] holds at most.
    pub const KEPT: usize = 1000;

    /// The number of findings with each code.
    pub fn codes(&self) -> &BTreeMap<&'static str, u64> {
        &self.codes
    }

    /// The first findings: any of the table as a whole, and then in the order of the rows.
    pub fn first(&self) -> &[Finding] {
        &self.first
    }

    /// The number of findings.
    pub fn count(&self) -> u64 {
        self.codes.values().sum()
    }

    pub(crate) fn record(&mut self, finding: Finding, observer: &mut dyn crate::Observer) {
        observer.finding(&finding);
        *self.codes.entry(finding.fault.code()).or_default() += 1;
        let rank = |finding: &Finding| (!finding.fault.is_of_table(), finding.row);
        let place = self.first.partition_point(|earlier| rank(earlier) <= rank(&finding));
        if place < Self::KEPT {
            self.first.truncate(Self::KEPT - 1);
            self.first.insert(place, finding);
        }
    }
}

/// An id in 12 bytes, whatever its length. Among a billion ids the odds of a collision are 1 in
/// 10^11, and one could only add a finding.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct IdKey([u8; 12]);

/// Whoever writes ids can search for bits of their hashes, so a set still hashes them under its own key.
impl Hash for IdKey {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(u64::from_le_bytes(std::array::from_fn(|i| self.0[i])));
    }
}

impl IdKey {
    pub fn of(id: &str) -> Self {
        Self::starting(Digest::of(id.as_bytes()))
    }

    /// The key of each id that there is, in less time than one by one.
    pub fn of_each<'a>(ids: impl Iterator<Item = Option<&'a str>>) -> Vec<Option<Self>> {
        let ids = Vec::from_iter(ids);
        let bytes = Vec::from_iter(ids.iter().flatten().map(|id| id.as_bytes()));
        let mut keys = Digest::of_each(&bytes).into_iter().map(Self::starting);
        ids.iter().map(|id| id.and_then(|_| keys.next())).collect()
    }

    fn starting(digest: Digest) -> Self {
        Self(std::array::from_fn(|i| digest.as_bytes()[i]))
    }

    /// Its place in a seal's tree.
    pub fn in_tree(self) -> seal::Key {
        seal::Key(u64::from_be_bytes(std::array::from_fn(|i| self.0[i])))
    }
}

/// The ids seen so far.
#[derive(Clone, Default)]
pub(crate) struct SeenIds(HashSet<IdKey>);

impl SeenIds {
    /// Room for `rows` ids, since a set that grows holds its old and new tables at once. The count
    /// comes from the store, so it is capped.
    pub fn with_capacity(rows: u64) -> Self {
        Self(HashSet::with_capacity(rows.min(1 << 23) as usize))
    }

    pub fn contains(&self, id: IdKey) -> bool {
        self.0.contains(&id)
    }

    /// Notes the next row's id, and says why it does not identify the row, if so.
    pub fn insert(&mut self, id: Option<&str>) -> Option<Fault> {
        self.insert_key(id.map(IdKey::of))
    }

    pub fn insert_key(&mut self, id: Option<IdKey>) -> Option<Fault> {
        match id {
            None => Some(Fault::IdMissing),
            Some(id) => (!self.0.insert(id)).then_some(Fault::DuplicateId),
        }
    }
}
