use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::ValueEnum;
use pinproof_cli::files;
use pinproof_cli::output::note;
use pinproof_core::agent::{Domain, Signer};
use pinproof_io::fs::Permissions;

use pinproof_signer::generate_p256;

/// Make a P-256 key pair. `init` and `rotate` also publish theirs
#[derive(clap::Args)]
pub struct Args {
    /// The domain that the key is for
    #[arg(long)]
    domain: Domain,
    /// The key's id, which also names its files
    #[arg(long, value_name = "ID")]
    kid: String,
    /// The folder for the files
    #[arg(long, value_name = "FOLDER", default_value = ".")]
    output_dir: PathBuf,
    /// The form of the public key
    #[arg(long, default_value = "both")]
    format: Format,
    /// Replace files that exist
    #[arg(long)]
    force: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Format {
    Jwk,
    Pem,
    Both,
}

pub fn run(Args { domain, kid, output_dir, format, force }: &Args) -> Result<()> {
    files::check_key_id(kid)?;
    ensure!(kid.chars().count() <= 128, "a key id has at most 128 characters");
    let key = generate_p256()?;
    let (secret, public) = (key.expose_pem()?, key.public_key());
    let (pem, jwk) = (public.to_pem()?, format!("{:#}\n", public.to_jwk(kid)));
    let all = [
        (true, "private.pem", &*secret, Permissions::Private),
        (*format != Format::Jwk, "public.pem", &pem, Permissions::Public),
        (*format != Format::Pem, "public.jwk.json", &jwk, Permissions::Public),
    ];
    let mut wanted = Vec::new();
    for (is_wanted, suffix, text, access) in all {
        let path = output_dir.join(format!("{kid}.{suffix}"));
        let exists = path.symlink_metadata().is_ok();
        ensure!(*force || !exists, "{} exists; --force replaces it", path.display());
        // A public key left over from the old pair would no longer match.
        if is_wanted || exists {
            wanted.push((path, text, access));
        }
    }
    files::create_private_folder(output_dir)?;
    note(format_args!(
        "Made the key {kid} for {domain}, with the thumbprint {}",
        public.thumbprint()
    ));
    for (path, text, access) in wanted {
        (if *force { files::replace } else { files::write_new })(&path, text.as_bytes(), access)?;
        note(format_args!("wrote {}", path.display()));
    }
    Ok(())
}
