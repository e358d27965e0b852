use std::path::PathBuf;

use anyhow::{Result, ensure};
use pinproof_cli::files::{self, Access};
use pinproof_core::keys::{PrivateKey, Signer};

use crate::Outcome;
use crate::output::{note, say};

/// Make an Ed25519 key pair: ID.priv and ID.pub
#[derive(clap::Args)]
pub struct Args {
    /// The key's id, which also names its files
    #[arg(long, value_name = "ID")]
    key_id: String,
    /// The folder for the two files
    #[arg(long, value_name = "FOLDER", default_value = "keys")]
    output: PathBuf,
}

pub fn run(Args { key_id, output }: &Args) -> Result<Outcome> {
    files::check_key_id(key_id)?;
    let [private, public] = ["priv", "pub"].map(|ending| output.join(format!("{key_id}.{ending}")));
    for path in [&private, &public] {
        ensure!(
            path.symlink_metadata().is_err(),
            "{} exists, and a key is never overwritten",
            path.display()
        );
    }
    files::create_private_folder(output)?;
    let key = PrivateKey::from_seed(&*pinproof_cli::random()?);
    files::write_new(&private, key.expose_seed(), Access::Private)?;
    files::write_new(&public, key.public_key().as_bytes(), Access::Public)?;
    note(format_args!("wrote {}  (KEEP SECRET)", private.display()));
    say(format_args!("wrote {}", public.display()))?;
    Ok(Outcome::Good)
}
