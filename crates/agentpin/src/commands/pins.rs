use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use clap::Subcommand;
use pinproof_cli::output::{note, say, say_json};
use pinproof_cli::sources::{DocumentArgs, SourceArgs};
use pinproof_core::agent::{Domain, PinState, PublishedKey, RevocationLookup, Thumbprint};
use pinproof_discovery::{Freshness, PinStore};
use pinproof_io::now;

/// Show and change the keys that a verifier has pinned
#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
    /// The pin file [default: the one in the state folder]
    #[arg(long, value_name = "FILE", global = true)]
    pin_store: Option<PathBuf>,
}

#[derive(Subcommand)]
enum Command {
    /// Show the pinned keys
    List {
        /// Print the pin file's records
        #[arg(long)]
        json: bool,
    },
    /// Pin the keys that a domain publishes now, in place of its old ones
    #[command(visible_alias = "re-pin")]
    Repin {
        domain: Domain,
        /// Pin only this key, as its owner has confirmed it to you
        #[arg(long, value_name = "HEX")]
        thumbprint: Vec<Thumbprint>,
        #[command(flatten)]
        sources: Box<SourceArgs>,
        #[command(flatten)]
        documents: DocumentArgs,
    },
    /// Make a domain's next credential a first use
    Forget {
        domain: Domain,
        /// Also forget its revoked keys and the date of its list, so that they can be undone
        #[arg(long)]
        revocations_too: bool,
    },
}

pub async fn run(args: &Args) -> Result<()> {
    let path = args.pin_store.clone().map_or_else(pinproof_cli::pins::default_file, Ok)?;
    let store = PinStore::file(&path);
    match &args.command {
        Command::Repin { domain, thumbprint, sources, documents } => {
            repin(&store, domain, thumbprint, sources, documents).await
        }
        // A file that was named and is not there is more likely a typing error than an empty store.
        _ if args.pin_store.is_some()
            && !path.exists()
            && !path.with_added_extension("state").exists() =>
        {
            bail!("there is no {}", path.display())
        }
        Command::List { json: true } => {
            Ok(say_json(&store.update(|pin_state| pin_state.pins_json())?)?)
        }
        Command::List { json: false } => list(&store.update(|pin_state| pin_state.clone())?),
        Command::Forget { domain, revocations_too } => {
            let forget = |pin_state: &mut PinState| {
                pin_state.forget_pins(domain)
                    | (*revocations_too && pin_state.forget_revocations(domain))
            };
            ensure!(store.update(forget)?, "{domain} is not pinned");
            Ok(say(format_args!(
                "Forgot {domain}{}.",
                if *revocations_too { "" } else { ", but not its revocations" }
            ))?)
        }
    }
}

fn list(pin_state: &PinState) -> Result<()> {
    for (domain, keys) in pin_state.pins() {
        say(domain)?;
        for key in keys {
            let state = match (
                pin_state.is_revoked(domain, key.thumbprint),
                pin_state.is_void(domain, key.thumbprint),
            ) {
                (true, _) => "revoked",
                (_, true) => "void",
                _ => &key.trust_level,
            };
            say(format_args!(
                "  {}  {state:<8}  since {}  {}",
                key.thumbprint, key.first_seen, key.kid
            ))?;
        }
    }
    Ok(())
}

async fn repin(
    store: &PinStore,
    domain: &Domain,
    confirmed: &[Thumbprint],
    sources: &SourceArgs,
    documents: &DocumentArgs,
) -> Result<()> {
    let (mut warnings, now) = (Vec::new(), now());
    let fetched =
        sources.load(documents, &mut warnings)?.documents(domain, Freshness::Cached, now).await;
    let documents = fetched.with_context(|| format!("the discovery document of {domain}"))?;
    let published = documents.discovery.keys();
    ensure!(
        documents.discovery.entity() == domain,
        "the document is that of {}",
        documents.discovery.entity()
    );
    for thumbprint in confirmed {
        ensure!(
            published.iter().any(|key| key.key.thumbprint() == *thumbprint),
            "{domain} does not publish {thumbprint}"
        );
    }
    let is_wanted = |key: &&PublishedKey| {
        (confirmed.is_empty() || confirmed.contains(&key.key.thumbprint()))
            && !matches!(&documents.revocations, RevocationLookup::Present(list) if list.revokes(key))
    };
    let pinned = store.update(|pin_state| {
        let keys: Vec<_> = published
            .iter()
            .filter(is_wanted)
            .filter(|key| !pin_state.is_revoked(domain, key.key.thumbprint()))
            .collect();
        if !keys.is_empty() {
            pin_state.repin(domain, &keys, now);
        }
        keys
    })?;
    ensure!(!pinned.is_empty(), "every such key is revoked, so the pins were left as they were");
    warnings.iter().for_each(|warning| note(format_args!("warning: {warning}")));
    say(format_args!("Pinned for {domain}:"))?;
    Ok(pinned
        .iter()
        .try_for_each(|key| say(format_args!("  {}  {}", key.key.thumbprint(), key.kid)))?)
}
