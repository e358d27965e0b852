use ipnet::IpNet;
use pinproof_core::agent::wba::{HttpRequest, SignedRequest};
use pinproof_core::agent::{Capability, Domain, Issuers};
use pinproof_core::encoding::Printable;

use crate::Refusal;
use crate::route::{Pattern, Target};

const DEFAULT_MAX_BODY_BYTES: usize = 16 << 20;

/// A rule that cannot be used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct SetupError(pub(crate) String);

pub(crate) fn parse<T: std::str::FromStr<Err: ToString>>(text: &str) -> Result<T, SetupError> {
    text.parse().map_err(|error: T::Err| SetupError(error.to_string()))
}

pub(crate) fn capabilities(
    texts: impl IntoIterator<Item = impl AsRef<str>>,
) -> Result<Vec<Capability>, SetupError> {
    texts.into_iter().map(|text| parse(text.as_ref())).collect()
}

/// What a service lets verified agents do. With no rules, any agent of an accepted issuer may do anything.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Rules {
    /// `None` for every issuer that has no grant of its own.
    grants: Vec<(Option<Domain>, Vec<Capability>)>,
    routes: Vec<(Pattern, Vec<Capability>)>,
    public: Vec<Pattern>,
    pub(crate) proxies: Vec<IpNet>,
    hosts: Vec<String>,
    pub(crate) refuses_replays: bool,
    allows_preflight: bool,
    allows_unsigned_body: bool,
    max_body_bytes: Option<usize>,
}

