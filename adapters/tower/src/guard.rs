use std::net::IpAddr;
use std::sync::{Arc, Mutex, PoisonError};

use pinproof_core::UnixTime;
use pinproof_core::agent::wba::HttpRequest;
use pinproof_core::agent::{Audience, Capability, Fact, Issuers, Policy, Request, Verified};
use pinproof_discovery::{Https, HttpsOptions, PinStore, Sources, Verifier};

use crate::route::{self, Target};
use crate::rules::{self, Rules, SetupError};
use crate::tracker::{ReplayKey, RequestTracker};
use crate::{Agent, GRPC_HEADER, Refusal, address};

/// Decides which agents get in. It is a tower layer. Clones share its caches, rates and memory of replays.
#[derive(Clone)]
pub struct AgentGuard {
    shared: Arc<Shared>,
    /// What this clone needs of every agent.
    pub(crate) needed: Arc<[Capability]>,
    root: Arc<[String]>,
}

struct Shared {
    verifier: Arc<Verifier>,
    rules: Rules,
    tracker: Mutex<RequestTracker>,
}

/// How a request reached the guard.
#[derive(Clone, Copy)]
enum Arrival {
    /// Its body can be had.
    Direct,
    /// A proxy has sent its head alone.
    Forwarded,
}

impl AgentGuard {
    /// A guard for the service `audience`, which accepts agents of `issuers`. It fetches their documents over
    /// HTTPS, and pins their keys in memory.
    pub fn online(
        issuers: impl IntoIterator<Item = impl AsRef<str>>,
        audience: &str,
        rules: Rules,
    ) -> Result<Self, SetupError> {
        let issuers = issuers
            .into_iter()
            .map(|issuer| rules::parse(issuer.as_ref()))
            .collect::<Result<_, _>>()?;
        let policy = Policy::new(Issuers::Only(issuers), Audience::Required(audience.into()));
        let https =
            Https::new(HttpsOptions::default()).map_err(|error| SetupError(error.to_string()))?;
        Self::new(Verifier::new(Sources::new().then(https), policy, PinStore::in_memory()), rules)
    }

    /// A guard with a verifier of your own, whose policy names the issuers and the audience.
    pub fn new(verifier: impl Into<Arc<Verifier>>, rules: Rules) -> Result<Self, SetupError> {
        let verifier = verifier.into();
        rules.check(verifier.policy().issuers())?;
        let shared = Shared { verifier, rules, tracker: RequestTracker::new().into() };
        Ok(Self { shared: shared.into(), needed: [].into(), root: [].into() })
    }

