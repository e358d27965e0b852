//! The `agentpin` program: arguments, files and exit codes around the Pinproof crates.

mod commands;
mod explain;
mod inputs;
mod site;

use std::process::ExitCode;

use anyhow::Result;
use clap::{Parser, Subcommand};
use pinproof_cli::{arguments, completions};

use crate::commands::{
    agent, attest, bundle, card, check, dns, init, inspect, issue, keygen, mutual, pins, revoke,
    rotate, tools, vector_keys, verify, wba,
};

/// Give agents an identity under your domain, and verify the identities of others.
///
/// Exits 0 on success, 1 for a rejected credential, a failed check or an error, and 2 for bad usage.
#[derive(Parser)]
#[command(name = "agentpin", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Init(init::Args),
    Agent(agent::Args),
    Issue(issue::Args),
    Verify(Box<verify::Args>),
    Attest(attest::Args),
    Rotate(rotate::Args),
    Revoke(revoke::Args),
    VectorKeys(vector_keys::Args),
    Card(card::Args),
    Tools(tools::Args),
    Wba(wba::Args),
    Dns(dns::Args),
    Check(check::Args),
    Pins(pins::Args),
    Inspect(inspect::Args),
    Bundle(bundle::Args),
    Keygen(keygen::Args),
    Challenge(mutual::ChallengeArgs),
    Respond(mutual::RespondArgs),
    Completions(completions::Args),
}

async fn run(command: Command) -> Result<ExitCode> {
    match command {
        Command::Verify(args) => return verify::run(&args).await,
        Command::Check(args) => return check::run(&args).await,
        Command::Card(args) => return card::run(&args).await,
        Command::Wba(args) => return wba::run(&args).await,
        Command::Dns(args) => dns::run(&args),
        Command::Tools(args) => tools::run(&args),
        Command::Pins(args) => pins::run(&args).await,
        Command::Init(args) => init::run(&args),
        Command::Agent(args) => agent::run(&args),
        Command::Issue(args) => issue::run(&args),
        Command::Attest(args) => attest::run(&args),
        Command::Rotate(args) => rotate::run(&args),
        Command::Revoke(args) => revoke::run(&args),
        Command::VectorKeys(args) => vector_keys::run(&args),
        Command::Inspect(args) => inspect::run(&args),
        Command::Bundle(args) => bundle::run(&args),
        Command::Keygen(args) => keygen::run(&args),
        Command::Challenge(args) => mutual::challenge(&args),
        Command::Respond(args) => mutual::respond(&args),
        Command::Completions(args) => Ok(args.run::<Cli>()?),
    }
    .map(|()| ExitCode::SUCCESS)
}

fn main() -> ExitCode {
    pinproof_cli::run_async(run(arguments::parse::<Cli>().command))
}
