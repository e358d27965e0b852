//! The `agentgate` program: arguments, files and exit codes around the Pinproof crates.

mod activity;
mod anchors;
mod checkpoints;
mod clients;
mod commands;
mod explain;
mod judgement;
mod mcp;
mod page;
mod series;

use std::process::ExitCode;

use anyhow::Result;
use clap::{Parser, Subcommand};
use pinproof_cli::{arguments, completions};

use crate::commands::{
    anchor, approvals, checkpoint, contract, demo, doctor, keygen, login, schema, serve,
    verify_intent, wrap,
};

/// Gate an agent's tools, check what it did against what it promised, and sign and verify the tools.
#[derive(Parser)]
#[command(name = "agentgate", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Put the gate before every server in an MCP client's configuration
    Wrap(wrap::WrapArgs),
    /// Take the gate out of an MCP client's configuration again
    Unwrap(wrap::Args),
    Mcp(Box<commands::mcp::Args>),
    Serve(Box<serve::Args>),
    Approvals(approvals::Args),
    Activity(Box<commands::activity::Args>),
    Login(login::Args),
    /// Show what this machine can enforce on a server
    Doctor,
    Contract(Box<contract::Args>),
    VerifyIntent(Box<verify_intent::Args>),
    Explain(Box<commands::explain::Args>),
    Demo(demo::Args),
    Keygen(keygen::Args),
    Checkpoint(checkpoint::Args),
    Anchor(Box<anchor::Args>),
    Schema(Box<schema::Args>),
    Completions(completions::Args),
}

async fn run(command: Command) -> Result<ExitCode> {
    match command {
        Command::VerifyIntent(args) => return verify_intent::run(&args).await,
        Command::Schema(args) => return schema::run(&args).await,
        Command::Wrap(args) => wrap::wrap(&args),
        Command::Unwrap(args) => wrap::unwrap(&args),
        Command::Activity(args) => commands::activity::run(&args).await,
        Command::Login(args) => login::run(&args).await,
        Command::Doctor => doctor::run().await,
        Command::Mcp(args) => commands::mcp::run(&args).await,
        Command::Serve(args) => serve::run(&args).await,
        Command::Approvals(args) => approvals::run(&args).await,
        Command::Contract(args) => contract::run(&args).await,
        Command::Explain(args) => commands::explain::run(&args).await,
        Command::Demo(args) => demo::run(&args),
        Command::Keygen(args) => keygen::run(&args),
        Command::Checkpoint(args) => checkpoint::run(&args),
        Command::Anchor(args) => anchor::run(&args).await,
        Command::Completions(args) => Ok(args.run::<Cli>()?),
    }
    .map(|()| ExitCode::SUCCESS)
}

fn main() -> ExitCode {
    pinproof_sandbox::run_helper_if_asked();
    // `verify-intent` exits 2 for a failed trail, so its usage errors exit 1.
    let is_verdict = std::env::args_os().nth(1).is_some_and(|first| first == "verify-intent");
    let command = arguments::parse_or_exit::<Cli>(if is_verdict { 1 } else { 2 }).command;
    pinproof_cli::run_async(run(command))
}
