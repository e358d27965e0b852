//! The two messages of mutual authentication. `verify --challenge` checks the answer.

use std::path::PathBuf;

use anyhow::{Context, Result};
use pinproof_cli::output::say_json;
use pinproof_core::agent::Challenge;
use pinproof_io::{now, random};

use crate::inputs;
use crate::site::IssuerArgs;

/// Print a challenge, which an agent has 60 seconds to answer
#[derive(clap::Args)]
pub struct ChallengeArgs {
    /// Your own credential, to send with it: the token, or a file
    #[arg(long, value_name = "TOKEN")]
    credential: Option<String>,
}

/// Answer a challenge. Nothing but a nonce is signed
#[derive(clap::Args)]
pub struct RespondArgs {
    /// The challenge, or - for standard input
    #[arg(long, value_name = "FILE")]
    challenge: PathBuf,
    #[command(flatten)]
    issuer_args: IssuerArgs,
}

pub fn challenge(args: &ChallengeArgs) -> Result<()> {
    let credential = args.credential.as_deref().map(inputs::token).transpose()?;
    Ok(say_json(&Challenge::new(*random()?, now(), credential).to_json())?)
}

pub fn respond(args: &RespondArgs) -> Result<()> {
    let challenge =
        Challenge::parse(&inputs::message(&args.challenge)?).context("the challenge is invalid")?;
    let (issuer, _) = args.issuer_args.load()?;
    Ok(say_json(&issuer.respond(&challenge)?.to_json())?)
}
