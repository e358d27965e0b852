use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result};
use pinproof_cli::files;
use pinproof_cli::output::say;
use pinproof_core::trail::Writer;
use pinproof_io::fs::Permissions;
use pinproof_io::now;
use pinproof_signer::KeySource;

/// Sign a trail's length and tree head, to keep where the agent cannot reach
///
/// `verify-intent --checkpoint` then proves that the trail has only grown.
#[derive(clap::Args)]
pub struct Args {
    /// The trail, which may still be being written
    #[arg(value_name = "CHAIN")]
    chain: PathBuf,
    /// The key that holds the trail: a file, env:VARIABLE, or a pkcs11:, vault: or command: source
    #[arg(long, value_name = "KEY")]
    private_key: KeySource,
    /// The checkpoint's file. One that is there is replaced only if the trail extends it
    #[arg(long, value_name = "FILE")]
    output: PathBuf,
}

pub fn run(Args { chain, private_key, output }: &Args) -> Result<()> {
    let trail = pinproof_trail::read(chain, None)?;
    let writer = Writer::new(&trail, Arc::new(private_key.ed25519()?), &[])?;
    if output.exists() {
        let last = pinproof_trail::read_checkpoint(output)?;
        trail
            .extends(&last)
            .with_context(|| format!("the trail has not only grown since {}", output.display()))?;
    }
    let checkpoint = writer.checkpoint(now())?;
    files::replace(output, checkpoint.to_json().as_bytes(), Permissions::Public)?;
    Ok(say(format_args!(
        "wrote {}, which covers {} records",
        output.display(),
        checkpoint.length()
    ))?)
}
