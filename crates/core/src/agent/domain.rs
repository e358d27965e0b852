use std::{fmt, str::FromStr};

use url::Host;

use crate::encoding::Printable;

/// A DNS name in lower-case ASCII, with no final dot. It is safe in a URL and as a file name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Domain(String);

/// Text that is not a [`Domain`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{} is not a DNS name such as example.com, with no scheme, port or path, and at most 253 bytes in labels of 63", Printable::quoted(.0))]
pub struct DomainError(String);

impl Domain {
    /// The name.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The id of this domain's agent `name`.
    pub fn agent_id(&self, name: &str) -> String {
        format!("urn:agentpin:{self}:{name}")
    }

    /// The domain in an id of the form `urn:agentpin:DOMAIN:NAME`.
    pub fn of_agent(id: &str) -> Option<Self> {
        let (domain, name) = id.strip_prefix("urn:agentpin:")?.split_once(':')?;
        domain.parse().ok().filter(|_| !name.is_empty())
    }

    pub(super) fn is_below(&self, parent: &Self) -> bool {
        self.0.strip_suffix(&parent.0).is_some_and(|start| start.ends_with('.'))
    }
}

/// Normalises as AgentPin 0.4 §7.3 does, so `Bücher.Example.` is `xn--bcher-kva.example`.
impl FromStr for Domain {
    type Err = DomainError;

    fn from_str(text: &str) -> Result<Self, DomainError> {
        let error = || DomainError(text.chars().take(300).collect());
        let is_forbidden =
            |c: char| c.is_whitespace() || c.is_control() || r"/\?#@:[]%".contains(c);
        if text.len() > 1024 || text.contains(is_forbidden) {
            return Err(error());
        }
        let Ok(Host::Domain(name)) = Host::parse(text.strip_suffix('.').unwrap_or(text)) else {
            return Err(error());
        };
        let is_label = |label: &str| {
            (1..=63).contains(&label.len())
                && label.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'))
                && !label.starts_with('-')
                && !label.ends_with('-')
        };
        if name.len() <= 253 && name.split('.').all(is_label) {
            Ok(Self(name))
        } else {
            Err(error())
        }
    }
}

impl fmt::Display for Domain {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}
