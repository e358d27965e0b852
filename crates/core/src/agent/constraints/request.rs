//! Constraints applied to one request.

use std::collections::VecDeque;
use std::net::IpAddr;

use super::{Classification, Constraints, Rate};
use crate::UnixTime;
use crate::agent::Domain;

/// What a service knows of one side of a request.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Fact<T> {
    /// This is its value.
    Is(T),
    /// The request has no such side, so a constraint on it does not apply.
    None,
    /// It is not known, so a constraint on it denies the request.
    Unknown,
}

/// Something that an agent wants to do.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Request {
    /// When.
    pub time: UnixTime,
    /// The domain that it acts on.
    pub domain: Fact<Domain>,
    /// The address that it comes from.
    pub address: Fact<IpAddr>,
    /// The most secret data that it touches.
    pub classification: Fact<Classification>,
}

impl Request {
    /// A request of which only the time is known so far.
    pub fn at(time: UnixTime) -> Self {
        Self { time, domain: Fact::Unknown, address: Fact::Unknown, classification: Fact::Unknown }
    }
}

/// A request that a constraint forbids. Each variant holds the constraint's name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message says what its variant means")]
pub enum Denial {
    #[error("the request is outside the agent's {0}")]
    Outside(&'static str),
    #[error("too little is known of the request to apply the agent's {0}")]
    Unknown(&'static str),
}

impl Constraints {
    /// Applies all six constraints to `request`. `allowance` is the agent's own, kept between
    /// requests; a request counts against it only if it is permitted.
    pub fn permit(&self, request: &Request, allowance: &mut Allowance) -> Result<(), Denial> {
        fn apply<L, T>(
            kind: &'static str,
            limit: &Option<L>,
            fact: &Fact<T>,
            is_inside: impl Fn(&L, &T) -> bool,
        ) -> Result<(), Denial> {
            match (limit, fact) {
                (Some(_), Fact::Unknown) => Err(Denial::Unknown(kind)),
                (Some(limit), Fact::Is(value)) if !is_inside(limit, value) => {
                    Err(Denial::Outside(kind))
                }
                _ => Ok(()),
            }
        }
        apply("denied_domains", &self.denied_domains, &request.domain, |patterns, domain| {
            !patterns.iter().any(|pattern| pattern.matches(domain))
        })?;
        apply("allowed_domains", &self.allowed_domains, &request.domain, |patterns, domain| {
            patterns.iter().any(|pattern| pattern.matches(domain))
        })?;
        apply(
            "data_classification_max",
            &self.classification,
            &request.classification,
            PartialOrd::ge,
        )?;
        // A dual-stack socket shows an IPv4 client as ::ffff:a.b.c.d.
        apply("ip_allowlist", &self.networks, &request.address, |networks, address| {
            networks.iter().any(|network| network.0.contains(&address.to_canonical()))
        })?;
        apply("valid_hours", &self.hours, &Fact::Is(request.time), |hours, time| {
            hours.contains(*time)
        })?;
        match self.rate {
            Some(rate) if !allowance.take(rate, request.time) => Err(Denial::Outside("rate_limit")),
            _ => Ok(()),
        }
    }
}

/// One agent's requests in the last hour, counted by the second.
#[derive(Clone, Debug, Default)]
pub struct Allowance {
    /// Each second that had requests, and the number of all requests before it.
    seconds: VecDeque<(i64, u64)>,
    total: u64,
}

impl Allowance {
    fn take(&mut self, rate: Rate, now: UnixTime) -> bool {
        // A clock that steps back frees nothing.
        let now = now.seconds().max(self.seconds.back().map_or(i64::MIN, |&(last, _)| last));
        // A whole hour is kept, since the agent's next credential may count by the hour.
        let start = |span: i64| {
            self.seconds.partition_point(|&(second, _)| second <= now.saturating_sub(span))
        };
        let (old, first) = (start(3600), start(rate.seconds.into()));
        let used = self.seconds.get(first).map_or(0, |&(_, before)| self.total - before);
        self.seconds.drain(..old);
        if used >= rate.count {
            return false;
        }
        if self.seconds.back().is_none_or(|&(last, _)| last < now) {
            self.seconds.push_back((now, self.total));
        }
        self.total += 1;
        true
    }
}
