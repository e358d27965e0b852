//! The credentials that were accepted lately, kept parsed.
//!
//! No verdict is kept. A credential from here goes through every step again, and saves only its
//! parsing and the arithmetic of its signatures.

use std::sync::{Arc, Mutex, PoisonError};

use lru::LruCache;
use pinproof_core::agent::Credential;
use pinproof_core::encoding::Digest;

use crate::https::parsed_size;

/// By their size once parsed. That is about 8,000 ordinary tokens.
const MAX_BYTES: usize = 32 << 20;

pub(crate) struct CredentialCache(Mutex<Entries>);

struct Entries {
    /// By the hash of the token, so that the time of a look-up says nothing of another's token.
    by_hash: LruCache<Digest, (Arc<Credential>, usize)>,
    bytes: usize,
}

impl CredentialCache {
    pub fn new() -> Self {
        Self(Mutex::new(Entries { by_hash: LruCache::unbounded(), bytes: 0 }))
    }

    pub fn get(&self, token: &Digest) -> Option<Arc<Credential>> {
        let entries = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        entries.by_hash.peek(token).map(|(credential, _)| credential.clone())
    }

    /// Only an accepted token comes in or moves up, so a rejected one pushes none out. `bytes` is its length.
    pub fn insert(&self, token: Digest, bytes: usize, credential: Arc<Credential>) {
        let mut entries = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if entries.by_hash.get(&token).is_some() {
            return;
        }
        let size = 4 * bytes + parsed_size(credential.unverified_claims().to_string().as_bytes());
        entries.by_hash.put(token, (credential, size));
        entries.bytes += size;
        while entries.bytes > MAX_BYTES
            && let Some((_, (_, bytes))) = entries.by_hash.pop_lru()
        {
            entries.bytes -= bytes;
        }
    }
}

#[cfg(test)]
mod tests {
    use pinproof_core::UnixTime;
    use pinproof_core::agent::{Claims, Issuer, PrivateKey};

    use super::*;

    #[test]
    fn the_token_that_was_accepted_longest_ago_makes_room() {
        let key = PrivateKey::from_scalar(&[1; 32]).unwrap();
        let claims = Claims::new("urn:agentpin:a.test:scout", Vec::new());
        let issuer = Issuer::new("a.test".parse().unwrap(), "k", key);
        let token = issuer.issue(&claims, UnixTime::from_seconds(1), [0; 16]).unwrap();
        let (cache, credential) =
            (CredentialCache::new(), Arc::new(Credential::parse(&token).unwrap()));
        for name in [0, 1, 2, 0, 0, 3] {
            cache.insert(Digest::of(&[name]), MAX_BYTES / 13, credential.clone());
        }
        let is_kept = [0, 1, 2, 3].map(|name| cache.get(&Digest::of(&[name])).is_some());
        assert_eq!(is_kept, [true, false, true, true]);
    }
}
