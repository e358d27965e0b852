use std::process::ExitCode;

use anyhow::Result;
use pinproof_cli::output::{note, say_json};
use pinproof_intent::Verdict;

use super::trail_args::TrailArgs;
use crate::explain::terminal;

/// Verify a trail's chain and its keys, and hold each step to the declared intent
///
/// Exits 0 for verified, 2 for failed, 3 for inconclusive, and 1 if it cannot read the trail or its flags.
/// With no key or agent to trust, no trail is verified.
#[derive(clap::Args)]
pub struct Args {
    /// Print the result as JSON, in the form that airsdk gives it
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    trail_args: TrailArgs,
}

pub async fn run(args: &Args) -> Result<ExitCode> {
    let (_, judgement) = args.trail_args.run().await?;
    if args.json {
        say_json(&judgement.to_json())?;
        judgement.warnings().for_each(|warning| note(format_args!("warning: {warning}")));
    } else {
        terminal::verdict(&judgement)?;
    }
    Ok(ExitCode::from(match judgement.verdict() {
        Verdict::Verified => 0,
        Verdict::Failed => 2,
        Verdict::Inconclusive => 3,
    }))
}
