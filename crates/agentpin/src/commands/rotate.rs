use anyhow::{Result, ensure};
use pinproof_cli::output::say;
use pinproof_core::agent::{Revoked, Signer};
use pinproof_io::now;
use pinproof_signer::KeySource;

use crate::site::{self, KeyRole, Site};

/// Publish a new signing key, endorsed by the keys that you hold
///
/// Verifiers that have pinned an endorsing key accept the new one. The old key stays valid until you
/// revoke it.
#[derive(clap::Args)]
pub struct Args {
    /// Also endorse with this listed key. After a theft, give the standby key
    #[arg(long, visible_alias = "private-key", value_name = "KEY")]
    endorse_with: Vec<KeySource>,
    /// Publish this key, and make none: a file, env:VARIABLE, or a pkcs11:, vault: or command: source
    #[arg(long, value_name = "KEY")]
    new_key: Option<KeySource>,
    /// Make a new standby key, and not a signing key
    #[arg(long)]
    standby: bool,
    /// Go without an endorsement, when every key is lost or stolen. Verifiers must then pin again
    #[arg(long, conflicts_with = "endorse_with")]
    unendorsed: bool,
    #[command(flatten)]
    site: Site,
}

pub fn run(Args { endorse_with, new_key, standby, unendorsed, site }: &Args) -> Result<()> {
    let _lock = site.lock()?;
    let (discovery, list, now) = (site.discovery()?, site.revocations_if_any()?, now());
    // A standby key must outlive the theft of a signing key, so no signing key endorses it.
    let mut endorsers =
        if *standby || *unendorsed { Vec::new() } else { site.signers(&discovery)? };
    let old: Vec<_> = endorsers.iter().map(|issuer| issuer.kid().to_owned()).collect();
    for source in endorse_with {
        endorsers.push(site::issuer(source, None, &discovery)?);
    }
    let is_revoked =
        |kid: &str| list.as_ref().is_some_and(|list| list.reason(Revoked::Key, kid).is_some());
    endorsers.retain(|issuer| !is_revoked(issuer.kid()));
    ensure!(
        *unendorsed || !endorsers.is_empty(),
        "no key is here to endorse the new one; give --endorse-with"
    );

    let role = if *standby { KeyRole::Standby } else { KeyRole::Signing };
    let new = site.new_key(new_key.as_ref(), discovery.entity(), role, now, |kid| {
        is_revoked(kid) || discovery.key(kid).is_some()
    })?;
    let thumbprint = new.key.public_key().thumbprint();
    let is_old = discovery.keys().iter().any(|listed| listed.key.thumbprint() == thumbprint);
    ensure!(!is_old, "the discovery document lists that key already");
    let rotated = discovery.with_key(&new.kid, &new.key.public_key(), &endorsers, now)?;
    new.save()?;
    site.save_discovery(&rotated)?;

    let endorsers: Vec<_> = endorsers.iter().map(|issuer| issuer.kid()).collect();
    match *unendorsed {
        true => say(format_args!("Listed {}. Verifiers must pin {thumbprint}.", new.kid))?,
        false => say(format_args!("Listed {}, endorsed by {}.", new.kid, endorsers.join(" and ")))?,
    }
    new.print_advice(if *standby { "move offline" } else { "keep secret" }, "")?;
    for kid in old {
        say(format_args!(
            "If {kid} was stolen, revoke it now: agentpin revoke --key {kid} --reason key_compromise"
        ))?;
        say("If not, revoke it with --reason superseded once its credentials have expired.")?;
    }
    Ok(())
}
