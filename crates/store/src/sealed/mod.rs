//! A seal and its files, read back to hold rows against.

pub(crate) mod files;
pub(crate) mod index;
pub(crate) mod lines;
pub(crate) mod rebuild;
pub(crate) mod rows;
pub(crate) mod source;
mod view;

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;
use std::{fmt, iter, slice};

use pinproof_core::seal::{Leaf, Prefix, Proof, Rejection, Seal, SealState, Tree, VerifiedSeal};
use pinproof_core::vector::Verifier;
use pinproof_io::state;

use self::lines::Entry;
pub(crate) use self::rows::{RowIndex, SealedRows};
pub use self::source::Fetch;
use self::source::{Part, Source};
pub(crate) use self::view::{Found, SealView};
use crate::Error;

/// A seal to hold rows against, with what can name them.
///
/// It follows its file as a writer advances it. Each use verifies the newest seal against the
/// [policy's](crate::Policy::sealed) keys. Its functions block.
#[derive(Clone)]
#[must_use]
pub struct Sealed {
    pub(crate) source: Arc<Source>,
    /// The seal that was last read, and when.
    newest: Arc<Mutex<(Arc<Head>, Instant)>>,
    /// The rows of some seal of this line, for the parts of an audit to share.
    loaded: Arc<Mutex<Option<Loaded>>>,
    proofs: Vec<Result<Proof, Rejection>>,
    state: State,
    /// The number of the seal at a [checkpoint](Self::checkpoint), and what was remembered then.
    start: Option<Arc<(u64, SealState)>>,
}

type Loaded = (Seal, Arc<RowIndex>);

/// Where the newest seal is remembered.
#[derive(Clone, Debug)]
enum State {
    Nowhere,
    File(PathBuf),
    /// In the user's state folder, under this identity.
    Default(String),
}

/// The seal's file as it was at one moment.
pub(crate) struct Head {
    file: Vec<u8>,
    seal: Result<Seal, Rejection>,
    rows: Mutex<Option<Arc<SealedRows>>>,
}

fn locked<T>(shared: &Mutex<T>) -> MutexGuard<'_, T> {
    shared.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Head {
    fn new(file: Vec<u8>) -> Arc<Self> {
        Arc::new(Self { seal: Seal::parse(&file), file, rows: Mutex::default() })
    }

    fn rows(&self, source: &Arc<Source>, seal: &Seal) -> Result<Arc<SealedRows>, String> {
        Ok(match &mut *locked(&self.rows) {
            Some(rows) => rows.clone(),
            none => none.insert(SealedRows::new(source.clone(), seal.clone())?.into()).clone(),
        })
    }
}

impl Sealed {
    /// The contents of a seal's file. It cannot tell that a later seal exists, unless you give it a
    /// [state file](Self::state).
    pub fn new(file: &[u8]) -> Self {
        Self::of(Source::Bytes { seal: file.into(), list: None }, file.into())
    }

