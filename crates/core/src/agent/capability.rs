use std::{fmt, str::FromStr};

use crate::encoding::Printable;

/// A right, written `action:resource`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Capability {
    action: String,
    resource: String,
}

/// Text that is not a [`Capability`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{} is not a capability in lower case, such as read:codebase", Printable::quoted(.0))]
pub struct CapabilityError(String);

impl Capability {
    /// Whether holding this capability grants `other`.
    ///
    /// `read:*` grants every read, and `read:db` grants `read:db.eu`. Admin rights must be named,
    /// so `admin:*` grants nothing.
    pub fn covers(&self, other: &Self) -> bool {
        let is_within = |rest: &str| rest.is_empty() || (rest.starts_with('.') && rest.len() > 1);
        self.action == other.action
            && match self.resource.as_str() {
                "*" => self.action != "admin",
                resource => other.resource.strip_prefix(resource).is_some_and(is_within),
            }
    }
}

impl FromStr for Capability {
    type Err = CapabilityError;

    fn from_str(text: &str) -> Result<Self, CapabilityError> {
        let is_made_of = |part: &str, others: &str| {
            let is_allowed =
                |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || others.contains(c);
            !part.is_empty() && part.chars().all(is_allowed)
        };
        match text.split_once(':') {
            Some((action, resource))
                if is_made_of(action, ".-") && is_made_of(resource, ".-_/*") =>
            {
                Ok(Self { action: action.into(), resource: resource.into() })
            }
            _ => Err(CapabilityError(text.into())),
        }
    }
}

impl fmt::Display for Capability {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.action, self.resource)
    }
}
