use std::path::PathBuf;

use anyhow::{Context, Result};
use pinproof_cli::output::{note, say_json};
use pinproof_core::UnixTime;
use pinproof_core::agent::{Bundle, Signer, VectorKeys};
use pinproof_io::now;
use pinproof_signer::KeySource;

use crate::{inputs, site};

/// Put domains' documents in one file, for verifying offline
#[derive(clap::Args)]
pub struct Args {
    /// Discovery documents
    #[arg(long, value_name = "FILE", num_args = 1.., required = true)]
    discovery: Vec<PathBuf>,
    /// Their revocation lists
    #[arg(long, value_name = "FILE", num_args = 1..)]
    revocation: Vec<PathBuf>,
    /// Their vector key rings, to be copied beside the bundle as DOMAIN.vectorpin-keys.json
    #[arg(long, value_name = "FILE", num_args = 1.., requires = "output")]
    vector_keys: Vec<PathBuf>,
    /// Where to write it [default: standard output]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// When verifiers must stop using it, in RFC 3339
    #[arg(long, value_name = "TIME")]
    expires: Option<UnixTime>,
    /// Sign it with this key, which verifiers then give as --bundle-key
    #[arg(long, value_name = "KEY")]
    private_key: Option<KeySource>,
    /// That key's id [default: its thumbprint]
    #[arg(long, value_name = "ID", requires = "private_key")]
    kid: Option<String>,
}

pub fn run(args: &Args) -> Result<()> {
    let documents: Vec<_> =
        args.discovery.iter().map(|path| inputs::discovery(path)).collect::<Result<_>>()?;
    let lists: Vec<_> =
        args.revocation.iter().map(|path| inputs::revocations(path)).collect::<Result<_>>()?;
    let mut bundle = Bundle::new(&documents, &lists, args.expires, now())?;
    if let Some(source) = &args.private_key {
        let key = source.p256()?;
        bundle = bundle.signed(
            &args.kid.clone().unwrap_or_else(|| key.public_key().thumbprint().to_string()),
            &key,
        )?;
    }
    let entities = documents.iter().map(|document| document.entity());
    for entity in entities.filter(|&entity| lists.iter().all(|list| list.entity() != entity)) {
        note(format_args!(
            "warning: there is no revocation list for {entity}, so verifiers will refuse its agents"
        ));
    }
    let Some(output) = &args.output else { return Ok(say_json(bundle.to_json())?) };
    let mut files = vec![(output.clone(), bundle.to_json().clone())];
    for path in &args.vector_keys {
        let ring = inputs::vector_keys(path)?;
        let owner = documents.iter().find(|document| document.entity() == ring.entity());
        let owner = owner.with_context(|| format!("no --discovery is for {}", ring.entity()))?;
        ring.check(owner).with_context(|| format!("verifiers would refuse {}", path.display()))?;
        files.push((
            output.with_file_name(VectorKeys::file_name(ring.entity())),
            ring.to_json().clone(),
        ));
    }
    for (path, document) in files {
        site::save(&path, &document)?;
        note(format_args!("wrote {}", path.display()));
    }
    Ok(())
}
