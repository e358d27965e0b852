//! SchemaPin's three programs, with their flags.

mod inputs;
mod keygen;
mod sign;
mod sign_bundle;
mod sources;
mod verify;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use clap::Subcommand;
use pinproof_cli::output::say;
use pinproof_core::UnixTime;
use pinproof_core::agent::Domain;
use pinproof_discovery::SchemaPins;

/// Sign and verify tool schemas and skill folders, as SchemaPin 1.4 does
///
/// Exits 0 on success, 1 for an invalid signature or an error, and 2 for bad usage.
#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Keygen(keygen::Args),
    Sign(sign::Args),
    SignBundle(sign_bundle::Args),
    Verify(verify::Args),
    /// Forget a domain's pinned key, once you know that its new one is genuine
    Unpin {
        /// The domain
        #[arg(long)]
        domain: Domain,
        /// The pin file [default: ~/.schemapin/pinned_keys.json]
        #[arg(long, value_name = "FILE")]
        pinning_db: Option<PathBuf>,
    },
}

/// How much is printed.
#[derive(clap::Args)]
#[command(next_help_heading = "Output")]
struct Verbosity {
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
    /// Print only what fails
    #[arg(short, long, conflicts_with = "verbose")]
    quiet: bool,
    /// Also print hashes and fingerprints
    #[arg(short, long)]
    verbose: bool,
}

/// How long a signature lasts.
#[derive(clap::Args)]
struct Lifetime {
    /// Make the signature expire after this many seconds [default: never]
    #[arg(long, value_name = "SECONDS", value_parser = clap::value_parser!(u32).range(1..))]
    expires_in: Option<u32>,
}

impl Lifetime {
    fn end(&self, now: UnixTime) -> Option<UnixTime> {
        self.expires_in.map(|seconds| UnixTime::from_seconds(now.seconds() + i64::from(seconds)))
    }
}

pub async fn run(args: &Args) -> Result<ExitCode> {
    match &args.command {
        Command::Verify(args) => return verify::run(args).await,
        Command::Keygen(args) => keygen::run(args)?,
        Command::Sign(args) => sign::run(args)?,
        Command::SignBundle(args) => sign_bundle::run(args)?,
        Command::Unpin { domain, pinning_db } => {
            let path = pinning_db.clone().map_or_else(sources::default_pin_file, Ok)?;
            ensure!(path.exists(), "there is no {}", path.display());
            let count = SchemaPins::file(&path).update(|pins| pins.unpin(domain))?;
            ensure!(count > 0, "{} has no pin for {domain}", path.display());
            say(format_args!("The next key of {domain} that verifies will be pinned."))?;
        }
    }
    Ok(ExitCode::SUCCESS)
}
