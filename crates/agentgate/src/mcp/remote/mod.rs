//! A server on another machine, over Streamable HTTP.
//!
//! `rmcp`'s transport would parse each message into its own types, which drop members that a pin covers. So it
//! is used for OAuth alone.

mod headers;
mod oauth;
mod streams;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use reqwest::header::{
    ACCEPT, AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderValue, WWW_AUTHENTICATE,
};
use reqwest::{Client, Method, Response, StatusCode, redirect};
use serde_json::Value;
use tokio::sync::mpsc;
use tokio::task::{AbortHandle, JoinHandle};
use url::Url;

pub use self::oauth::{OAuth, OAuthArgs};
use super::message::{self, Message};
use super::{Link, locked};

const SESSION_HEADER: &str = "mcp-session-id";
const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
/// How long a notification or an answer holds up what follows it, so that they arrive in order.
const ORDER_TIME: Duration = Duration::from_millis(500);
/// How often one request can be sent again with a new token.
const MAX_AUTHORIZATIONS: usize = 3;

pub struct Remote {
    url: Url,
    client: Client,
    headers: HeaderMap,
    /// `None` if the user gave the `Authorization` header.
    oauth: Option<Arc<OAuth>>,
    messages: mpsc::Sender<Message>,
    session: Mutex<Session>,
    /// Held while a session that the server has forgotten is made again.
    renewal: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct Session {
    id: Option<HeaderValue>,
    version: Option<HeaderValue>,
    /// The client's `initialize`.
    handshake: Option<Value>,
    /// The `inputSchema` of each tool, which says which arguments go in headers too.
    schemas: HashMap<String, Value>,
    listener: Option<AbortHandle>,
}

/// Reads a server's address. Its text can hold a secret, and is in no error.
pub fn parse_url(text: &str) -> Result<Url> {
    let url = Url::parse(text).context("the server's URL is invalid")?;
    let is_local = url.host_str().is_some_and(pinproof_io::is_loopback);
    ensure!(
        url.scheme() == "https" || (url.scheme() == "http" && is_local),
        "the server's URL must start with https://, unless it is on this machine"
    );
    Ok(url)
}

/// It follows a redirect only within the origin, as from `/mcp` to `/mcp/`, so a token goes nowhere else.
pub fn client() -> Result<Client> {
    let within_origin = redirect::Policy::custom(|attempt| match attempt.previous() {
        [first, rest @ ..] if first.origin() == attempt.url().origin() && rest.len() < 4 => {
            attempt.follow()
        }
        _ => attempt.stop(),
    });
    let builder =
        Client::builder().tls_backend_preconfigured(pinproof_io::tls::client(Vec::new())?);
    Ok(builder
        .user_agent(concat!("agentgate/", env!("CARGO_PKG_VERSION")))
        .redirect(within_origin)
        .connect_timeout(CONNECT_TIMEOUT)
        .build()?)
}

impl Remote {
    /// The task ends once the link has closed, and the server has been told.
    pub fn connect(url: Url, headers: HeaderMap, oauth: OAuth) -> Result<(JoinHandle<()>, Link)> {
        let ((outgoing, queue), (messages, incoming)) = (mpsc::channel(64), mpsc::channel(1));
        let oauth = (!headers.contains_key(AUTHORIZATION)).then(|| oauth.into());
        let remote = Self {
            url,
            client: client()?,
            headers,
            oauth,
            messages,
            session: Mutex::default(),
            renewal: Default::default(),
        };
        Ok((tokio::spawn(Arc::new(remote).run(queue)), Link { outgoing, incoming }))
    }

    async fn run(self: Arc<Self>, mut queue: mpsc::Receiver<Value>) {
        let mut open = HashMap::<String, AbortHandle>::new();
        while let Some(message) = queue.recv().await {
            open.retain(|_, task| !task.is_finished());
            if message["method"] == "notifications/cancelled" {
                open.remove(&message["params"]["requestId"].to_string())
                    .iter()
                    .for_each(AbortHandle::abort);
                // With no session, closing the request's stream says it.
                if locked(&self.session).handshake.is_none() {
                    continue;
                }
            }
            let method = message["method"].as_str();
            let is_handshake = matches!(method, Some("initialize" | "notifications/initialized"));
            let is_request = message.get("id").is_some() && method.is_some();
            let (id, sent) = (message["id"].to_string(), self.clone().deliver(message));
            if is_handshake {
                sent.await
            } else if is_request {
                _ = open.insert(id, tokio::spawn(sent).abort_handle())
            } else {
                _ = tokio::time::timeout(ORDER_TIME, tokio::spawn(sent)).await
            }
        }
        open.values().chain(&locked(&self.session).listener).for_each(AbortHandle::abort);
        if locked(&self.session).id.is_some() {
            let _ = self.send(Method::DELETE, HeaderMap::new(), None).await;
        }
    }

