//! The twelve steps of §6.1.

mod card;
mod chain;
mod domain_status;
mod evidence;
mod policy;
mod possession;
mod rejection;
mod trust;
mod vector_keys;
mod verified;

pub use card::{VerifiedCard, verify_card};
pub use evidence::{Documents, Evidence, RevocationLookup, SourceError};
pub use policy::{Audience, Issuers, Policy};
pub use possession::Possession;
pub use rejection::{ChainFault, Rejection};
pub use vector_keys::verify_vector_keys;
pub use verified::{PinStatus, Verified, Warning};

use self::domain_status::{DomainStatus, PinStateUpdate};
use super::{Agent, CLOCK_SKEW, Capability, ConstraintError, Credential, Domain, PinState, wba};
use crate::{UnixTime, keys};

/// Runs steps 2 to 12 on a credential that has passed step 1 by being parsed.
///
/// Start with no evidence: [`Rejection::NotFetched`] says what to fetch, and comes only once the
/// earlier steps have passed. `pin_state` changes when a credential is accepted. Of a rejected one, all
/// that is kept is a revocation that its domain has published.
pub fn verify(
    credential: &Credential,
    evidence: &Evidence,
    policy: &Policy,
    pin_state: &mut PinState,
    now: UnixTime,
) -> Result<Verified, Rejection> {
    verify_request(credential, None, evidence, policy, pin_state, now)
}

/// As [`verify`], except that a credential with `cnf` passes if `possession` proves that its bearer holds the
/// key. [`Rejection::DirectoryNotFetched`] says what to add to it.
pub fn verify_request(
    credential: &Credential,
    possession: Option<&Possession>,
    evidence: &Evidence,
    policy: &Policy,
    pin_state: &mut PinState,
    now: UnixTime,
) -> Result<Verified, Rejection> {
    let (statuses, maker) = (Vec::new(), None);
    let mut verification =
        Verification { credential, possession, evidence, policy, pin_state, now, statuses, maker };
    let outcome = verification.steps();
    let (Verification { statuses, maker, .. }, is_revoked) =
        (verification, outcome.as_ref().is_err_and(Rejection::is_revocation));
    let last = statuses.len().saturating_sub(1);
    let should_store = |(index, status): &(usize, DomainStatus<'_>)| {
        outcome.is_ok() || (is_revoked && *index == last) || status.has_new_revocations(pin_state)
    };
    let to_store = statuses.into_iter().enumerate().filter(should_store);
    let updates: Vec<PinStateUpdate> =
        to_store.filter_map(|(_, status)| status.into_update()).collect();
    updates.into_iter().for_each(|update| update.apply(pin_state));
    let (mut verified, pin) = outcome?;
    // Pin last, so that a rejected token leaves no pin.
    if let Some((domain, pin)) = maker {
        verified.warnings.extend(pin.store(&domain, pin_state, now).1);
    }
    let (first_seen, warnings) = pin.store(&verified.issuer, pin_state, now);
    verified.first_seen = first_seen;
    verified.warnings.extend(warnings);
    Ok(verified)
}

/// One verification.
struct Verification<'a> {
    credential: &'a Credential,
    possession: Option<&'a Possession>,
    evidence: &'a Evidence,
    policy: &'a Policy,
    pin_state: &'a PinState,
    now: UnixTime,
    /// The issuer's, then each attester's as far as they were checked.
    statuses: Vec<DomainStatus<'a>>,
    /// The pin for a maker that the policy names.
    maker: Option<(Domain, trust::PendingPin)>,
}

impl<'a> Verification<'a> {
    fn steps(&mut self) -> Result<(Verified, trust::PendingPin), Rejection> {
        let credential = self.credential;
        self.check_time()?;

        let domain = credential.domain.clone().map_err(Rejection::IssuerInvalid)?;
        self.policy.check_issuer(&domain)?;
        let issuer = self.look_up(&domain)?;
        let key = issuer.key(&credential.kid)?;
        if !credential.signed.is_signed_by(&key.key) {
            return Err(Rejection::SignatureInvalid { kid: credential.kid.clone() });
        }
        issuer.check_revocations(Some(&credential.id), Some(&credential.subject), key)?;

        let agent = issuer.agent(&credential.subject)?;
        let seconds = credential.expires.seconds() - credential.issued.seconds();
        if seconds > agent.max_lifetime.into() {
            return Err(Rejection::TooLong { seconds, limit: agent.max_lifetime });
        }
        let capabilities = granted(agent, &credential.capabilities)?;
        let declared = agent.constraints.clone().map_err(ConstraintError::Declared)?;
        let claimed = credential.constraints().map_err(ConstraintError::Claimed)?;
        let constraints = declared.narrowed_by(claimed)?;

        let discovery = issuer.discovery;
        let mut warnings = Vec::new();
        let chain = self.check_chain(discovery, agent, &mut warnings)?;
        let pin = self.statuses[0].check_pin(key)?;
        warnings.extend(self.statuses.iter().filter_map(DomainStatus::warning));
        let trail_key = self.check_trail()?;
        if trail_key.is_none() {
            warnings.extend(credential.check_audience(&self.policy.audience)?);
        }
        let signed_request = match (&credential.bound_key, self.possession) {
            _ if trail_key.is_some() => None,
            (None, _) if self.policy.requires_possession => return Err(Rejection::NotBound),
            (None, _) => None,
            (Some(Some(key)), Some(proof)) => {
                Some(proof.check(key, discovery, &self.policy.signatures, self.now)?)
            }
            (Some(_), _) => return Err(Rejection::PossessionNotProved),
        };
        let verified = Verified {
            issuer: domain,
            is_trusted: self.policy.issuers != Issuers::Any,
            agent_id: credential.subject.clone(),
            id: credential.id.clone(),
            expires: credential.expires,
            kid: key.kid.clone(),
            key: key.key.clone(),
            nonce: credential.nonce.clone(),
            pin_status: pin.status,
            first_seen: String::new(),
            capabilities,
            constraints,
            chain,
            signed_request,
            trail_key,
            warnings,
        };
        Ok((verified, pin))
    }

