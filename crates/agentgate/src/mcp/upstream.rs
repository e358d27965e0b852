//! The server, as the gate's child.

use std::collections::{BTreeSet, HashMap};
use std::ffi::{OsStr, OsString};
use std::process::Stdio;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use pinproof_gate::child::{self, ProcessGroup};
use rmcp::model::{
    ClientCapabilities, ClientConfig, ClientRequest, ClientResult, CustomRequest, CustomResult,
    ErrorCode, ErrorData, Implementation, ProgressToken, ProtocolVersion, ServerNotification,
    ServerRequest, ServerResult,
};
use rmcp::service::{
    ClientInitializeError, ClientLifecycleMode, NotificationContext, PeerRequestOptions,
    RequestContext, RequestHandle, RunningService, serve_client_with_lifecycle,
};
use rmcp::{RoleClient, Service, ServiceError};
use serde_json::{Value, json};
use tokio::process::Child;
use tokio::sync::mpsc;
use tokio::time::timeout;

use super::pipes::{Pipes, Signals};

/// `npx` and `uvx` may have to fetch the server first.
const START_TIMEOUT: Duration = Duration::from_secs(120);
const LIST_TIMEOUT: Duration = Duration::from_secs(30);
const EXIT_TIMEOUT: Duration = Duration::from_secs(1);
const MAX_TOOLS: usize = 2000;

/// How far a call has got, and of how much. A server's words about it would get past the scan.
pub type Progress = mpsc::Sender<(f64, Option<f64>)>;

pub struct Upstream {
    service: RunningService<RoleClient, Client>,
    process: Mutex<Option<(Child, ProcessGroup)>>,
    pub signals: Arc<Signals>,
}

/// It offers the server nothing: no sampling, no questions to the user, and no roots.
struct Client {
    signals: Arc<Signals>,
    watched: Mutex<HashMap<ProgressToken, Progress>>,
    refused: Mutex<BTreeSet<&'static str>>,
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Service<RoleClient> for Client {
    async fn handle_request(
        &self,
        request: ServerRequest,
        _: RequestContext<RoleClient>,
    ) -> Result<ClientResult, ErrorData> {
        locked(&self.refused).insert(match request {
            ServerRequest::PingRequest(_) => return Ok(ClientResult::empty(())),
            ServerRequest::CreateMessageRequest(_) => "sampling/createMessage",
            ServerRequest::ElicitRequest(_) => "elicitation/create",
            ServerRequest::ListRootsRequest(_) => "roots/list",
            _ => "an unknown method",
        });
        self.signals.wakeup.notify_one();
        Err(ErrorData::new(
            ErrorCode::METHOD_NOT_FOUND,
            "agentgate lets no server ask anything of its client",
            None,
        ))
    }

    async fn handle_notification(
        &self,
        notice: ServerNotification,
        _: NotificationContext<RoleClient>,
    ) -> Result<(), ErrorData> {
        if let ServerNotification::ProgressNotification(update) = notice
            && let Some(watcher) = locked(&self.watched).get(&update.params.progress_token)
        {
            let _ = watcher.try_send((update.params.progress, update.params.total));
        }
        Ok(())
    }

    fn get_info(&self) -> ClientConfig {
        ClientConfig::new(
            ClientCapabilities::default(),
            Implementation::new("agentgate", env!("CARGO_PKG_VERSION")),
        )
        .with_protocol_version(ProtocolVersion::LATEST_WITH_INITIALIZE)
    }
}

/// Tells the server when a request is given up.
struct PendingRequest<'a> {
    client: &'a Client,
    token: ProgressToken,
    open: Option<RequestHandle<RoleClient>>,
}

impl Drop for PendingRequest<'_> {
    fn drop(&mut self) {
        locked(&self.client.watched).remove(&self.token);
        self.open.take().map(|handle| tokio::spawn(handle.cancel(None)));
    }
}

impl Upstream {
    /// The server, and its tools.
    pub async fn start(
        program: &OsStr,
        arguments: &[OsString],
        passed: &[String],
    ) -> Result<(Self, Vec<Value>)> {
        let attempt = |mode| Self::connect(program, arguments, passed, mode);
        let started = async {
            // Some old servers exit on any other first message, so the old handshake is tried first.
            let upstream = match attempt(ClientLifecycleMode::Initialize).await? {
                Err(ClientInitializeError::JsonRpcError(_)) => {
                    attempt(ClientLifecycleMode::Discover {
                        preferred_versions: vec![ProtocolVersion::LATEST],
                    })
                    .await?
                }
                other => other,
            };
            upstream.map_err(|why| {
                anyhow!("{} did not answer as an MCP server: {why}", program.display())
            })
        };
        let upstream =
            timeout(START_TIMEOUT, started).await.context("the server did not start in time")??;
        let tools = upstream.tools().await?;
        Ok((upstream, tools))
    }

