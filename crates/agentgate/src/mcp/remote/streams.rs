//! The answers of a remote server: one JSON document, or a stream of events that can break off and be resumed.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use futures::StreamExt;
use reqwest::header::{CONTENT_TYPE, HeaderMap};
use reqwest::{Method, Response};
use serde_json::Value;
use sse_stream::SseStream;
use tokio::time::sleep;

use super::Remote;
use crate::mcp::MAX_MESSAGE_BYTES;
use crate::mcp::lines::unreadable;
use crate::mcp::message::Message;

const FIRST_RETRY: Duration = Duration::from_secs(1);
const LONGEST_RETRY: Duration = Duration::from_secs(60);
/// How often in a row a request's stream can be resumed with no event.
const MAX_RESUMPTIONS: usize = 5;

/// Where a stream has got to.
#[derive(Default)]
struct Position {
    last_event: Option<String>,
    retry: Option<Duration>,
}

fn is_stream(response: &Response) -> bool {
    let kind =
        response.headers().get(CONTENT_TYPE).map(|kind| kind.as_bytes().to_ascii_lowercase());
    response.status().is_success()
        && kind.is_some_and(|kind| kind.starts_with(b"text/event-stream"))
}

impl Remote {
    pub(super) async fn read_answer(&self, mut response: Response, id: &Value) -> Result<Message> {
        if !is_stream(&response) {
            return read_document(response, id).await;
        }
        let (mut position, mut idle) = (Position::default(), 0);
        loop {
            let before = position.last_event.clone();
            if let Some(answer) = self.read_events(response, Some(id), &mut position).await? {
                return Ok(answer);
            }
            idle = if position.last_event == before { idle + 1 } else { 0 };
            ensure!(
                position.last_event.is_some() && idle < MAX_RESUMPTIONS,
                "its stream broke off"
            );
            sleep(position.retry.unwrap_or(FIRST_RETRY)).await;
            response = self.open_stream(&position).await?;
            ensure!(is_stream(&response), "its stream broke off, and cannot be resumed");
        }
    }

    /// Takes what the server sends outside any request, for as long as it offers that.
    pub(super) async fn listen(&self) {
        let (mut position, mut pause) = (Position::default(), FIRST_RETRY);
        loop {
            match self.open_stream(&position).await {
                Ok(response) if is_stream(&response) => {
                    let _ = self.read_events(response, None, &mut position).await;
                    pause = position.retry.unwrap_or(FIRST_RETRY).max(FIRST_RETRY / 10);
                }
                Ok(response) if !response.status().is_server_error() => return,
                _ => pause = (pause * 2).min(LONGEST_RETRY),
            }
            sleep(pause).await;
        }
    }

    async fn open_stream(&self, position: &Position) -> Result<Response> {
        let mut headers = HeaderMap::new();
        if let Some(last) = &position.last_event {
            headers.insert("last-event-id", last.parse()?);
        }
        self.send(Method::GET, headers, None).await
    }

    /// Passes each message on, until the response to `id` comes or the stream ends.
    async fn read_events(
        &self,
        response: Response,
        id: Option<&Value>,
        position: &mut Position,
    ) -> Result<Option<Message>> {
        let unparsed = AtomicUsize::new(0);
        let is_within_limit =
            |length| unparsed.fetch_add(length, Relaxed) + length <= MAX_MESSAGE_BYTES;
        let chunks = response.bytes_stream().take_while(|chunk| {
            std::future::ready(is_within_limit(chunk.as_ref().map_or(0, |bytes| bytes.len())))
        });
        let mut events = std::pin::pin!(SseStream::from_bytes_stream(chunks));
        while let Some(Ok(event)) = events.next().await {
            unparsed.store(0, Relaxed);
            position.last_event = event.id.or(position.last_event.take());
            position.retry = event
                .retry
                .map(|wait| Duration::from_millis(wait).min(LONGEST_RETRY))
                .or(position.retry);
            match event.data.and_then(Message::parse).filter(|message| message.json.is_object()) {
                Some(message)
                    if id.is_some() && message.id() == id && message.method().is_none() =>
                {
                    return Ok(Some(message));
                }
                Some(message) => {
                    self.messages.send(message).await.map_err(|_| anyhow!("the gate has closed"))?
                }
                None => {}
            }
        }
        ensure!(is_within_limit(0), unreadable("its answer"));
        Ok(None)
    }
}

/// An error of JSON-RPC can come with any status, and with no id.
async fn read_document(mut response: Response, id: &Value) -> Result<Message> {
    let (status, mut body) = (response.status(), Vec::new());
    while let Some(chunk) = response.chunk().await.map_err(reqwest::Error::without_url)? {
        ensure!(body.len() + chunk.len() <= MAX_MESSAGE_BYTES, unreadable("its answer"));
        body.extend(chunk);
    }
    let is_response = |message: &Message| {
        message.method().is_none()
            && (message.json["error"]["code"].is_number() || message.json.get("result").is_some())
    };
    let answer = Message::parse(String::from_utf8_lossy(&body).into()).filter(is_response);
    let mut answer =
        answer.with_context(|| format!("it gave the HTTP status {status}, and no MCP message"))?;
    answer.json["id"] = id.clone();
    Ok(answer)
}
