use std::collections::HashSet;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::Result;
use pinproof_cli::files;
use pinproof_cli::output::say;
use pinproof_cli::sources::{DnsCheck, Network};
use pinproof_core::UnixTime;
use pinproof_core::agent::{
    Card, Discovery, Documents, Domain, Reason, RevocationLookup, Revocations, Revoked,
    SourceError, Status, VectorKeys,
};
use pinproof_discovery::{Freshness, Source};
use pinproof_io::now;

use crate::explain::address_hint;
use crate::inputs;
use crate::site::{KeyRole, Site};

const EXPIRY_WARNING_SECONDS: i64 = 30 * 86_400;

/// Look for mistakes in your files, or in what a domain serves
///
/// Exits 1 if verifiers would refuse something. Warnings alone exit 0.
#[derive(clap::Args)]
pub struct Args {
    /// A domain to fetch from [default: check local files]
    #[arg(conflicts_with_all = ["discovery", "revocation"])]
    domain: Option<Domain>,
    #[command(flatten)]
    site: Site,
    #[command(flatten)]
    network: Network,
    #[command(flatten)]
    dns: DnsCheck,
}

#[derive(Default)]
struct Report {
    errors: Vec<String>,
    warnings: Vec<String>,
    ring: Option<Arc<VectorKeys>>,
    card: Option<Arc<Card>>,
}

