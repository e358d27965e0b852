//! The flags that say which agents a service lets in.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::builder::NonEmptyStringValueParser as NonEmpty;
use pinproof_core::agent::{Audience, Issuers};
use pinproof_discovery::{PinStore, Verifier};
use pinproof_tower::{AgentGuard, Rules};

use crate::policy::PolicyArgs;
use crate::sources::{DocumentArgs, SourceArgs};

/// All of a guard but its routes.
#[derive(clap::Args)]
#[command(next_help_heading = "Agents that are let in")]
pub struct GuardArgs {
    /// Accept the agents of this domain, or * for any. After =, all that they may do here, such as
    /// a.example=read:reports,write:notes. It can be repeated
    #[arg(long, value_name = "DOMAIN[=CAPABILITIES]")]
    allow_issuer: Vec<String>,
    /// This service's name, which a credential's audience must match
    #[arg(long, value_name = "DOMAIN", value_parser = NonEmpty::new())]
    audience: Option<String>,
    /// Accept a credential that names no audience
    #[arg(long)]
    allow_missing_audience: bool,
    /// Believe X-Forwarded-For from this address or range. With none, no client's address is known
    #[arg(long, value_name = "RANGE", value_delimiter = ',')]
    trusted_proxy: Vec<String>,
    /// Accept signed requests only for this host. It can be repeated
    #[arg(long, value_name = "HOST[:PORT]")]
    host: Vec<String>,
    /// Let each bearer credential in only once. A signed request always passes only once
    #[arg(long)]
    refuse_replays: bool,
    /// Let a browser's CORS preflight through with no credential, for the service to answer
    #[arg(long)]
    allow_preflight: bool,
    /// Accept a bound credential on a request whose body is not signed. Forward authentication never sees a body
    #[arg(long)]
    allow_unsigned_body: bool,
    /// Keep pinned keys in this file [default: in the state folder]
    #[arg(long, value_name = "FILE")]
    pin_store: Option<PathBuf>,
    /// Remember nothing from one run to the next, so that swapped keys and undone revocations pass
    #[arg(long, conflicts_with = "pin_store")]
    no_pin_store: bool,
}

/// The items between commas.
pub fn list(text: &str) -> impl Iterator<Item = &str> {
    text.split(',').map(str::trim).filter(|item| !item.is_empty())
}

impl GuardArgs {
    /// The guard that the flag `wanted_by` asks for, and any warnings about its sources.
    pub fn load(
        &self,
        wanted_by: &str,
        mut rules: Rules,
        policy_args: &PolicyArgs,
        sources: &SourceArgs,
    ) -> Result<(AgentGuard, Vec<String>)> {
        let mut names = Vec::new();
        for given in &self.allow_issuer {
            match given.split_once('=') {
                Some((issuer, granted)) => {
                    rules = rules.grant(issuer, list(granted))?;
                    names.push(issuer);
                }
                None => names.extend(list(given)),
            }
        }
        ensure!(!names.is_empty(), "{wanted_by} needs --allow-issuer");
        let domains = names.iter().filter(|&&name| name != "*").map(|name| name.parse());
        let domains: Vec<_> = domains.collect::<Result<_, _>>()?;
        let issuers = if names.contains(&"*") {
            // Any domain can declare any capability for its own agents, so none is granted unasked.
            rules = rules.grant("*", list(""))?;
            Issuers::Any
        } else {
            Issuers::Only(domains)
        };
        rules =
            self.trusted_proxy.iter().try_fold(rules, |rules, range| rules.trusted_proxy(range))?;
        rules = self.host.iter().fold(rules, |rules, host| rules.host(host));
        rules = if self.refuse_replays { rules.refuse_replays() } else { rules };
        rules = if self.allow_preflight { rules.allow_preflight() } else { rules };
        rules = if self.allow_unsigned_body { rules.allow_unsigned_body() } else { rules };
        let named =
            if self.allow_missing_audience { Audience::IfPresent } else { Audience::Required };
        let audience = self.audience.clone().map(named);
        let audience = audience.with_context(|| format!("{wanted_by} needs --audience"))?;

        sources.check_bundle()?;
        let mut warnings = Vec::new();
        let sources = sources.load(&DocumentArgs::default(), &mut warnings)?;
        let pins = self.pin_file()?.map_or_else(PinStore::in_memory, PinStore::file);
        pins.update(|_| ())?;
        let verifier = Verifier::new(sources, policy_args.policy(issuers, audience), pins);
        Ok((AgentGuard::new(verifier, rules)?, warnings))
    }

    /// The file of pinned keys. If there is nowhere to put it, [`Self::load`] fails.
    pub fn pin_store(&self) -> Option<PathBuf> {
        self.pin_file().ok().flatten()
    }

    fn pin_file(&self) -> Result<Option<PathBuf>> {
        crate::pins::file(self.pin_store.as_deref(), self.no_pin_store)
    }
}
