//! The token service: a workload's own OIDC token is exchanged for a credential (RFC 8693).

mod config;
mod fetch;
mod oidc;
mod refusal;
mod request;
mod signing_keys;
mod state;
mod subject;

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::Result;
use axum::extract::Request;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use pinproof_core::agent::{
    Audience, Capability, Claims, Credential, Documents, Evidence, Issuer, Issuers, PinState,
    Policy, RevocationLookup, Revoked, Status, verify,
};
use pinproof_core::encoding::Printable;
use pinproof_io::{now, random};
use serde_json::{Value, json};

use self::config::Workload;
use self::refusal::{Code, Refusal};
use self::request::Exchange;
use self::state::State;
use self::subject::SubjectToken;
use crate::site::{Site, Snapshot};

pub const PATH: &str = "/token";

pub struct TokenService {
    site: Arc<Site>,
    state: Arc<State>,
}

/// Who asked, for the log. A name is set only once a signature vouches for it.
#[derive(Default)]
struct Caller {
    issuer: Option<String>,
    subject: Option<String>,
}

struct Issued {
    token: String,
    id: String,
    kid: String,
}

impl TokenService {
    pub fn start(config: PathBuf, site: Arc<Site>) -> Result<Self> {
        Ok(Self { state: State::start(config, site.clone())?, site })
    }

    /// Whether the config on disk is refused, so that an older one is in force.
    pub fn is_stale(&self) -> bool {
        self.state.is_stale.load(Relaxed)
    }

    pub async fn respond(&self, request: Request) -> Response {
        let mut caller = Caller::default();
        let (status, body) = match self.exchange(request, &mut caller).await {
            Ok(body) => (StatusCode::OK, body),
            Err(refusal) => {
                let (error, description): (&str, _) = (refusal.code.into(), refusal.description);
                let cause = refusal.cause.as_ref().map(|cause| Printable::new(cause).to_string());
                let Caller { issuer, subject } = caller;
                tracing::warn!(issuer, subject, error, description, cause, "refused a credential");
                (refusal.status(), json!({"error": error, "error_description": description}))
            }
        };
        let headers = [
            (header::CONTENT_TYPE, "application/json"),
            (header::CACHE_CONTROL, "no-store"),
            (header::PRAGMA, "no-cache"),
        ];
        (status, headers, body.to_string()).into_response()
    }

    async fn exchange(&self, request: Request, caller: &mut Caller) -> Result<Value, Refusal> {
        let exchange = Exchange::read(request).await?;
        let (token, settings) =
            (SubjectToken::parse(&exchange.subject_token)?, self.state.settings());
        // Before any fetch, so that a token cannot choose a host to be called.
        let issuer = settings.issuers.iter().find(|issuer| issuer.config.url == token.issuer);
        let issuer = issuer.ok_or(Refusal::invalid("the token's issuer is not configured"))?;
        let presented = issuer.verify(&token).await?;
        caller.issuer = Some(issuer.config.name.clone());
        caller.subject =
            presented["sub"].as_str().map(|name| Printable::new(name).cut(500).to_string());

        let is_caller = |workload: &&Workload| workload.matches(&issuer.config.name, &presented);
        let workloads: Vec<_> = settings.config.workloads.iter().filter(is_caller).collect();
        let documents = self.site.current();
        let claims = claims(&workloads, &exchange, &documents)?;
        let (state, signed) = (self.state.clone(), claims.clone());
        // A key in a vault blocks its thread while it signs.
        let issued = tokio::task::spawn_blocking(move || issue(&state, &signed, &documents)).await;
        let issued = issued.map_err(|error| cannot_sign().because(error))??;

        let scope = Vec::from_iter(claims.capabilities.iter().map(ToString::to_string)).join(" ");
        tracing::info!(
            issuer = caller.issuer.as_deref(),
            subject = caller.subject.as_deref(),
            agent = %claims.agent_id,
            audience = claims.audience.as_deref(),
            %scope,
            jti = %issued.id,
            kid = %issued.kid,
            "issued a credential"
        );
        Ok(json!({
            "access_token": issued.token,
            "issued_token_type": exchange.token_type,
            "token_type": "Bearer",
            "expires_in": claims.lifetime,
            "scope": scope,
        }))
    }
}

