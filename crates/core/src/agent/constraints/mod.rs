//! The six limits on an agent (§5.5): read, compared, and applied to a request.

mod request;
mod values;

use serde_json::{Value, json};

pub use self::request::{Allowance, Denial, Fact, Request};
pub use self::values::Classification;
use self::values::{Hours, Network, Pattern, Rate};
use super::Credential;
use super::json::{self, DocumentError, Node};

const KINDS: [&str; 6] = [
    "allowed_domains",
    "denied_domains",
    "rate_limit",
    "data_classification_max",
    "ip_allowlist",
    "valid_hours",
];
const MAX_ENTRIES: usize = 1000;

/// Limits on what an agent does. The default has none.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Constraints {
    allowed_domains: Option<Vec<Pattern>>,
    denied_domains: Option<Vec<Pattern>>,
    rate: Option<Rate>,
    classification: Option<Classification>,
    networks: Option<Vec<Network>>,
    hours: Option<Hours>,
}

/// Why a credential's constraints do not fit its agent's.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message says what its variant means")]
pub enum ConstraintError {
    #[error("the credential's constraints are unreadable: {0}")]
    Claimed(DocumentError),
    #[error("the agent's declared constraints are unreadable: {0}")]
    Declared(DocumentError),
    #[error("the credential's {0} is looser than the agent's")]
    Looser(&'static str),
}

impl Constraints {
    /// Reads a JSON object. A kind that is not known is an error, since it could not be enforced.
    pub fn parse(json: &[u8]) -> Result<Self, DocumentError> {
        Self::from_json(&json::parse_file(json, Credential::MAX_BYTES)?)
    }

    /// As [`Self::parse`]. Null is no constraints.
    pub fn from_json(value: &Value) -> Result<Self, DocumentError> {
        let root = Node::root(value);
        if value.is_null() {
            return Ok(Self::default());
        }
        for name in root.object()?.keys() {
            let Some(member) = root.optional(name)? else { continue };
            if !KINDS.contains(&name.as_str()) {
                return Err(member.error(format_args!("not one of {}", KINDS.join(", "))));
            }
            member.at_most(MAX_ENTRIES)?;
        }
        Ok(Self {
            allowed_domains: root.maybe("allowed_domains", |list| list.list(Node::parsed))?,
            denied_domains: root.maybe("denied_domains", |list| list.list(Node::parsed))?,
            rate: root.maybe("rate_limit", Node::parsed)?,
            classification: root.maybe("data_classification_max", Node::parsed)?,
            networks: root.maybe("ip_allowlist", |list| list.list(Node::parsed))?,
            hours: root.maybe("valid_hours", Hours::read)?,
        })
    }

    /// The constraints that are set, as a JSON object.
    pub fn to_json(&self) -> Value {
        fn texts(list: &Option<Vec<impl ToString>>) -> Value {
            list.as_ref().map_or(Value::Null, |list| list.iter().map(ToString::to_string).collect())
        }
        let values = [
            texts(&self.allowed_domains),
            texts(&self.denied_domains),
            json!(self.rate.map(|rate| rate.to_string())),
            json!(self.classification.map(|level| level.to_string())),
            texts(&self.networks),
            json!(self.hours.map(Hours::to_json)),
        ];
        KINDS.into_iter().zip(values).filter(|(_, value)| !value.is_null()).collect()
    }

    /// Whether nothing is limited.
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// These declared constraints with `claimed` laid over them, which may be no looser.
    pub fn narrowed_by(self, claimed: Self) -> Result<Self, ConstraintError> {
        fn pick<T>(
            kind: &'static str,
            (declared, claimed): (Option<T>, Option<T>),
            is_within: impl Fn(&T, &T) -> bool,
        ) -> Result<Option<T>, ConstraintError> {
            match (declared, claimed) {
                (Some(declared), Some(claimed)) if !is_within(&claimed, &declared) => {
                    Err(ConstraintError::Looser(kind))
                }
                (declared, claimed) => Ok(claimed.or(declared)),
            }
        }
        let all_within = |inner: &Vec<Pattern>, outer: &Vec<Pattern>| {
            inner.iter().all(|pattern| outer.iter().any(|other| other.includes(pattern)))
        };
        Ok(Self {
            allowed_domains: pick(
                "allowed_domains",
                (self.allowed_domains, claimed.allowed_domains),
                all_within,
            )?,
            denied_domains: pick(
                "denied_domains",
                (self.denied_domains, claimed.denied_domains),
                |claimed, declared| all_within(declared, claimed),
            )?,
            rate: pick("rate_limit", (self.rate, claimed.rate), |a, b| {
                a.per_hour() <= b.per_hour()
            })?,
            classification: pick(
                "data_classification_max",
                (self.classification, claimed.classification),
                PartialOrd::le,
            )?,
            networks: pick("ip_allowlist", (self.networks, claimed.networks), |inner, outer| {
                inner.iter().all(|network| outer.iter().any(|other| other.0.contains(&network.0)))
            })?,
            hours: pick("valid_hours", (self.hours, claimed.hours), Hours::is_within)?,
        })
    }
}
