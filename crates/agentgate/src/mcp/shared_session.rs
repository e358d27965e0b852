//! The gate's own session with a server, which all its callers over HTTP share.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use pinproof_gate::Gate;
use serde_json::{Value, json};
use tokio::sync::mpsc;

use super::message::{self, CAPABILITIES_KEY, CLIENT_KEY, Message, STATELESS_VERSION, VERSION_KEY};
use super::{Catalogue, Upstream, fresh_id, identity, locked};

const START_TIMEOUT: Duration = Duration::from_secs(120);

/// How far a call has got, and of how much.
pub type Progress = mpsc::Sender<(f64, Option<f64>)>;

pub struct SharedSession {
    upstream: Arc<Upstream>,
    /// The server's capabilities, and the `_meta` that it needs on each request.
    agreed: OnceLock<(Value, Value)>,
    /// By progress token.
    watchers: Mutex<HashMap<String, Progress>>,
}

impl SharedSession {
    pub fn new(upstream: Arc<Upstream>) -> Self {
        Self { upstream, agreed: OnceLock::new(), watchers: Mutex::default() }
    }

    /// It offers the server nothing: no sampling, no questions to a person, and no roots.
    pub async fn start(&self, catalogue: &Catalogue) -> Result<()> {
        let handshake = async {
            // Some old servers exit on any other first message, so the old handshake is tried first.
            let hello = json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": identity()});
            let answer = self.upstream.ask("initialize", hello).await?;
            if answer.outcome() == "result" {
                self.upstream
                    .send(message::notification("notifications/initialized", Value::Null))
                    .await;
                return Ok((answer, json!({})));
            }
            let meta = json!({VERSION_KEY: STATELESS_VERSION, CAPABILITIES_KEY: {}, CLIENT_KEY: identity()});
            Ok::<_, String>((
                self.upstream.ask("server/discover", json!({"_meta": meta})).await?,
                meta,
            ))
        };
        let outcome = tokio::time::timeout(START_TIMEOUT, handshake)
            .await
            .context("the server did not start in time")?;
        let (answer, meta) = outcome.map_err(|why| anyhow!(why))?;
        ensure!(answer.outcome() == "result", "the server refused the handshake");
        catalogue.note_request(&json!({"_meta": meta}));
        catalogue.note_handshake(&answer.json["result"]);
        self.agreed.get_or_init(|| (answer.json["result"]["capabilities"].clone(), meta));
        Ok(catalogue.list().await.map(drop)?)
    }

    pub fn has(&self, capability: &str) -> bool {
        self.agreed.get().is_some_and(|(capabilities, _)| capabilities[capability].is_object())
    }

    /// Takes what the server sends unasked. It belongs to no one caller, so only progress goes on.
    pub async fn handle(&self, gate: &Gate, message: Message) {
        let params = &message.json["params"];
        match (message.id(), message.method()) {
            (Some(id), Some("ping")) => {
                _ = self.upstream.send(message::response(id, "result", json!({}))).await
            }
            (Some(id), _) => {
                let _ = gate
                    .note("refused a request of the server's, since its callers share one session");
                self.upstream
                    .send(message::error(
                        id,
                        message::METHOD_NOT_FOUND,
                        "over HTTP, agentgate lets no server ask anything of its client",
                    ))
                    .await;
            }
            (None, Some("notifications/progress")) => {
                let watcher = params["progressToken"]
                    .as_str()
                    .and_then(|token| locked(&self.watchers).get(token).cloned());
                if let Some((watcher, done)) = watcher.zip(params["progress"].as_f64()) {
                    let _ = watcher.try_send((done, params["total"].as_f64()));
                }
            }
            _ => {}
        }
    }

    /// An object, less what the server says about the answer. The error holds the server's words.
    pub async fn request(
        &self,
        method: &str,
        mut params: Value,
        progress: Progress,
    ) -> Result<Value, String> {
        let id = fresh_id().map_err(|why| why.to_string())?;
        params["_meta"] = self.agreed.get().map(|(_, meta)| meta.clone()).unwrap_or_default();
        params["_meta"]["progressToken"] = id.clone().into();
        locked(&self.watchers).retain(|_, watcher| !watcher.is_closed());
        locked(&self.watchers).insert(id.clone(), progress);
        let mut answer = self.upstream.exchange(&id.into(), method, params).await?;
        match answer.json["result"].take() {
            _ if answer.outcome() == "error" => Err(format!("the server failed: {}", answer.json["error"]["message"].as_str().unwrap_or_default())),
            Value::Object(result) if result.get("resultType").is_some_and(|kind| kind != "complete") => {
                Err("the server wants more of the client, and over HTTP agentgate lets no server ask anything".into())
            }
            Value::Object(mut result) => {
                result.retain(|name, _| !["_meta", "resultType", "ttlMs", "cacheScope"].contains(&&**name));
                Ok(result.into())
            }
            _ => Err("the server's answer is not an object".into()),
        }
    }
}
