//! JSON-RPC on a child's pipes. Results stay as the server wrote them: a tool's pin and its signature cover
//! members that `rmcp`'s types would drop.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use rmcp::RoleClient;
use rmcp::model::{
    ClientJsonRpcMessage, CustomResult, ErrorData, RequestId, ServerJsonRpcMessage, ServerResult,
};
use rmcp::transport::Transport;
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::process::{ChildStdin, ChildStdout};
use tokio::sync::{Notify, mpsc};

use super::MAX_MESSAGE_BYTES;

/// How much of each end of an unreadable message is searched for its id.
const END_BYTES: usize = 64;

/// What the pipes and their owner tell each other.
#[derive(Default)]
pub struct Signals {
    /// The handshake is over.
    pub is_ready: AtomicBool,
    /// The server has said that its tools changed. It is set before any later message is read.
    pub is_stale: AtomicBool,
    pub has_ended: AtomicBool,
    pub news: Notify,
}

pub struct Lines {
    outgoing: Option<mpsc::Sender<Vec<u8>>>,
    incoming: BufReader<ChildStdout>,
    line: Vec<u8>,
    is_cut: bool,
    signals: Arc<Signals>,
}

impl Lines {
    pub fn new(mut input: ChildStdin, output: ChildStdout, signals: Arc<Signals>) -> Self {
        // A task of its own, so that a send that is dropped leaves no half of a message.
        let (outgoing, mut queue) = mpsc::channel::<Vec<u8>>(64);
        tokio::spawn(async move {
            while let Some(line) = queue.recv().await
                && input.write_all(&line).await.is_ok()
            {}
        });
        Self {
            outgoing: Some(outgoing),
            incoming: BufReader::with_capacity(64 << 10, output),
            line: Vec::new(),
            is_cut: false,
            signals,
        }
    }

    /// Of a line that is too long, only the two ends are kept. It can be cancelled.
    async fn read_line(&mut self) -> Option<(Vec<u8>, bool)> {
        loop {
            let ready = self.incoming.fill_buf().await.ok().filter(|it| !it.is_empty())?;
            let end = ready.iter().position(|&byte| byte == b'\n');
            let length = end.map_or(ready.len(), |at| at + 1);
            self.line.extend_from_slice(&ready[..length]);
            self.incoming.consume(length);
            if self.line.len() > MAX_MESSAGE_BYTES {
                self.line.drain(END_BYTES..self.line.len() - END_BYTES);
                self.is_cut = true;
            }
            if end.is_some() {
                return Some((std::mem::take(&mut self.line), std::mem::take(&mut self.is_cut)));
            }
        }
    }

    fn parse(&self, mut message: Value) -> Option<ServerJsonRpcMessage> {
        if message["method"] == "notifications/tools/list_changed" {
            self.signals.is_stale.store(true, Relaxed);
            self.signals.news.notify_one();
        }
        match message
            .get_mut("result")
            .filter(|_| self.signals.is_ready.load(Relaxed))
            .map(Value::take)
        {
            Some(result) => {
                let id = serde_json::from_value(message["id"].take()).ok()?;
                Some(ServerJsonRpcMessage::response(
                    ServerResult::CustomResult(CustomResult(result)),
                    id,
                ))
            }
            None => serde_json::from_value(message).ok(),
        }
    }
}

/// An answer that cannot be read ends its call at once, if its id can be found. Other lines are a server's chatter.
fn unreadable(line: &[u8]) -> Option<ServerJsonRpcMessage> {
    let id = |end: &[u8]| {
        let text = String::from_utf8_lossy(end);
        let digits = text
            .rsplit_once("\"id\":")?
            .1
            .trim_start()
            .split(|c: char| !c.is_ascii_digit())
            .next()?;
        digits.parse().ok().map(RequestId::Number)
    };
    let (head, tail) =
        (&line[..line.len().min(END_BYTES)], &line[line.len().saturating_sub(END_BYTES)..]);
    let id = id(head).or_else(|| id(tail)).filter(|_| line.starts_with(b"{"))?;
    let why = format!(
        "its answer is not JSON, is nested too deeply, or is over {MAX_MESSAGE_BYTES} bytes"
    );
    Some(ServerJsonRpcMessage::error(ErrorData::internal_error(why, None), Some(id)))
}

impl Transport<RoleClient> for Lines {
    type Error = io::Error;

    fn send(
        &mut self,
        message: ClientJsonRpcMessage,
    ) -> impl Future<Output = io::Result<()>> + Send + 'static {
        let outgoing = self.outgoing.clone();
        async move {
            let mut line = serde_json::to_vec(&message)?;
            line.push(b'\n');
            let outgoing = outgoing.ok_or(io::ErrorKind::BrokenPipe)?;
            outgoing.send(line).await.map_err(|_| io::ErrorKind::BrokenPipe.into())
        }
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        while let Some((line, is_cut)) = self.read_line().await {
            let message = match serde_json::from_slice(&line) {
                Ok(message @ Value::Object(_)) if !is_cut => self.parse(message),
                _ => unreadable(&line),
            };
            if message.is_some() {
                return message;
            }
        }
        self.signals.has_ended.store(true, Relaxed);
        self.signals.news.notify_one();
        None
    }

    async fn close(&mut self) -> io::Result<()> {
        self.outgoing = None;
        Ok(())
    }
}
