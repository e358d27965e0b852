//! One client on standard input, in a session of its own with the server.
//!
//! Ids, versions and capabilities are the two sides' own, so whatever they agree on works. What the gate has
//! checked goes to the server in the gate's own encoding, so that no two parsers can read it differently.

mod asking;
mod calls;
mod from_server;
mod handshake;

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use pinproof_core::encoding::Digest;
use pinproof_gate::{Gate, Refusal};
use rmcp::transport::io::stdio_pipes;
use serde_json::{Value, json};
use tokio::sync::{mpsc, watch};
use tokio::task::{AbortHandle, JoinHandle};
use tokio::time::{sleep, timeout};

use self::asking::Questions;
use super::lines::{self, Reader, unreadable};
use super::message::{self, Message};
use super::{Catalogue, Hints, REFUSED, Upstream, denied, locked};

/// How long the calls that run may take once the client has closed its end.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(30);
/// The client's requests that are not answered yet.
const MAX_REQUESTS: usize = 4096;
const LISTEN: &str = "subscriptions/listen";

pub struct Relay {
    gate: Gate,
    catalogue: Arc<Catalogue>,
    upstream: Arc<Upstream>,
    hints: Arc<Hints>,
    output: Mutex<Option<mpsc::Sender<String>>>,
    is_disconnected: watch::Sender<bool>,
    session: Mutex<Session>,
}

#[derive(Default)]
struct Session {
    /// The capabilities that the client gave in `initialize`.
    capabilities: Option<Value>,
    /// The client's requests, by id.
    requests: HashMap<String, AbortHandle>,
    /// The ids of the client's subscriptions to the list of tools.
    subscriptions: Vec<Value>,
    /// The methods of the server's requests, by id.
    server_requests: HashMap<String, String>,
    /// The calls that have run as far as asking for input.
    continuations: HashSet<Digest>,
    questions: Questions,
}

/// A request of the client's.
struct Request {
    id: Value,
    method: String,
    params: Value,
}

impl Request {
    fn error(&self, code: i32, text: impl ToString) -> String {
        message::encode(&message::error(&self.id, code, text))
    }

    fn refusal(&self, why: &Refusal) -> String {
        self.error(REFUSED, denied(why))
    }

    /// A result that the gate has made itself.
    fn answer(&self, mut result: Value) -> String {
        if message::is_stateless(&self.params) && result.get("resultType").is_none() {
            result["resultType"] = "complete".into();
        }
        message::encode(&message::response(&self.id, "result", result))
    }
}

/// Relays until the client goes, or with `false` until the server does.
pub async fn serve(
    gate: Gate,
    catalogue: Arc<Catalogue>,
    upstream: Arc<Upstream>,
    incoming: mpsc::Receiver<Message>,
    hints: Arc<Hints>,
) -> bool {
    let ((input, output), (lines, queue)) = (stdio_pipes(), mpsc::channel(64));
    let writer = tokio::spawn(lines::write_all(output, queue, |line| line));
    let (output, is_disconnected) = (Some(lines).into(), watch::Sender::new(false));
    let relay = Arc::new(Relay {
        gate,
        catalogue,
        upstream,
        hints,
        output,
        is_disconnected,
        session: Mutex::default(),
    });
    let client = async {
        let mut reader = Reader::new(input);
        while let Some(line) = reader.next().await {
            relay.take_from_client(&line).await;
        }
        relay.drain().await;
    };
    tokio::select! {
        () = client => {}
        () = relay.upstream.receive(incoming, async |message| relay.take_from_server(message).await) => {}
        _ = relay.catalogue.watch(false) => {}
        () = relay.announce_changes() => {}
    }
    let has_client_gone = *relay.is_disconnected.borrow();
    relay.finish(writer).await;
    has_client_gone
}

impl Relay {
    async fn write(&self, line: String) {
        let output = locked(&self.output).clone();
        if let Some(output) = output {
            let _ = output.send(line).await;
        }
    }

    async fn send(&self, message: &Value) {
        self.write(message::encode(message)).await;
    }

    /// A call that runs is finished. One that waits for a person is dropped.
    async fn drain(&self) {
        self.is_disconnected.send_replace(true);
        let idle = async {
            while !locked(&self.session).requests.is_empty() {
                sleep(Duration::from_millis(5)).await;
            }
        };
        let _ = timeout(DRAIN_TIMEOUT, idle).await;
    }

    async fn finish(&self, writer: JoinHandle<()>) {
        // The requests that a server has left unanswered are told so first.
        let _ = timeout(Duration::from_secs(1), self.drain()).await;
        locked(&self.output).take();
        let _ = timeout(Duration::from_secs(5), writer).await;
    }

    async fn disconnected(&self) {
        let _ = self.is_disconnected.subscribe().wait_for(|is_gone| *is_gone).await;
    }

