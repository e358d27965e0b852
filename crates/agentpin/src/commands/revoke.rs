use anyhow::{Context, Result, bail, ensure};
use clap::ArgGroup;
use clap::builder::NonEmptyStringValueParser as NonEmpty;
use pinproof_cli::output::{note, say};
use pinproof_core::agent::{
    Credential, Discovery, Issuer, Reason, Revocations, Revoked, VectorKeys,
};
use pinproof_core::keys::TrustedKey;
use pinproof_io::now;

use super::check::depends_on_compromised_key;
use crate::inputs;
use crate::site::{Signing, Site};

/// Revoke a credential, an agent or a key, and sign the list again
#[derive(clap::Args)]
#[command(group = ArgGroup::new("what").required(true))]
pub struct Args {
    /// A credential: the token, a file that holds it, or - for standard input
    #[arg(long, group = "what", value_name = "TOKEN")]
    credential: Option<String>,
    /// A credential, by its id
    #[arg(long, group = "what", value_name = "ID", value_parser = NonEmpty::new())]
    jti: Option<String>,
    /// An agent, by its URN or short name
    #[arg(long, visible_alias = "agent-id", group = "what")]
    agent: Option<String>,
    /// An AgentPin key, which is also taken off the discovery document, or a vector key, by its id.
    /// Only superseded keeps the pins that a vector key has made so far
    #[arg(long, group = "what", value_name = "ID", requires = "reason")]
    key: Option<String>,
    /// Revoke nothing, but date the list now, for verifiers that limit its age
    #[arg(long, group = "what")]
    refresh: bool,
    /// key_compromise, superseded, privilege_withdrawn (the default, except for a key),
    /// affiliation_changed, cessation_of_operation or policy_violation
    #[arg(long)]
    reason: Option<Reason>,
    #[command(flatten)]
    signing: Signing,
    #[command(flatten)]
    site: Site,
}

pub fn run(args: &Args) -> Result<()> {
    let (site, now) = (&args.site, now());
    let _lock = site.lock()?;
    let discovery = site.discovery()?;
    let old = site.revocations_if_any()?;
    // Starting afresh would silently take back whatever the lost list revoked.
    let is_expected = discovery.revocation_endpoint().is_some();
    ensure!(
        old.is_some() || !is_expected,
        "there is no {}; give --revocation",
        site.revocations_path().display()
    );
    let old = old.map_or_else(|| Revocations::new(discovery.entity(), now), Ok)?;
    ensure!(old.entity() == discovery.entity(), "the revocation list is for {}", old.entity());

    // A damaged ring must not stand in the way of any other revocation.
    let ring =
        site.vector_keys_if_any().inspect_err(|error| note(format_args!("warning: {error:#}")));
    let ring = ring.unwrap_or_default();
    let vector_key = args.vector_key(&discovery, ring.as_ref());
    let target = args.target(&discovery, &old, vector_key)?;
    let reason = args.reason.unwrap_or(Reason::PrivilegeWithdrawn);
    let list = match (&target, vector_key) {
        (_, Some(key)) => old.with_vector_key(key, reason, now)?,
        (Some((Revoked::Key, kid)), _) => old.with_key(&discovery, kid, reason, now)?,
        (Some((kind, id)), _) => old.with(*kind, id, reason, now)?,
        (None, _) => old.clone(),
    };
    let signer = args.signing.find(site, &discovery, args.key.as_deref())?;
    let signer = signer.filter(|signer| list.reason(Revoked::Key, signer.kid()).is_none());
    let list = match &signer {
        Some(signer) => list.signed(signer, now)?,
        None if old.signed_by().is_none() && !args.refresh => list,
        None => bail!(
            "no other key is here to sign the list; run `agentpin rotate` first, or give --private-key"
        ),
    };
    let listed = args.key.as_deref().filter(|kid| discovery.key(kid).is_some());
    let reduced = listed.map(|kid| discovery.without_key(kid, now)).transpose();
    let reduced =
        reduced.context("a domain cannot do without a key; run `agentpin rotate` first")?;
    // The list first, so that an interruption leaves the key revoked.
    site.save_revocations(&list)?;
    reduced.iter().try_for_each(|discovery| site.save_discovery(discovery))?;

    match target {
        Some((_, id)) => say(format_args!("Revoked {id}: {reason}."))?,
        None => say(format_args!("The list is dated {}.", list.updated_at()))?,
    }
    if let (Some(ring), Some(key), Some(signer)) = (&ring, vector_key, &signer)
        && let Some(revoked) = list.revokes_vector_key(key)
        && ring.check(&discovery).is_ok()
    {
        site.save_vector_keys(&ring.with_revoked(&key.kid, revoked, signer, now)?)?;
    }
    if let Some(ring) = ring.filter(|ring| args.key.as_deref() == Some(ring.signed_by())) {
        // A thief could have signed this very ring.
        let is_trusted = reason != Reason::KeyCompromise && ring.check(&discovery).is_ok();
        resign_ring(site, &ring, signer.as_ref().filter(|_| is_trusted))?;
    }
    if let Some(signer) =
        signer.filter(|signer| depends_on_compromised_key(signer.kid(), &discovery, &list))
    {
        let kid = signer.kid();
        note(format_args!(
            "warning: {kid} rests on a compromised key, so verifiers will refuse it"
        ));
        note("Run: agentpin rotate --endorse-with STANDBY_KEY && agentpin revoke --refresh");
    }
    Ok(())
}

