//! The gate as an MCP server over HTTP. Its callers share one session with the server, so the server can ask
//! nothing of them, and a method that is not here is answered as unknown.

use std::sync::Arc;

use axum::Router;
use axum::http::request::Parts;
use pinproof_gate::{Caller, Gate, Gating, Permitted, Refusal, Tool};
use pinproof_tower::Agent;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ErrorCode, ErrorData,
    GetPromptRequestParams, GetPromptResponse, GetPromptResult, Implementation, ListPromptsResult,
    ListResourceTemplatesResult, ListResourcesResult, ListToolsResult, PaginatedRequestParams,
    ProgressNotificationParam, ReadResourceRequestParams, ReadResourceResponse, ReadResourceResult,
    ServerConfig, SubscriptionFilter,
};
use rmcp::service::{RequestContext, SubscriptionContext};
use rmcp::transport::streamable_http_server::session::never::NeverSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};
use rmcp::{RoleServer, ServerHandler};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::sync::mpsc;

use super::shared_session::{Progress, SharedSession};
use super::{Catalogue, MAX_MESSAGE_BYTES, REFUSED, contracts, denied, tool_error};

/// The other methods that can reach the server. Each is allowed, checked and recorded as a tool of that name.
const METHODS: [&str; 5] =
    ["resources/list", "resources/templates/list", "resources/read", "prompts/list", "prompts/get"];

type Context = RequestContext<RoleServer>;
type Answer<T> = Result<T, ErrorData>;

#[derive(Clone)]
pub struct Proxy(Arc<Shared>);

struct Shared {
    gate: Gate,
    catalogue: Arc<Catalogue>,
    session: Arc<SharedSession>,
}

fn refused(why: impl Into<String>) -> ErrorData {
    ErrorData::new(ErrorCode(REFUSED), why.into(), None)
}

impl Proxy {
    pub fn new(gate: Gate, catalogue: Arc<Catalogue>, session: Arc<SharedSession>) -> Self {
        Self(Shared { gate, catalogue, session }.into())
    }

    /// With no sessions, so that none can be taken over. A guard must stand in front of it.
    pub fn router(self) -> Router {
        let config = StreamableHttpServerConfig::default()
            .with_legacy_session_mode(false)
            .with_max_request_body_bytes(MAX_MESSAGE_BYTES)
            // A page that rebinds its name has no credential, and its Origin is refused as well.
            .disable_allowed_hosts()
            .enforce_origin_validation();
        let service = StreamableHttpService::new(
            move || Ok(self.clone()),
            Arc::new(NeverSessionManager::default()),
            config,
        );
        Router::new().route_service("/mcp", service)
    }

    fn caller(&self, context: &Context) -> Answer<Caller> {
        let agent =
            context.extensions.get::<Parts>().and_then(|parts| parts.extensions.get::<Agent>());
        agent.cloned().map(Caller::from).ok_or_else(|| refused("there is no credential"))
    }

    fn propose(&self, context: &Context, tool: &Tool, arguments: Value) -> Answer<Gating> {
        Ok(self.0.gate.observe(self.caller(context)?).reason().propose(tool, arguments))
    }

    /// Checks and runs a call, unless the client cancels it first.
    async fn gated<F: Future<Output = Value>>(
        &self,
        context: &Context,
        gating: Gating,
        run: impl FnOnce(Permitted, Progress) -> F,
    ) -> Answer<Result<Value, Refusal>> {
        let (progress, mut reports) = mpsc::channel(8);
        let relay = async {
            while let Some((token, (done, total))) =
                context.meta.get_progress_token().zip(reports.recv().await)
            {
                let mut report = ProgressNotificationParam::new(token, done);
                report.total = total;
                let _ = context.peer.notify_progress(report).await;
            }
            std::future::pending().await
        };
        let work = async { gating.check().await?.run(|call| run(call, progress)).await };
        tokio::select! {
            biased;
            () = context.ct.cancelled() => Err(refused("the call was cancelled")),
            never = relay => never,
            outcome = work => Ok(outcome),
        }
    }

    async fn ask_server(&self, method: &str, params: Value, progress: Progress) -> Value {
        self.0.session.request(method, params, progress).await.unwrap_or_else(tool_error)
    }