pub async fn run(args: &Args) -> Result<ExitCode> {
    let (mut report, now) = (Report::default(), now());
    let documents = match &args.domain {
        Some(domain) => report.fetch(domain, &args.network, now).await?,
        None => report.read(&args.site)?,
    };
    if let Some(Documents { discovery, revocations }) = &documents {
        let list = report.list(revocations, discovery, now);
        report.keys(discovery, list, now);
        report.agents(discovery, list);
        report.vector_keys(discovery, list);
        if let Some(Err(error)) = report.card.as_ref().map(|card| card.check(discovery)) {
            report.errors.push(format!("the agent card is invalid: {error}"));
        }
        if let Some(dns) = args.dns.load()?
            && let Err(error) = dns.check(discovery).await
        {
            report.errors.push(format!("by DNS, the discovery document {error}"));
        }
    }
    report.errors.iter().try_for_each(|error| say(format_args!("error: {error}")))?;
    report.warnings.iter().try_for_each(|warning| say(format_args!("warning: {warning}")))?;
    say(format_args!("Errors: {}. Warnings: {}.", report.errors.len(), report.warnings.len()))?;
    Ok(if report.errors.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

impl Report {
    async fn fetch(
        &mut self,
        domain: &Domain,
        network: &Network,
        now: UnixTime,
    ) -> Result<Option<Documents>> {
        let https = network.https()?;
        let problem = match https.documents(domain, Freshness::Cached, now).await {
            Ok(Some(documents)) if documents.discovery.entity() == domain => {
                // Many hosts answer for an absent file with something other than a 404.
                match https.vector_keys(domain, Freshness::Cached).await {
                    Ok(ring) => self.ring = ring,
                    Err(error) => self.warnings.push(format!("any vector key ring {error}")),
                }
                // A domain may serve a card that has nothing to do with AgentPin.
                let card = https.card(domain, Freshness::Cached).await.ok().flatten();
                self.card = card
                    .filter(|card| card.domain().is_some() || card.refers_to(&documents.discovery));
                return Ok(Some(documents));
            }
            Ok(Some(documents)) => format!("is that of {}", documents.discovery.entity()),
            Ok(None) => format!("is not at https://{domain}{}", Discovery::PATH),
            Err(error) => format!("{error}{}", address_hint(&error)),
        };
        self.errors.push(format!("the discovery document {problem}"));
        Ok(None)
    }

    fn read(&mut self, site: &Site) -> Result<Option<Documents>> {
        let loaded =
            site.discovery().and_then(|discovery| Ok((discovery, site.revocations_if_any()?)));
        let Ok((discovery, list)) = loaded.map_err(|error| self.errors.push(format!("{error:#}")))
        else {
            return Ok(None);
        };
        if Discovery::parse(&files::read(&site.discovery_path(), Discovery::MAX_BYTES)?).is_err() {
            self.warnings.push("the document is in the short form; agentpin-server expands it, and other servers do not".into());
        }
        if let Err(error) = site.signers(&discovery) {
            self.errors.push(format!("{error:#}"));
        }
        match site.vector_keys_if_any() {
            Ok(ring) => self.ring = ring.map(Arc::new),
            Err(error) => self.errors.push(format!("{error:#}")),
        }
        match site.card_path().exists().then(|| inputs::card(&site.card_path())).transpose() {
            // A folder can hold the documents of several domains.
            Ok(card) => self.card = card.filter(|card| card.refers_to(&discovery)).map(Arc::new),
            Err(error) => self.warnings.push(format!("{error:#}")),
        }
        let standbys = discovery
            .keys()
            .iter()
            .filter_map(|key| site.key_path(KeyRole::Standby, &key.kid).ok());
        for path in standbys.filter(|path| path.exists()) {
            self.warnings
                .push(format!("the standby key is still at {}; move it offline", path.display()));
        }
        let revocations = list
            .map_or(RevocationLookup::NotPublished, |list| RevocationLookup::Present(list.into()));
        Ok(Some(Documents { discovery: Arc::new(discovery), revocations }))
    }

    fn list<'a>(
        &mut self,
        lookup: &'a RevocationLookup,
        discovery: &Discovery,
        now: UnixTime,
    ) -> Option<&'a Revocations> {
        match lookup {
            RevocationLookup::Present(list) => {
                match list.check(discovery, now) {
                    Ok(Some(key)) if list.revokes(key) => {
                        self.errors.push(format!(
                            "the revocation list is signed by {}, which it revokes",
                            key.kid
                        ));
                    }
                    Ok(Some(_)) => {}
                    Ok(None) => self
                        .warnings
                        .push("the revocation list is not signed; see `revoke --refresh`".into()),
                    Err(error) => self
                        .errors
                        .push(format!("the revocation list {}", SourceError::from(error))),
                }
                return Some(list);
            }
            RevocationLookup::NotPublished => {
                self.warnings.push("there is no revocation list to check".into())
            }
            RevocationLookup::Missing => {
                self.errors.push("the declared revocation list is not served".into())
            }
            RevocationLookup::Failed(error) => {
                self.errors.push(format!("the revocation list {error}"))
            }
        }
        None
    }

    fn keys(&mut self, discovery: &Discovery, list: Option<&Revocations>, now: UnixTime) {
        let mut usable = 0;
        for key in discovery.keys() {
            let problem = match key.expires {
                _ if !key.verifies => "has key_ops without verify".into(),
                _ if list.is_some_and(|list| list.revokes(key)) => {
                    "is revoked, and still listed".into()
                }
                _ if list
                    .is_some_and(|list| depends_on_compromised_key(&key.kid, discovery, list)) =>
                {
                    "is endorsed only by way of a compromised key".into()
                }
                Some(at) if at < now => format!("expired at {at}"),
                soon => {
                    usable += 1;
                    let Some(at) =
                        soon.filter(|at| at.seconds() < now.seconds() + EXPIRY_WARNING_SECONDS)
                    else {
                        continue;
                    };
                    format!("expires at {at}")
                }
            };
            self.warnings.push(format!("the key {} {problem}", key.kid));
        }
        match usable {
            0 => self.errors.push("no key is usable".into()),
            1 => self
                .warnings
                .push("there is no standby key, with which to recover from a stolen one".into()),
            _ => {}
        }
    }

    fn vector_keys(&mut self, discovery: &Discovery, list: Option<&Revocations>) {
        let Some(ring) = &self.ring else { return };
        let (kid, signer) = (ring.signed_by(), discovery.key(ring.signed_by()));
        let problem = match (ring.check(discovery), list) {
            (Err(error), _) => SourceError::from(error).to_string(),
            (_, None) => "needs a revocation list beside it".into(),
            (_, Some(list)) if signer.is_some_and(|key| list.revokes(key)) => {
                format!("is signed by {kid}, which is revoked")
            }
            _ => return,
        };
        self.errors.push(format!("the vector key ring {problem}"));
    }

    fn agents(&mut self, discovery: &Discovery, list: Option<&Revocations>) {
        if discovery.agents().is_empty() && self.ring.is_none() {
            self.warnings.push("no agent is declared".into());
        }
        let is_revoked = |id| list.is_some_and(|list| list.reason(Revoked::Agent, id).is_some());
        for agent in discovery
            .agents()
            .iter()
            .filter(|agent| agent.status == Status::Active && !is_revoked(&agent.id))
        {
            let id = &agent.id;
            if let Err(error) = &agent.constraints {
                self.errors.push(format!("{id} has unreadable constraints: {error}"));
            }
            for capability in
                agent.capabilities.iter().filter(|capability| !capability.covers(capability))
            {
                self.errors.push(format!(
                    "{id} has {capability}, which grants nothing: admin rights must be named"
                ));
            }
            if agent.max_lifetime > 3600 {
                self.warnings.push(format!("{id} may have credentials that last over an hour"));
            }
        }
    }
}

/// Whether every line of endorsements for `kid` goes through a compromised key.
pub fn depends_on_compromised_key(kid: &str, discovery: &Discovery, list: &Revocations) -> bool {
    let endorsements: Vec<_> = discovery.endorsements().collect();
    let (mut pending, mut seen) = (vec![kid], HashSet::new());
    while let Some(key) = pending.pop() {
        let is_compromised = list
            .reason(Revoked::Key, key)
            .is_some_and(|reason| reason.parse() == Ok(Reason::KeyCompromise));
        if is_compromised || !seen.insert(key) {
            continue;
        }
        let before = pending.len();
        pending.extend(endorsements.iter().filter(|(_, of)| *of == key).map(|(by, _)| by));
        if pending.len() == before {
            return false;
        }
    }
    true
}
