use anyhow::{Result, ensure};
use clap::Subcommand;
use pinproof_cli::output::say;
use pinproof_core::agent::{Agent, Domain, Revoked, Status};
use pinproof_io::now;

use crate::inputs::{self, Capabilities, ConstraintArgs};
use crate::site::Site;

/// Declare, suspend and list your agents
#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Declare an agent
    Add(Add),
    /// Refuse an agent's credentials until it is resumed. Verifiers may cache the old status for an
    /// hour; `revoke --agent` is quicker
    Suspend(AgentArgs),
    /// Put a suspended agent back in service
    Resume(AgentArgs),
    /// Show the agents
    List(Site),
}

#[derive(clap::Args)]
struct AgentArgs {
    /// The agent's short name, such as scout, or its URN
    agent: String,
    #[command(flatten)]
    site: Site,
}

#[derive(clap::Args)]
struct Add {
    /// The most that it may do, such as read:codebase,write:report
    #[arg(long, value_name = "LIST")]
    capabilities: Capabilities,
    /// Its name for people [default: its short name]
    #[arg(long)]
    name: Option<String>,
    /// What it is for
    #[arg(long, value_name = "TEXT")]
    description: Option<String>,
    /// The longest that its credentials may last
    #[arg(long, value_name = "SECONDS", default_value_t = 3600)]
    max_ttl: u32,
    /// The URN of the maker's agent that it is an instance of
    #[arg(long, value_name = "URN")]
    agent_type: Option<String>,
    #[command(flatten)]
    constraints: ConstraintArgs,
    #[command(flatten)]
    named: AgentArgs,
}

pub fn run(args: &Args) -> Result<()> {
    match &args.command {
        Command::Add(args) => add(args),
        Command::Suspend(named) => set_status(named, Status::Suspended),
        Command::Resume(named) => set_status(named, Status::Active),
        Command::List(site) => list(site),
    }
}

fn add(args: &Add) -> Result<()> {
    let AgentArgs { agent: name, site } = &args.named;
    let _lock = site.lock()?;
    let discovery = site.discovery()?;
    let id = inputs::agent_id(discovery.entity(), name);
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_.:".contains(c);
    ensure!(
        id.chars().all(is_plain),
        "an agent's short name is made of letters, digits and - _ . :"
    );
    ensure!(discovery.agent(&id).is_none(), "{id} is declared already");
    check_unrevoked(site, &id)?;
    let is_urn = |id: &String| Domain::of_agent(id).is_some();
    ensure!(
        args.agent_type.as_ref().is_none_or(is_urn),
        "--agent-type is a URN: urn:agentpin:DOMAIN:NAME"
    );
    for capability in &args.capabilities.0 {
        ensure!(
            capability.covers(capability),
            "{capability} grants nothing: admin rights must be named"
        );
    }
    let mut agent =
        Agent::new(&id, args.name.as_ref().unwrap_or(name), args.capabilities.0.clone());
    agent.description = args.description.clone();
    agent.max_lifetime = args.max_ttl;
    agent.agent_type = args.agent_type.clone();
    agent.constraints = Ok(args.constraints.load()?);
    site.save_discovery(&discovery.with_agent(&agent, now())?)?;
    Ok(say(format_args!("Declared {id}."))?)
}

fn set_status(AgentArgs { agent, site }: &AgentArgs, status: Status) -> Result<()> {
    let _lock = site.lock()?;
    let discovery = site.discovery()?;
    let id = inputs::agent_id(discovery.entity(), agent);
    if status == Status::Active {
        check_unrevoked(site, &id)?;
    }
    site.save_discovery(&discovery.with_status(&id, status, now())?)?;
    Ok(say(format_args!("{id} is {status}."))?)
}

fn check_unrevoked(site: &Site, id: &str) -> Result<()> {
    let is_revoked =
        site.revocations_if_any()?.is_some_and(|list| list.reason(Revoked::Agent, id).is_some());
    ensure!(!is_revoked, "{id} is revoked; declare the agent under another name");
    Ok(())
}

fn list(site: &Site) -> Result<()> {
    let list = site.revocations_if_any()?;
    for agent in site.discovery()?.agents() {
        let is_revoked =
            list.as_ref().is_some_and(|list| list.reason(Revoked::Agent, &agent.id).is_some());
        let status = if is_revoked { "revoked".into() } else { agent.status.to_string() };
        let capabilities: Vec<_> = agent.capabilities.iter().map(ToString::to_string).collect();
        say(format_args!("{status:<10}  {}  {}", agent.id, capabilities.join(",")))?;
    }
    Ok(())
}
