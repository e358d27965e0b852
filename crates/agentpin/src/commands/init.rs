use anyhow::{Result, ensure};
use pinproof_cli::output::say;
use pinproof_core::agent::{Discovery, Domain, EntityType, Issuer, Revocations, Signer};
use pinproof_io::now;
use pinproof_signer::KeySource;

use crate::site::{KeyRole, Site};

/// Make a domain's keys, discovery document and revocation list
#[derive(clap::Args)]
pub struct Args {
    /// The domain that will serve them
    #[arg(long)]
    domain: Domain,
    /// maker, deployer or both
    #[arg(long, value_name = "TYPE", default_value = "both")]
    entity_type: EntityType,
    /// The most links in a delegation chain that involves the domain
    #[arg(long, value_name = "LINKS", default_value_t = 2, value_parser = clap::value_parser!(u8).range(..=3))]
    max_delegation_depth: u8,
    /// Publish this signing key, and make none: a file, env:VARIABLE, or a pkcs11:, vault: or command: source
    #[arg(long, value_name = "KEY")]
    private_key: Option<KeySource>,
    #[command(flatten)]
    site: Site,
}

pub fn run(
    Args { domain, entity_type, max_delegation_depth, private_key, site }: &Args,
) -> Result<()> {
    let (paths, now) = ([site.discovery_path(), site.revocations_path()], now());
    paths.iter().filter_map(|path| path.parent()).try_for_each(std::fs::create_dir_all)?;
    let _lock = site.lock()?;
    // A run that was stopped may have left its list, which revokes nothing, and no document.
    let is_unused = |list: Revocations| {
        let kinds = ["revoked_credentials", "revoked_agents", "revoked_keys"];
        list.entity() == domain && kinds.iter().all(|kind| list.to_json()[kind][0].is_null())
    };
    let is_left_over = site.revocations_if_any().ok().flatten().is_some_and(is_unused);
    for path in &paths[..if is_left_over { 1 } else { 2 }] {
        ensure!(
            path.symlink_metadata().is_err(),
            "{} exists, and an identity is never overwritten",
            path.display()
        );
    }
    let signing = site.new_key(private_key.as_ref(), domain, KeyRole::Signing, now, |_| false)?;
    let standby = site.new_key(None, domain, KeyRole::Standby, now, |_| false)?;
    let first_key = (signing.kid.as_str(), &signing.key.public_key());
    let discovery = Discovery::new(domain, *entity_type, *max_delegation_depth, first_key, now)?;
    // Not endorsed, so that it stays trusted if the signing key is compromised.
    let discovery = discovery.with_key(&standby.kid, &standby.key.public_key(), &[], now)?;
    let issuer = Issuer::new(domain.clone(), &signing.kid, signing.key.clone());
    let list = Revocations::new(domain, now)?.signed(&issuer, now)?;
    signing.save()?;
    standby.save()?;
    site.save_revocations(&list)?;
    site.save_discovery(&discovery)?;

    say(format_args!("Made the identity of {domain}."))?;
    paths.iter().try_for_each(|path| say(format_args!("  to publish   {}", path.display())))?;
    signing.print_advice("keep secret", "")?;
    standby.print_advice("move offline", ", with which you can recover from a stolen key")?;
    Ok(say("Next: agentpin agent add NAME --capabilities read:codebase")?)
}
