use anyhow::{Context, Result};
use pinproof_cli::output::say;
use pinproof_gate::Home;

use super::gating::HomeArgs;
use crate::mcp::remote::{OAuth, OAuthArgs, parse_url};

/// Sign in to a remote MCP server with OAuth, before a client starts it
#[derive(clap::Args)]
pub struct Args {
    /// The server's address, as `agentgate mcp --url` gets it
    url: String,
    /// Delete the stored tokens instead
    #[arg(long)]
    forget: bool,
    #[command(flatten)]
    home_args: HomeArgs,
    #[command(flatten)]
    oauth: OAuthArgs,
}

pub async fn run(args: &Args) -> Result<()> {
    let (url, home) = (parse_url(&args.url)?, Home::open(args.home_args.load()?.home.as_deref())?);
    let origin = url.origin().ascii_serialization();
    let oauth = OAuth::new(url, args.oauth.clone(), &home, None);
    if args.forget {
        oauth.forget().await?;
        return Ok(say(format_args!("no token for {origin} is stored any more"))?);
    }
    oauth.sign_in(None, Vec::new()).await.context("cannot sign in")?;
    Ok(say(format_args!("signed in to {origin}"))?)
}
