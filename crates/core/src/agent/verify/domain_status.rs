//! Checks one domain's documents against the pin state: steps 4, 6, 7 and 11.

use super::trust::{PendingPin, PinMatcher};
use super::{Documents, Policy, Rejection, RevocationLookup, SourceError, Warning};
use crate::UnixTime;
use crate::agent::pin_state::History;
use crate::agent::{
    Agent, Discovery, Domain, PinState, PublishedKey, Reason, Revocations, Revoked,
};
use crate::agent::{CLOCK_SKEW, Status, Thumbprint};

pub(super) struct DomainStatus<'a> {
    pub(crate) discovery: &'a Discovery,
    lookup: &'a RevocationLookup,
    matcher: PinMatcher<'a>,
    policy: &'a Policy,
    now: UnixTime,
    /// What was remembered, with the list added to it once that has been read.
    history: History,
    /// Whether the list is backed by a trusted key, and not only by control of the web server.
    is_authenticated: bool,
    /// The id of the list's signer, if a signature is needed and this one is not trusted.
    untrusted_signer: Option<&'a str>,
}

/// A domain's new history, to be stored in the pin state.
pub(super) struct PinStateUpdate(Domain, History);

impl PinStateUpdate {
    pub(crate) fn apply(self, pin_state: &mut PinState) {
        pin_state.histories.insert(self.0, self.1.into());
    }
}

impl<'a> DomainStatus<'a> {
    pub(crate) fn new(
        documents: &'a Documents,
        pin_state: &'a PinState,
        policy: &'a Policy,
        now: UnixTime,
    ) -> Self {
        let discovery = &*documents.discovery;
        let pins = pin_state.pins.get(discovery.entity()).map(Vec::as_slice);
        let history = pin_state.histories.get(discovery.entity());
        Self {
            discovery,
            lookup: &documents.revocations,
            matcher: PinMatcher { discovery, pins, allows_listed: policy.allows_listed_rotation },
            policy,
            now,
            history: history.map(|history| History::clone(history)).unwrap_or_default(),
            is_authenticated: false,
            untrusted_signer: None,
        }
    }

    fn domain(&self) -> Domain {
        self.discovery.entity().clone()
    }

    pub(crate) fn history(&self) -> &History {
        &self.history
    }

