//! The log: JSON lines on standard error.
//!
//! A line is written at once, unless others came just before it. Under load lines are gathered, since
//! threads would otherwise spend more time queueing for standard error than answering.

use std::io::{self, Write};
use std::mem::take;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use tracing::Level;
use tracing_subscriber::fmt::writer::MakeWriterExt;

/// Lines closer together than this are gathered.
const BURST: Duration = Duration::from_millis(2);
/// The longest that the end of a burst waits.
const DELAY: Duration = Duration::from_millis(100);

static PENDING: Mutex<Pending> = Mutex::new(Pending { lines: Vec::new(), written: None });

struct Pending {
    lines: Vec<u8>,
    written: Option<Instant>,
}

/// Writes the last lines when it is dropped, on a panic too.
pub struct Log;

impl Drop for Log {
    fn drop(&mut self) {
        flush();
    }
}

pub fn start() -> Log {
    let urgent = (|| Line { may_wait: false }).with_max_level(Level::WARN);
    tracing_subscriber::fmt()
        .json()
        .flatten_event(true)
        .with_target(false)
        .with_writer(urgent.or_else(|| Line { may_wait: true }))
        .init();
    tokio::spawn(async {
        loop {
            tokio::time::sleep(DELAY).await;
            flush();
        }
    });
    Log
}

fn flush() {
    pending().write();
}

fn pending() -> MutexGuard<'static, Pending> {
    PENDING.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Pending {
    /// A reader that has stalled holds up the server, so no line is dropped and none piles up.
    fn write(&mut self) {
        if !self.lines.is_empty() {
            // There is nowhere left to report a failure.
            let _ = io::stderr().write_all(&take(&mut self.lines));
            self.written = Some(Instant::now());
        }
    }
}

struct Line {
    may_wait: bool,
}

impl Write for Line {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let mut pending = pending();
        pending.lines.extend(line);
        if !self.may_wait || pending.written.is_none_or(|last| last.elapsed() >= BURST) {
            pending.write();
        }
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
