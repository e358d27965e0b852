use std::path::PathBuf;

use anyhow::Result;

use super::trail_args::TrailArgs;
use crate::explain::{html, terminal};

/// Show a trail's timeline, and each path from a secret to the network
///
/// It exits 0 whatever the verdict, which is verify-intent's to enforce. No content is shown that a secret can have reached.
#[derive(clap::Args)]
pub struct Args {
    /// Also write it as one page that needs no other file
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    #[command(flatten)]
    trail_args: TrailArgs,
}

pub async fn run(args: &Args) -> Result<()> {
    let (trail, judgement) = args.trail_args.run().await?;
    let timeline = pinproof_intent::timeline(&trail, &judgement.report);
    terminal::explain(&timeline, &judgement)?;
    args.html
        .iter()
        .try_for_each(|path| html::write(path, &args.trail_args.chain, &timeline, &judgement))
}
