//! A full seal, from its rows to its files.

use std::io::Write;

use pinproof_core::UnixTime;
use pinproof_core::seal::{Contents, KeyedTree, Seal};
use pinproof_core::vector::Verifier;
use pinproof_io::fs::{AtomicFile, Permissions};

use super::changes::Differences;
use super::{Changes, SealReport, Sealing};
use crate::advancing::{RowState, sealers};
use crate::audit::Summary;
use crate::sealed::files::{self, Lock};
use crate::sealed::lines;
use crate::sealed::rebuild::{self, NewIndex};
use crate::sealed::source::{Part, Source};
use crate::spill::Spill;
use crate::{AuditReport, Error, Observer, Policy};

/// A seal while its rows come in.
pub(crate) struct SealBuilder {
    sealing: Sealing,
    /// The policy's keys, and the sealer's.
    verifier: Verifier,
    now: UnixTime,
    covers_text: bool,
    previous: Option<Seal>,
    differences: Result<Differences, String>,
    list: AtomicFile,
    rows: Spill<RowState>,
    lock: Option<Lock>,
}

impl SealBuilder {
    /// Fails now on whatever would keep the seal from being written or accepted. This blocks.
    pub fn new(
        sealing: &Sealing,
        policy: &Policy,
        table: &str,
        now: UnixTime,
        lock: Option<Lock>,
    ) -> Result<Self, Error> {
        policy.check_can_seal()?;
        let (collection, covers_text) = (policy.collection_for(table), policy.checks_source);
        let verifier = sealers(policy.verifier.ring().clone(), &sealing.author, collection, now)?;
        let (previous, sealed) = sealing.previous()?.unzip();
        if let Some(path) = &sealing.state
            && let Some((newest, hash)) =
                files::update_state(path, |state| state.newest(collection))?
        {
            let line = sealed
                .iter()
                .zip(&previous)
                .flat_map(|(sealed, seal)| sealed.history(seal.clone()));
            let mut later = line.take_while(|seal| seal.sequence() >= newest);
            if !later.any(|seal| seal.hash() == hash || seal.previous() == Some(hash)) {
                return Err(Error::NotNewest(newest));
            }
        }
        let differences = match &sealed {
            Some(sealed) => Differences::since(sealed, &verifier, collection, covers_text)?,
            None => Err("this is the first seal".into()),
        };
        sealing.check_known(previous.as_ref(), differences.as_ref().err())?;
        if let Some((sealed, path)) =
            sealed.zip(sealing.state.as_ref()).filter(|_| !sealing.is_dry_run)
        {
            // Record it if trusted, or a second interruption would leave the state two seals behind.
            let _ = sealed.state(path).verify(&verifier, collection);
        }
        let list =
            AtomicFile::create(&files::staged_list_path(&sealing.output), Permissions::Inherited)
                .map_err(files::error_at(&sealing.output))?;
        let (sealing, rows) = (sealing.clone(), Spill::new(0));
        Ok(Self { sealing, verifier, now, covers_text, previous, differences, list, rows, lock })
    }

    /// Says about how many rows are to come.
    pub fn for_rows(self, rows: u64) -> Self {
        Self { rows: Spill::new(rows), ..self }
    }

    pub fn add(&mut self, page: &Summary) -> Result<(), Error> {
        for (row, key) in page.id_keys.iter().enumerate() {
            let (Some(key), (Some(id), hash)) = (key, page.row(row)) else { continue };
            if let Some(hash) = hash {
                writeln!(self.list, "{}", lines::row_line(id, hash)?)
                    .map_err(files::error_at(&self.sealing.output))?;
            }
            self.rows.push(key.in_tree(), &(id.into(), hash))?;
        }
        Ok(())
    }

