use std::path::PathBuf;

use anyhow::{Result, ensure};
use pinproof_cli::files;
use pinproof_core::keys::{PrivateKey, Signer};
use pinproof_io::fs::Permissions;
use pinproof_signer::KeySource;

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
    /// Make no key, and write only ID.pub, for this one: a file, env:VARIABLE, or a pkcs11:, vault: or command: source
    #[arg(long, value_name = "KEY")]
    from: Option<KeySource>,
}

pub fn run(Args { key_id, output, from }: &Args) -> Result<Outcome> {
    files::check_key_id(key_id)?;
    let [private, public] = ["priv", "pub"].map(|ending| output.join(format!("{key_id}.{ending}")));
    let exists = |path: &PathBuf| path.symlink_metadata().is_ok();
    let taken = if exists(&private) { &private } else { &public };
    ensure!(
        !exists(&public) && (from.is_none() || !exists(&private)),
        "{} exists, and a key is never overwritten",
        taken.display()
    );
    // A run that was stopped may have left the private half alone.
    let left = exists(&private).then(|| KeySource::file(&private));
    let existing = from.as_ref().or(left.as_ref()).map(KeySource::ed25519).transpose()?;
    if let Some(left) = left {
        note(format_args!(
            "{left} exists, so no new key is made, and only its public half is written"
        ));
    }
    files::create_private_folder(output)?;
    let key = match existing {
        Some(key) => key.public_key(),
        None => {
            let key = PrivateKey::from_seed(&*pinproof_io::random()?);
            files::write_new(&private, key.expose_seed(), Permissions::Private)?;
            note(format_args!("wrote {}  (KEEP SECRET)", private.display()));
            key.public_key()
        }
    };
    files::write_new(&public, key.as_bytes(), Permissions::Public)?;
    say(format_args!("wrote {}", public.display()))?;
    Ok(Outcome::Success)
}
