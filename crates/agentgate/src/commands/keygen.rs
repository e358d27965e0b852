use std::path::PathBuf;

use anyhow::{Result, ensure};
use pinproof_cli::files;
use pinproof_cli::output::{note, say};
use pinproof_core::agent::wba;
use pinproof_core::keys::{PrivateKey, Signer};
use pinproof_io::fs::Permissions;
use pinproof_io::random;

/// Make a key that signs trails, and print its id, for `agentpin issue --wba-jkt`
#[derive(clap::Args)]
pub struct Args {
    /// The key goes in NAME.pem, and its public half in NAME.pub, in hex
    #[arg(long, default_value = "trail")]
    name: String,
    /// The folder for the two files
    #[arg(long, value_name = "FOLDER", default_value = "keys")]
    output_dir: PathBuf,
}

pub fn run(Args { name, output_dir }: &Args) -> Result<()> {
    files::check_key_id(name)?;
    let [private, public] =
        ["pem", "pub"].map(|extension| output_dir.join(format!("{name}.{extension}")));
    for path in [&private, &public] {
        ensure!(
            path.symlink_metadata().is_err(),
            "{} exists, and a key is never overwritten",
            path.display()
        );
    }
    let key = PrivateKey::from_seed(&*random()?);
    files::create_private_folder(output_dir)?;
    files::write_new(&private, key.expose_pem()?.as_bytes(), Permissions::Private)?;
    files::write_new(
        &public,
        (hex::encode(key.public_key().as_bytes()) + "\n").as_bytes(),
        Permissions::Public,
    )?;
    note(format_args!("wrote {} (KEEP SECRET) and {}", private.display(), public.display()));
    Ok(say(wba::PublicKey::from(key.public_key()).id())?)
}
