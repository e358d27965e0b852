//! The log: JSON lines on standard error.

use std::io::{self, BufWriter};

use tracing_appender::non_blocking::{NonBlockingBuilder, WorkerGuard};

/// A reader that has stalled holds up the server after this many lines, so none is dropped.
const MAX_WAITING_LINES: usize = 4096;

/// A thread of its own writes the lines, several at a time under load. Dropping the result writes the last.
pub fn start() -> WorkerGuard {
    let builder =
        NonBlockingBuilder::default().lossy(false).buffered_lines_limit(MAX_WAITING_LINES);
    let (writer, guard) = builder.finish(BufWriter::new(io::stderr()));
    tracing_subscriber::fmt()
        .json()
        .flatten_event(true)
        .with_target(false)
        .with_writer(writer)
        .init();
    guard
}
