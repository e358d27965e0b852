use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use pinproof_cli::vector_keys;
use pinproof_core::encoding::decode_text;
use pinproof_core::keys::{KeyRing, PublicKey, Signer, TrustedKey, Validity};
use pinproof_core::seal::Seal;
use pinproof_core::vector::{Pin, Scope};
use pinproof_io::fs::has_extension;
use pinproof_signer::KeySource;
use serde_json::{Map, Value, json};
use zeroize::Zeroizing;

use crate::output::{say, say_json};
use crate::{Outcome, files, keys};

/// Explain pins, keys, key rings or seals, with their fingerprints. Nothing is verified
#[derive(clap::Args)]
#[command(arg_required_else_help = true)]
pub struct Args {
    /// Files of any of these kinds
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    /// A file that is a pin
    #[arg(long, value_name = "FILE")]
    pin: Option<PathBuf>,
    /// A file that is a public key
    #[arg(long, value_name = "FILE")]
    public_key: Option<PathBuf>,
    /// A private key: a file, env:VARIABLE, or a pkcs11:, vault: or command: source. Only its public half is shown
    #[arg(long, value_name = "KEY")]
    private_key: Option<KeySource>,
    /// A file that is a key ring
    #[arg(long, value_name = "FILE")]
    keyring: Option<PathBuf>,
    /// Print one JSON object for each file
    #[arg(long)]
    json: bool,
    /// Print the public keys as one key ring, for --keyring
    #[arg(long, conflicts_with = "json")]
    jwks: bool,
}

#[derive(Clone, Copy)]
enum Kind {
    Pin,
    PublicKey,
    PrivateKey,
    Ring,
    Seal,
}