    /// Step 4.
    pub(crate) fn key(&mut self, kid: &str) -> Result<&'a PublishedKey, Rejection> {
        let Some(key) = self.discovery.key(kid).filter(|key| key.verifies) else {
            // A revoked key is usually taken off the document. The list is still worth remembering,
            // or both documents could be rolled back together.
            let is_revoked = self.read_list().is_ok_and(|list| {
                list.is_some_and(|list| list.reason(Revoked::Key, kid).is_some())
            });
            self.is_authenticated |=
                self.matcher.pins.is_some_and(|pins| pins.iter().any(|pin| pin.kid == kid));
            return Err(Rejection::KeyNotFound {
                domain: self.domain(),
                kid: kid.into(),
                is_revoked,
            });
        };
        match key.expires.filter(|_| self.is_expired(key)) {
            Some(at) => Err(Rejection::KeyExpired { kid: kid.into(), at }),
            None => Ok(key),
        }
    }

    /// Step 6, once `key` is known to have signed.
    pub(crate) fn check_revocations(
        &mut self,
        credential: Option<&str>,
        agent: Option<&str>,
        key: &PublishedKey,
    ) -> Result<(), Rejection> {
        let thumbprint = key.key.thumbprint();
        let key_revoked = || Err(Rejection::KeyRevoked { kid: key.kid.clone() });
        let was_revoked = self.history.revoked_keys.contains_key(&thumbprint);
        self.is_authenticated |= self.matcher.match_key(key, &self.history).is_some();
        let list = match self.read_list() {
            Err(_) | Ok(None) if was_revoked => return key_revoked(),
            list => list?,
        };
        let reason = |kind, id| list?.reason(kind, id).map(String::from);
        if let Some(reason) = credential.and_then(|id| reason(Revoked::Credential, id)) {
            return Err(Rejection::CredentialRevoked { reason });
        }
        if let Some(reason) = agent.and_then(|id| reason(Revoked::Agent, id)) {
            return Err(Rejection::AgentRevoked { reason });
        }
        if reason(Revoked::Key, &key.kid).is_some()
            || self.history.revoked_keys.contains_key(&thumbprint)
        {
            return key_revoked();
        }
        Ok(())
    }

    /// Step 7.
    pub(crate) fn agent(&self, id: &str) -> Result<&'a Agent, Rejection> {
        match self.discovery.agent(id) {
            None => Err(Rejection::AgentNotFound { domain: self.domain(), id: id.into() }),
            Some(agent) if agent.status != Status::Active => {
                Err(Rejection::AgentInactive(agent.status))
            }
            Some(agent) => Ok(agent),
        }
    }

    /// Step 11.
    pub(crate) fn check_pin(&self, key: &PublishedKey) -> Result<PendingPin, Rejection> {
        let mismatch =
            |kid: &str| Rejection::PinMismatch { domain: self.domain(), kid: kid.into() };
        let pin = self.matcher.match_key(key, &self.history).ok_or_else(|| mismatch(&key.kid))?;
        self.untrusted_signer.map_or(Ok(pin), |signer| Err(mismatch(signer)))
    }

    pub(crate) fn warning(&self) -> Option<Warning> {
        (!matches!(self.lookup, RevocationLookup::Present(_)))
            .then(|| Warning::NoRevocationList(self.domain()))
    }

    /// Whether the list revokes a key of a pinned domain that `pin_state` does not know to be revoked.
    pub(crate) fn has_new_revocations(&self, pin_state: &PinState) -> bool {
        let known =
            pin_state.histories.get(self.discovery.entity()).map(|history| &history.revoked_keys);
        let revoked = &self.history.revoked_keys;
        self.matcher.pins.is_some() && !revoked.is_empty() && known != Some(revoked)
    }

    /// The update after checking a document that only this domain signed, if it should be stored.
    pub(crate) fn into_update_after(
        self,
        rejection: Option<&Rejection>,
        pin_state: &PinState,
    ) -> Option<PinStateUpdate> {
        let should_store =
            rejection.is_none_or(Rejection::is_revocation) || self.has_new_revocations(pin_state);
        self.into_update().filter(|_| should_store)
    }

    pub(crate) fn into_update(self) -> Option<PinStateUpdate> {
        let is_usable = self.is_authenticated
            && self.untrusted_signer.is_none()
            && self.history != History::default();
        is_usable.then(|| PinStateUpdate(self.domain(), self.history))
    }

    fn is_expired(&self, key: &PublishedKey) -> bool {
        key.expires.is_some_and(|at| at.seconds() < self.now.seconds().saturating_sub(CLOCK_SKEW))
    }

    /// The list, if it is acceptable, or `None` if it may be absent. Adds it to the history.
    fn read_list(&mut self) -> Result<Option<&'a Revocations>, Rejection> {
        let (domain, policy) = (self.domain(), self.policy);
        let list = match self.lookup {
            RevocationLookup::Present(list) => list,
            RevocationLookup::Failed(error) => {
                return Err(Rejection::List { domain, error: error.clone() });
            }
            _ if self.history.newest_list.is_some() => {
                return Err(Rejection::ListWithdrawn { domain });
            }
            _ if policy.max_list_age.is_some() => return Err(Rejection::ListMissing { domain }),
            _ if policy.requires_signed_list => {
                return Err(Rejection::ListUnsigned { domain });
            }
            RevocationLookup::Missing if !policy.allows_missing_list => {
                return Err(Rejection::ListMissing { domain });
            }
            RevocationLookup::Missing | RevocationLookup::NotPublished => return Ok(None),
        };
        let invalid =
            |error| Rejection::List { domain: self.domain(), error: SourceError::Invalid(error) };
        let signer = list.check(self.discovery, self.now).map_err(invalid)?;
        let dated = list.updated_at();
        let age = self.now.seconds().saturating_sub(dated.seconds()).max(0).unsigned_abs();
        if let Some(limit) = policy.max_list_age.filter(|&limit| age > limit) {
            return Err(Rejection::ListTooOld { domain, dated, limit });
        }
        if self.history.newest_list.is_some_and(|(newest, _)| list.updated < newest) {
            return Err(Rejection::ListRolledBack { domain, dated });
        }
        self.check_signer(list, signer)?;
        self.history.newest_list = Some((list.updated, list.digest));
        for (thumbprint, reason) in self.revoked_keys(list) {
            *self.history.revoked_keys.entry(thumbprint).or_default() |=
                reason.parse() == Ok(Reason::KeyCompromise);
        }
        Ok(Some(list))
    }

    /// A signature counts only if its key is trusted: anyone who can change the documents can add
    /// a key of their own and sign with that.
    fn check_signer(
        &mut self,
        list: &Revocations,
        signer: Option<&'a PublishedKey>,
    ) -> Result<(), Rejection> {
        let history = &self.history;
        // A list may revoke the key that signed it, and stays valid afterwards.
        let is_known =
            history.has_signed_lists && history.newest_list == Some((list.updated, list.digest));
        let is_valid = |key: &&PublishedKey| {
            key.verifies
                && !self.is_expired(key)
                && !history.revoked_keys.contains_key(&key.key.thumbprint())
        };
        let is_needed = history.has_signed_lists || self.policy.requires_signed_list;
        match signer.filter(|key| is_known || is_valid(key)) {
            Some(key) if is_known || self.matcher.match_key(key, history).is_some() => {
                self.history.has_signed_lists = true;
                self.is_authenticated |= self.matcher.pins.is_some();
            }
            Some(key) if is_needed => self.untrusted_signer = Some(&key.kid),
            None if is_needed => return Err(Rejection::ListUnsigned { domain: self.domain() }),
            _ => {}
        }
        Ok(())
    }

    /// Ids can be changed, so revoked keys are remembered by thumbprint.
    fn revoked_keys<'l>(&self, list: &'l Revocations) -> Vec<(Thumbprint, &'l str)> {
        let mut revoked: Vec<_> = list.thumbprints().collect();
        let pins = self.matcher.pins.unwrap_or_default();
        // The document is unsigned, and could give an honest key the id of a revoked one. So its ids
        // are believed only for a list that has nothing but ids, and never about a pinned key.
        let has_only_ids = revoked.is_empty();
        let listed = self.discovery.keys().iter().map(|key| (&key.kid, key.key.thumbprint()));
        let listed =
            listed.filter(|(_, key)| has_only_ids && pins.iter().all(|pin| pin.thumbprint != *key));
        let named = pins.iter().map(|pin| (&pin.kid, pin.thumbprint)).chain(listed);
        revoked.extend(named.filter_map(|(kid, key)| Some((key, list.reason(Revoked::Key, kid)?))));
        revoked
    }
}
