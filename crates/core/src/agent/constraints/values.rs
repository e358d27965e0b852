//! The value of each kind of constraint.

use std::net::IpAddr;
use std::{fmt, str::FromStr};

use chrono::Timelike;
use chrono_tz::Tz;
use ipnet::IpNet;
use serde_json::{Value, json};
use strum::{Display, EnumString, VariantNames};

use crate::UnixTime;
use crate::agent::json::{self, DocumentError, Node};
use crate::agent::{Domain, DomainError};
use crate::encoding::Printable;

const DAY_MINUTES: u32 = 24 * 60;

/// How secret data is, from least to most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Display, EnumString, VariantNames)]
#[strum(serialize_all = "snake_case")]
#[strum(parse_err_ty = DocumentError, parse_err_fn = DocumentError::unknown_variant::<Self>)]
#[allow(missing_docs, reason = "each name is the word in the format")]
pub enum Classification {
    Public,
    Internal,
    Confidential,
    Restricted,
}

fn parse_error(text: &str, what: &str) -> DocumentError {
    DocumentError::whole(format_args!("{} is not {what}", Printable::quoted(text)))
}

fn digits<T: FromStr>(text: &str) -> Option<T> {
    text.parse().ok().filter(|_| text.bytes().all(|byte| byte.is_ascii_digit()))
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Pattern {
    Name(Domain),
    /// Subdomains at any depth, but not the domain itself.
    Below(Domain),
}

impl Pattern {
    pub(crate) fn matches(&self, domain: &Domain) -> bool {
        match self {
            Self::Name(name) => domain == name,
            Self::Below(parent) => domain.is_below(parent),
        }
    }

    /// Whether this matches all that `other` does.
    pub(crate) fn includes(&self, other: &Self) -> bool {
        match (self, other) {
            (_, Self::Name(name)) => self.matches(name),
            (Self::Below(parent), Self::Below(child)) => child == parent || child.is_below(parent),
            (Self::Name(_), Self::Below(_)) => false,
        }
    }
}

impl FromStr for Pattern {
    type Err = DomainError;

    fn from_str(text: &str) -> Result<Self, DomainError> {
        match text.strip_prefix("*.") {
            Some(parent) => parent.parse().map(Self::Below),
            None => text.parse().map(Self::Name),
        }
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Name(name) => write!(f, "{name}"),
            Self::Below(parent) => write!(f, "*.{parent}"),
        }
    }
}

/// At most so many requests in a second, a minute or an hour.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Rate {
    pub(super) count: u64,
    pub(super) seconds: u16,
}

impl Rate {
    const UNITS: [(&str, u16); 3] = [("second", 1), ("minute", 60), ("hour", 3600)];

    pub(super) fn per_hour(self) -> u128 {
        u128::from(self.count) * u128::from(3600 / self.seconds)
    }
}

impl FromStr for Rate {
    type Err = DocumentError;

    fn from_str(text: &str) -> Result<Self, DocumentError> {
        let rate = text.split_once('/').and_then(|(count, unit)| {
            let &(_, seconds) = Self::UNITS.iter().find(|(name, _)| *name == unit)?;
            Some(Self { count: digits(count)?, seconds })
        });
        rate.ok_or_else(|| parse_error(text, "a rate such as 100/second, 100/minute or 100/hour"))
    }
}

impl fmt::Display for Rate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let unit = Self::UNITS.iter().find(|(_, seconds)| *seconds == self.seconds);
        write!(f, "{}/{}", self.count, unit.map_or("", |(name, _)| name))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Network(pub IpNet);

impl FromStr for Network {
    type Err = DocumentError;

    fn from_str(text: &str) -> Result<Self, DocumentError> {
        let network = text.parse().or_else(|_| text.parse::<IpAddr>().map(IpNet::from));
        network.map(Self).map_err(|_| parse_error(text, "an address range such as 203.0.113.0/24"))
    }
}

impl fmt::Display for Network {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// From `start` up to `end`, in minutes after local midnight. An earlier `end` is on the next day.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Hours {
    start: u32,
    end: u32,
    zone: Tz,
}

impl Hours {
    pub(crate) fn read(node: &Node<'_>) -> Result<Self, DocumentError> {
        let minutes = |name| {
            let member = node.get(name)?;
            let parts = member
                .text()?
                .split_once(':')
                .filter(|(hour, minute)| hour.len() == 2 && minute.len() == 2);
            let time =
                parts.and_then(|(hour, minute)| digits::<u32>(hour).zip(digits::<u32>(minute)));
            let time =
                time.filter(|&(hour, minute)| minute < 60 && hour * 60 + minute <= DAY_MINUTES);
            time.map(|(hour, minute)| hour * 60 + minute)
                .ok_or_else(|| member.error("not a time as HH:MM"))
        };
        // Such as a list of days: ignoring it would allow more than was meant.
        if node.object()?.len() > 3 {
            return Err(node.error("it takes only start, end and timezone"));
        }
        let zone = node.get("timezone")?;
        let zone = zone
            .text()?
            .parse()
            .map_err(|_| zone.error("not an IANA name such as Europe/Paris"))?;
        Ok(Self { start: minutes("start")?, end: minutes("end")?, zone })
    }

    pub(crate) fn to_json(self) -> Value {
        let [start, end] =
            [self.start, self.end].map(|time| format!("{:02}:{:02}", time / 60, time % 60));
        json!({"start": start, "end": end, "timezone": self.zone.name()})
    }

    pub(crate) fn is_within(&self, other: &Self) -> bool {
        self.zone == other.zone
            && (0..DAY_MINUTES).all(|minute| !self.has(minute) || other.has(minute))
    }

    pub(crate) fn contains(&self, time: UnixTime) -> bool {
        self.has(json::timestamp(time).with_timezone(&self.zone).num_seconds_from_midnight() / 60)
    }

    fn has(&self, minute: u32) -> bool {
        match self.start <= self.end {
            true => (self.start..self.end).contains(&minute),
            false => !(self.end..self.start).contains(&minute),
        }
    }
}