    async fn take_from_client(self: &Arc<Self>, line: &lines::Line) {
        let invalid =
            |id: &Value| message::error(id, message::INVALID_REQUEST, unreadable("the request"));
        let Some(mut message) = line.parse() else {
            if let Some(id) = line.id() {
                self.send(&invalid(&id)).await;
            }
            return;
        };
        let (id, method) = (message.id().cloned(), message.method().map(String::from));
        let is_response = message.json.get("result").or(message.json.get("error")).is_some();
        let params = message.json.get_mut("params").map(Value::take).unwrap_or_default();
        match (id, method) {
            (Some(id), Some(_))
                if message.is_pruned || !(params.is_object() || params.is_null()) =>
            {
                self.send(&invalid(&id)).await
            }
            (Some(id), Some(method)) => self.start(Request { id, method, params }).await,
            (None, Some(method)) => self.notify_server(&method, params).await,
            (Some(id), None) if is_response => self.answer_server(&id, message).await,
            (None, None) if is_response => {}
            (id, None) => self.send(&invalid(&id.unwrap_or_default())).await,
        }
    }

    async fn start(self: &Arc<Self>, request: Request) {
        let key = request.id.to_string();
        let fault = match &locked(&self.session).requests {
            requests if requests.contains_key(&key) => Some("a request with this id is still open"),
            requests => (requests.len() >= MAX_REQUESTS).then_some("too many requests are open"),
        };
        if let Some(fault) = fault {
            return self.write(request.error(message::INVALID_REQUEST, fault)).await;
        }
        let relay = self.clone();
        let task = tokio::spawn(async move {
            let key = request.id.to_string();
            if let Some(line) = relay.answer(request).await {
                relay.write(line).await;
            }
            locked(&relay.session).requests.remove(&key);
        });
        locked(&self.session).requests.insert(key, task.abort_handle());
        // So that it reaches the server before the client's next message.
        tokio::task::yield_now().await;
    }

    async fn answer(self: &Arc<Self>, request: Request) -> Option<String> {
        self.catalogue.note_request(&request.params);
        Some(match &*request.method {
            "initialize" | "server/discover" => self.handshake(request).await,
            "tools/list"
                if request.params["cursor"].as_str().is_some_and(|cursor| !cursor.is_empty()) =>
            {
                request.error(
                    message::INVALID_PARAMS,
                    "the list has one page, so there is no such cursor",
                )
            }
            "tools/list" => self
                .catalogue
                .list()
                .await
                .map_or_else(|why| request.refusal(&why), |page| request.answer(page)),
            LISTEN => return self.listen(request).await,
            "ping" | "logging/setLevel" | "completion/complete" => self.pass(request).await,
            method if method.starts_with("tasks/") => self.pass(request).await,
            _ => self.call(request).await,
        })
    }

    /// A request that starts nothing new. A task's result is recorded, since it is that of a call.
    async fn pass(&self, mut request: Request) -> String {
        self.keep_roots_in_answers(&mut request.params);
        if let Err(why) = self.gate.check_outgoing(&request.method, &request.params) {
            return request.refusal(&why);
        }
        let answer = match self
            .upstream
            .exchange(&request.id, &request.method, request.params.clone())
            .await
        {
            Ok(answer) => answer,
            Err(why) => return request.error(message::INTERNAL_ERROR, why),
        };
        let mut content = answer.json[answer.outcome()].clone();
        let is_for_model = request.method == "tasks/result"
            || ["result", "error", "inputRequests"].iter().any(|name| content.get(name).is_some());
        let check = if is_for_model { Gate::admit_message } else { Gate::screen_message };
        let checked = self
            .check_input_requests(&content)
            .and_then(|()| check(&self.gate, &request.method, &mut content));
        checked.map_or_else(|why| request.refusal(&why), |()| answer.with_outcome(content))
    }

    async fn listen(&self, mut request: Request) -> Option<String> {
        if let Some(wanted) = request.params.get_mut("notifications").and_then(Value::as_object_mut)
        {
            if !self.gate.allows("resources/subscribe") {
                wanted.shift_remove("resourceSubscriptions");
            }
            if wanted.get("toolsListChanged") == Some(&true.into()) {
                locked(&self.session).subscriptions.push(request.id.clone());
            }
        }
        let id = request.id.clone();
        let line = tokio::select! {
            line = self.pass(request) => Some(line),
            () = self.disconnected() => None,
        };
        locked(&self.session).subscriptions.retain(|other| *other != id);
        line
    }

    async fn notify_server(&self, method: &str, params: Value) {
        if method == "notifications/cancelled" {
            // The server hears of it only if the request has reached it.
            let mut session = locked(&self.session);
            session.subscriptions.retain(|id| *id != params["requestId"]);
            session
                .requests
                .remove(&params["requestId"].to_string())
                .iter()
                .for_each(AbortHandle::abort);
        } else if method.starts_with("notifications/")
            && self.gate.check_outgoing(method, &params).is_ok()
        {
            self.upstream.send(message::notification(method, params)).await;
        }
    }

    /// Tells the client when a person has accepted a tool.
    async fn announce_changes(&self) {
        let mut changes = self.catalogue.changes.subscribe();
        while changes.changed().await.is_ok() {
            let recipients = {
                let session = locked(&self.session);
                let subscribed = session
                    .subscriptions
                    .iter()
                    .map(|id| json!({"_meta": {"io.modelcontextprotocol/subscriptionId": id}}));
                Vec::from_iter(subscribed.chain(session.capabilities.as_ref().map(|_| Value::Null)))
            };
            for params in recipients {
                self.send(&message::notification("notifications/tools/list_changed", params)).await;
            }
        }
    }
}
