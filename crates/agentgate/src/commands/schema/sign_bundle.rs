use std::path::PathBuf;

use anyhow::{Result, anyhow};
use pinproof_cli::files;
use pinproof_cli::output::{escape_json, say};
use pinproof_core::schema::Bundle;
use pinproof_signer::KeySource;

use super::Lifetime;

/// Sign a trust bundle as its authority, and print the signed bundle
#[derive(clap::Args)]
pub struct Args {
    /// The bundle's file
    bundle: PathBuf,
    /// The P-256 key: a file, env:VARIABLE, or a pkcs11:, vault: or command: source
    #[arg(long, value_name = "KEY")]
    key: KeySource,
    /// The id of the key [default: its fingerprint]
    #[arg(long, value_name = "ID")]
    kid: Option<String>,
    #[command(flatten)]
    lifetime: Lifetime,
}

pub fn run(args: &Args) -> Result<()> {
    let (file, now) = (files::read(&args.bundle, Bundle::MAX_BYTES)?, pinproof_io::now());
    let text =
        Bundle::sign(&file, &args.key.p256()?, args.kid.as_deref(), args.lifetime.end(now), now)
            .map_err(|why| anyhow!("cannot sign {}: {why}", args.bundle.display()))?;
    Ok(escape_json(&text).lines().try_for_each(say)?)
}