impl Rules {
    /// No rules yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Lets the agents of `issuer` use only these capabilities, whatever it declares for them. `*` stands for every
    /// issuer that has no grant of its own. A policy of any issuer needs that grant, which may be empty.
    pub fn grant(
        mut self,
        issuer: &str,
        granted: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Result<Self, SetupError> {
        let issuer = (issuer != "*").then(|| parse(issuer)).transpose()?;
        match self.grants.iter_mut().find(|(own, _)| *own == issuer) {
            Some((_, own)) => own.extend(capabilities(granted)?),
            None => self.grants.push((issuer, capabilities(granted)?)),
        }
        Ok(self)
    }

    /// Requests that match `pattern`, such as `GET /reports/*` or `/admin/**`, need all of these capabilities.
    ///
    /// Every route that matches counts, in any letter case. Once there is one, a request that matches none is refused.
    pub fn route(
        mut self,
        pattern: &str,
        needed: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Result<Self, SetupError> {
        self.routes.push((pattern.parse()?, capabilities(needed)?));
        Ok(self)
    }

    /// Requests that match `pattern`, as it is spelled, pass with no credential and no agent.
    ///
    /// Where it overlaps a route, the route wins, unless this lies wholly within it.
    pub fn public(mut self, pattern: &str) -> Result<Self, SetupError> {
        self.public.push(pattern.parse()?);
        Ok(self)
    }

    /// Believes `X-Forwarded-For` and `X-Forwarded-Proto` from this address or range, and from no other.
    pub fn trusted_proxy(mut self, range: &str) -> Result<Self, SetupError> {
        let parsed = range.parse().or_else(|_| range.parse::<std::net::IpAddr>().map(IpNet::from));
        let wrong = |_| {
            SetupError(format!(
                "{} is not an address or a range such as 10.0.0.0/8",
                Printable::quoted(range)
            ))
        };
        self.proxies.push(parsed.map_err(wrong)?);
        Ok(self)
    }

    /// Accepts a request's signature only if it is for this host, or another that is named this way. Give the port
    /// too, unless it is the scheme's own.
    pub fn host(mut self, authority: &str) -> Self {
        self.hosts.push(authority.strip_suffix(":443").unwrap_or(authority).to_ascii_lowercase());
        self
    }

    /// Lets each bearer credential in only once. A signed request always passes only once.
    pub fn refuse_replays(self) -> Self {
        Self { refuses_replays: true, ..self }
    }

    /// Lets a browser's CORS preflight through with no credential and no agent, for the service to answer.
    pub fn allow_preflight(self) -> Self {
        Self { allows_preflight: true, ..self }
    }

    /// Accepts a bound credential on a request whose signature leaves out its body, as that of a gRPC call or another
    /// stream must. A body that is signed is still checked.
    pub fn allow_unsigned_body(self) -> Self {
        Self { allows_unsigned_body: true, ..self }
    }

    /// The longest signed body, which is held in memory until it is checked. By default 16 MiB.
    pub fn max_body_bytes(self, limit: usize) -> Self {
        Self { max_body_bytes: Some(limit), ..self }
    }

    /// Finds the rules that would silently not apply, or would let in more than they say.
    pub(crate) fn check(&self, issuers: &Issuers) -> Result<(), SetupError> {
        if *issuers == Issuers::Any && self.grants.iter().all(|(issuer, _)| issuer.is_some()) {
            return Err(SetupError(
                "this verifier accepts any issuer; name the issuers, or let all in with a grant to \"*\"".into(),
            ));
        }
        let mut granted = self.grants.iter().filter_map(|(issuer, _)| issuer.as_ref());
        if let Issuers::Only(accepted) = issuers
            && let Some(unaccepted) = granted.find(|issuer| !accepted.contains(issuer))
        {
            return Err(SetupError(format!(
                "{unaccepted} has a grant, and is not an accepted issuer"
            )));
        }
        let is_public = |route: &Pattern| {
            self.public.iter().any(|public| public.includes(route) && route.includes(public))
        };
        match self.routes.iter().any(|(route, _)| is_public(route)) {
            true => Err(SetupError("a route is also public, and would need no credential".into())),
            false => Ok(()),
        }
    }

    /// All that the agents of `issuer` may do, if there is a limit.
    pub(crate) fn granted(&self, issuer: &Domain) -> Option<&[Capability]> {
        let of =
            |wanted: Option<&Domain>| self.grants.iter().find(|(own, _)| own.as_ref() == wanted);
        of(Some(issuer)).or(of(None)).map(|(_, granted)| &granted[..])
    }

    /// Whether `request` is a preflight as the Fetch Standard makes one, and those may pass.
    pub(crate) fn passes_as_preflight(&self, request: &HttpRequest) -> bool {
        let has = |name: &str| request.joined(name).is_some();
        self.allows_preflight
            && request.method() == "OPTIONS"
            && request.path().starts_with('/')
            && has("origin")
            && has("access-control-request-method")
            && !has("transfer-encoding")
            && request.values("content-length").all(|length| length == b"0")
    }

    /// Asks for the body of a request whose head has passed, unless it need not be seen.
    pub(crate) fn ask_for_body(&self, signed: &SignedRequest) -> Result<(), Refusal> {
        match (signed.covers_body, self.allows_unsigned_body) {
            (true, _) => {
                Err(Refusal::unread_body(self.max_body_bytes.unwrap_or(DEFAULT_MAX_BODY_BYTES)))
            }
            (false, true) => Ok(()),
            (false, false) => Err(Refusal::unsigned_body()),
        }
    }

    pub(crate) fn check_digest_is_signed(&self, signed: &SignedRequest) -> Result<(), Refusal> {
        match signed.covers_body || self.allows_unsigned_body {
            true => Ok(()),
            false => Err(Refusal::unsigned_body()),
        }
    }

    pub(crate) fn is_public(&self, target: &Target) -> bool {
        let routes = self.routes.iter().filter(|(route, _)| route.may_match(target));
        let is_exception = |public| routes.clone().all(|(route, _)| route.includes(public));
        self.public.iter().any(|public| public.must_match(target) && is_exception(public))
    }

    pub(crate) fn needs(&self, target: Option<&Target>) -> Result<Vec<&Capability>, Refusal> {
        let target =
            target.filter(|target| !self.routes.iter().any(|(route, _)| route.tells_apart(target)));
        let matches =
            |(route, _): &&(Pattern, _)| target.is_some_and(|target| route.may_match(target));
        let routes: Vec<_> = self.routes.iter().filter(matches).collect();
        if routes.is_empty() && !self.routes.is_empty() {
            return Err(Refusal::forbidden(
                "ROUTE_NOT_ALLOWED",
                "no route is open to agents at this method and path",
            ));
        }
        Ok(routes.into_iter().flat_map(|(_, needed)| needed).collect())
    }

    pub(crate) fn check_host(&self, request: &HttpRequest) -> Result<(), Refusal> {
        match self.hosts.is_empty() || self.hosts.iter().any(|host| host == request.authority()) {
            true => Ok(()),
            false => Err(Refusal::not_proved("the request is signed for another host")),
        }
    }
}