enum Item {
    Pin(Pin),
    Key { kind: &'static str, kid: String, key: PublicKey },
    Ring(KeyRing),
    Seal(Seal),
}

pub fn run(args: &Args) -> Result<Outcome> {
    let mut items = Vec::new();
    for path in &args.files {
        items.push(load(path, recognise(path)?)?);
    }
    let named = |path: &Option<PathBuf>, kind| path.as_deref().map(|path| load(path, kind));
    let private = args.private_key.as_ref().map(load_private);
    let (pin, public) = (named(&args.pin, Kind::Pin), named(&args.public_key, Kind::PublicKey));
    for item in [pin, public, private, named(&args.keyring, Kind::Ring)].into_iter().flatten() {
        items.push(item?);
    }
    ensure!(!items.is_empty(), "name a file to inspect");
    if args.jwks {
        say_json(&serde_json::from_str::<Value>(&gather(items)?.to_jwks())?)?;
        return Ok(Outcome::Success);
    }
    for (index, item) in items.iter().enumerate() {
        if args.json {
            say_json(&describe(item))?;
        } else {
            if index > 0 {
                say("")?;
            }
            show(&describe(item), 0)?;
        }
    }
    Ok(Outcome::Success)
}

fn recognise(path: &Path) -> Result<Kind> {
    if has_extension(path, "priv") {
        return Ok(Kind::PrivateKey);
    }
    if has_extension(path, "pub") {
        return Ok(Kind::PublicKey);
    }
    let bytes = pinproof_cli::files::read_secret(path, KeyRing::MAX_BYTES)?;
    let text = Zeroizing::new(decode_text(&bytes).map(String::from).unwrap_or_default());
    Ok(match text.trim_start() {
        // Taking a seed for a public key would print it.
        _ if bytes.len() == 32 => bail!(
            "{} is 32 raw bytes, which may be either half of a key; give it with --public-key or --private-key",
            path.display()
        ),
        json if json.starts_with('{') && json.contains("\"pinproof_seal_version\"") => Kind::Seal,
        json if json.starts_with('{')
            && json.contains("\"keys\"")
            && !json.contains("\"sig\":") =>
        {
            Kind::Ring
        }
        json if json.starts_with('{') => Kind::Pin,
        pem if pem.contains("PRIVATE KEY-----") => Kind::PrivateKey,
        pem if pem.contains("-----BEGIN") => Kind::PublicKey,
        _ => bail!("{} is not a pin, a key or a key ring", path.display()),
    })
}

fn load(path: &Path, kind: Kind) -> Result<Item> {
    Ok(match kind {
        Kind::Pin => {
            let pin = Pin::parse(files::read_pin(path)?);
            Item::Pin(pin.with_context(|| format!("cannot read {} as a pin", path.display()))?)
        }
        Kind::PublicKey => Item::Key {
            kind: "Ed25519 public key",
            kid: keys::key_id(None, path),
            key: keys::read_public(path)?,
        },
        Kind::PrivateKey => load_private(&KeySource::file(path))?,
        Kind::Seal => Item::Seal(Seal::parse(&pinproof_cli::files::read(path, Seal::MAX_BYTES)?)?),
        Kind::Ring => Item::Ring(keys::read_ring(path)?),
    })
}

fn load_private(place: &KeySource) -> Result<Item> {
    let key = place.ed25519()?.public_key();
    let kid = place.key_id(None).unwrap_or_else(|_| place.to_string());
    Ok(Item::Key { kind: "Ed25519 private key", kid, key })
}

fn gather(items: Vec<Item>) -> Result<KeyRing> {
    let mut all = KeyRing::default();
    for item in items {
        match item {
            Item::Pin(_) => bail!("a pin holds no key, so --jwks cannot use it"),
            Item::Seal(_) => bail!("a seal is no source of trusted keys, so --jwks cannot use it"),
            Item::Key { kid, key, .. } => all.insert(&kid, key, Validity::ALWAYS)?,
            Item::Ring(ring) => {
                ring.keys().iter().try_for_each(|entry| all.add(entry.clone()))?;
            }
        }
    }
    Ok(all)
}

fn describe(item: &Item) -> Value {
    match item {
        Item::Key { kind, kid, key } => {
            json!({"kind": kind, "key_id": kid, "fingerprint": key.fingerprint().to_string()})
        }
        Item::Ring(ring) => {
            let entry = |entry: &TrustedKey| {
                let (fingerprint, valid) =
                    (entry.key.fingerprint().to_string(), vector_keys::describe(entry));
                (entry.kid.clone(), json!({"fingerprint": fingerprint, "valid": valid}))
            };
            json!({"kind": "key ring", "keys": ring.keys().iter().map(entry).collect::<Map<_, _>>()})
        }
        Item::Seal(seal) => json!({
            "kind": "seal, not verified",
            "collection": seal.collection(),
            "sequence": seal.sequence(),
            "hash": seal.hash(),
            "previous": seal.previous(),
            "rows": seal.count(),
            "root": seal.root(),
            "key_id": seal.kid(),
            "signed_at": seal.to_json()["signed_at"],
        }),
        Item::Pin(pin) => json!({
            "kind": "pin, not verified",
            "version": pin.version(),
            "fingerprint": pin.fingerprint().to_string(),
            "key_id": pin.kid(),
            "signed_at": pin.timestamp(),
            "model": pin.model(),
            "model_hash": pin.model_hash().map(|hash| hash.to_string()),
            "dimensions": pin.dimensions(),
            "dtype": pin.dtype().to_string(),
            "vector_hash": pin.vector_hash().to_string(),
            "source_hash": pin.source_hash().to_string(),
            "record": pin.extra().binding(Scope::Record),
            "collection": pin.extra().binding(Scope::Collection),
            "tenant": pin.extra().binding(Scope::Tenant),
            "covers": match pin.extra().coverage() {
                Some(coverage) if coverage.excluded.is_empty() => vec!["every field"],
                Some(_) => vec!["every field that is not excluded"],
                None => pin.extra().covered().collect(),
            },
            "extra": pin.extra().iter().collect::<Value>(),
        }),
    }
}

/// Prints an object as an indented list of names and values.
fn show(object: &Value, depth: usize) -> Result<()> {
    for (name, value) in object.as_object().into_iter().flatten() {
        let name = if depth == 0 { name.replace('_', " ") } else { name.clone() };
        let text = match value {
            Value::Object(members) if !members.is_empty() => String::new(),
            Value::Array(items) if !items.is_empty() => {
                items.iter().filter_map(Value::as_str).collect::<Vec<_>>().join(", ")
            }
            Value::String(text) => text.clone(),
            Value::Number(number) => number.to_string(),
            _ => "none".into(),
        };
        say(format!("{:indent$}{name:<12} {text}", "", indent = 2 * depth).trim_end())?;
        show(value, depth + 1)?;
    }
    Ok(())
}