    /// One of [`METHODS`].
    async fn relay<T: DeserializeOwned>(
        &self,
        method: &str,
        mut params: Value,
        context: Context,
    ) -> Answer<T> {
        params
            .as_object_mut()
            .into_iter()
            .for_each(|members| members.retain(|_, value| !value.is_null()));
        let gating = self.propose(&context, &Tool::of_method(method, true), params)?;
        let run =
            |call: Permitted, progress| self.ask_server(method, json!(call.arguments()), progress);
        match self.gated(&context, gating, run).await?.map_err(|why| refused(denied(&why)))? {
            failure if failure["isError"] == true => Err(ErrorData::internal_error(
                failure["content"][0]["text"].as_str().unwrap_or_default().to_owned(),
                None,
            )),
            result => serde_json::from_value(result)
                .map_err(|_| ErrorData::internal_error("the server's answer is malformed", None)),
        }
    }
}

fn page(request: Option<PaginatedRequestParams>) -> Value {
    json!({"cursor": request.and_then(|params| params.cursor)})
}

impl ServerHandler for Proxy {
    fn get_info(&self) -> ServerConfig {
        let mut capabilities = json!({"tools": {}});
        for family in ["resources", "prompts"] {
            let is_allowed = METHODS
                .iter()
                .any(|method| method.starts_with(family) && self.0.gate.allows(method));
            if is_allowed && self.0.session.has(family) {
                capabilities[family] = json!({});
            }
        }
        ServerConfig::new(serde_json::from_value(capabilities).unwrap_or_default())
            .with_server_info(Implementation::new("agentgate", env!("CARGO_PKG_VERSION")))
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        context: Context,
    ) -> Answer<ListToolsResult> {
        let caller = self.caller(&context)?;
        let mut page = self.0.catalogue.list().await.map_err(|why| refused(denied(&why)))?;
        let mut tools: Vec<rmcp::model::Tool> = serde_json::from_value(page["tools"].take())
            .map_err(|_| refused("the list is malformed"))?;
        tools.retain(|tool| self.0.gate.offers(&caller, &tool.name));
        Ok(ListToolsResult::with_all_items(tools))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: Context,
    ) -> Answer<CallToolResponse> {
        let entry = self.0.catalogue.find(&request.name).await;
        let gating = self.propose(&context, &entry.tool, json!(request.arguments))?;
        let outcome = match &entry.contract {
            Some(contract) => self
                .gated(&context, gating, |call, _| contracts::run(contract, call))
                .await?
                .map(contracts::with_text),
            None => {
                let run = |call: Permitted, progress| {
                    self.ask_server(
                        "tools/call",
                        json!({"name": call.tool(), "arguments": call.arguments()}),
                        progress,
                    )
                };
                self.gated(&context, gating, run).await?
            }
        };
        let result = serde_json::from_value::<CallToolResult>(
            outcome.unwrap_or_else(|why| tool_error(denied(&why))),
        );
        let result = result.or_else(|_| {
            serde_json::from_value(tool_error("the server's answer is not a tool's result"))
        });
        result.map(Into::into).map_err(|why| ErrorData::internal_error(why.to_string(), None))
    }

    async fn list_resources(
        &self,
        request: Option<PaginatedRequestParams>,
        context: Context,
    ) -> Answer<ListResourcesResult> {
        self.relay("resources/list", page(request), context).await
    }

    async fn list_resource_templates(
        &self,
        request: Option<PaginatedRequestParams>,
        context: Context,
    ) -> Answer<ListResourceTemplatesResult> {
        self.relay("resources/templates/list", page(request), context).await
    }

    async fn read_resource(
        &self,
        request: ReadResourceRequestParams,
        context: Context,
    ) -> Answer<ReadResourceResponse> {
        self.relay::<ReadResourceResult>("resources/read", json!({"uri": request.uri}), context)
            .await
            .map(Into::into)
    }

    async fn list_prompts(
        &self,
        request: Option<PaginatedRequestParams>,
        context: Context,
    ) -> Answer<ListPromptsResult> {
        self.relay("prompts/list", page(request), context).await
    }

    async fn get_prompt(
        &self,
        request: GetPromptRequestParams,
        context: Context,
    ) -> Answer<GetPromptResponse> {
        let params = json!({"name": request.name, "arguments": request.arguments});
        self.relay::<GetPromptResult>("prompts/get", params, context).await.map(Into::into)
    }

    fn accepted_subscription_filter(&self, _: &SubscriptionFilter) -> Option<SubscriptionFilter> {
        Some(SubscriptionFilter::builder().tools_list_changed().build())
    }

    async fn listen(&self, context: SubscriptionContext) -> Answer<()> {
        let mut changes = self.0.catalogue.changes.subscribe();
        loop {
            tokio::select! {
                () = context.cancelled() => return Ok(()),
                _ = changes.changed() => drop(context.sink().notify_tool_list_changed().await),
            }
        }
    }
}
