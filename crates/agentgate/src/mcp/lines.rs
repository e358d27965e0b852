//! JSON-RPC messages, a line each, from either side.

use serde::Deserialize;
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::sync::mpsc;

use super::MAX_MESSAGE_BYTES;
use super::message::Message;

/// How much of each end of a line that is too long is kept.
const END_BYTES: usize = 64;

/// What can be wrong with `what`, if it does not parse.
pub fn unreadable(what: &str) -> String {
    format!("{what} is malformed, is nested too deeply, or is over {MAX_MESSAGE_BYTES} bytes")
}

pub struct Reader<R> {
    input: BufReader<R>,
    line: Line,
}

#[derive(Default)]
pub struct Line {
    bytes: Vec<u8>,
    is_cut: bool,
}

impl<R: AsyncRead + Unpin> Reader<R> {
    pub fn new(input: R) -> Self {
        Self { input: BufReader::with_capacity(64 << 10, input), line: Line::default() }
    }

    /// It can be cancelled.
    pub async fn next(&mut self) -> Option<Line> {
        loop {
            let Some(ready) = self.input.fill_buf().await.ok().filter(|buffer| !buffer.is_empty())
            else {
                return Some(std::mem::take(&mut self.line)).filter(|last| !last.bytes.is_empty());
            };
            let end = ready.iter().position(|&byte| byte == b'\n');
            let (length, bytes) = (end.map_or(ready.len(), |at| at + 1), &mut self.line.bytes);
            bytes.extend_from_slice(&ready[..length]);
            self.input.consume(length);
            if bytes.len() > MAX_MESSAGE_BYTES {
                bytes.drain(END_BYTES..bytes.len() - END_BYTES);
                self.line.is_cut = true;
            }
            if end.is_some() {
                return Some(std::mem::take(&mut self.line));
            }
        }
    }
}

impl Line {
    /// `None` if it was too long.
    pub fn text(&self) -> Option<String> {
        let text = String::from_utf8_lossy(&self.bytes);
        (!self.is_cut).then(|| text.trim_start_matches('\u{feff}').trim_end().into())
    }

    pub fn parse(&self) -> Option<Message> {
        Message::parse(self.text()?)
    }

    /// The id of a message that cannot be read whole, so that its call ends at once.
    pub fn id(&self) -> Option<Value> {
        let within = |end: &[u8]| {
            let text = String::from_utf8_lossy(end);
            let id = Value::deserialize(&mut serde_json::Deserializer::from_str(
                text.rsplit_once("\"id\":")?.1,
            ));
            id.ok().filter(|id| id.is_string() || id.is_number())
        };
        let (bytes, length) = (&self.bytes, self.bytes.len());
        let ends = [&bytes[..length.min(END_BYTES)], &bytes[length.saturating_sub(END_BYTES)..]];
        ends.into_iter().find_map(within).filter(|_| bytes.starts_with(b"{"))
    }
}

/// Writes each message as a line. It is a task of its own, so that a send that is dropped leaves no half of one.
pub async fn write_all<T>(
    mut output: impl AsyncWrite + Unpin,
    mut queue: mpsc::Receiver<T>,
    encode: fn(T) -> String,
) {
    while let Some(message) = queue.recv().await
        && output.write_all((encode(message) + "\n").as_bytes()).await.is_ok()
        && output.flush().await.is_ok()
    {}
}
