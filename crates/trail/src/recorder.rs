use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use pinproof_core::keys::Signer;
use pinproof_core::trail::{Checkpoint, Chunk, Entry, Kind, Openings, Stamp, Trail, Writer};
use pinproof_io::fs::{Permissions, replace};
use serde::Serialize;
use serde_json::json;

use crate::files::{self, Log};
use crate::{Error, Options};

/// Kept free, so that a full trail can still be closed.
const CLOSING_ROOM: usize = 4 << 10;

/// Appends signed records to a file. Threads can share it.
///
/// Each method returns the record's index once the record is stored, and otherwise leaves the trail
/// as it was. Dropping a recorder does not close its run: only [`Recorder::close`] says that a run ended well.
pub struct Recorder {
    run: Mutex<Option<Run>>,
    process: u32,
}

struct Run {
    writer: Writer,
    log: Log,
    openings: Option<Log>,
    checkpoint: Option<PathBuf>,
    syncs: bool,
}

impl Recorder {
    /// Starts a trail at `path`, or verifies the one that is there and resumes it with a marker.
    ///
    /// A last line that a crash cut short is moved to `PATH.torn`.
    pub fn open(
        path: impl AsRef<Path>,
        signer: impl Signer + 'static,
        options: Options,
    ) -> Result<Self, Error> {
        let path = path.as_ref();
        let mut log = Log::open(path)?;
        let file = log.contents(Trail::MAX_BYTES)?;
        if matches!(file[..], [0xff, 0xfe, ..] | [0xfe, 0xff, ..]) {
            return Err(files::at(path)(std::io::Error::other(
                "it is in UTF-16, and is added to in UTF-8",
            )));
        }
        let trail = Trail::read(&file, &Openings::default());
        let trail = trail.map_err(|cause| Error::Invalid { path: path.into(), cause })?;
        let writer = Writer::new(&trail, Arc::new(signer), &options.withheld)?;
        if let Some(kept) =
            options.checkpoint.as_ref().filter(|file| file.symlink_metadata().is_ok())
        {
            trail.extends(&crate::read_checkpoint(kept)?).map_err(Error::RolledBack)?;
        }
        let declaration = match (trail.intent(), &options.intent) {
            (Some(declared), Some(given)) if declared != *given => return Err(Error::OtherIntent),
            (declared, given) => given.as_ref().filter(|_| declared.is_none()),
        };
        let (whole, torn) = file.split_at(file.len() - trail.torn_bytes());
        let start = || Entry::Start { credential: options.credential.as_deref(), torn };
        // Tried first, so that a bad credential leaves the file alone.
        writer.write(start(), &stamp()?)?;
        let mut openings = options.openings.as_deref().map(Log::open).transpose()?;
        openings.iter_mut().try_for_each(Log::end_line)?;
        if !torn.is_empty() {
            Log::open(&path.with_added_extension("torn"))?.append(&[torn, b"\n"].concat(), true)?;
            log.cut(whole.len() as u64)?;
        }
        log.end_line()?;

        let (checkpoint, syncs) = (options.checkpoint.clone(), !options.skips_sync);
        let mut run = Run { writer, log, openings, checkpoint, syncs };
        // A new trail starts with its declaration where it can, as other readers expect.
        if trail.length() > 0
            || !torn.is_empty()
            || options.credential.is_some()
            || declaration.is_none()
        {
            run.append(start())?;
        }
        if let Some(intent) = declaration {
            run.append(Entry::Declaration(intent))?;
        }
        if run.checkpoint.is_some() {
            run.checkpoint()?;
        }
        Ok(Self { run: Some(run).into(), process: std::process::id() })
    }

    /// Records any kind of step. `answers` is the index of the start that an end belongs to.
    pub fn record(
        &self,
        kind: Kind,
        payload: &impl Serialize,
        answers: Option<usize>,
    ) -> Result<usize, Error> {
        self.append(Entry::Step { kind, payload: &serde_json::to_string(payload)?, answers })
    }

    /// Records a prompt.
    pub fn llm_start(&self, prompt: &str) -> Result<usize, Error> {
        self.record(Kind::LlmStart, &json!({"prompt": prompt}), None)
    }

    /// Records the response to the prompt at `start`.
    pub fn llm_end(&self, start: usize, response: &str) -> Result<usize, Error> {
        self.record(Kind::LlmEnd, &json!({"response": response}), Some(start))
    }