    fn check_time(&self) -> Result<(), Rejection> {
        let Credential { issued, not_before, expires, .. } = self.credential;
        let now =
            self.possession.and_then(|possession| possession.trail).map_or(self.now, |(_, at)| at);
        let from = not_before.map_or(*issued, |not_before| not_before.max(*issued));
        if from.seconds() > now.seconds().saturating_add(CLOCK_SKEW) {
            Err(Rejection::NotYetValid { from, now })
        } else if expires.seconds() <= now.seconds().saturating_sub(CLOCK_SKEW) {
            Err(Rejection::Expired { at: *expires, now })
        } else {
            Ok(())
        }
    }

    fn documents(&self, domain: &Domain) -> Result<&'a Documents, Rejection> {
        let fetched =
            self.evidence.get(domain).ok_or_else(|| Rejection::NotFetched(vec![domain.clone()]))?;
        let documents = fetched.as_ref().map_err(|error| Rejection::Discovery {
            domain: domain.clone(),
            error: error.clone(),
        })?;
        match documents.discovery.entity() {
            entity if entity == domain => Ok(documents),
            entity => {
                Err(Rejection::DomainMismatch { domain: domain.clone(), entity: entity.clone() })
            }
        }
    }

    fn look_up(&mut self, domain: &Domain) -> Result<&mut DomainStatus<'a>, Rejection> {
        let status =
            DomainStatus::new(self.documents(domain)?, self.pin_state, self.policy, self.now);
        Ok(self.statuses.push_mut(status))
    }

    /// The key of the trail that the credential came in, if it did.
    fn check_trail(&self) -> Result<Option<keys::PublicKey>, Rejection> {
        match self.possession.and_then(|possession| possession.trail) {
            Some((key, _)) if !self.credential.is_for_trail_of(&wba::PublicKey::from(key).id()) => {
                Err(Rejection::NotForTrail)
            }
            trail => Ok(trail.map(|(key, _)| key)),
        }
    }
}

impl Credential {
    /// Step 12 alone, which needs no document. It is no reason to admit the agent.
    #[doc(hidden)]
    pub fn check_audience(&self, audience: &Audience) -> Result<Option<Warning>, Rejection> {
        match (audience, self.audience.as_deref()) {
            (Audience::Required(expected), None) => {
                Err(Rejection::AudienceMissing { expected: expected.clone() })
            }
            (_, None) => Ok(Some(Warning::NoAudience)),
            (Audience::Unnamed, Some(named)) if named.iter().any(|name| name == "*") => Ok(None),
            (Audience::Unnamed, Some(named)) => {
                Err(Rejection::VerifierUnnamed { found: named.join(", ") })
            }
            (Audience::Unchecked, Some(_)) => Ok(Some(Warning::AudienceUnchecked)),
            (Audience::Required(expected) | Audience::IfPresent(expected), Some(named)) => {
                let is_same_domain = |name: &str| {
                    name.parse::<Domain>().is_ok_and(|name| expected.parse() == Ok(name))
                };
                let is_us = |name: &String| name == "*" || name == expected || is_same_domain(name);
                match named.iter().any(is_us) {
                    true => Ok(None),
                    false => Err(Rejection::AudienceMismatch {
                        found: named.join(", "),
                        expected: expected.clone(),
                    }),
                }
            }
        }
    }
}

fn check_entities(domain: &Domain, entities: [&Domain; 2]) -> Result<(), Rejection> {
    match entities.into_iter().find(|&entity| entity != domain) {
        Some(entity) => {
            Err(Rejection::DomainMismatch { domain: domain.clone(), entity: entity.clone() })
        }
        None => Ok(()),
    }
}

/// Step 8.
fn granted(agent: &Agent, claimed: &[String]) -> Result<Vec<Capability>, Rejection> {
    let grant = |text: &String| {
        let capability = text.parse().ok().filter(|capability| agent.may(capability));
        capability.ok_or_else(|| Rejection::CapabilityExceeded(text.clone()))
    };
    claimed.iter().map(grant).collect()
}
