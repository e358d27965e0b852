//! The end of step 12: whether the bearer of a bound credential holds its key (0.4 §18).

use std::collections::HashMap;
use std::sync::Arc;

use super::{Rejection, SourceError, Verified};
use crate::UnixTime;
use crate::agent::Discovery;
use crate::agent::wba::{
    DirectoryUrl, Fault, HttpRequest, KeyDirectory, Rules, Signature, SignedRequest,
};
use crate::keys::PublicKey;

/// The request that a credential came in, and the key directories that have been fetched for it; or the
/// trail that it came in. The default proves nothing.
#[derive(Clone, Debug, Default)]
pub struct Possession {
    signatures: Vec<Result<Signature, Fault>>,
    header: &'static str,
    directories: HashMap<DirectoryUrl, Result<Arc<KeyDirectory>, SourceError>>,
    /// The key that signed the trail, and the time at which its credential is judged.
    pub(super) trail: Option<(PublicKey, UnixTime)>,
    /// The request's signature, if an earlier verification accepted it.
    proved: Option<SignedRequest>,
}

impl Possession {
    /// `header` is the one, in lower case, that held the credential.
    pub fn new(request: &HttpRequest, header: &'static str) -> Self {
        Self { signatures: Signature::all(request), header, ..Self::default() }
    }

    /// What `earlier` proved, for judging its credential again while the same request is served. The signature
    /// can have ended by then, but the issuer must still vouch for its directory.
    pub fn as_proved(earlier: &Verified) -> Self {
        Self { proved: earlier.signed_request.clone(), ..Self::default() }
    }

    /// For a key that the signatures of a trail have proved. The credential is judged as of `at`.
    #[cfg(feature = "trail")]
    pub(crate) fn of_trail_key(key: PublicKey, at: UnixTime) -> Self {
        Self { trail: Some((key, at)), ..Self::default() }
    }

    /// Adds what [`Rejection::DirectoryNotFetched`] asked for.
    pub fn add(&mut self, url: DirectoryUrl, fetched: Result<Arc<KeyDirectory>, SourceError>) {
        self.directories.insert(url, fetched);
    }

    /// The first signature by `key_id` that holds.
    pub(super) fn check(
        &self,
        key_id: &str,
        issuer: &Discovery,
        rules: &Rules,
        now: UnixTime,
    ) -> Result<SignedRequest, Rejection> {
        if let Some(signed) = self.proved.clone().filter(|signed| signed.key_id == key_id) {
            return match issuer.key_directories().contains(&signed.directory) {
                true => Ok(signed),
                false => Err(Rejection::Possession(Fault::UnlistedDirectory(signed.directory))),
            };
        }
        let mut reported_fault = Fault::Unsigned;
        for signature in &self.signatures {
            let prechecked = signature
                .clone()
                .and_then(|signature| self.precheck(signature, key_id, issuer, rules, now));
            let outcome = match prechecked {
                Ok(signature) => match (
                    signature.directory().clone(),
                    self.directories.get(signature.directory()),
                ) {
                    (url, None) => return Err(Rejection::DirectoryNotFetched(url)),
                    (url, Some(Err(error))) => Err(Fault::Directory { url, error: error.clone() }),
                    (_, Some(Ok(directory))) => signature.verify(directory, rules, now),
                },
                Err(fault) => Err(fault),
            };
            match outcome {
                Ok(signed) => return Ok(signed),
                // Another party's signature says nothing of this one's.
                Err(Fault::OtherKey | Fault::Malformed(_)) if reported_fault != Fault::Unsigned => {
                }
                Err(fault) => reported_fault = fault,
            }
        }
        Err(Rejection::Possession(reported_fault))
    }

    /// The checks that run before a fetch, so that only the issuer chooses which hosts are asked.
    fn precheck(
        &self,
        signature: Signature,
        key_id: &str,
        issuer: &Discovery,
        rules: &Rules,
        now: UnixTime,
    ) -> Result<Signature, Fault> {
        if signature.key_id() != key_id {
            return Err(Fault::OtherKey);
        }
        if !signature.covers(self.header) {
            return Err(Fault::Uncovered(self.header));
        }
        if let Some(part) = signature.unsigned_part() {
            return Err(Fault::Uncovered(part));
        }
        if !issuer.key_directories().contains(signature.directory()) {
            return Err(Fault::UnlistedDirectory(signature.directory().clone()));
        }
        signature.check_time(rules, now).map(|()| signature)
    }
}
