//! The flags that say what is required of a domain and its credentials.

use pinproof_core::agent::{Audience, Domain, Issuers, Policy};

/// All of a policy but its issuers and its audience.
#[derive(clap::Args)]
#[command(next_help_heading = "Policy")]
pub struct PolicyArgs {
    /// Require a delegation chain that starts at one of these makers
    #[arg(long, value_name = "DOMAIN", value_delimiter = ',')]
    require_maker: Vec<Domain>,
    /// Require revocation lists to be signed
    #[arg(long)]
    require_signed_revocations: bool,
    /// Refuse a revocation list that is older than this
    #[arg(long, value_name = "SECONDS")]
    max_revocation_age: Option<u64>,
    /// Go on when a domain that has never shown a revocation list has none
    #[arg(long)]
    allow_missing_revocations: bool,
    /// Accept a new key with no endorsement while a pinned one is still listed, as AgentPin 0.4 does
    #[arg(long)]
    allow_listed_rotation: bool,
    /// Accept delegation links in the 0.3 form, which sign no expiry and name only the next agent
    #[arg(long)]
    allow_legacy_links: bool,
    /// Refuse delegation links in the 0.3 form, which is the default
    #[arg(long, hide = true, conflicts_with = "allow_legacy_links")]
    refuse_legacy_links: bool,
    /// Refuse a credential that is not bound to a Web Bot Auth key
    #[arg(long)]
    require_possession: bool,
}

impl PolicyArgs {
    /// Whether any of them is about a credential, and not about its domain.
    pub fn has_credential_rules(&self) -> bool {
        !self.require_maker.is_empty()
            || self.allow_legacy_links
            || self.refuse_legacy_links
            || self.require_possession
    }

    /// The whole policy.
    pub fn policy(&self, issuers: Issuers, audience: Audience) -> Policy {
        let policy = self
            .require_maker
            .iter()
            .cloned()
            .fold(Policy::new(issuers, audience), Policy::require_maker);
        let policy = self.max_revocation_age.into_iter().fold(policy, Policy::max_revocation_age);
        let options = [
            (self.require_signed_revocations, Policy::require_signed_revocations as fn(_) -> _),
            (self.allow_missing_revocations, Policy::allow_missing_revocations),
            (self.allow_listed_rotation, Policy::allow_listed_rotation),
            (self.allow_legacy_links, Policy::allow_legacy_links),
            (self.require_possession, Policy::require_possession),
        ];
        options.into_iter().filter(|(is_on, _)| *is_on).fold(policy, |policy, (_, set)| set(policy))
    }
}
