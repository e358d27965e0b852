use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::Subcommand;
use clap::builder::NonEmptyStringValueParser as NonEmpty;
use pinproof_cli::output::say;
use pinproof_cli::vector_keys::{describe, key_id, read_public};
use pinproof_core::UnixTime;
use pinproof_core::agent::{Discovery, Issuer, Revocations, Revoked, VectorKeys};
use pinproof_core::keys::{TrustedKey, Validity};
use pinproof_io::now;

use crate::site::{Signing, Site};

/// Publish the keys that sign your embeddings and seals
///
/// Verifiers then need only your domain: `vectorpin audit --trust DOMAIN`. To withdraw a key, use
/// `agentpin revoke --key`.
#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Add a key that `vectorpin keygen` made
    Add(Add),
    /// Take a key off the ring, once no pin or seal in use has it. A revoked key stays
    Remove {
        /// The key's id
        id: String,
        #[command(flatten)]
        edit_args: EditArgs,
    },
    /// Sign the ring again, with your newest key
    Resign {
        /// Do so although its present signature cannot be checked, as after a theft. Read `list` first
        #[arg(long)]
        unverified: bool,
        #[command(flatten)]
        edit_args: EditArgs,
    },
    /// Show the keys
    List(Site),
}

#[derive(clap::Args)]
struct Add {
    /// The public key: 32 raw bytes, or PEM
    #[arg(value_name = "FILE")]
    public_key: PathBuf,
    /// The id by which pins name it [default: the file's stem]
    #[arg(long, value_name = "ID")]
    key_id: Option<String>,
    /// Let it sign only for this model. It can be repeated
    #[arg(long, value_name = "NAME", value_parser = NonEmpty::new())]
    model: Vec<String>,
    /// Let it sign only for this collection. It can be repeated
    #[arg(long, value_name = "ID", value_parser = NonEmpty::new())]
    collection: Vec<String>,
    /// Let it sign rows, but no seal, so that whoever steals it cannot vouch for a deletion
    #[arg(long)]
    no_seals: bool,
    /// The first time that its pins may bear, in RFC 3339
    #[arg(long, value_name = "TIME")]
    valid_from: Option<UnixTime>,
    /// The first time that they may no longer bear
    #[arg(long, value_name = "TIME")]
    valid_until: Option<UnixTime>,
    #[command(flatten)]
    edit_args: EditArgs,
}

#[derive(clap::Args)]
struct EditArgs {
    #[command(flatten)]
    signing: Signing,
    #[command(flatten)]
    site: Site,
}

/// The documents that an edit starts from.
struct Loaded {
    discovery: Discovery,
    list: Option<Revocations>,
    ring: Option<VectorKeys>,
    issuer: Issuer,
    now: UnixTime,
}

impl Loaded {
    fn ring(&self) -> Result<&VectorKeys> {
        self.ring.as_ref().context("there is no key ring yet; run `agentpin vector-keys add`")
    }

    /// Signing a ring that someone else has edited would publish their keys.
    fn check_signature(&self) -> Result<()> {
        let Some(ring) = &self.ring else { return Ok(()) };
        let advice =
            "read `agentpin vector-keys list`, then run `agentpin vector-keys resign --unverified`";
        ring.check(&self.discovery)
            .with_context(|| format!("the key ring is not as you signed it; {advice}"))?;
        ensure!(
            !self.is_revoked(ring.signed_by()),
            "the key that signed the ring is revoked; {advice}"
        );
        Ok(())
    }

    fn is_revoked(&self, kid: &str) -> bool {
        self.list.as_ref().is_some_and(|list| list.reason(Revoked::Key, kid).is_some())
    }

    fn revokes(&self, key: &TrustedKey) -> bool {
        self.list.as_ref().is_some_and(|list| list.revokes_vector_key(key).is_some())
    }
}