    /// The same guard, needing these capabilities too: a layer for one route, or the guard of one tool.
    pub fn requiring(
        &self,
        needed: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Result<Self, SetupError> {
        let needed = self.needed.iter().cloned().chain(rules::capabilities(needed)?).collect();
        Ok(Self { needed, ..self.clone() })
    }

    /// The same guard, for an application whose router skips `root` at the start of a path, as with
    /// ASGI's `root_path`. A route then counts with or without it, and a public one only without.
    #[must_use]
    pub fn under(&self, root: &str) -> Self {
        Self { root: route::segments(root).unwrap_or_default().into(), ..self.clone() }
    }

    /// Whether the rules name `peer` as a proxy.
    pub fn trusts_proxy(&self, peer: IpAddr) -> bool {
        address::is_proxy(peer, &self.shared.rules.proxies)
    }

    /// Judges an HTTP or gRPC request from the socket address `peer`. There is no agent on a public route.
    ///
    /// Leave the body out at first, so that none is read for a stranger. If the credential is bound and all else is
    /// in order, the refusal has a [`Refusal::body_limit`]: then ask again with [`HttpRequest::body`].
    pub async fn admit(
        &self,
        request: &HttpRequest,
        peer: Option<IpAddr>,
        now: UnixTime,
    ) -> Result<Option<Agent>, Refusal> {
        self.judge(request, peer, Arrival::Direct, now).await
    }

    /// As [`Self::admit`], for a proxy that keeps the body to itself. So the body is not checked.
    pub async fn admit_forwarded(
        &self,
        request: &HttpRequest,
        peer: Option<IpAddr>,
        now: UnixTime,
    ) -> Result<Option<Agent>, Refusal> {
        self.judge(request, peer, Arrival::Forwarded, now).await
    }

    async fn judge(
        &self,
        request: &HttpRequest,
        peer: Option<IpAddr>,
        arrival: Arrival,
        now: UnixTime,
    ) -> Result<Option<Agent>, Refusal> {
        let Shared { verifier, rules, .. } = &*self.shared;
        if rules.passes_as_preflight(request) {
            return Ok(None);
        }
        let target = Target::of(request, &self.root);
        if self.needed.is_empty() && target.as_ref().is_some_and(|target| rules.is_public(target)) {
            return Ok(None);
        }
        let is_proxied = peer.is_some_and(|peer| self.trusts_proxy(peer));
        let scheme = request.values("x-forwarded-proto").last().filter(|_| is_proxied);
        let scheme = scheme.and_then(|scheme| str::from_utf8(scheme).ok());
        let original = scheme
            .map(|scheme| request.clone().as_sent(request.method(), scheme, request.target()));
        let request = original.as_ref().unwrap_or(request);

        let (header, token) = credential(request).ok_or_else(Refusal::no_credential)?;
        let verified = verifier.verify_request(token, request, header, now).await?;
        if verified.signed_request().is_some() {
            rules.check_host(request)?;
        }
        let agent = self.agent(token, verified);
        agent.check(rules.needs(target.as_ref())?)?;
        agent.check(self.needed.iter())?;
        let replay_key = self.replay_key(&agent, now)?;
        match (arrival, agent.credential().signed_request()) {
            (Arrival::Direct, Some(signed)) if !request.is_body_known() => {
                rules.ask_for_body(signed)?;
            }
            // The service may compare the body with this header, so it must be the agent's own.
            (Arrival::Forwarded, Some(signed)) if request.joined("content-digest").is_some() => {
                rules.check_digest_is_signed(signed)?;
            }
            _ => {}
        }
        let address = address::client(request, peer, &rules.proxies);
        self.enforce_limits(agent, address, replay_key, now).map(Some)
    }

    /// Judges a credential that came by other means, from the client at `address`. Routes do not apply, and a bound
    /// credential fails, since there is no request for its key to sign.
    pub async fn admit_token(
        &self,
        token: &str,
        address: Option<IpAddr>,
        now: UnixTime,
    ) -> Result<Agent, Refusal> {
        let agent = self.verify(token, now).await?;
        let replay_key = self.replay_key(&agent, now)?;
        self.enforce_limits(agent, address, replay_key, now)
    }

    /// As [`Self::admit_token`], for a credential that this very connection has shown before.
    pub(crate) async fn admit_again(
        &self,
        token: &str,
        address: Option<IpAddr>,
        now: UnixTime,
    ) -> Result<Agent, Refusal> {
        self.enforce_limits(self.verify(token, now).await?, address, None, now)
    }

    pub(crate) fn shares_state_with(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.shared, &other.shared)
    }

    async fn verify(&self, token: &str, now: UnixTime) -> Result<Agent, Refusal> {
        let agent = self.agent(token, self.shared.verifier.verify(token, now).await?);
        agent.check(self.needed.iter())?;
        Ok(agent)
    }

    fn agent(&self, token: &str, verified: Verified) -> Agent {
        let Shared { verifier, rules, .. } = &*self.shared;
        let granted = rules.granted(verified.issuer());
        Agent::new(verified, granted, token, verifier.clone())
    }

    /// What to remember the request by, if it may pass only once.
    fn replay_key(&self, agent: &Agent, now: UnixTime) -> Result<Option<ReplayKey>, Refusal> {
        let credential = agent.credential();
        let is_single_use =
            self.shared.rules.refuses_replays || credential.signed_request().is_some();
        is_single_use.then(|| ReplayKey::of(credential, now)).transpose()
    }

    fn enforce_limits(
        &self,
        agent: Agent,
        address: Option<IpAddr>,
        replay_key: Option<ReplayKey>,
        now: UnixTime,
    ) -> Result<Agent, Refusal> {
        let mut request = Request::at(now);
        request.address = address.map_or(Fact::Unknown, Fact::Is);
        // Only the handler knows which domains and data a request touches.
        (request.domain, request.classification) = (Fact::None, Fact::None);
        let mut tracker = self.shared.tracker.lock().unwrap_or_else(PoisonError::into_inner);
        tracker.check_and_record(agent.credential(), &request, replay_key)?;
        Ok(agent)
    }
}

/// The header that holds the one credential, and the token. With two, a handler might read the other.
fn credential(request: &HttpRequest) -> Option<(&'static str, &str)> {
    let mut all = in_authorization(request, "AgentPin");
    let bare = request.values(GRPC_HEADER).filter_map(|value| str::from_utf8(value).ok());
    all.extend(bare.map(|token| (GRPC_HEADER, token)));
    // Beside a credential that says what it is, a bearer token is another party's, such as the user's.
    if all.is_empty() {
        all = in_authorization(request, "Bearer");
    }
    all.pop().filter(|_| all.is_empty())
}

fn in_authorization<'a>(request: &'a HttpRequest, wanted: &str) -> Vec<(&'static str, &'a str)> {
    let tokens = request.values("authorization").filter_map(|value| {
        let (scheme, token) = str::from_utf8(value).ok()?.split_once(' ')?;
        scheme.eq_ignore_ascii_case(wanted).then(|| ("authorization", token.trim_start()))
    });
    tokens.collect()
}
