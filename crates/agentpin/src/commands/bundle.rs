use std::path::PathBuf;

use anyhow::Result;
use pinproof_cli::now;
use pinproof_cli::output::{note, say_json};
use pinproof_core::UnixTime;
use pinproof_core::agent::{Bundle, Signer};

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
    /// Where to write it [default: standard output]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// When verifiers must stop using it, in RFC 3339
    #[arg(long, value_name = "TIME")]
    expires: Option<UnixTime>,
    /// Sign it with this key, which verifiers then give as --bundle-key
    #[arg(long, value_name = "FILE")]
    private_key: Option<PathBuf>,
    /// That key's id [default: its thumbprint]
    #[arg(long, value_name = "ID", requires = "private_key")]
    kid: Option<String>,
}

pub fn run(args: &Args) -> Result<()> {
    let documents: Vec<_> =
        args.discovery.iter().map(|path| inputs::discovery(path)).collect::<Result<_>>()?;
    let lists: Vec<_> =
        args.revocation.iter().map(|path| inputs::revocations(path)).collect::<Result<_>>()?;
    let mut bundle = Bundle::new(&documents, &lists, args.expires, now()?)?;
    if let Some(path) = &args.private_key {
        let key = inputs::private_key(path)?;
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
    match &args.output {
        Some(path) => site::save(path, bundle.to_json())
            .inspect(|()| note(format_args!("wrote {}", path.display()))),
        None => Ok(say_json(bundle.to_json())?),
    }
}