    /// The seal in the file `path`, with the files beside it. The file is read again for each use. With the
    /// feature `net`, `path` may be an `https` URL, which is [fetched](Self::fetched).
    ///
    /// The user's state folder remembers the newest seal that was verified at this path, and an older one is
    /// refused.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        match path.to_str().and_then(|text| Some((text.split_once("://")?.0, text))) {
            #[cfg(feature = "net")]
            Some(("https" | "http", url)) => crate::net::seal::open(url),
            Some((scheme, _)) => Err(Error::invalid_setting(format!(
                "a seal cannot be read from {scheme}:// here; give a path or an https URL"
            ))),
            None => Self::read(Source::Path(path.into())),
        }
    }

    /// As [`Self::open`], for a file that need not exist until it is used.
    pub fn at(path: impl Into<PathBuf>) -> Self {
        Self::of(Source::Path(path.into()), Vec::new())
    }

    /// As [`Self::open`], for the seal that `fetch` gives. It is fetched again once it is 5 seconds old, and
    /// whenever a row is not in it. `name` says where it is, in messages and to the state folder.
    pub fn fetched(name: impl Into<String>, fetch: impl Fetch + 'static) -> Result<Self, Error> {
        Self::read(Source::Remote { name: name.into(), fetch: Box::new(fetch) })
    }

    fn read(source: Source) -> Result<Self, Error> {
        source.seal().map(|file| Self::of(source, file))
    }

    fn of(source: Source, file: Vec<u8>) -> Self {
        Self {
            state: source.identity().map_or(State::Nowhere, State::Default),
            source: source.into(),
            newest: Mutex::new((Head::new(file), Instant::now())).into(),
            loaded: Arc::default(),
            proofs: Vec::new(),
            start: None,
        }
    }

    /// Names rows from these contents of a row list. The seal then stays as it is now.
    pub fn list(self, file: impl Into<Vec<u8>>) -> Self {
        let seal = locked(&self.newest).0.file.clone();
        let source = Source::Bytes { seal: seal.clone(), list: Some(file.into().into()) };
        Self { proofs: self.proofs, state: self.state, ..Self::of(source, seal) }
    }

    /// Adds the contents of a proof's file. A verified read then goes by the proofs, and not by a list.
    pub fn proof(mut self, file: &[u8]) -> Self {
        self.proofs.push(Proof::parse(file));
        self
    }

    /// The proofs that were added, as they were read. None has been verified.
    pub fn proofs(&self) -> &[Result<Proof, Rejection>] {
        &self.proofs
    }

    /// Remembers the newest seal in this file, and refuses an older one, or one from another line. The file
    /// need not exist yet. Beside it goes `FILE.lock`.
    pub fn state(self, path: impl Into<PathBuf>) -> Self {
        Self { state: State::File(path.into()), ..self }
    }

    /// Remembers nothing, so an old table passes with its old seal.
    pub fn without_state(self) -> Self {
        Self { state: State::Nowhere, ..self }
    }

    /// This seal for rows that you are about to read with a client of your own. One that the writer changes
    /// between now and its check then passes in either state. Take a new checkpoint for each read.
    pub fn checkpoint(&self) -> Result<Self, Error> {
        if self.start.is_some() {
            return Ok(self.clone());
        }
        // Nothing has verified the file yet, so its number alone could be an old one.
        let remembered = self.state_file()?.as_deref().map(files::read_state).transpose()?;
        let sequence = self.head()?.seal.as_ref().map_or(u64::MAX, Seal::sequence);
        let start = Some((sequence, remembered.unwrap_or_default()).into());
        Ok(Self { start, loaded: Arc::default(), ..self.clone() })
    }

    /// The number of the newest seal that was known at the checkpoint.
    fn start(&self, collection: &str) -> Option<u64> {
        let (sequence, remembered) = self.start.as_deref()?;
        Some(remembered.newest(collection).map_or(0, |(newest, _)| newest).max(*sequence))
    }

    fn head(&self) -> Result<Arc<Head>, Error> {
        let (head, read_at) = locked(&self.newest).clone();
        if read_at.elapsed() < self.source.max_age() { Ok(head) } else { self.fresh_head() }
    }

    fn fresh_head(&self) -> Result<Arc<Head>, Error> {
        let (asked_at, file) = (Instant::now(), self.source.seal()?);
        let mut newest = locked(&self.newest);
        let head = if newest.0.file == file { newest.0.clone() } else { Head::new(file) };
        if asked_at >= newest.1 {
            *newest = (head.clone(), asked_at);
        }
        Ok(head)
    }

    /// The seal as it is now. It has not been verified.
    pub fn newest(&self) -> Result<Seal, Error> {
        Ok(self.head()?.seal.clone()?)
    }

    /// `seal`, and then each seal before it that the log proves.
    pub fn history(&self, seal: Seal) -> impl Iterator<Item = Seal> {
        iter::successors(Some(seal), |later| {
            let earlier = self.logged(later.sequence() - 1)?;
            (later.previous() == Some(earlier.hash())).then_some(earlier)
        })
    }

    fn logged(&self, sequence: u64) -> Option<Seal> {
        Entry::open(&self.source, sequence).ok().map(|entry| entry.seal)
    }

    /// A proof for the row `id` in the newest seal.
    pub fn prove(&self, id: &str) -> Result<Proof, Error> {
        let head = self.head()?;
        let seal = head.seal.clone()?;
        let proof = match seal.version() {
            1 => self.prove_v1(&seal, id),
            _ => (head.rows(&self.source, &seal))
                .and_then(|rows| Proof::new(rows.tree, &mut rows.nodes(), id)),
        };
        proof.map_err(Error::RowList)?.ok_or_else(|| Error::NotSealed(id.into()))
    }

    fn prove_v1(&self, seal: &Seal, wanted: &str) -> Result<Option<Proof>, String> {
        let (mut leaves, mut found) = (Vec::new(), None);
        lines::read_list(&self.source, Part::List, |id, hash| {
            leaves.push(Leaf::new(id, hash));
            found = found.or((id == wanted).then_some(hash));
            Ok(())
        })?;
        let tree = rebuild::check_v1(Tree::new(leaves), seal)?;
        Ok(found.and_then(|hash| Proof::new_v1(&tree, wanted, hash)))
    }

    /// Checks the newest seal for `collection`, and then against the state file. A seal that is refused is
    /// [`Error::Seal`].
    pub fn verify(&self, verifier: &Verifier, collection: &str) -> Result<VerifiedSeal, Error> {
        Ok(self.accept(self.head()?, verifier, collection)?.1)
    }

    fn accept(
        &self,
        head: Arc<Head>,
        verifier: &Verifier,
        collection: &str,
    ) -> Result<(Arc<Head>, VerifiedSeal), Error> {
        let verified = |head: Arc<Head>| {
            head.seal.clone()?.verify(verifier, collection).map(|seal| (head, seal))
        };
        let (head, seal) = verified(head)?;
        let Some(path) = self.state_file()? else { return Ok((head, seal)) };
        let own = (seal.seal().sequence(), seal.seal().hash());
        if files::read_state(&path)?.newest(collection) == Some(own) {
            return Ok((head, seal));
        }
        files::update_state(&path, |state| {
            // Whoever shares the state may have noted a seal that came after this one was read.
            let (head, seal) = match state.newest(collection) {
                Some((newest, _)) if newest > own.0 => verified(self.fresh_head()?)?,
                _ => (head, seal),
            };
            state.admit(&seal, |sequence| self.logged(sequence))?;
            Ok((head, seal))
        })?
    }

    pub(crate) fn state_file(&self) -> Result<Option<PathBuf>, Error> {
        match &self.state {
            State::Nowhere => Ok(None),
            State::File(path) => Ok(Some(path.clone())),
            State::Default(identity) => state::writable_file("seals", slice::from_ref(identity))
                .map(Some)
                .map_err(Error::StateFolder),
        }
    }

    pub(crate) fn has_state(&self) -> bool {
        !matches!(self.state, State::Nowhere)
    }

    /// The seal's file, if it is one of this machine.
    pub(crate) fn path(&self) -> Option<&Path> {
        if let Source::Path(path) = &*self.source { Some(path) } else { None }
    }

    /// Some seal of this line with all its rows, if they can be had. It has not been verified.
    pub(crate) fn loaded(&self) -> Option<Loaded> {
        let mut loaded = locked(&self.loaded);
        if loaded.is_none() {
            let head = self.head().ok()?;
            let seal = head.seal.clone().ok()?;
            let rows = head.rows(&self.source, &seal).ok()?.load(Prefix::ALL).ok()?;
            *loaded = Some((seal, rows.into()));
        }
        loaded.clone()
    }
}

impl fmt::Debug for Sealed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Sealed");
        fields.field("source", &self.source.identity()).field("state", &self.state);
        fields.finish_non_exhaustive()
    }
}
