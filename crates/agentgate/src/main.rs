//! The `agentgate` program: arguments, files and exit codes around the Pinproof crates.

mod anchors;
mod checkpoints;
mod commands;
mod explain;
mod judgement;
mod mcp;
mod page;

use std::process::ExitCode;

use anyhow::Result;
use clap::{Parser, Subcommand};
use pinproof_cli::{arguments, completions};

use crate::commands::{
    anchor, approvals, checkpoint, contract, demo, keygen, schema, serve, verify_intent,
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
    Mcp(Box<commands::mcp::Args>),
    Serve(Box<serve::Args>),
    Approvals(approvals::Args),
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
    // `verify-intent` exits 2 for a failed trail, so its usage errors exit 1.
    let is_verdict = std::env::args_os().nth(1).is_some_and(|first| first == "verify-intent");
    let command = arguments::parse_or_exit::<Cli>(if is_verdict { 1 } else { 2 }).command;
    pinproof_cli::run_async(run(command))
}