/// What the first of the caller's `workloads` that allows the whole request gives.
fn claims(
    workloads: &[&Workload],
    exchange: &Exchange,
    documents: &Snapshot,
) -> Result<Claims, Refusal> {
    let mut refusal = Refusal::invalid("no workload matches the token");
    for workload in workloads {
        let audience = match (&exchange.audience, &workload.audiences[..]) {
            (Some(asked), allowed) if allowed.contains(asked) => asked,
            (None, [only]) => only,
            _ if refusal.code == Code::InvalidScope => continue,
            _ => {
                let description = "give an audience that this workload may call";
                refusal = Refusal::new(Code::InvalidTarget, description);
                continue;
            }
        };
        let capabilities = exchange.scope.as_ref().unwrap_or(&workload.capabilities);
        let is_allowed =
            |asked: &Capability| workload.capabilities.iter().any(|held| held.covers(asked));
        if !capabilities.iter().all(is_allowed) {
            refusal = Refusal::new(Code::InvalidScope, "the scope is more than this workload has");
            continue;
        }
        let discovery = &documents.discovery.parsed;
        let id = match workload.agent.starts_with("urn:") {
            true => workload.agent.clone(),
            false => discovery.entity().agent_id(&workload.agent),
        };
        let is_revoked = documents
            .revocations
            .as_ref()
            .is_some_and(|list| list.parsed.reason(Revoked::Agent, &id).is_some());
        let agent =
            discovery.agent(&id).filter(|agent| agent.status == Status::Active && !is_revoked);
        let agent = agent.ok_or_else(|| {
            Refusal::invalid("the workload's agent is revoked, suspended or not declared")
                .because(&id)
        })?;
        if !capabilities.iter().all(|capability| agent.may(capability)) {
            let description = "the scope is more than the agent is declared with";
            return Err(Refusal::new(Code::InvalidScope, description).because(&id));
        }
        let mut claims = Claims::new(id, capabilities.clone());
        claims.audience = Some(audience.clone());
        claims.lifetime = workload.lifetime.min(agent.max_lifetime);
        return Ok(claims);
    }
    Err(refusal)
}

fn cannot_sign() -> Refusal {
    Refusal::unavailable("no key can sign")
}

/// Signs with the best key that works.
fn issue(state: &State, claims: &Claims, documents: &Snapshot) -> Result<Issued, Refusal> {
    let mut refusal = cannot_sign();
    for key in state.signers(documents) {
        match issue_with(&key, claims, documents) {
            Ok(issued) => return Ok(issued),
            Err(error) => {
                state.has_failed_key.store(true, Relaxed);
                let error = Printable::new(&format!("{error:#}")).to_string();
                tracing::error!(kid = key.kid(), %error, "cannot sign");
                refusal = cannot_sign().because(error);
            }
        }
    }
    Err(refusal)
}

/// A credential leaves only if a verifier with the domain's own documents accepts it.
fn issue_with(key: &Issuer, claims: &Claims, documents: &Snapshot) -> Result<Issued> {
    let now = now();
    let token = key.issue(claims, now, *random()?)?;
    let revocations = documents
        .revocations
        .as_ref()
        .map_or(RevocationLookup::Missing, |list| RevocationLookup::Present(list.parsed.clone()));
    let own = Documents { discovery: documents.discovery.parsed.clone(), revocations };
    let evidence = Evidence::from([(key.domain().clone(), Ok(own))]);
    let audience = Audience::Required(claims.audience.clone().unwrap_or_default());
    let policy = Policy::new(Issuers::Only(vec![key.domain().clone()]), audience);
    let credential = Credential::parse(&token)?;
    let verified = verify(&credential, &evidence, &policy, &mut PinState::default(), now)?;
    Ok(Issued { id: verified.id().into(), kid: key.kid().into(), token })
}
