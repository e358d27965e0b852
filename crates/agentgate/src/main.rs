//! The `agentgate` program: arguments, files and exit codes around the Pinproof crates.

mod commands;
mod explain;

use std::process::ExitCode;

use anyhow::Result;
use clap::{Parser, Subcommand};
use pinproof_cli::{arguments, completions};

use crate::commands::{checkpoint, demo, keygen, schema, verify_intent};

/// Check what an agent did against what it promised, and sign and verify its tools.
#[derive(Parser)]
#[command(name = "agentgate", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    VerifyIntent(Box<verify_intent::Args>),
    Explain(Box<commands::explain::Args>),
    Demo(demo::Args),
    Keygen(keygen::Args),
    Checkpoint(checkpoint::Args),
    Schema(Box<schema::Args>),
    Completions(completions::Args),
}

async fn run(command: Command) -> Result<ExitCode> {
    match command {
        Command::VerifyIntent(args) => return verify_intent::run(&args).await,
        Command::Schema(args) => return schema::run(&args).await,
        Command::Explain(args) => commands::explain::run(&args).await,
        Command::Demo(args) => demo::run(&args),
        Command::Keygen(args) => keygen::run(&args),
        Command::Checkpoint(args) => checkpoint::run(&args),
        Command::Completions(args) => Ok(args.run::<Cli>()?),
    }
    .map(|()| ExitCode::SUCCESS)
}

fn main() -> ExitCode {
    // There, 2 says that a trail failed.
    let is_verdict = std::env::args_os().nth(1).is_some_and(|first| first == "verify-intent");
    let command = arguments::parse_or_exit::<Cli>(if is_verdict { 1 } else { 2 }).command;
    pinproof_cli::run_async(run(command))
}
