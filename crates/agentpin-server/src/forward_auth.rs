//! `--forward-auth`: a proxy asks whether to let a request through.

mod admissions;
mod question;

use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::{Result, ensure};
use axum::Router;
use axum::extract::{ConnectInfo, Request, State};
use axum::http::{HeaderName, HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{any, get};
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use pinproof_cli::guard::{GuardArgs, list};
use pinproof_cli::policy::PolicyArgs;
use pinproof_cli::sources::SourceArgs;
use pinproof_core::encoding::Printable;
use pinproof_tower::{Agent, AgentGuard, Rules};

use self::admissions::Admissions;
use self::question::Question;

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
            .with_state(Arc::new(Service { guard, admissions: Admissions::default() })))
    }
}

struct Service {
    guard: AgentGuard,
    admissions: Admissions,
}

async fn handle(State(service): State<Arc<Service>>, request: Request) -> Response {
    let (parts, _) = request.into_parts();
    // The peer is a proxy, whose own address says nothing of the client's.
    let peer = parts.extensions.get().map(|ConnectInfo::<SocketAddr>(peer)| peer.ip());
    let peer = peer.filter(|&peer| service.guard.trusts_proxy(peer));
    let Some(question) = Question::read(parts, peer.is_some()) else {
        tracing::error!("the proxy must ask for /verify, with no final slash");
        return StatusCode::SERVICE_UNAVAILABLE.into_response();
    };
    let guard = match service.guard.requiring(&question.needed) {
        Ok(guard) => guard,
        Err(error) => {
            tracing::error!(%error, "the proxy's query is not ?capability=…");
            return StatusCode::SERVICE_UNAVAILABLE.into_response();
        }
    };
    let request = &question.request;
    let (method, path) =
        (Printable::new(request.method()).cut(20), Printable::new(request.path()).cut(200));
    match service.admissions.admit(&guard, &question, peer).await {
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
