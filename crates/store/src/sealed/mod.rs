//! A seal and its files, read back to hold rows against.

pub(crate) mod files;
pub(crate) mod list;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fmt, slice};

use pinproof_core::seal::{Proof, Rejection, Seal, VerifiedSeal};
use pinproof_core::vector::Verifier;
use pinproof_io::state;

pub(crate) use self::list::RowIndex;
use self::list::RowList;
use crate::Error;

/// A seal to hold rows against, with what can name them. It is verified each time that it is used, against
/// the [policy's](crate::Policy::sealed) keys. Clones share the row list, which is read when first needed.
#[derive(Clone)]
#[must_use]
pub struct Sealed {
    pub(crate) seal: Result<Seal, Rejection>,
    /// The row list, or why there is none.
    list: Result<Arc<RowList>, String>,
    proofs: Vec<Result<Proof, Rejection>>,
    state: State,
}

/// Where the newest seal is remembered.
#[derive(Clone, Debug)]
enum State {
    Nowhere,
    File(PathBuf),
    /// In the user's state folder, under this identity.
    Default(String),
}

impl Sealed {
    /// The contents of a seal's file. It cannot tell that a later seal exists, unless you give it a
    /// [state file](Self::state).
    pub fn new(file: &[u8]) -> Self {
        Self {
            seal: Seal::parse(file),
            list: Err(list::ABSENT.into()),
            proofs: Vec::new(),
            state: State::Nowhere,
        }
    }

    /// The seal in the file `path`, with the row list in `path.rows` if there is one.
    ///
    /// The user's state folder remembers the newest seal that was verified at this path, and an older one is
    /// refused.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        let sealed = Self::new(&files::read(path, Seal::MAX_BYTES)?);
        let list =
            sealed.staged_list(path).map_or_else(|| RowList::open(&files::list_path(path)), Ok);
        let state = State::Default(state::identity_of(path));
        Ok(Self { list: list.map(Arc::new), state, ..sealed })
    }

    /// This seal's list, if its sealer was stopped before it had put that in place.
    pub(crate) fn staged_list(&self, path: &Path) -> Option<RowList> {
        let (list, seal) = (RowList::open(&files::staged_list_path(path)).ok()?, self.seal().ok()?);
        list.index(seal).is_ok().then_some(list)
    }

    /// Names rows from these contents of a row list.
    pub fn list(self, file: impl Into<Vec<u8>>) -> Self {
        Self { list: Ok(Arc::new(RowList::new(file.into()))), ..self }
    }

    /// Adds the contents of a proof's file. A verified read then goes by the proofs, and not by a list.
    pub fn proof(mut self, file: &[u8]) -> Self {
        self.proofs.push(Proof::parse(file));
        self
    }

    /// Remembers the newest seal in this file, and refuses an older one, or another with its number. The file
    /// need not exist yet. Beside it goes `FILE.lock`.
    pub fn state(self, path: impl Into<PathBuf>) -> Self {
        Self { state: State::File(path.into()), ..self }
    }

    /// Remembers nothing, so an old table passes with its old seal.
    pub fn without_state(self) -> Self {
        Self { state: State::Nowhere, ..self }
    }

    /// The seal as it was read. It has not been verified.
    pub fn seal(&self) -> Result<&Seal, Rejection> {
        self.seal.as_ref().map_err(Clone::clone)
    }

    /// A proof for the row `id`, from the row list. This blocks.
    pub fn prove(&self, id: &str) -> Result<Proof, Error> {
        let list = self.list.clone().map_err(Error::RowList)?;
        let proof = list.prove(self.seal()?, id).map_err(Error::RowList)?;
        proof.ok_or_else(|| Error::NotSealed(id.into()))
    }

    /// Checks the seal for `collection`, and then against the state file, which blocks. A seal that is
    /// refused is [`Error::Seal`].
    pub fn verify(&self, verifier: &Verifier, collection: &str) -> Result<VerifiedSeal, Error> {
        let seal = self.seal()?.clone().verify(verifier, collection)?;
        let path = match &self.state {
            State::Nowhere => return Ok(seal),
            State::File(path) => path.clone(),
            State::Default(identity) => state::writable_file("seals", slice::from_ref(identity))
                .map_err(Error::StateFolder)?,
        };
        files::update_state(&path, |state| state.admit(&seal))??;
        Ok(seal)
    }

    pub(crate) fn has_state(&self) -> bool {
        !matches!(self.state, State::Nowhere)
    }

    /// The row list, or why there is none that counts.
    pub(crate) fn index(&self) -> Result<Arc<RowIndex>, String> {
        let seal = self.seal().map_err(|why| why.to_string())?;
        self.list.clone()?.index(seal)
    }

    /// What single rows are held against.
    pub(crate) fn rows(&self, seal: &VerifiedSeal) -> Result<Arc<RowIndex>, Error> {
        if self.proofs.is_empty() {
            return self.index().map_err(Error::RowList);
        }
        let proved =
            self.proofs.iter().map(|proof| proof.as_ref().map_err(Clone::clone)?.verify(seal));
        Ok(Arc::new(RowIndex::of_proofs(proved.collect::<Result<_, Rejection>>()?)))
    }
}

impl fmt::Debug for Sealed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Sealed");
        fields.field("seal", &self.seal().map(Seal::hash)).field("state", &self.state);
        fields.finish_non_exhaustive()
    }
}