    /// Records a call, whose arguments are an object. Make the call only if this succeeds.
    pub fn tool_start(&self, tool: &str, arguments: &impl Serialize) -> Result<usize, Error> {
        let payload = json!({"tool_name": tool, "tool_args": serde_json::to_value(arguments)?});
        self.record(Kind::ToolStart, &payload, None)
    }

    /// Records the output of the call at `start`.
    pub fn tool_end(&self, start: usize, output: &str) -> Result<usize, Error> {
        self.record(Kind::ToolEnd, &json!({"tool_output": output}), Some(start))
    }

    /// Records the pins of the chunks that a retriever returned.
    pub fn retrieved(&self, chunks: &[Chunk<'_>]) -> Result<usize, Error> {
        self.append(Entry::Retrieval(chunks))
    }

    /// Hands the trail over to another key.
    pub fn rotate(&self, signer: impl Signer + 'static) -> Result<usize, Error> {
        self.append(Entry::Rotation(Arc::new(signer)))
    }

    /// Signs the trail's length and tree head, and writes that to the checkpoint's file if there is one.
    pub fn checkpoint(&self) -> Result<Checkpoint, Error> {
        self.with_run(|run| run.as_ref().ok_or(Error::Closed)?.checkpoint())
    }

    /// Ends the run, with the agent's last words, and lets go of the file. If only the checkpoint's
    /// file cannot be written, that is an error, but the run is closed.
    pub fn close(&self, final_output: Option<&str>) -> Result<Checkpoint, Error> {
        self.with_run(|run| {
            run.as_mut().ok_or(Error::Closed)?.append(Entry::Close(final_output))?;
            run.take().ok_or(Error::Closed)?.checkpoint()
        })
    }

    /// How many bytes the file has.
    pub fn size(&self) -> Result<u64, Error> {
        self.with_run(|run| Ok(run.as_ref().ok_or(Error::Closed)?.log.length))
    }

    /// Lets go of the file and leaves the run unclosed, as a crash would.
    pub fn abandon(&self) {
        let _ = self.with_run(|run| Ok(run.take()));
    }

    fn append(&self, entry: Entry<'_>) -> Result<usize, Error> {
        self.with_run(|run| run.as_mut().ok_or(Error::Closed)?.append(entry))
    }

    fn with_run<T>(
        &self,
        work: impl FnOnce(&mut Option<Run>) -> Result<T, Error>,
    ) -> Result<T, Error> {
        // Before the lock, which a fork may have copied while it was held.
        if self.process != std::process::id() {
            return Err(Error::Forked);
        }
        work(&mut self.run.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

impl Run {
    fn append(&mut self, entry: Entry<'_>) -> Result<usize, Error> {
        let written = self.writer.write(entry, &stamp()?)?;
        let limit = Trail::MAX_BYTES - if written.next.is_closed() { 0 } else { CLOSING_ROOM };
        let overflows = |log: &Log, more: &str| log.length + more.len() as u64 > limit as u64;
        if overflows(&self.log, &written.line)
            || self.openings.iter().any(|log| overflows(log, &written.openings))
        {
            return Err(Error::Full);
        }
        // An opening with no record does no harm, and a record with no opening would.
        if let Some(openings) = self.openings.as_mut().filter(|_| !written.openings.is_empty()) {
            openings.append(written.openings.as_bytes(), self.syncs)?;
        }
        self.log.append(written.line.as_bytes(), self.syncs)?;
        self.writer = written.next;
        Ok(written.index)
    }

    fn checkpoint(&self) -> Result<Checkpoint, Error> {
        // A checkpoint that outlasted its records would keep the trail from being resumed.
        self.openings.iter().chain([&self.log]).try_for_each(Log::sync)?;
        let checkpoint = self.writer.checkpoint(pinproof_io::now())?;
        if let Some(path) = &self.checkpoint {
            replace(path, checkpoint.to_json().as_bytes(), Permissions::Private)
                .map_err(files::at(path))?;
        }
        Ok(checkpoint)
    }
}

fn stamp() -> Result<Stamp, Error> {
    let random = *pinproof_io::random().map_err(Error::Randomness)?;
    Ok(Stamp { micros: pinproof_io::since_epoch().as_micros() as i64, random })
}
