use std::path::PathBuf;

use anyhow::{Result, ensure};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use clap::ValueEnum;
use pinproof_cli::files;
use pinproof_cli::output::{say, say_json};
use pinproof_core::agent::Signer;
use pinproof_core::schema::Discovery;
use pinproof_io::fs::Permissions;
use pinproof_signer::{KeySource, generate_p256};
use serde_json::json;
use zeroize::Zeroizing;

use super::Verbosity;

/// Make a P-256 key pair for tools, and the document that publishes it
#[derive(clap::Args)]
pub struct Args {
    /// The folder for the files
    #[arg(long, value_name = "FOLDER", default_value = ".")]
    output_dir: PathBuf,
    /// The keys go in PREFIX_private.pem and PREFIX_public.pem
    #[arg(long, default_value = "schemapin")]
    prefix: String,
    /// How the keys are written
    #[arg(long, value_enum, default_value = "pem")]
    format: Format,
    /// The kind of key. SchemaPin signs with no other
    #[arg(long = "type", value_name = "TYPE", default_value = "ecdsa", value_parser = ["ecdsa"])]
    kind: String,
    /// Make no key, and publish this one: a file, env:VARIABLE, or a pkcs11:, vault: or command: source
    #[arg(long, value_name = "KEY")]
    from: Option<KeySource>,
    /// Also write schemapin.json, to serve under /.well-known/
    #[arg(long, requires = "developer")]
    well_known: bool,
    /// Your name, for that document
    #[arg(long, value_name = "NAME")]
    developer: Option<String>,
    /// Your address, for that document
    #[arg(long)]
    contact: Option<String>,
    /// The version that it states
    #[arg(long, value_name = "VERSION", default_value = "1.2")]
    schema_version: String,
    #[command(flatten)]
    verbosity: Verbosity,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Format {
    Pem,
    Der,
}

pub fn run(args: &Args) -> Result<()> {
    files::check_key_id(&args.prefix)?;
    let (secret, public) = match &args.from {
        Some(place) => (None, place.p256()?.public_key()),
        None => {
            let key = generate_p256()?;
            (Some(key.expose_pem()?), key.public_key())
        }
    };
    let extension = if args.format == Format::Pem { "pem" } else { "der" };
    let mut all = Vec::new();
    if let Some(secret) = secret {
        all.push((
            "private_key_file",
            format!("{}_private.{extension}", args.prefix),
            args.encode(&secret)?,
            Permissions::Private,
        ));
    }
    all.push((
        "public_key_file",
        format!("{}_public.{extension}", args.prefix),
        args.encode(&public.to_pem()?)?,
        Permissions::Public,
    ));
    if let Some(developer) = args.developer.as_ref().filter(|_| args.well_known) {
        let text =
            Discovery::write(&public, developer, args.contact.as_deref(), &args.schema_version)?;
        all.push((
            "well_known_file",
            "schemapin.json".into(),
            text.into_bytes().into(),
            Permissions::Public,
        ));
    }
    for path in all.iter().map(|(_, name, ..)| args.output_dir.join(name)) {
        ensure!(
            path.symlink_metadata().is_err(),
            "{} exists, and is never overwritten",
            path.display()
        );
    }
    files::create_private_folder(&args.output_dir)?;
    let mut result = json!({"key_type": args.kind, "key_size": 256, "format": extension, "fingerprint": public.fingerprint()});
    let prints_text = !args.verbosity.json && !args.verbosity.quiet;
    for (member, name, bytes, access) in all {
        let path = args.output_dir.join(name);
        files::write_new(&path, &bytes, access)?;
        result[member] = path.to_string_lossy().into();
        if prints_text {
            say(format_args!("wrote {}", path.display()))?;
        }
    }
    match (args.verbosity.json, prints_text) {
        (true, _) => say_json(&result)?,
        (_, true) => say(format_args!("The key's fingerprint is {}", public.fingerprint()))?,
        _ => {}
    }
    Ok(())
}

impl Args {
    fn encode(&self, pem: &str) -> Result<Zeroizing<Vec<u8>>> {
        let mut body = Zeroizing::new(String::with_capacity(pem.len()));
        body.extend(pem.lines().filter(|line| !line.starts_with("-----")));
        Ok(Zeroizing::new(if self.format == Format::Pem {
            pem.into()
        } else {
            STANDARD.decode(&*body)?
        }))
    }
}
