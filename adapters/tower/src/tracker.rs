//! What a guard remembers between requests: each agent's rate, and what may not be replayed.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::num::NonZeroUsize;

use lru::LruCache;
use pinproof_core::UnixTime;
use pinproof_core::agent::{Allowance, CLOCK_SKEW, Domain, Request, Verified};
use pinproof_core::encoding::Digest;

use crate::Refusal;

const MAX_AGENTS: NonZeroUsize = NonZeroUsize::new(100_000).unwrap();
/// One issuer that fills its share shuts out only its own agents.
const MAX_REPLAY_KEYS_PER_ISSUER: usize = 1_000_000;
const MAX_REPLAY_KEYS: usize = 4 * MAX_REPLAY_KEYS_PER_ISSUER;
/// How far ahead a signature may end, in seconds. Ones that lasted a day would let a slow client fill the memory.
const MAX_SIGNATURE_LIFE: i64 = 600;

pub(crate) struct RequestTracker {
    allowances: LruCache<Digest, Allowance>,
    used: HashMap<Domain, HashSet<Digest>>,
    /// The same replay keys, by the time at which each can be forgotten.
    expiries: BTreeSet<(i64, Digest, Domain)>,
}

/// Identifies a credential or a signature that may be used only once.
pub(crate) struct ReplayKey {
    id: Digest,
    expires: UnixTime,
}

impl ReplayKey {
    /// A bound credential is used many times, each with a signature of its own. A token has several spellings,
    /// so it is known by its id.
    pub fn of(credential: &Verified, now: UnixTime) -> Result<Self, Refusal> {
        let Some(signed) = credential.signed_request() else {
            let id = Digest::of(format!("credential {}", credential.id()).as_bytes());
            return Ok(Self { id, expires: credential.expires() });
        };
        if signed.expires.seconds().saturating_sub(now.seconds()) > MAX_SIGNATURE_LIFE {
            let cause =
                format!("the request's signature must end within {MAX_SIGNATURE_LIFE} seconds");
            return Err(Refusal::not_proved(cause));
        }
        let id = match &signed.nonce {
            Some(nonce) => format!("signature {} {nonce}", signed.key_id),
            None => format!("signed {}", signed.digest),
        };
        Ok(Self { id: Digest::of(id.as_bytes()), expires: signed.expires })
    }
}

impl RequestTracker {
    pub fn new() -> Self {
        Self {
            allowances: LruCache::sparse(MAX_AGENTS),
            used: HashMap::new(),
            expiries: BTreeSet::new(),
        }
    }

    /// Applies the agent's constraints, and notes the request only if it passes. So a replay costs its victim none
    /// of its rate, and a request that is refused can be sent again.
    pub fn check_and_record(
        &mut self,
        credential: &Verified,
        request: &Request,
        replay_key: Option<ReplayKey>,
    ) -> Result<(), Refusal> {
        self.prune(request.time);
        let issuer = credential.issuer();
        if let Some(replay_key) = &replay_key {
            let used = self.used.get(issuer);
            if used.is_some_and(|used| used.contains(&replay_key.id)) {
                return Err(Refusal::unauthorized(
                    "REPLAYED",
                    "this credential or signature has been used",
                ));
            }
            if used.map_or(0, HashSet::len) >= MAX_REPLAY_KEYS_PER_ISSUER
                || self.expiries.len() >= MAX_REPLAY_KEYS
            {
                return Err(Refusal::unavailable(
                    "SYSTEM_ERROR",
                    "there is no room to remember another request",
                ));
            }
        }
        if !credential.constraints().is_empty() {
            let agent = Digest::of(credential.agent_id().as_bytes());
            let allowance = self.allowances.get_or_insert_mut(agent, Allowance::default);
            let permitted = credential.constraints().permit(request, allowance);
            permitted.map_err(|denial| Refusal::forbidden("CONSTRAINT_VIOLATION", denial))?;
        }
        if let Some(ReplayKey { id, expires }) = replay_key {
            self.used.entry(issuer.clone()).or_default().insert(id);
            // Twice the skew, since a request that was verified just in time may reach this point later than another.
            self.expiries.insert((
                expires.seconds().saturating_add(2 * CLOCK_SKEW),
                id,
                issuer.clone(),
            ));
        }
        Ok(())
    }

    fn prune(&mut self, now: UnixTime) {
        while self.expiries.first().is_some_and(|(end, ..)| *end < now.seconds())
            && let Some((_, id, issuer)) = self.expiries.pop_first()
        {
            if self.used.get_mut(&issuer).is_some_and(|used| used.remove(&id) && used.is_empty()) {
                self.used.remove(&issuer);
            }
        }
    }
}
