//! The three checkpoints as HTTP endpoints. Only a 200 lets anything go on.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use axum::Router;
use axum::body::{Body, to_bytes};
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use pinproof_gate::{Cause, Gate, MAX_RESULT_BYTES, Refusal, Running, Tool};
use pinproof_tower::Agent;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::task::AbortHandle;

/// With room for JSON's escapes.
const MAX_BODY_BYTES: usize = 2 * MAX_RESULT_BYTES;
const BODY_TIMEOUT: Duration = Duration::from_secs(30);

struct Service {
    gate: Gate,
    tools: HashMap<String, Tool>,
    /// By the agent and the call's id, with the timer that ends the wait.
    running: Mutex<HashMap<(String, String), (Running, AbortHandle)>>,
}

type Shared = State<Arc<Service>>;

pub fn router(gate: Gate, tools: Vec<Tool>) -> Router {
    let tools = tools.into_iter().map(|tool| (tool.name().into(), tool)).collect();
    Router::new()
        .route("/v1/input", post(input))
        .route("/v1/tool-call", post(tool_call))
        .route("/v1/tool-result", post(tool_result))
        .with_state(Arc::new(Service { gate, tools, running: Mutex::default() }))
}

struct Answer(StatusCode, Value);

impl IntoResponse for Answer {
    fn into_response(self) -> Response {
        (self.0, [(header::CONTENT_TYPE, "application/json")], self.1.to_string()).into_response()
    }
}

impl Answer {
    fn failure(status: StatusCode, code: &str, why: impl ToString) -> Self {
        let decision = if code == Cause::Pending.code() { "flag" } else { "block" };
        Self(
            status,
            json!({"decision": decision, "error_code": code, "error_message": why.to_string()}),
        )
    }
}

impl From<Refusal> for Answer {
    fn from(why: Refusal) -> Self {
        let status = match why.cause() {
            Cause::Pending => StatusCode::CONFLICT,
            Cause::Budget => StatusCode::TOO_MANY_REQUESTS,
            Cause::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            Cause::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
            _ => StatusCode::FORBIDDEN,
        };
        Self::failure(status, why.cause().code(), why.reason())
    }
}

async fn read<T: DeserializeOwned>(body: Body) -> Result<T, Answer> {
    let bad = |why: String| Answer::failure(StatusCode::BAD_REQUEST, "BAD_REQUEST", why);
    let bytes = tokio::time::timeout(BODY_TIMEOUT, to_bytes(body, MAX_BODY_BYTES)).await;
    let bytes = bytes.map_err(|_| bad("the body came too slowly".into()))?;
    let bytes = bytes.map_err(|_| {
        Cause::TooLarge
            .because(format_args!("the body is cut short, or over {MAX_BODY_BYTES} bytes"))
    })?;
    serde_json::from_slice(&bytes).map_err(|why| bad(format!("the body is invalid: {why}")))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Input {
    text: String,
}

async fn input(State(service): Shared, agent: Agent, body: Body) -> Result<Answer, Answer> {
    let Input { text } = read(body).await?;
    let (_, text) = service.gate.observe(agent.into()).input(&text)?;
    Ok(Answer(StatusCode::OK, json!({"decision": "allow", "text": text})))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Call {
    tool: String,
    #[serde(default)]
    arguments: Value,
    wait_seconds: Option<u32>,
}

async fn tool_call(State(service): Shared, agent: Agent, body: Body) -> Result<Answer, Answer> {
    let Call { tool, arguments, wait_seconds } = read(body).await?;
    let id = pinproof_io::random::<16>().map_err(|why| Cause::Unavailable.because(why))?;
    let key = (agent.id().to_owned(), hex::encode(*id));
    let tool = match service.tools.get(&tool) {
        Some(known) => known.clone(),
        None if service.tools.is_empty() => Tool::without_schema(&tool),
        None => Tool::withheld(&tool, Cause::NotAllowed.because("the gate has no schema for it")),
    };
    let gating = service.gate.observe(agent.into()).reason().propose(&tool, arguments);
    let max_wait =
        wait_seconds.map_or(Duration::MAX, |seconds| Duration::from_secs(seconds.into()));
    let (call, running) = gating.check_within(max_wait).await?.split();
    let limit = running.time_limit();
    let answer = json!({"decision": "allow", "call_id": key.1, "arguments": call.arguments(), "time_limit_seconds": limit.as_secs()});
    let (timer_service, timer_key) = (service.clone(), key.clone());
    let timer = tokio::spawn(async move {
        tokio::time::sleep(limit).await;
        timer_service.take(&timer_key).map(Running::time_out)
    });
    service
        .running
        .lock()
        .unwrap_or_else(PoisonError::into_inner)
        .insert(key, (running, timer.abort_handle()));
    Ok(Answer(StatusCode::OK, answer))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Outcome {
    call_id: String,
    result: Value,
}

async fn tool_result(State(service): Shared, agent: Agent, body: Body) -> Result<Answer, Answer> {
    let Outcome { call_id, result } = read(body).await?;
    let unknown = || {
        Answer::failure(
            StatusCode::NOT_FOUND,
            "UNKNOWN_CALL",
            "no such call runs: it has its result, or took too long",
        )
    };
    let result = service.take(&(agent.id().into(), call_id)).ok_or_else(unknown)?.finish(result)?;
    Ok(Answer(StatusCode::OK, json!({"decision": "allow", "result": result})))
}

impl Service {
    fn take(&self, key: &(String, String)) -> Option<Running> {
        let (running, timer) =
            self.running.lock().unwrap_or_else(PoisonError::into_inner).remove(key)?;
        timer.abort();
        Some(running)
    }
}
