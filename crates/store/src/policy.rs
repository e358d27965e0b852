use pinproof_core::seal::{Rejection, Seal};
use pinproof_core::vector::Verifier;

use crate::sealed::SealView;
use crate::{Columns, Error, Fault, Sealed};

/// What an audit or a verified read demands of each row.
///
/// A new policy is strict: every row needs a pin that a trusted key made for its vector, its text,
/// its other fields, its id and its table. Each method that relaxes it starts with `allow` or `without`.
#[derive(Clone, Debug)]
#[must_use]
pub struct Policy {
    pub(crate) verifier: Verifier,
    pub(crate) columns: Columns,
    pub(crate) collection: Option<String>,
    pub(crate) tenant: Option<String>,
    pub(crate) model: Option<String>,
    pub(crate) cover: Vec<String>,
    pub(crate) seal: Option<Sealed>,
    pub(crate) checks_source: bool,
    /// Whether the text is known to be where `columns` says, even if it is not checked.
    pub(crate) knows_source: bool,
    pub(crate) checks_vector: bool,
    pub(crate) allows_unbound: bool,
    pub(crate) allows_uncovered: bool,
    pub(crate) allows_unpinned: bool,
    pub(crate) allows_ambiguous_ids: bool,
    pub(crate) allows_empty: bool,
}

impl Policy {
    /// The strict policy for the keys of `verifier`.
    pub fn new(verifier: Verifier) -> Self {
        Self {
            verifier,
            columns: Columns::default(),
            collection: None,
            tenant: None,
            model: None,
            cover: Vec::new(),
            seal: None,
            checks_source: true,
            knows_source: false,
            checks_vector: true,
            allows_unbound: false,
            allows_uncovered: false,
            allows_unpinned: false,
            allows_ambiguous_ids: false,
            allows_empty: false,
        }
    }

    /// Reads these columns in place of the default ones.
    pub fn columns(self, columns: Columns) -> Self {
        Self { columns, ..self }
    }

    /// Expects pins bound to this collection in place of the table's name.
    pub fn collection(self, id: impl Into<String>) -> Self {
        Self { collection: Some(id.into()), ..self }
    }

    /// Expects pins bound to this tenant.
    pub fn tenant(self, id: impl Into<String>) -> Self {
        Self { tenant: Some(id.into()), ..self }
    }

    /// Expects pins that name this model.
    pub fn model(self, name: impl Into<String>) -> Self {
        Self { model: Some(name.into()), ..self }
    }

    /// Expects pins that cover these fields, so one whose signer left them out fails.
    pub fn cover(mut self, columns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.cover.extend(columns.into_iter().map(Into::into));
        self
    }

    /// Expects exactly the rows of this seal, which a key of the verifier must have signed. No row may then go
    /// without a pin.
    pub fn sealed(self, seal: Sealed) -> Self {
        Self { seal: Some(seal), ..self }
    }

    /// Does not check the text, for a table that has none.
    pub fn without_source(self) -> Self {
        Self { checks_source: false, ..self }
    }

    /// Does not check the vector, for hits that come without theirs. Whoever can write to the table can
    /// then choose which signed text a query finds, or hide data in its vectors.
    pub fn without_vector(self) -> Self {
        Self { checks_vector: false, ..self }
    }

    /// Accepts a pin with no record or collection binding. One that it has must still match. Such pins come
    /// from tools that cover no fields, so this includes [`Self::allow_uncovered`].
    pub fn allow_unbound(self) -> Self {
        Self { allows_unbound: true, ..self }.allow_uncovered()
    }

    /// Accepts a pin with no digest of its record, on a row with fields that it does not cover. Whoever can
    /// write to the table can change those.
    pub fn allow_uncovered(self) -> Self {
        Self { allows_uncovered: true, ..self }
    }

    /// Lets rows with no pin through. Whoever can write to the table can then add any row.
    pub fn allow_unpinned(self) -> Self {
        Self { allows_unpinned: true, ..self }
    }

    /// Accepts repeated ids, and a missing one where the pin is bound to no record.
    pub fn allow_ambiguous_ids(self) -> Self {
        Self { allows_ambiguous_ids: true, ..self }
    }

    /// Lets a table with no rows pass an audit.
    pub fn allow_empty(self) -> Self {
        Self { allows_empty: true, ..self }
    }

    /// The newest seal, once it is accepted for the table `name`. This blocks.
    pub fn accepted_seal(&self, name: &str) -> Result<Option<Seal>, Error> {
        let view = self.accept_seal(self.collection_for(name))?.transpose()?;
        Ok(view.map(|view| view.seal.seal().clone()))
    }

    /// Whether a row with this fault of its content is let through.
    pub(crate) fn tolerates(&self, fault: &Fault) -> bool {
        self.allows_unpinned && self.seal.is_none() && *fault == Fault::Unpinned
    }

    /// What pins and seals of the table `name` must be bound to.
    pub(crate) fn collection_for<'a>(&'a self, name: &'a str) -> &'a str {
        self.collection.as_deref().unwrap_or(name)
    }

    /// The verdict on the policy's seal, if it has one. This blocks.
    pub(crate) fn accept_seal(
        &self,
        collection: &str,
    ) -> Result<Option<Result<SealView, Rejection>>, Error> {
        let Some(sealed) = &self.seal else { return Ok(None) };
        match SealView::open(sealed, &self.verifier, collection) {
            Ok(_) if !self.checks_vector => Err(Error::SealCovers("vector")),
            Ok(seal) if seal.covers_text() && !self.checks_source => Err(Error::SealCovers("text")),
            Ok(seal) => Ok(Some(Ok(seal))),
            Err(Error::Seal(why)) => Ok(Some(Err(why))),
            Err(error) => Err(error),
        }
    }

    /// This policy with a [checkpoint](Sealed::checkpoint) of its seal. This blocks.
    pub(crate) fn at_checkpoint(self) -> Result<Self, Error> {
        Ok(Self { seal: self.seal.as_ref().map(Sealed::checkpoint).transpose()?, ..self })
    }

    /// Verifiers skip the signatures of sealed rows, so the sealer must check them all.
    pub(crate) fn check_can_seal(&self) -> Result<(), Error> {
        let faults = [
            (self.seal.is_some(), "the policy holds the rows to an earlier seal"),
            (self.allows_unpinned, "every row needs a pin"),
            (self.allows_ambiguous_ids, "every row needs an id of its own"),
            (!self.checks_vector, "every vector must be checked"),
        ];
        faults
            .into_iter()
            .find(|&(applies, _)| applies)
            .map_or(Ok(()), |(_, why)| Err(Error::Unsealable(why)))
    }
}
