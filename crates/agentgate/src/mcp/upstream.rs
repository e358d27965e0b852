//! JSON-RPC with the server, whatever carries it.

use std::collections::HashMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use serde_json::Value;
use tokio::sync::{Notify, mpsc, oneshot};

use super::lines::unreadable;
use super::message::{self, Message};
use super::{fresh_id, locked};

/// The two directions of a transport. Dropping `outgoing` tells the server that the session is over.
pub struct Link {
    pub outgoing: mpsc::Sender<Value>,
    pub incoming: mpsc::Receiver<Message>,
}

pub struct Upstream {
    outgoing: Mutex<Option<mpsc::Sender<Value>>>,
    /// By id. `None` once the server has gone.
    pending: Mutex<Option<HashMap<String, oneshot::Sender<Message>>>>,
    /// The server has said that its tools changed. It is set before any later message is read.
    pub is_stale: AtomicBool,
    pub has_changed: Notify,
}

/// Tells the server when a request is given up.
struct CancelOnDrop<'a>(&'a Upstream, &'a Value);

impl Drop for CancelOnDrop<'_> {
    fn drop(&mut self) {
        let Self(upstream, id) = *self;
        if upstream.take_pending(id).is_some()
            && let Some(outgoing) = locked(&upstream.outgoing).clone()
        {
            let notice = message::cancellation(id);
            tokio::spawn(async move { outgoing.send(notice).await });
        }
    }
}

impl Upstream {
    pub fn new(outgoing: mpsc::Sender<Value>) -> Self {
        Self {
            outgoing: Some(outgoing).into(),
            pending: Some(HashMap::new()).into(),
            is_stale: true.into(),
            has_changed: Notify::new(),
        }
    }

    /// Hands each response to its request, and each other message to `handle`, in the server's order. It ends
    /// when the server does.
    pub async fn receive(
        &self,
        mut incoming: mpsc::Receiver<Message>,
        handle: impl AsyncFn(Message),
    ) {
        while let Some(message) = incoming.recv().await {
            if message.method() == Some("notifications/tools/list_changed") {
                self.is_stale.store(true, Relaxed);
                self.has_changed.notify_one();
            }
            if message.method().is_some() {
                handle(message).await;
            } else if let Some(waiting) = message.id().and_then(|id| self.take_pending(id)) {
                let _ = waiting.send(message);
                // So that the response goes on before a notification that followed it.
                tokio::task::yield_now().await;
            }
        }
        locked(&self.pending).take();
    }

    fn take_pending(&self, id: &Value) -> Option<oneshot::Sender<Message>> {
        locked(&self.pending).as_mut()?.remove(&id.to_string())
    }

    pub async fn send(&self, message: Value) -> bool {
        let outgoing = locked(&self.outgoing).clone();
        let Some(outgoing) = outgoing else { return false };
        outgoing.send(message).await.is_ok()
    }

    /// The response to a request with the client's own id, which subscriptions and cancellations refer to.
    pub async fn exchange(
        &self,
        id: &Value,
        method: &str,
        params: Value,
    ) -> Result<Message, String> {
        match self.exchange_in_part(id, method, params).await? {
            answer if answer.is_pruned => Err(unreadable("the server's answer")),
            answer => Ok(answer),
        }
    }

    async fn exchange_in_part(
        &self,
        id: &Value,
        method: &str,
        params: Value,
    ) -> Result<Message, String> {
        const GONE: &str = "the server did not answer: it has exited";
        let (sender, answer) = oneshot::channel();
        locked(&self.pending).as_mut().ok_or(GONE)?.insert(id.to_string(), sender);
        let _cancel = CancelOnDrop(self, id);
        self.send(message::request(id, method, params)).await.then_some(()).ok_or(GONE)?;
        answer.await.map_err(|_| GONE.into())
    }

    /// The response to a request of the gate's own. It may be [pruned](Message::is_pruned).
    pub async fn ask(&self, method: &str, params: Value) -> Result<Message, String> {
        self.exchange_in_part(&fresh_id().map_err(|why| why.to_string())?.into(), method, params)
            .await
    }

    /// Ends the session.
    pub fn close(&self) {
        locked(&self.outgoing).take();
    }
}
