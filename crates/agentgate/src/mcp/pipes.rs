//! JSON-RPC on a child's pipes. Results stay as the server wrote them: a tool's pin and its signature cover
//! members that `rmcp`'s types would drop.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use rmcp::RoleClient;
use rmcp::model::{
    ClientJsonRpcMessage, CustomResult, ErrorData, ServerJsonRpcMessage, ServerResult,
};
use rmcp::transport::Transport;
use serde_json::Value;
use tokio::io::AsyncWriteExt;
use tokio::process::{ChildStdin, ChildStdout};
use tokio::sync::{Notify, mpsc};

use super::lines::{Reader, unreadable};

/// What the pipes and their owner tell each other.
#[derive(Default)]
pub struct Signals {
    /// The handshake is over.
    pub is_ready: AtomicBool,
    /// The server has said that its tools changed. It is set before any later message is read.
    pub is_stale: AtomicBool,
    pub has_ended: AtomicBool,
    pub wakeup: Notify,
}

pub struct Pipes {
    outgoing: Option<mpsc::Sender<Vec<u8>>>,
    incoming: Reader<ChildStdout>,
    signals: Arc<Signals>,
}

impl Pipes {
    pub fn new(mut input: ChildStdin, output: ChildStdout, signals: Arc<Signals>) -> Self {
        // A task of its own, so that a send that is dropped leaves no half of a message.
        let (outgoing, mut queue) = mpsc::channel::<Vec<u8>>(64);
        tokio::spawn(async move {
            while let Some(line) = queue.recv().await
                && input.write_all(&line).await.is_ok()
            {}
        });
        Self { outgoing: Some(outgoing), incoming: Reader::new(output), signals }
    }

    fn parse(&self, mut message: Value) -> Option<ServerJsonRpcMessage> {
        if message["method"] == "notifications/tools/list_changed" {
            self.signals.is_stale.store(true, Relaxed);
            self.signals.wakeup.notify_one();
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

impl Transport<RoleClient> for Pipes {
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
        while let Some(line) = self.incoming.next().await {
            let message = match line.parse() {
                Some(message @ Value::Object(_)) => self.parse(message),
                // A line with no id is the server's log output.
                _ => line.id().map(|id| {
                    let why = ErrorData::internal_error(unreadable("its answer"), None);
                    ServerJsonRpcMessage::error(why, Some(id))
                }),
            };
            if message.is_some() {
                return message;
            }
        }
        self.signals.has_ended.store(true, Relaxed);
        self.signals.wakeup.notify_one();
        None
    }

    async fn close(&mut self) -> io::Result<()> {
        self.outgoing = None;
        Ok(())
    }
}
