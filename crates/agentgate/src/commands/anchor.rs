use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use pinproof_cli::anchor::{self, AuthorityArgs, Token};
use pinproof_core::encoding::Digest;

use crate::anchors::{first_records, not_covered, records_covered};

/// Get a timestamp on a trail from an RFC 3161 authority, and store it as CHAIN.tsr
///
/// `verify-intent --tsa-cert` then proves that the records so far existed by that time, however the trail grows. An
/// earlier timestamp is kept as CHAIN.tsr.1, CHAIN.tsr.2 and so on.
#[derive(clap::Args)]
pub struct Args {
    /// The trail, which may still be being written
    #[arg(value_name = "CHAIN")]
    chain: PathBuf,
    #[command(flatten)]
    authority: AuthorityArgs,
}

pub async fn run(Args { chain, authority }: &Args) -> Result<()> {
    let stored = stored_tokens(chain)?;
    let (trail, file) = pinproof_trail::read_with_bytes(chain, None)?;
    if let Some(damage) = trail.damage() {
        bail!("{} is damaged, so it is not timestamped: {damage}", chain.display());
    }
    ensure!(trail.length() > 0, "{} has no records", chain.display());
    // A line that is still being written, or that a crash cut short, may not stay.
    let whole = &file[..file.len().saturating_sub(trail.torn_bytes())];
    // No record in UTF-8 has a zero byte, and each in UTF-16 has many.
    ensure!(!whole.contains(&0), "{} is in UTF-16; save it as UTF-8 first", chain.display());

    let covered = records_covered(whole, stored.iter().map(|(_, token)| *token.imprint()));
    if let Some((path, token)) = stored.iter().find(|(_, old)| !covered.contains_key(old.imprint()))
    {
        let why = not_covered(&path.display().to_string(), token.claimed_time());
        bail!("{why}; if this is a new trail, move the old one's timestamps away");
    }
    let token = authority.fetch(Digest::of(whole).as_bytes()).await?;
    anchor::store(chain, &token, &first_records(trail.length()))
}

/// The tokens beside the trail. A file that is none binds the trail to nothing, and is passed over.
fn stored_tokens(chain: &Path) -> Result<Vec<(PathBuf, Token)>> {
    let earlier = anchor::earlier_tokens(chain)?.into_iter().map(|(_, path)| path);
    let mut tokens = Vec::new();
    for path in earlier.chain([anchor::token_path(chain)]) {
        if let Ok(token) = anchor::read_token(&path)? {
            tokens.push((path, token));
        }
    }
    Ok(tokens)
}
