//! Checking pins, one or many at a time.

use std::ops::Range;

use pinproof_core::vector::{
    Authentic, Binding, Expected, Hashed, Pin, Rejection, Scope, Vector, Verified, Verifier,
};
use serde::Deserialize;

use crate::{Failure, Outcome};

/// One value for each row of a batch. `None` is a null, which never passes for "not asked".
pub type Column<T> = Vec<Option<T>>;

/// The columns of a batch. Those that are left out are not checked.
#[derive(Default)]
pub struct Batch<'a> {
    /// The texts. Bytes that are not UTF-8 count as null.
    pub sources: Option<Column<&'a [u8]>>,
    /// The embeddings.
    pub vectors: Option<Column<Vector<'a>>>,
    /// The ids of the rows.
    pub record_ids: Option<Column<&'a [u8]>>,
}

impl<'a> Batch<'a> {
    /// Fails unless each column has so many rows.
    pub fn check_length(&self, rows: usize) -> Outcome<()> {
        let lengths = [
            ("sources", self.sources.as_ref().map(Vec::len)),
            ("vectors", self.vectors.as_ref().map(Vec::len)),
            ("record ids", self.record_ids.as_ref().map(Vec::len)),
        ];
        match lengths.into_iter().find(|(_, length)| length.is_some_and(|length| length != rows)) {
            Some((name, Some(length))) => {
                Err(Failure::argument(format!("there are {length} {name} for {rows} rows")))
            }
            _ => Ok(()),
        }
    }

    pub(crate) fn source(&self, row: usize) -> Outcome<Option<&'a str>> {
        let missing =
            || Failure::new("SOURCE_MISSING", "the text is missing, or is not UTF-8 text");
        self.sources.as_ref().map(|all| text(all[row]).ok_or_else(missing)).transpose()
    }

    pub(crate) fn vector(&self, row: usize) -> Outcome<Option<Vector<'a>>> {
        let missing =
            || Failure::new("VECTOR_MISSING", "the vector is null, or has a null element");
        self.vectors.as_ref().map(|all| all[row].ok_or_else(missing)).transpose()
    }

    pub(crate) fn record_id(&self, row: usize) -> Outcome<Option<&'a str>> {
        let missing = || Failure::new("ID_MISSING", "the row has no id");
        self.record_ids.as_ref().map(|all| text(all[row]).ok_or_else(missing)).transpose()
    }
}

pub(crate) fn text(bytes: Option<&[u8]>) -> Option<&str> {
    str::from_utf8(bytes?).ok()
}

impl From<Rejection> for Failure {
    fn from(why: Rejection) -> Self {
        Self::new(why.code(), why)
    }
}

/// The bytes that a stored pin's signature is over, once it is known to be well formed.
pub fn signed_bytes(pin: &[u8]) -> Outcome<Vec<u8>> {
    Ok(Pin::parse(pin)?.signed_bytes())
}

/// What is asked of every row of a batch.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Expectations {
    pub(super) model: Option<String>,
    pub(super) collection_id: Option<String>,
    pub(super) tenant_id: Option<String>,
    /// Whether a pin may lack its record and collection, since a seal gives them.
    #[serde(skip)]
    pub(super) allows_unbound: bool,
}

impl Expectations {
    /// The verdict of each of `rows`. The columns must have passed [`Batch::check_length`].
    pub fn verify(
        &self,
        verifier: &Verifier,
        pins: &Column<&[u8]>,
        batch: &Batch<'_>,
        rows: Range<usize>,
    ) -> impl Iterator<Item = Outcome<Verified>> {
        let mut authentic =
            verifier.authenticate(pins[rows.clone()].iter().flatten().copied()).into_iter();
        let texts = Hashed::texts(rows.clone().map(|row| batch.source(row).ok()?));
        let vectors = Hashed::vectors(rows.clone().map(|row| batch.vector(row).ok()?));
        rows.zip(texts).zip(vectors).map(move |((row, text), vector)| {
            let pin = pins[row].and_then(|_| authentic.next());
            let pin = pin.ok_or_else(|| Failure::new("UNPINNED", "the row has no pin"))??;
            // A column that is there must have a value.
            let vector =
                vector.map_or_else(|| batch.vector(row).map(|_| None), |own| Ok(Some(own)))?;
            let text = text.map_or_else(|| batch.source(row).map(|_| None), |own| Ok(Some(own)))?;
            let expected =
                vector.into_iter().fold(Expected::signature_only(), Expected::hashed_vector);
            self.check(
                pin,
                text.into_iter().fold(expected, Expected::hashed_source),
                batch.record_id(row)?,
            )
        })
    }

    fn check(&self, pin: Authentic, content: Expected<'_>, id: Option<&str>) -> Outcome<Verified> {
        let mut expected = self.model.as_deref().into_iter().fold(content, Expected::model);
        for (scope, id) in [
            (Scope::Record, id),
            (Scope::Collection, self.collection_id.as_deref()),
            (Scope::Tenant, self.tenant_id.as_deref()),
        ] {
            let is_optional = self.allows_unbound && scope != Scope::Tenant;
            let binding = if is_optional { Binding::IfBound } else { Binding::Exactly };
            expected = expected.binding(scope, id.map_or(Binding::Unchecked, binding));
        }
        Ok(pin.check(&expected)?)
    }
}
