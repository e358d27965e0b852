//! The client on standard input and output.
//!
//! `rmcp`'s own reader tells no handler when the input ends, and gives no answer to a request that it cannot parse.

use std::io;

use rmcp::RoleServer;
use rmcp::model::{ClientJsonRpcMessage, ErrorData, RequestId, ServerJsonRpcMessage};
use rmcp::transport::Transport;
use rmcp::transport::async_rw::AsyncRwTransport;
use rmcp::transport::io::{StdioReader, StdioWriter, stdio_pipes};
use serde::Deserialize;
use serde_json::Value;
use tokio::io::{Empty, empty};
use tokio::sync::watch;

use super::lines::{Reader, unreadable};

pub struct Stdio {
    incoming: Reader<StdioReader>,
    outgoing: AsyncRwTransport<RoleServer, Empty, StdioWriter>,
    has_ended: watch::Sender<bool>,
}

impl Stdio {
    pub fn new(has_ended: watch::Sender<bool>) -> Self {
        let (input, output) = stdio_pipes();
        let outgoing = AsyncRwTransport::new_server(empty(), output);
        Self { incoming: Reader::new(input), outgoing, has_ended }
    }
}

/// Every message needs an answer, except responses and notifications.
fn wants_answer(message: &Value) -> bool {
    let has = |name| message.get(name).is_some();
    if has("method") { has("id") } else { !has("result") && !has("error") }
}

impl Transport<RoleServer> for Stdio {
    type Error = io::Error;

    fn send(
        &mut self,
        message: ServerJsonRpcMessage,
    ) -> impl Future<Output = io::Result<()>> + Send + 'static {
        self.outgoing.send(message)
    }

    async fn receive(&mut self) -> Option<ClientJsonRpcMessage> {
        while let Some(line) = self.incoming.next().await {
            if let Some(message) = line.parse() {
                return Some(message);
            }
            let answer = match line.parse::<Value>() {
                Some(json) => wants_answer(&json).then(|| RequestId::deserialize(&json["id"]).ok()),
                None => line.id().map(Some),
            };
            if let Some(id) = answer {
                let why = ErrorData::invalid_request(unreadable("the request"), None);
                // In a task, since this function can be cancelled.
                tokio::spawn(self.send(ServerJsonRpcMessage::error(why, id)));
            }
        }
        self.has_ended.send_replace(true);
        None
    }

    async fn close(&mut self) -> io::Result<()> {
        self.outgoing.close().await
    }
}