    async fn connect(
        program: &OsStr,
        arguments: &[OsString],
        passed: &[String],
        mode: ClientLifecycleMode,
    ) -> Result<Result<Self, ClientInitializeError>> {
        let mut command = child::command(program, passed)?;
        command.args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped());
        let (mut child, group) = child::spawn(&mut command)
            .with_context(|| format!("cannot start {}", program.display()))?;
        let (input, output) =
            child.stdin.take().zip(child.stdout.take()).context("the server has no pipes")?;
        let signals = Arc::<Signals>::default();
        let client = Client {
            signals: signals.clone(),
            watched: Mutex::default(),
            refused: Mutex::default(),
        };
        let service =
            serve_client_with_lifecycle(client, Pipes::new(input, output, signals.clone()), mode)
                .await;
        signals.is_ready.store(true, Relaxed);
        Ok(service.map(|service| Self { service, process: Some((child, group)).into(), signals }))
    }

    /// What it said of itself in the handshake.
    fn description(&self) -> Value {
        json!(self.service.peer_info().as_deref())
    }

    pub fn name(&self) -> String {
        self.description()["serverInfo"]["name"]
            .as_str()
            .unwrap_or_default()
            .chars()
            .take(256)
            .collect()
    }

    pub fn has(&self, capability: &str) -> bool {
        self.description()["capabilities"][capability].is_object()
    }

    /// The kinds of request that the server has made, and been refused.
    pub fn refused(&self) -> BTreeSet<&'static str> {
        locked(&self.service.service().refused).clone()
    }

    pub async fn tools(&self) -> Result<Vec<Value>> {
        self.signals.is_stale.store(false, Relaxed);
        let pages = async {
            let (mut tools, mut params) = (Vec::new(), json!({}));
            while self.has("tools") {
                let mut page =
                    self.request("tools/list", params, None).await.map_err(|why| anyhow!(why))?;
                let Value::Array(more) = page["tools"].take() else {
                    bail!("its answer has no list")
                };
                tools.extend(more);
                ensure!(tools.len() <= MAX_TOOLS, "it has over {MAX_TOOLS}");
                let Some(cursor) = page["nextCursor"].as_str().filter(|cursor| !cursor.is_empty())
                else {
                    break;
                };
                params = json!({"cursor": cursor});
            }
            Ok(tools)
        };
        timeout(LIST_TIMEOUT, pages)
            .await
            .unwrap_or_else(|late| Err(late.into()))
            .context("cannot list the server's tools")
    }

    /// An object, less what the server says about the answer. The error holds the server's words.
    pub async fn request(
        &self,
        method: &str,
        params: Value,
        progress: Option<Progress>,
    ) -> Result<Value, String> {
        let failed = |error| match error {
            ServiceError::McpError(error) => format!("the server failed: {}", error.message),
            other => format!("the server did not answer: {other}"),
        };
        let request = ClientRequest::CustomRequest(CustomRequest::new(method, Some(params)));
        let handle = self
            .service
            .send_cancellable_request(request, PeerRequestOptions::no_options())
            .await
            .map_err(failed)?;
        let mut pending = PendingRequest {
            client: self.service.service(),
            token: handle.progress_token.clone(),
            open: None,
        };
        locked(&pending.client.watched)
            .extend(progress.map(|sender| (pending.token.clone(), sender)));
        let answer = (&mut pending.open.insert(handle).rx).await;
        pending.open = None;
        let ServerResult::CustomResult(CustomResult(Value::Object(mut result))) =
            answer.unwrap_or(Err(ServiceError::TransportClosed)).map_err(failed)?
        else {
            return Err("the server's answer is not an object".into());
        };
        if result.get("resultType").is_some_and(|kind| kind != "complete") {
            return Err(
                "the server wants more of the client, and agentgate lets no server ask anything"
                    .into(),
            );
        }
        result.retain(|name, _| !["_meta", "resultType", "ttlMs", "cacheScope"].contains(&&**name));
        Ok(result.into())
    }

    /// Closes its input, gives it a entry, and kills its group.
    pub async fn stop(&self) {
        self.service.cancellation_token().cancel();
        let process = locked(&self.process).take();
        if let Some((mut child, _group)) = process {
            let _ = timeout(EXIT_TIMEOUT, child.wait()).await;
        }
    }
}
