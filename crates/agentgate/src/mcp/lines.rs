//! JSON-RPC messages, a line each, from either side.

use rmcp::model::RequestId;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncBufReadExt, AsyncRead, BufReader};

use super::MAX_MESSAGE_BYTES;

/// How much of each end of a line that is too long is kept.
const END_BYTES: usize = 64;

/// What can be wrong with `what`, if it does not parse.
pub fn unreadable(what: &str) -> String {
    format!(
        "{what} is malformed, has half of a surrogate pair, is nested too deeply, or is over {MAX_MESSAGE_BYTES} bytes"
    )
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
            let ready = self.input.fill_buf().await.ok().filter(|buffer| !buffer.is_empty())?;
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
    pub fn parse<T: DeserializeOwned>(&self) -> Option<T> {
        let bytes = self.bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&self.bytes);
        (!self.is_cut).then(|| serde_json::from_slice(bytes).ok())?
    }

    /// The id of a message that cannot be read whole, so that its call ends at once.
    pub fn id(&self) -> Option<RequestId> {
        /// The members that are passed over can have any depth, and any escapes.
        #[derive(Deserialize)]
        struct Head {
            id: RequestId,
        }
        let within = |end: &[u8]| {
            let text = String::from_utf8_lossy(end);
            let rest = text.rsplit_once("\"id\":")?.1;
            RequestId::deserialize(&mut serde_json::Deserializer::from_str(rest)).ok()
        };
        let (bytes, length) = (&self.bytes, self.bytes.len());
        let ends = [&bytes[..length.min(END_BYTES)], &bytes[length.saturating_sub(END_BYTES)..]];
        let id = self.parse().map(|Head { id }| id).or_else(|| ends.into_iter().find_map(within));
        id.filter(|_| bytes.starts_with(b"{"))
    }
}
