use anyhow::{Context, Result, ensure};
use pinproof_cli::output::say_json;
use pinproof_core::UnixTime;
use pinproof_core::agent::{Grant, Revoked, Role, Status};
use pinproof_io::now;

use crate::inputs::{self, Capabilities};
use crate::site::IssuerArgs;

/// Vouch for another domain's agent, and print the link for its delegation chain
#[derive(clap::Args)]
pub struct Args {
    /// Your own agent that the other is an instance of: its URN or short name
    #[arg(long, visible_alias = "agent", value_name = "AGENT")]
    agent_id: String,
    /// The URN of the agent that will hold the credential. For sdk-0.3, that of the next link
    #[arg(long, value_name = "URN")]
    delegatee: String,
    /// Exactly the capabilities that its credentials will claim
    #[arg(long, value_name = "LIST")]
    capabilities: Capabilities,
    /// maker, or deployer for a later link
    #[arg(long, default_value = "maker")]
    role: Role,
    /// When the link ends, in RFC 3339 [default: never]
    #[arg(long, value_name = "TIME")]
    expires: Option<UnixTime>,
    #[command(flatten)]
    issuer_args: IssuerArgs,
}

pub fn run(args: &Args) -> Result<()> {
    let (issuer, discovery) = args.issuer_args.load()?;
    let (agent_id, now) = (inputs::agent_id(issuer.domain(), &args.agent_id), now());
    ensure!(args.expires.is_none_or(|time| time > now), "--expires is in the past");
    if let Some(discovery) = &discovery {
        ensure!(discovery.max_delegation_depth() > 0, "the discovery document forbids delegation");
        let agent =
            discovery.agent(&agent_id).with_context(|| format!("{agent_id} is not declared"))?;
        ensure!(agent.status == Status::Active, "{agent_id} is {}", agent.status);
        let list = args.issuer_args.site.revocations_if_any()?;
        ensure!(
            list.is_none_or(|list| list.reason(Revoked::Agent, &agent_id).is_none()),
            "{agent_id} is revoked"
        );
        for capability in &args.capabilities.0 {
            ensure!(agent.may(capability), "{agent_id} is not declared with {capability}");
        }
    }
    let (delegatee, capabilities) = (args.delegatee.clone(), args.capabilities.0.clone());
    let link = issuer.attest(&Grant {
        role: args.role,
        agent_id,
        delegatee,
        capabilities,
        expires: args.expires,
    })?;
    Ok(say_json(&link.to_json())?)
}
