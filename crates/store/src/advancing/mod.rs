//! A seal that moves with each write: first the intent, then the store, then the commit.

mod turn;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use arrow_array::RecordBatch;
use pinproof_core::keys::{KeyRing, PublicKey, TrustedKey};
use pinproof_core::seal::{Author, KeyedTree, RowChange, Seal, Step};
use pinproof_core::vector::{Pin, RowHash, Verifier};

pub(crate) use self::turn::Turn;
use crate::cells::Cells;
use crate::sealed::files::{self, Lock};
use crate::sealed::index::Index;
use crate::sealed::lines::{self, Entry};
use crate::sealed::rebuild::{caught_up, rebuilt};
use crate::sealed::{SealView, rows};
use crate::signing::with_own_key;
use crate::{Columns, Error, Fault, Sealed, Sealing, parallel};

/// A seal that writes are to advance, and the key that signs it.
#[derive(Clone, Debug)]
#[must_use]
pub struct Advancing {
    pub(crate) sealed: Sealed,
    author: Author,
    trusted: KeyRing,
    starts: bool,
}

impl Advancing {
    /// `sealed` must be a file of this machine.
    pub fn new(sealed: Sealed, author: Author) -> Self {
        Self { sealed, author, trusted: KeyRing::default(), starts: false }
    }

    /// The other keys that may have signed the last seal. Any limits that these put on the author count.
    pub fn trusting(self, trusted: KeyRing) -> Self {
        Self { trusted, ..self }
    }

    /// Lets [`ingest`](crate::ingest) and [`sign`](crate::sign) start the seal if it [has no file](Sealed::at), once
    /// their input has passed. Rows that the table has and the job does not sign stay outside it.
    pub fn or_start(self) -> Self {
        Self { starts: true, ..self }
    }

    /// Writes a first seal of no rows, if that is asked for and there is none.
    pub(crate) async fn start(&self, collection: &str, covers_text: bool) -> Result<(), Error> {
        let path = self.path()?;
        let is_due = || self.starts && !files::is_present(path);
        let lock = if is_due() { Lock::take(path).await? } else { return Ok(()) };
        if !is_due() {
            return Ok(());
        }
        let (state, collection) = (self.sealed.state_file()?, collection.to_owned());
        let sealing = state.iter().fold(Sealing::new(self.author.clone(), path), Sealing::state);
        let start = move || sealing.start_with(lock, &collection, covers_text, pinproof_io::now());
        match (parallel::run(start).await, state) {
            (Err(Error::NotNewest(newest)), Some(state)) => Err(Error::conflict(format!(
                "there is no seal {}, though this table has had seal {newest}; to begin again, delete its entry in {}",
                path.display(),
                state.display()
            ))),
            (outcome, _) => outcome.map(drop),
        }
    }

    /// Starts a write to `collection`, unless another writer is at work. `signer` is the id and the key of
    /// its new pins. This blocks.
    pub fn try_write(
        &self,
        collection: &str,
        signer: Option<(&str, PublicKey)>,
    ) -> Result<Option<SealWriter>, Error> {
        let open = |lock| SealWriter::open(self, collection, signer, lock);
        Lock::try_take(self.path()?)?.map(open).transpose()
    }

    fn path(&self) -> Result<&Path, Error> {
        self.sealed
            .path()
            .ok_or(Error::Unsealable("only a seal that is opened from a file can advance"))
    }

    /// The keys that may have signed the seal so far.
    pub(crate) fn verifier(&self, collection: &str) -> Result<Verifier, Error> {
        sealers(self.trusted.clone(), &self.author, collection, pinproof_io::now())
    }
}

/// A verifier of `ring` and of `author`, who must be allowed to seal.
pub(crate) fn sealers(
    ring: KeyRing,
    author: &Author,
    collection: &str,
    now: pinproof_core::UnixTime,
) -> Result<Verifier, Error> {
    let ring = with_own_key(ring, (author.kid(), author.public_key()), collection, None, now)?;
    ring.get(author.kid()).map_or(Ok(()), TrustedKey::may_seal).map_err(Error::KeyMayNotSign)?;
    Ok(Verifier::new(ring))
}

/// A row's id, and its hash unless it is to go.
pub(crate) type RowState = (String, Option<RowHash>);

/// One writer's turn at a seal, for a client of your own. Its functions block.
///
/// [`Self::settle`] what is [unfinished](Self::unfinished), announce the write, make it, and then
/// [`Self::commit`]. If the write fails, drop this, and the next writer finds out what became of it.
pub struct SealWriter {
    advancing: Advancing,
    verifier: Verifier,
    signer: Option<(String, PublicKey)>,
    path: PathBuf,
    head: Seal,
    index: Index,
    /// For each row that an intent names: its state in the tree, and each that was announced, in order.
    announced: BTreeMap<String, (Option<RowHash>, Vec<Option<RowHash>>)>,
    /// Whether those intents are another writer's, who may or may not have acted on them.
    is_unsettled: bool,
    _lock: Lock,
}

