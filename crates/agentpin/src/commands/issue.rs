use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use pinproof_cli::output::say;
use pinproof_core::UnixTime;
use pinproof_core::agent::{
    Audience, Claims, Credential, Discovery, Documents, Evidence, Issuers, Link, PinState, Policy,
    Rejection, RevocationLookup, verify,
};
use pinproof_io::{now, random};

use crate::inputs::{self, Capabilities, ConstraintArgs};
use crate::site::{IssuerArgs, Site};

/// Print a credential for one of your agents
///
/// If there is a discovery document, a credential that it would reject is refused.
#[derive(clap::Args)]
pub struct Args {
    /// The agent's URN, or its short name
    #[arg(long, visible_alias = "agent", value_name = "AGENT")]
    agent_id: String,
    /// What it may do, such as read:codebase,write:report [default: all that it is declared with]
    #[arg(long, value_name = "LIST")]
    capabilities: Option<Capabilities>,
    /// The one service that should accept the credential, or * for any
    #[arg(long, value_name = "DOMAIN", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    audience: Option<String>,
    /// How long it lasts [default: 3600, or the agent's limit if that is less]
    #[arg(long, value_name = "SECONDS")]
    ttl: Option<u32>,
    /// Links made by `agentpin attest`, from the maker inwards. Repeat it for several files
    #[arg(long, value_name = "FILE")]
    delegation_chain: Vec<PathBuf>,
    /// The nonce of a challenge that the credential answers
    #[arg(long, allow_hyphen_values = true)]
    nonce: Option<String>,
    /// Bind the credential to this Web Bot Auth key, whose possession the bearer must then prove
    #[arg(long, value_name = "KEYID", allow_hyphen_values = true)]
    wba_jkt: Option<String>,
    #[command(flatten)]
    constraints: ConstraintArgs,
    #[command(flatten)]
    issuer_args: IssuerArgs,
}

pub fn run(args: &Args) -> Result<()> {
    let (issuer, discovery) = args.issuer_args.load()?;
    let id = inputs::agent_id(issuer.domain(), &args.agent_id);
    let agent = discovery
        .as_ref()
        .map(|discovery| discovery.agent(&id).with_context(|| format!("{id} is not declared")));
    let agent = agent.transpose()?;
    let capabilities =
        args.capabilities.as_ref().map(|given| &given.0).or(agent.map(|agent| &agent.capabilities));

    let mut claims = Claims::new(
        id,
        capabilities.context("with no discovery document, give --capabilities")?.clone(),
    );
    claims.lifetime =
        args.ttl.unwrap_or(agent.map_or(u32::MAX, |agent| agent.max_lifetime).min(claims.lifetime));
    claims.audience = args.audience.clone();
    claims.constraints = args.constraints.load()?;
    claims.nonce = args.nonce.clone();
    claims.bound_key = args.wba_jkt.clone();
    for path in &args.delegation_chain {
        claims.chain.extend(inputs::document(
            path,
            "delegation chain",
            Credential::MAX_BYTES,
            Link::parse_chain,
        )?);
    }
    let now = now();
    if let Some(link) = claims.chain.iter().find(|link| link.expires.is_some_and(|at| at < now)) {
        bail!("the link from {} has expired", link.domain);
    }
    let token = issuer.issue(&claims, now, *random()?)?;
    if let Some(discovery) = discovery {
        verify_locally(&token, discovery, &args.issuer_args.site, now)?;
    }
    Ok(say(token)?)
}

/// Verifies the token as far as the domain's own documents can.
fn verify_locally(token: &str, discovery: Discovery, site: &Site, now: UnixTime) -> Result<()> {
    let revocations = site
        .revocations_if_any()?
        .map_or(RevocationLookup::NotPublished, |list| RevocationLookup::Present(list.into()));
    let evidence = Evidence::from([(
        discovery.entity().clone(),
        Ok(Documents { discovery: Arc::new(discovery), revocations }),
    )]);
    let policy = Policy::new(Issuers::Any, Audience::Unchecked);
    match verify(&Credential::parse(token)?, &evidence, &policy, &mut PinState::default(), now) {
        Ok(_) | Err(Rejection::NotFetched(_) | Rejection::PossessionNotProved) => Ok(()),
        Err(rejection) => {
            bail!("verifiers would refuse this credential with {}: {rejection}", rejection.code())
        }
    }
}