impl EditArgs {
    fn edit(&self, change: impl FnOnce(&Loaded) -> Result<VectorKeys>) -> Result<()> {
        let site = &self.site;
        let _lock = site.lock()?;
        let discovery = site.discovery()?;
        let issuer = self.signing.find(site, &discovery, None)?;
        let issuer = issuer.context("no listed key is under keys/; give --private-key")?;
        let (list, ring) = (site.revocations_if_any()?, site.vector_keys_if_any()?);
        let loaded = Loaded { discovery, list, ring, issuer, now: now() };
        ensure!(!loaded.is_revoked(loaded.issuer.kid()), "{} is revoked", loaded.issuer.kid());
        let ring = change(&loaded)?;
        ring.check(&loaded.discovery)
            .context("the key ring does not fit the discovery document")?;
        site.save_vector_keys(&ring)?;
        show(&ring, loaded.list.as_ref())?;
        Ok(say(format_args!("Wrote {}.", site.vector_keys_path().display()))?)
    }
}

pub fn run(args: &Args) -> Result<()> {
    match &args.command {
        Command::Add(add) => add.edit_args.edit(|loaded| add.apply(loaded)),
        Command::Remove { id, edit_args } => edit_args.edit(|loaded| {
            loaded.check_signature()?;
            let ring = loaded.ring()?;
            let key = ring
                .unverified_ring()
                .get(id)
                .with_context(|| format!("the ring has no key {id}"))?;
            // `vectorpin sign` can be told to sign over an unknown key's rows, but never a revoked one's.
            ensure!(
                key.revoked.is_none() && !loaded.revokes(key),
                "{id} is revoked, and stays to say so"
            );
            Ok(ring.without_key(id, &loaded.issuer, loaded.now)?)
        }),
        Command::Resign { unverified, edit_args } => edit_args.edit(|loaded| {
            if !unverified {
                loaded.check_signature()?;
            }
            Ok(loaded.ring()?.signed(&loaded.issuer, loaded.now)?)
        }),
        Command::List(site) => {
            let ring = site.vector_keys_if_any()?;
            let ring =
                ring.with_context(|| format!("there is no {}", site.vector_keys_path().display()))?;
            show(&ring, site.revocations_if_any()?.as_ref())
        }
    }
}

impl Add {
    fn apply(&self, loaded: &Loaded) -> Result<VectorKeys> {
        loaded.check_signature()?;
        let kid = key_id(self.key_id.as_deref(), &self.public_key);
        let limit = |names: &Vec<String>| Some(names.clone()).filter(|names| !names.is_empty());
        let mut key = TrustedKey::new(&kid, read_public(&self.public_key)?);
        key.seals = !self.no_seals;
        key.validity = Validity { from: self.valid_from, until: self.valid_until };
        (key.models, key.collections) = (limit(&self.model), limit(&self.collection));
        // One list revokes both kinds of key.
        ensure!(
            loaded.discovery.key(&kid).is_none(),
            "{kid} is the id of an AgentPin key; give --key-id"
        );
        ensure!(
            !loaded.revokes(&key),
            "this key or its id is revoked; make a new one, with a new id"
        );
        Ok(match &loaded.ring {
            Some(ring) => ring.with_key(&key, &loaded.issuer, loaded.now)?,
            None => VectorKeys::new(&key, &loaded.issuer, loaded.now)?,
        })
    }
}

fn show(ring: &VectorKeys, list: Option<&Revocations>) -> Result<()> {
    let (entity, sequence, signer) = (ring.entity(), ring.sequence(), ring.signed_by());
    say(format_args!("Key ring {sequence} of {entity}, signed by {signer}:"))?;
    let listed = |key: &TrustedKey| list?.revokes_vector_key(key);
    let keys = ring.unverified_ring().clone();
    for key in keys.with_revocations(|key| key.revoked.into_iter().chain(listed(key)).min()).keys()
    {
        say(format_args!("  {}  {}  {}", key.kid, key.key.fingerprint(), describe(key)))?;
    }
    Ok(())
}
