use anyhow::Result;
use pinproof_cli::output::say;
use pinproof_core::schema::Location;
use pinproof_io::now;

use crate::site::Site;

/// Say where the SchemaPin key for your agents' tools is published
///
/// It sets schemapin_endpoint, which `agentgate schema verify --agent` follows.
#[derive(clap::Args)]
pub struct Args {
    /// The URL of a schemapin.json [default: your own domain's]
    url: Option<Location>,
    #[command(flatten)]
    site: Site,
}

pub fn run(Args { url, site }: &Args) -> Result<()> {
    let _lock = site.lock()?;
    let discovery = site.discovery()?;
    let location = url.clone().unwrap_or_else(|| Location::of(discovery.entity()));
    site.save_discovery(&discovery.with_schemapin_endpoint(location.as_str(), now())?)?;
    Ok(say(format_args!(
        "The key for the tools of {} is at {}.",
        discovery.entity(),
        location.as_str()
    ))?)
}
