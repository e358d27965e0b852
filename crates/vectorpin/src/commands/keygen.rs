use std::fs::DirBuilder;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use pinproof_core::encoding::Printable;
use pinproof_core::keys::{PrivateKey, Signer};
use zeroize::Zeroizing;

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
    let is_unsafe = |c| matches!(c, '/' | '\\') || Printable::escapes(c);
    ensure!(
        !key_id.is_empty() && !key_id.contains(is_unsafe),
        "the key id names a file, so it cannot be empty or hold a slash or a control character"
    );
    let [private, public] = ["priv", "pub"].map(|ending| output.join(format!("{key_id}.{ending}")));
    for path in [&private, &public] {
        ensure!(
            path.symlink_metadata().is_err(),
            "{} exists, and a key is never overwritten",
            path.display()
        );
    }
    let mut folder = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut folder, 0o700);
    folder
        .recursive(true)
        .create(output)
        .with_context(|| format!("cannot create {}", output.display()))?;

    let mut seed = Zeroizing::new([0; 32]);
    getrandom::fill(&mut *seed)
        .map_err(|error| anyhow!("the system gave no randomness: {error}"))?;
    let key = PrivateKey::from_seed(&seed);
    let public_key = key.public_key();
    for (path, bytes, mode) in
        [(&private, key.expose_seed(), 0o600), (&public, public_key.as_bytes(), 0o644)]
    {
        write_new(output, path, bytes, mode)
            .with_context(|| format!("cannot write {}", path.display()))?;
    }
    note(format_args!("wrote {}  (KEEP SECRET)", private.display()));
    say(format_args!("wrote {}", public.display()))?;
    Ok(Outcome::Good)
}

/// The file appears whole or not at all, and never in place of another. Its draft is private.
fn write_new(folder: &Path, path: &Path, bytes: &[u8], mode: u32) -> io::Result<()> {
    let mut draft = tempfile::NamedTempFile::new_in(folder)?;
    draft.write_all(bytes)?;
    #[cfg(unix)]
    draft.as_file().set_permissions(std::os::unix::fs::PermissionsExt::from_mode(mode))?;
    #[cfg(not(unix))]
    let _ = mode;
    draft.as_file().sync_all()?;
    draft.persist_noclobber(path)?;
    Ok(())
}