/// Has `signer` take over a vector key ring whose own signer was revoked, or says how to.
fn resign_ring(site: &Site, ring: &VectorKeys, signer: Option<&Issuer>) -> Result<()> {
    let Some(signer) = signer else {
        note("warning: that key signed the vector key ring, so verifiers will refuse it");
        note(
            "Read `agentpin vector-keys list`, then run: agentpin vector-keys resign --unverified",
        );
        return Ok(());
    };
    site.save_vector_keys(&ring.signed(signer, now())?)?;
    Ok(say(format_args!("Signed the vector key ring again, with {}.", signer.kid()))?)
}

impl Args {
    fn vector_key<'a>(
        &self,
        discovery: &Discovery,
        ring: Option<&'a VectorKeys>,
    ) -> Option<&'a TrustedKey> {
        let kid = self.key.as_deref().filter(|kid| discovery.key(kid).is_none())?;
        ring?.unverified_ring().get(kid)
    }

    /// What to revoke. A mistyped name is refused, since it would revoke nothing.
    fn target(
        &self,
        discovery: &Discovery,
        list: &Revocations,
        vector_key: Option<&TrustedKey>,
    ) -> Result<Option<(Revoked, String)>> {
        if let Some(token) = &self.credential {
            let credential = Credential::parse(&inputs::token(token)?)?;
            let claim =
                |name: &str| credential.unverified_claims()[name].as_str().unwrap_or_default();
            ensure!(
                claim("iss").parse().as_ref() == Ok(discovery.entity()),
                "the credential was issued by {}",
                claim("iss")
            );
            return Ok(Some((Revoked::Credential, claim("jti").into())));
        }
        if let Some(name) = &self.agent {
            let id = inputs::agent_id(discovery.entity(), name);
            ensure!(discovery.agent(&id).is_some(), "{id} is not declared");
            return Ok(Some((Revoked::Agent, id)));
        }
        if let Some(kid) = &self.key {
            let earlier = list.reason(Revoked::Key, kid);
            let is_known = discovery.key(kid).is_some()
                || vector_key.is_some()
                || discovery.endorsements().any(|(by, of)| by == kid || of == kid);
            ensure!(is_known || earlier.is_some(), "the domain has never had a key {kid}");
            let was_compromised =
                earlier.is_some_and(|reason| reason.parse() == Ok(Reason::KeyCompromise));
            ensure!(
                !was_compromised || self.reason == Some(Reason::KeyCompromise),
                "{kid} is revoked as compromised already"
            );
            // A later date, or a milder reason, would bring pins back.
            let is_revoked = vector_key.is_some_and(|key| list.revokes_vector_key(key).is_some());
            ensure!(
                !is_revoked || self.reason != Some(Reason::Superseded),
                "{kid} is revoked already"
            );
            return Ok(Some((Revoked::Key, kid.clone())));
        }
        Ok(self.jti.clone().map(|id| (Revoked::Credential, id)))
    }
}
