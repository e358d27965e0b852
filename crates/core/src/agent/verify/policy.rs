use super::Rejection;
use crate::agent::{Domain, wba};

/// Whose agents are accepted. Any domain can declare any capability for its own agents.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Issuers {
    /// Only these domains'. No other is even looked up.
    Only(Vec<Domain>),
    /// Anyone's. A credential is then valid, and [not trusted](super::Verified::is_trusted).
    Any,
}

/// What is asked of a credential's `aud`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Audience {
    /// It must be present, and name this verifier or be `*`.
    Required(String),
    /// As `Required`, but a credential with none passes with a warning.
    IfPresent(String),
    /// The verifier has not said who it is, so a credential that is meant for one service fails.
    Unnamed,
    /// Nothing: a credential meant for another service passes.
    Unchecked,
}

/// What a verifier demands beyond the twelve steps' own rules.
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Policy {
    pub(super) issuers: Issuers,
    pub(super) audience: Audience,
    pub(super) makers: Vec<Domain>,
    pub(super) max_list_age: Option<u64>,
    pub(super) requires_signed_list: bool,
    pub(super) allows_missing_list: bool,
    pub(super) allows_legacy_links: bool,
    pub(super) allows_listed_rotation: bool,
    pub(super) allows_legacy_cards: bool,
    pub(super) requires_possession: bool,
    pub(super) signatures: wba::Rules,
}

impl Policy {
    /// The two choices that every verifier has to make.
    pub fn new(issuers: Issuers, audience: Audience) -> Self {
        Self {
            issuers,
            audience,
            makers: Vec::new(),
            max_list_age: None,
            requires_signed_list: false,
            allows_missing_list: false,
            allows_legacy_links: false,
            allows_listed_rotation: false,
            allows_legacy_cards: false,
            requires_possession: false,
            signatures: wba::Rules::default(),
        }
    }

    /// Whose agents are accepted.
    pub fn issuers(&self) -> &Issuers {
        &self.issuers
    }

    /// Checks that `domain` is accepted, before anything is fetched from it.
    pub fn check_issuer(&self, domain: &Domain) -> Result<(), Rejection> {
        match &self.issuers {
            Issuers::Only(allowed) if !allowed.contains(domain) => {
                Err(Rejection::IssuerNotAllowed(domain.clone()))
            }
            _ => Ok(()),
        }
    }

    /// Requires a chain that starts at this maker, or at another that is named this way. A
    /// deployer could otherwise leave its chain out.
    pub fn require_maker(mut self, maker: Domain) -> Self {
        self.makers.push(maker);
        self
    }

    /// Requires revocation lists to be signed by a trusted key.
    pub fn require_signed_revocations(self) -> Self {
        Self { requires_signed_list: true, ..self }
    }

    /// Refuses a revocation list that is older than this many seconds.
    pub fn max_revocation_age(self, seconds: u64) -> Self {
        Self { max_list_age: Some(seconds), ..self }
    }

    /// Accepts delegation links in the 0.3 form, with a warning. Such a link signs no expiry and no
    /// key id, and names only the next link's agent, who can then pass it on to anybody.
    pub fn allow_legacy_links(self) -> Self {
        Self { allows_legacy_links: true, ..self }
    }

    /// Accepts agent cards in the 0.3 form, with a warning. They do not sign their domain or their key.
    pub fn allow_legacy_cards(self) -> Self {
        Self { allows_legacy_cards: true, ..self }
    }

    /// Refuses delegation links in the 0.3 form, as a new policy does.
    pub fn refuse_legacy_links(self) -> Self {
        Self { allows_legacy_links: false, ..self }
    }

    /// Refuses agent cards in the 0.3 form, as a new policy does.
    pub fn refuse_legacy_cards(self) -> Self {
        Self { allows_legacy_cards: false, ..self }
    }

    /// Refuses a credential that is not bound to a key, since whoever copies such a one can use it.
    pub fn require_possession(self) -> Self {
        Self { requires_possession: true, ..self }
    }

    /// Asks this of the signatures that prove possession.
    pub fn signature_rules(self, signatures: wba::Rules) -> Self {
        Self { signatures, ..self }
    }

    /// Goes on, with a warning, when a domain that has never shown a revocation list has none.
    pub fn allow_missing_revocations(self) -> Self {
        Self { allows_missing_list: true, ..self }
    }

    /// Accepts a new key while a pinned one is merely still listed, as AgentPin 0.4 does. Whoever
    /// takes over a domain can meet that rule.
    pub fn allow_listed_rotation(self) -> Self {
        Self { allows_listed_rotation: true, ..self }
    }
}
