//! Letting agents into a service, and presenting one to a service.

use std::collections::BTreeMap;
use std::process;
use std::sync::{Mutex, PoisonError};

use pinproof_core::agent::wba::{HttpRequest, RequestSigner};
use pinproof_core::keys::PrivateKey;
use pinproof_tower::{AgentGuard, BoxError, PresentError, Rules, SetupError};
use serde::Deserialize;
use serde_json::json;
use tokio::runtime::{Builder, Runtime};

use crate::agent::Verifier;
use crate::portable::agent::describe;
use crate::{Failure, Outcome, options, parse, time};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct RuleOptions {
    grants: BTreeMap<String, Vec<String>>,
    routes: BTreeMap<String, Vec<String>>,
    public: Vec<String>,
    trusted_proxies: Vec<String>,
    hosts: Vec<String>,
    refuse_replays: bool,
    allow_preflight: bool,
    allow_unsigned_body: bool,
    max_body_bytes: Option<usize>,
}

impl RuleOptions {
    fn rules(&self) -> Result<Rules, SetupError> {
        let mut rules = self.hosts.iter().fold(Rules::new(), |rules, host| rules.host(host));
        rules =
            self.grants.iter().try_fold(rules, |rules, (issuer, all)| rules.grant(issuer, all))?;
        rules =
            self.routes.iter().try_fold(rules, |rules, (route, all)| rules.route(route, all))?;
        rules = self.public.iter().try_fold(rules, |rules, route| rules.public(route))?;
        rules = self
            .trusted_proxies
            .iter()
            .try_fold(rules, |rules, proxy| rules.trusted_proxy(proxy))?;
        rules = self.max_body_bytes.into_iter().fold(rules, Rules::max_body_bytes);
        rules = if self.allow_preflight { rules.allow_preflight() } else { rules };
        rules = if self.allow_unsigned_body { rules.allow_unsigned_body() } else { rules };
        Ok(if self.refuse_replays { rules.refuse_replays() } else { rules })
    }
}

/// A request, as a framework received it.
pub struct Received {
    /// Such as `GET`.
    pub method: String,
    /// The path and query, not decoded.
    pub target: String,
    /// The start of the path that the application's router skips.
    pub root: String,
    /// Each line, in order.
    pub headers: Vec<(String, Vec<u8>)>,
    /// The socket's other end, if it is an IP address.
    pub peer: Option<String>,
    /// The whole body, once a refusal has asked for it.
    pub body: Option<Vec<u8>>,
}

impl Received {
    fn request(&self) -> HttpRequest {
        let find = |wanted| self.headers.iter().find(|(name, _)| name.eq_ignore_ascii_case(wanted));
        let authority = find(":authority").or(find("host"));
        let authority = authority.and_then(|(_, value)| str::from_utf8(value).ok());
        let request =
            HttpRequest::new(&self.method, "https", authority.unwrap_or_default(), &self.target);
        let request = self.body.iter().fold(request, |request, body| request.body(body));
        self.headers.iter().fold(request, |request, (name, value)| request.header(name, value))
    }
}

/// Decides which agents get in.
#[derive(Clone)]
pub struct Guard(AgentGuard);

impl Guard {
    /// It shares the pins and the cache of `verifier`.
    pub fn new(verifier: &Verifier, rules_json: &str) -> Outcome<Self> {
        let rules = options::<RuleOptions>(rules_json)?.rules();
        let guard = rules.and_then(|rules| AgentGuard::new(verifier.inner.clone(), rules));
        guard.map(Self).map_err(Failure::argument)
    }

    /// JSON with either a `refusal`, which is the whole response, or an `agent`, which is null on a
    /// public route. If the refusal has a `body_limit` and the body is within it, ask again with the body.
    /// It needs a Tokio runtime.
    pub async fn admit(&self, received: &Received) -> Outcome<String> {
        let peer = received.peer.as_ref().and_then(|peer| peer.parse().ok());
        let verdict = match self
            .0
            .under(&received.root)
            .admit(&received.request(), peer, time(None))
            .await
        {
            Ok(agent) => {
                json!({"agent": agent.map(|agent| describe(agent.credential(), agent.capabilities()))})
            }
            Err(refusal) => {
                let headers = refusal.headers();
                let headers: Vec<_> =
                    headers.iter().map(|(name, value)| (name.as_str(), value)).collect();
                json!({"refusal": {
                    "status": refusal.status().as_u16(),
                    "headers": headers,
                    "body": refusal.to_json().to_string(),
                    "code": refusal.code(),
                    "cause": refusal.cause(),
                    "body_limit": refusal.body_limit(),
                }})
            }
        };
        Ok(verdict.to_string())
    }

    /// As [`Self::admit`], for a caller with no runtime. `done` is called on another thread. No thread waits
    /// for an issuer, so a slow one holds up only its own agents.
    pub fn admit_in_background(
        &self,
        received: Received,
        done: impl FnOnce(Outcome<String>) + Send + 'static,
    ) -> Outcome<()> {
        let (guard, runtime) = (self.clone(), runtime()?);
        let verdict = runtime.spawn(async move { guard.admit(&received).await });
        runtime.spawn(async {
            done(verdict.await.unwrap_or_else(|panic| Err(Failure::system(panic))))
        });
        Ok(())
    }
}

/// A process that was forked has none of its parent's threads, and starts its own.
fn runtime() -> Outcome<&'static Runtime> {
    static STARTED: Mutex<Option<(u32, &Runtime)>> = Mutex::new(None);
    let mut started = STARTED.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some((_, runtime)) = started.filter(|(owner, _)| *owner == process::id()) {
        return Ok(runtime);
    }
    let runtime = Builder::new_multi_thread().worker_threads(2).enable_all().build();
    Ok(started.insert((process::id(), Box::leak(runtime.map_err(Failure::system)?.into()))).1)
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct PresenterOptions {
    signature_agent: Option<String>,
    single_use: bool,
    allow_clear: bool,
}

/// Attaches a credential to requests for one service.
pub struct Presenter(pinproof_tower::Presenter);

impl Presenter {
    /// `key` is the PEM of the key that signs each request.
    pub fn new(
        origin: &str,
        source: impl Fn() -> Result<String, BoxError> + Send + Sync + 'static,
        key: Option<&[u8]>,
        options_json: &str,
    ) -> Outcome<Self> {
        let settings: PresenterOptions = options(options_json)?;
        let presenter = pinproof_tower::Presenter::new(origin, move |_| source());
        let presenter = presenter.map_err(Failure::argument)?;
        let presenter = match (key, &settings.signature_agent) {
            (Some(key), Some(url)) => {
                let key = PrivateKey::decode(key).map_err(Failure::argument)?;
                presenter.signing(RequestSigner::new(key, parse(url)?))
            }
            (None, None) => presenter,
            _ => return Err(Failure::argument("wba_key and signature_agent go together")),
        };
        let presenter = if settings.single_use { presenter.single_use() } else { presenter };
        Ok(Self(if settings.allow_clear { presenter.allow_clear() } else { presenter }))
    }

    /// The headers to add, or what the source failed with.
    pub fn headers(
        &self,
        method: &str,
        url: &str,
        body: &[u8],
    ) -> Outcome<Result<Vec<(&'static str, String)>, BoxError>> {
        match self.0.headers_with_body(method, url, body, time(None)) {
            Ok(headers) => Ok(Ok(headers)),
            Err(PresentError::Source(error)) => Ok(Err(error)),
            Err(error) => Err(Failure::argument(error)),
        }
    }

    /// Makes the next request get a new token.
    pub fn forget(&self) {
        self.0.forget();
    }
}
