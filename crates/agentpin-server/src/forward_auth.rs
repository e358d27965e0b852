//! `--forward-auth`: a proxy asks whether to let a request through.

use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::{Result, ensure};
use axum::Router;
use axum::extract::{ConnectInfo, Request, State};
use axum::http::request::Parts;
use axum::http::{HeaderName, HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{any, get};
use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};
use pinproof_cli::guard::{GuardArgs, list};
use pinproof_cli::policy::PolicyArgs;
use pinproof_cli::sources::SourceArgs;
use pinproof_core::agent::wba::HttpRequest;
use pinproof_core::encoding::Printable;
use pinproof_tower::{Agent, AgentGuard, Rules, now};

const PATH: &str = "/verify";
/// An agent's name is its domain's choice, and must stay one value of one header.
const ESCAPED: &AsciiSet = &CONTROLS.add(b' ').add(b'%').add(b',').add(b'"');

#[derive(clap::Args)]
#[command(next_help_heading = "Forward authentication")]
#[group(id = "guard", requires = "forward_auth")]
pub struct Args {
    /// What a route needs, such as "GET /reports/*=read:reports". Once there is one, no other is open
    #[arg(long, value_name = "[METHOD ]PATH=CAPABILITIES")]
    route: Vec<String>,
    /// A route that needs no credential
    #[arg(long, value_name = "[METHOD ]PATH")]
    public: Vec<String>,
}

impl Args {
    fn rules(&self) -> Result<Rules> {
        let mut rules = Rules::new();
        for given in &self.route {
            let (pattern, needed) = given.rsplit_once('=').unzip();
            ensure!(
                pattern.is_some(),
                "a --route is PATH=CAPABILITIES; with nothing after =, any agent passes"
            );
            rules = rules.route(pattern.unwrap_or_default(), list(needed.unwrap_or_default()))?;
        }
        Ok(self.public.iter().try_fold(rules, |rules, pattern| rules.public(pattern))?)
    }

    pub fn router(
        &self,
        guard: &GuardArgs,
        policy_args: &PolicyArgs,
        sources: &SourceArgs,
    ) -> Result<Router> {
        let (guard, warnings) =
            guard.load("--forward-auth", self.rules()?, policy_args, sources)?;
        warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
        Ok(Router::new()
            .route(
                "/health",
                get(([(header::CONTENT_TYPE, "application/json")], r#"{"status":"ok"}"#)),
            )
            .route(PATH, any(handle))
            .route("/verify/", any(handle))
            .route("/verify/{*original}", any(handle))
            .with_state(Arc::new(guard)))
    }
}

/// The client's request, and the capabilities that the proxy asks for.
///
/// Envoy puts the client's path after ours, and nginx puts it in a header. Each passes on the client's own headers,
/// so only one of the two is ever read.
fn original(parts: &Parts) -> (HttpRequest, Vec<String>) {
    let request = AgentGuard::read(parts);
    let rest = request.target().strip_prefix(PATH).unwrap_or_default().to_owned();
    let (method, scheme) = (request.method().to_owned(), "https");
    if rest.starts_with('/') {
        return (request.as_sent(&method, scheme, &rest), Vec::new());
    }
    // A proxy that sets the one name passes on the client's forgery of the other, so they must agree.
    let forwarded = |part| {
        let names = [format!("x-original-{part}"), format!("x-forwarded-{part}")];
        let mut all = names.into_iter().flat_map(|name| parts.headers.get_all(name));
        let first = all.next()?;
        Some(first.to_str().ok().filter(|_| all.all(|other| other == first)))
    };
    // With no path, no route matches and none is public.
    let (method, target) = match (forwarded("method").unwrap_or(Some(&method)), forwarded("uri")) {
        (Some(method), Some(Some(target))) => (method, target),
        _ => (&*method, "*"),
    };
    // A misspelt name or an empty value is taken for a capability too, and fails as one, so that it opens nothing.
    let values = parts
        .uri
        .query()
        .filter(|query| !query.is_empty())
        .into_iter()
        .flat_map(|query| query.split('&'));
    let values = values.map(|parameter| {
        percent_decode_str(parameter.strip_prefix("capability=").unwrap_or(parameter))
            .decode_utf8_lossy()
    });
    let needed = values.flat_map(|value| Vec::from_iter(value.split(',').map(String::from)));
    (request.as_sent(method, scheme, target), needed.collect())
}

async fn handle(State(guard): State<Arc<AgentGuard>>, request: Request) -> Response {
    let (parts, _) = request.into_parts();
    let has_capabilities = parts.uri.query().is_some_and(|query| query.contains("capability="));
    if parts.uri.path() == "/verify/"
        && (has_capabilities || parts.headers.contains_key("x-original-uri"))
    {
        tracing::error!("the proxy must ask for /verify, with no final slash");
        return StatusCode::SERVICE_UNAVAILABLE.into_response();
    }
    let (request, needed) = original(&parts);
    let guard = match guard.requiring(needed) {
        Ok(guard) => guard,
        Err(error) => {
            tracing::error!(%error, "the proxy's query is not ?capability=…");
            return StatusCode::SERVICE_UNAVAILABLE.into_response();
        }
    };
    // The peer is a proxy, whose own address says nothing of the client's.
    let peer = parts.extensions.get().map(|ConnectInfo::<SocketAddr>(peer)| peer.ip());
    let peer = peer.filter(|&peer| guard.trusts_proxy(peer));
    let (method, path) =
        (Printable::new(request.method()).cut(20), Printable::new(request.path()).cut(200));
    match guard.admit(&request, peer, now()).await {
        Ok(agent) => {
            let id = agent.as_ref().map(|agent| Printable::new(agent.id()).cut(200).to_string());
            tracing::info!(%method, %path, status = 200, agent = id, "request");
            admitted(agent.as_ref())
        }
        Err(refusal) => {
            tracing::info!(%method, %path, status = refusal.status().as_u16(), %refusal, "request");
            ([("x-agentpin-error", refusal.code())], refusal).into_response()
        }
    }
}

/// Every header is sent even for a public route, so that the proxy overwrites any that the client forged.
fn admitted(agent: Option<&Agent>) -> Response {
    let capabilities = |agent: &Agent| {
        Vec::from_iter(agent.capabilities().iter().map(ToString::to_string)).join(",")
    };
    let values = [
        (
            "x-agentpin-agent",
            agent.map(|agent| utf8_percent_encode(agent.id(), ESCAPED).to_string()),
        ),
        ("x-agentpin-issuer", agent.map(|agent| agent.issuer().to_string())),
        ("x-agentpin-capabilities", agent.map(capabilities)),
        ("cache-control", Some("no-store".into())),
    ];
    let mut response = Response::default();
    for (name, value) in values {
        let Ok(value) = HeaderValue::try_from(value.unwrap_or_default()) else {
            return StatusCode::SERVICE_UNAVAILABLE.into_response();
        };
        response.headers_mut().insert(HeaderName::from_static(name), value);
    }
    response
}