impl SealWriter {
    fn open(
        advancing: &Advancing,
        collection: &str,
        signer: Option<(&str, PublicKey)>,
        lock: Lock,
    ) -> Result<Self, Error> {
        let (sealed, path) = (&advancing.sealed, advancing.path()?);
        let verifier = advancing.verifier(collection)?;
        adopt_logged(sealed, path, &verifier, collection)?;
        let head = sealed.verify(&verifier, collection)?.seal().clone();
        if let Some((kid, _)) = signer.filter(|&(kid, key)| head.has_other_key(kid, key)) {
            return Err(Error::KeyIdTaken(kid.into()));
        }
        files::check_upgradable(path, &head)?;
        let place = sealed.source.shared_index();
        let (index, tree) = match place.as_ref().and_then(|at| caught_up(at, &sealed.source, &head))
        {
            Some(index) => (index, head.tree()),
            None => rebuilt(place.as_deref(), &sealed.source, &head).map_err(Error::RowList)?,
        };
        let mut writer = Self {
            advancing: advancing.clone(),
            verifier,
            signer: signer.map(|(kid, key)| (kid.into(), key)),
            path: path.into(),
            is_unsettled: head.is_intent(),
            head,
            index,
            announced: BTreeMap::new(),
            _lock: lock,
        };
        // A sealer that was stopped has not logged its seal.
        if !writer.head.is_intent() && writer.head.changed() == 0 {
            writer.log_head()?;
        }
        if writer.head.version() == 1 {
            writer.publish(Step::Upgrade(tree), &[])?;
        }
        let intents = (writer.head.sequence() - writer.head.settled()) as usize;
        let entries = Entry::chain(&sealed.source, &writer.head).take(intents);
        let changes = Vec::from_iter(entries.map_while(|entry| entry.changes().ok()));
        changes.into_iter().rev().for_each(|changes| writer.note(changes));
        if writer.announced.is_empty() {
            writer.finish(|_, _| None)?;
        }
        Ok(writer)
    }

    fn log_head(&self) -> Result<(), Error> {
        match Entry::chain(&self.advancing.sealed.source, &self.head).next() {
            Some(_) => Ok(()),
            None => files::write_entry(&self.path, &self.head, &[]),
        }
    }

    /// The newest seal.
    pub fn seal(&self) -> &Seal {
        &self.head
    }

    /// The ids of the rows whose changes are announced and not yet committed.
    pub fn unfinished(&self) -> Vec<String> {
        self.announced.keys().cloned().collect()
    }

    /// Commits each announced change that the store has made, and drops the others. `stored` are all the rows
    /// that it has under the [unfinished](Self::unfinished) ids.
    pub fn settle(&mut self, stored: &[RecordBatch], columns: &Columns) -> Result<(), Error> {
        let (mut found, with_text) = (BTreeMap::<_, Vec<_>>::new(), self.head.covers_text());
        for rows in stored {
            let cells = Cells::read(rows.clone(), rows.schema_ref(), columns, with_text)?;
            for (row, id) in (0..cells.len()).filter_map(|row| Some((row, cells.ids.get(row)?))) {
                let pin = cells.pins.get(row).and_then(|pin| Pin::parse(pin).ok());
                let hash = pin.and_then(|pin| cells.hash(row, &pin, with_text));
                found.entry(id.to_owned()).or_default().extend(hash);
            }
        }
        self.finish(|id, announced| {
            announced.iter().copied().rfind(|state| match (state, found.get(id)) {
                (Some(hash), Some(hashes)) => hashes.contains(hash),
                (state, hashes) => state.is_none() && hashes.is_none(),
            })
        })
    }

    /// Announces that `rows` are to be written, with the `pins` that [`sign_rows`](crate::sign_rows) gave.
    pub fn intend(
        &mut self,
        rows: RecordBatch,
        pins: &[String],
        columns: &Columns,
    ) -> Result<(), Error> {
        if rows.num_rows() != pins.len() {
            return Err(Error::Unsealable("there must be one pin for each row"));
        }
        let (schema, with_text) = (rows.schema(), self.head.covers_text());
        let cells = Cells::read(rows, &schema, columns, with_text)?;
        let states =
            pins.iter().enumerate().map(|(row, pin)| new_state(&cells, row, pin, with_text));
        self.announce(states.collect::<Result<_, _>>()?)
    }

    /// Announces that these rows are to be deleted.
    pub fn intend_delete(&mut self, ids: impl IntoIterator<Item = String>) -> Result<(), Error> {
        self.announce(ids.into_iter().map(|id| (id, None)).collect())
    }

    /// Announces that every row is to be deleted.
    pub fn intend_clear(&mut self) -> Result<(), Error> {
        let sealed = self.with_index(|mut index, tree| {
            let mut ids = Vec::new();
            tree.visit(&mut index, |_| true, |id, _| ids.push(id)).map(|()| ids)
        })?;
        self.intend_delete(sealed.into_iter().chain(self.unfinished()))
    }

    /// Says that the store has made every change that this writer announced.
    pub fn commit(&mut self) -> Result<(), Error> {
        self.check_settled()?;
        self.finish(|_, announced| announced.last().copied())
    }

