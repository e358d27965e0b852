//! The progress bar, and the files of all findings and of all changes.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use pinproof_io::fs::{AtomicFile, Permissions};
use pinproof_store::{Change, Finding, Observer, Stage};
use serde::Serialize;
use serde_json::json;

use crate::output::escape_json;
use crate::{files, keys};

/// Shows a job's progress on standard error if that is a terminal, and logs its findings.
pub struct Progress {
    pub bar: ProgressBar,
    log: Option<Log>,
    changes: Option<Log>,
}

impl Progress {
    /// `findings` is opened now, so that a bad path fails before the job and not after it.
    pub fn new(findings: Option<&Path>) -> Result<Self> {
        Ok(Self { bar: ProgressBar::hidden(), log: Log::open(findings)?, changes: None })
    }

    pub fn with_changes(self, path: Option<&Path>) -> Result<Self> {
        Ok(Self { changes: Log::open(path)?, ..self })
    }

    /// Clears the bar, and puts the files in their places.
    pub fn finish(self) -> Result<()> {
        self.bar.finish_and_clear();
        self.log.into_iter().chain(self.changes).try_for_each(|log| {
            let context = cannot_write(&log.path);
            log.finish().context(context)
        })
    }
}

impl Observer for Progress {
    fn stage(&mut self, stage: Stage, rows: Option<u64>) {
        let (bar, template) = match rows {
            Some(rows) => (
                ProgressBar::new(rows),
                "{msg} {wide_bar} {human_pos}/{human_len} rows, {eta} left",
            ),
            None => (ProgressBar::no_length(), "{msg} {human_pos} rows"),
        };
        let style =
            ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar());
        self.bar.finish_and_clear();
        self.bar =
            bar.with_style(style).with_finish(ProgressFinish::AndClear).with_message(match stage {
                Stage::Signing => "Signing",
                Stage::Auditing => "Auditing",
                _ => "Checking",
            });
    }

    fn advance(&mut self, rows: u64) {
        self.bar.inc(rows);
    }

    fn finding(&mut self, finding: &Finding) {
        self.log.iter_mut().for_each(|log| log.write(finding));
    }

    fn change(&mut self, change: Change, id: &str) {
        self.changes.iter_mut().for_each(|log| log.write(&json!({"id": id, "change": change})));
    }
}

fn cannot_write(path: &Path) -> String {
    format!("cannot write {}", path.display())
}

/// A file of JSON Lines. A job that fails leaves no file, since a short one would look clean.
struct Log {
    file: Sink,
    path: PathBuf,
    outcome: io::Result<()>,
}

impl Log {
    fn open(path: Option<&Path>) -> Result<Option<Self>> {
        path.map(|path| Self::create(path).with_context(|| cannot_write(path))).transpose()
    }

    fn write(&mut self, entry: &impl Serialize) {
        if self.outcome.is_ok() {
            let line = serde_json::to_string(entry).map_err(io::Error::from);
            self.outcome =
                line.and_then(|line| writeln!(self.file.writer(), "{}", escape_json(&line)));
        }
    }

    fn create(path: &Path) -> io::Result<Self> {
        // Through any link, and only a regular file, since reading a pipe would wait.
        if path.is_file() && keys::looks_like_key(path) {
            return Err(io::Error::other("it looks like a key, which is never overwritten"));
        }
        if path.is_file() && files::is_seal_file(path) {
            return Err(io::Error::other("it is a seal, its row list, a state or a signed report"));
        }
        let file = match path.symlink_metadata() {
            Ok(found) if !found.is_file() => Sink::Stream(BufWriter::new(File::create(path)?)),
            _ => Sink::File(AtomicFile::create(path, Permissions::Inherited)?),
        };
        Ok(Self { file, path: path.into(), outcome: Ok(()) })
    }

    fn finish(self) -> io::Result<()> {
        self.outcome?;
        match self.file {
            Sink::File(file) => file.commit(),
            Sink::Stream(mut stream) => stream.flush(),
        }
    }
}

enum Sink {
    File(AtomicFile),
    /// Such as /dev/stdout or a pipe, which is written to and not replaced.
    Stream(BufWriter<File>),
}

impl Sink {
    fn writer(&mut self) -> &mut dyn Write {
        match self {
            Self::File(file) => file,
            Self::Stream(stream) => stream,
        }
    }
}