    /// Writes the files if `audit` is clean. This blocks.
    pub fn finish(
        mut self,
        mut audit: AuditReport,
        observer: &mut dyn Observer,
    ) -> Result<SealReport, Error> {
        let may_seal = audit.is_intact() && !self.sealing.is_dry_run;
        if may_seal && self.lock.is_none() {
            self.lock = Some(Lock::wait_for(&self.sealing.output)?);
            if self.sealing.previous()?.map(|(seal, _)| seal) != self.previous {
                return Err(Error::conflict("another seal was written there meanwhile"));
            }
        }
        let source = Source::Path(self.sealing.output.clone());
        let place = source.shared_index().filter(|_| may_seal);
        let index = NewIndex::create(place.as_deref(), &source).map_err(Error::store)?;
        let (tree, changes) = self.compare(&index, observer)?;
        let sealing = &self.sealing;
        sealing.check_known(self.previous.as_ref(), changes.as_ref().err())?;
        let has_changes = changes.as_ref().is_ok_and(|changes| *changes != Changes::default());
        let stopped = has_changes && !sealing.accepts_changes && !sealing.is_dry_run;
        audit.root = audit.is_intact().then_some(tree.root);
        let seal = (may_seal && !stopped).then(|| self.write(&audit, tree, index)).transpose()?;
        Ok(SealReport { audit, seal, stopped, changes })
    }

    /// Builds the tree of the rows in `new`, and finds how they differ from the last seal's.
    fn compare(
        &mut self,
        new: &NewIndex,
        observer: &mut dyn Observer,
    ) -> Result<(KeyedTree, Result<Changes, String>), Error> {
        let rows = std::mem::replace(&mut self.rows, Spill::new(0));
        let mut differences = std::mem::replace(&mut self.differences, Err(String::new()));
        let sequence = self.previous.as_ref().map_or(0, Seal::sequence) + 1;
        let tree = new.index.write(sequence, |nodes| {
            rows.into_shards().try_fold(KeyedTree::empty(), |tree, shard| {
                let (prefix, rows) = shard.map_err(|error| error.to_string())?;
                if let Ok(known) = &mut differences
                    && let Err(why) = known.add_shard(prefix, &rows, observer)
                {
                    differences = Err(why);
                }
                tree.update(nodes, rows.iter().map(|(id, hash)| (&**id, *hash)))
            })
        });
        Ok((tree.map_err(Error::store)?, differences.map(|known| known.changes)))
    }

    fn write(self, audit: &AuditReport, tree: KeyedTree, index: NewIndex) -> Result<Seal, Error> {
        let Self { sealing, verifier, now, covers_text, previous, mut list, lock: _lock, .. } =
            self;
        let (collection, output) = (&*audit.collection, &sealing.output);
        let contents = Contents { collection, tree, covers_text, keys: &audit.keys };
        let seal = Seal::sign(&contents, previous.as_ref(), &sealing.author, now)?;
        let verified = seal.clone().verify(&verifier, collection)?;
        let failed = files::error_at(output);
        let mut file = AtomicFile::create(output, Permissions::Inherited).map_err(&failed)?;
        file.write_all(files::seal_file(&seal).as_bytes()).map_err(&failed)?;
        file.sync().and_then(|()| list.sync()).map_err(&failed)?;
        // Wherever this stops, the seal that is there has its list, in place or waiting.
        let commit = || {
            let source = Source::Path(output.clone());
            let is_waiting =
                |last| rebuild::from_list(Part::StagedList, None, &source, last).is_ok();
            if previous.as_ref().is_some_and(is_waiting) {
                files::promote_list(output)?;
            }
            list.commit().and_then(|()| file.commit()).map_err(&failed)?;
            index.commit().map_err(Error::store)?;
            files::write_entry(output, &seal, &[])?;
            files::promote_list(output)
        };
        match &sealing.state {
            // Under the lock, so that of two sealers that follow one seal only the first writes.
            Some(path) => files::update_state(path, |state| {
                let mut next = state.clone();
                next.admit(&verified, |_| None)?;
                commit().map(|()| *state = next)
            })??,
            None => commit()?,
        }
        Ok(seal)
    }
}