    /// A request is always answered, if need be with the reason why the server did not.
    async fn deliver(self: Arc<Self>, message: Value) {
        let answer = match self.exchange(&message).await {
            Ok(answer) => answer,
            Err(why) => {
                let id = message.get("id").filter(|_| message.get("method").is_some());
                id.map(|id| {
                    message::error(
                        id,
                        message::INTERNAL_ERROR,
                        format!("the server did not answer: {why:#}"),
                    )
                    .into()
                })
            }
        };
        if let Some(answer) = answer {
            self.note_answer(&message, &answer.json["result"]);
            let _ = self.messages.send(answer).await;
        }
        if message["method"] == "notifications/initialized" {
            self.start_listening();
        }
    }

    fn note_answer(&self, request: &Value, result: &Value) {
        let mut session = locked(&self.session);
        if request["method"] == "initialize"
            && let Some(version) = result["protocolVersion"].as_str()
        {
            (session.version, session.handshake) = (version.parse().ok(), Some(request.clone()));
        }
        for tool in result["tools"]
            .as_array()
            .into_iter()
            .flatten()
            .filter(|_| request["method"] == "tools/list")
        {
            session.schemas.extend(
                tool["name"].as_str().map(|name| (name.into(), tool["inputSchema"].clone())),
            );
        }
    }

    fn start_listening(self: &Arc<Self>) {
        let remote = self.clone();
        let task = tokio::spawn(async move { remote.listen().await });
        locked(&self.session)
            .listener
            .replace(task.abort_handle())
            .iter()
            .for_each(AbortHandle::abort);
    }

    async fn exchange(self: &Arc<Self>, message: &Value) -> Result<Option<Message>> {
        let session = locked(&self.session).id.clone();
        let mut response = self.post(message).await?;
        // A client on standard input cannot be told that its session is gone. The server has not run the request.
        if response.status() == StatusCode::NOT_FOUND
            && session.is_some()
            && message["method"] != "initialize"
        {
            self.renew(session).await.context("its session has ended, and no new one starts")?;
            response = self.post(message).await?;
        }
        match message.get("id").filter(|_| message.get("method").is_some()) {
            Some(id) => self.read_answer(response, id).await.map(Some),
            None => Ok(None),
        }
    }

    async fn renew(self: &Arc<Self>, ended: Option<HeaderValue>) -> Result<()> {
        let _renewal = self.renewal.lock().await;
        let handshake = Some(locked(&self.session))
            .filter(|session| session.id == ended)
            .and_then(|session| session.handshake.clone());
        if let Some(handshake) = handshake {
            self.read_answer(self.post(&handshake).await?, &handshake["id"]).await?;
            self.post(&message::notification("notifications/initialized", Value::Null)).await?;
            self.start_listening();
            // It may be another version of the server.
            let _ = self
                .messages
                .send(message::notification("notifications/tools/list_changed", Value::Null).into())
                .await;
        }
        Ok(())
    }

    async fn post(&self, message: &Value) -> Result<Response> {
        let is_handshake = message["method"] == "initialize";
        let mut headers = {
            let mut session = locked(&self.session);
            if is_handshake {
                (session.id, session.version) = (None, None);
            }
            headers::of_message(
                message,
                session.schemas.get(message["params"]["name"].as_str().unwrap_or_default()),
            )
        };
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        let response = self.send(Method::POST, headers, Some(message::encode(message))).await?;
        if is_handshake {
            locked(&self.session).id = response.headers().get(SESSION_HEADER).cloned();
        }
        Ok(response)
    }

    async fn send(
        &self,
        method: Method,
        headers: HeaderMap,
        body: Option<String>,
    ) -> Result<Response> {
        for attempt in 1.. {
            let token = match &self.oauth {
                Some(oauth) => oauth.token().await,
                None => None,
            };
            let mut request = self
                .client
                .request(method.clone(), self.url.clone())
                .header(ACCEPT, "application/json, text/event-stream");
            {
                let session = locked(&self.session);
                let known = [(SESSION_HEADER, &session.id), (headers::VERSION, &session.version)];
                request = known
                    .into_iter()
                    .filter_map(|(name, value)| Some((name, value.clone()?)))
                    .fold(request, |request, (name, value)| request.header(name, value));
            }
            request = token.iter().fold(request, |request, token| request.bearer_auth(token));
            request = body.iter().fold(
                request.headers(self.headers.clone()).headers(headers.clone()),
                |request, body| request.body(body.clone()),
            );
            let response = request.send().await.map_err(|why| anyhow!(why.without_url()))?;

            let challenge = response
                .headers()
                .get(WWW_AUTHENTICATE)
                .and_then(|value| value.to_str().ok())
                .unwrap_or_default()
                .to_owned();
            let needs_token = response.status() == StatusCode::UNAUTHORIZED
                || (response.status() == StatusCode::FORBIDDEN
                    && challenge.contains("insufficient_scope"));
            match self
                .oauth
                .clone()
                .filter(|_| needs_token && method == Method::POST && attempt <= MAX_AUTHORIZATIONS)
            {
                // In a task, so that a person who is signing in can finish when the client has given up.
                Some(oauth) => {
                    tokio::spawn(async move { oauth.authorize(&challenge, token).await })
                        .await?
                        .context("cannot sign in")?
                }
                None => return Ok(response),
            }
        }
        bail!("it refuses every token")
    }
}