    fn check_settled(&self) -> Result<(), Error> {
        match self.is_unsettled {
            true => {
                Err(Error::Unsealable("an earlier write is unfinished, and must be settled first"))
            }
            false => Ok(()),
        }
    }

    fn announce(&mut self, states: Vec<RowState>) -> Result<(), Error> {
        self.check_settled()?;
        let ids = || states.iter().map(|(id, _)| &**id);
        let sealed = self.with_index(|mut index, tree| rows::find(tree, &mut index, ids()))?;
        let mut changes = Vec::with_capacity(states.len());
        for (id, new) in &states {
            new.map(|hash| lines::row_line(id, hash)).transpose()?;
            let old = sealed[&**id];
            if old != *new || self.announced.contains_key(id) {
                changes.push(RowChange { id: id.clone(), old, new: *new });
            }
        }
        if changes.is_empty() {
            return Ok(());
        }
        let signer = self.signer.clone();
        let signer = signer.as_ref().map(|(kid, key)| (&**kid, *key));
        self.publish(Step::Intent(&changes, signer), &changes)?;
        self.note(changes);
        Ok(())
    }

    fn note(&mut self, changes: Vec<RowChange>) {
        for RowChange { id, old, new } in changes {
            self.announced.entry(id).or_insert((old, Vec::new())).1.push(new);
        }
    }

    /// Ends every intent. `choose` picks one of the states that were announced for a row, or leaves it as it was.
    fn finish(
        &mut self,
        choose: impl Fn(&str, &[Option<RowHash>]) -> Option<Option<RowHash>>,
    ) -> Result<(), Error> {
        if !self.head.is_intent() {
            return Ok(());
        }
        let change = |(id, (old, announced)): (&String, &(_, Vec<_>))| {
            let new = choose(id, announced).filter(|new| new != old)?;
            Some(RowChange { id: id.clone(), old: *old, new })
        };
        let changes = Vec::from_iter(self.announced.iter().filter_map(change));
        let (sequence, rows) =
            (self.head.sequence() + 1, || changes.iter().map(|row| (&*row.id, row.new)));
        let tree = self
            .with_index(|index, tree| index.write(sequence, |nodes| tree.update(nodes, rows())))?;
        self.publish(Step::Commit(&changes, tree), &changes)?;
        (self.announced, self.is_unsettled) = (BTreeMap::new(), false);
        Ok(())
    }

    /// If the index fails, it is built again, once.
    fn with_index<T>(
        &mut self,
        work: impl Fn(&Index, KeyedTree) -> Result<T, String>,
    ) -> Result<T, Error> {
        let (source, tree) = (&self.advancing.sealed.source, self.head.tree());
        let outcome = work(&self.index, tree).or_else(|_| {
            self.index = rebuilt(source.shared_index().as_deref(), source, &self.head)?.0;
            work(&self.index, tree)
        });
        outcome.map_err(Error::RowList)
    }

    /// The entry comes first, so that a reader who has a seal can also have its changes.
    fn publish(&mut self, step: Step<'_>, changes: &[RowChange]) -> Result<(), Error> {
        let seal = self.head.next(step, &self.advancing.author, pinproof_io::now())?;
        // A key that has expired meanwhile must not leave a seal that readers refuse.
        seal.clone().verify(&self.verifier, seal.collection())?;
        files::write_entry(&self.path, &seal, changes)?;
        files::write_seal(&self.path, &seal)?;
        self.head = seal;
        if !self.head.is_intent() {
            let _ = self.advancing.sealed.verify(&self.verifier, self.head.collection())?;
        }
        Ok(())
    }

    fn view(&self) -> Result<SealView, Error> {
        SealView::open(&self.advancing.sealed, &self.verifier, self.head.collection())
    }
}

/// Brings the seal's file up to the log, if a writer was stopped between the two.
fn adopt_logged(
    sealed: &Sealed,
    path: &Path,
    verifier: &Verifier,
    collection: &str,
) -> Result<(), Error> {
    let follower = |head: &Seal| {
        let entry = Entry::open(&sealed.source, head.sequence() + 1).ok()?;
        let next = entry.seal.clone().verify(verifier, collection).ok()?.seal().clone();
        (next.previous() == Some(head.hash()) && entry.changes().is_ok()).then_some(next)
    };
    let logged = std::iter::successors(follower(&sealed.newest()?), follower);
    logged.last().map_or(Ok(()), |newest| files::write_seal(path, &newest))
}

/// The state that `row` has once it is written with `pin`, which was just made for it.
pub(crate) fn new_state(
    cells: &Cells,
    row: usize,
    pin: &str,
    with_text: bool,
) -> Result<RowState, Error> {
    let pin = Pin::parse(pin).map_err(Error::store)?;
    if with_text && pin.extra().coverage().is_some_and(|coverage| coverage.lacks_source) {
        return Err(Error::SealCovers("text"));
    }
    let state = cells.ids.get(row).zip(cells.hash_matching(row, &pin, with_text));
    state.map(|(id, hash)| (id.into(), Some(hash))).ok_or_else(|| Error::store(Fault::IdMissing))
}
