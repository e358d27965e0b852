use std::{fmt, sync::Arc};

use super::pin::Version;
use super::{Expected, Pin, Rejection, wire};
use crate::keys::{BatchVerifier, KeyRing, Signed};

/// The format versions that a [`Verifier`] accepts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Versions {
    /// Version 2 alone.
    V2,
    /// Version 1 as well. Its signature has no domain tag and leaves out the key id.
    V1AndV2,
}

/// Checks pins against a key ring.
///
/// Keep one and share it: it gets faster for the keys that it sees often, and clones share that.
#[derive(Clone)]
pub struct Verifier {
    ring: Arc<KeyRing>,
    signatures: Arc<BatchVerifier>,
    versions: Versions,
}

/// A pin that a trusted key signed. It has not been compared with any text or vector yet.
#[derive(Clone, Debug)]
#[must_use = "a signature says nothing about a row until `check` has compared the two"]
pub struct Authentic(Pin);

/// A pin that a trusted key signed, and that matched everything expected of it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Verified(Pin);

impl Verifier {
    /// A verifier of version 2 pins.
    pub fn new(ring: KeyRing) -> Self {
        let signatures = BatchVerifier::new(ring.keys().iter().map(|entry| entry.key));
        Self { ring: Arc::new(ring), signatures: Arc::new(signatures), versions: Versions::V2 }
    }

    /// Sets the accepted versions.
    #[must_use]
    pub fn accepting(self, versions: Versions) -> Self {
        Self { versions, ..self }
    }

    /// The trusted keys.
    pub fn ring(&self) -> &KeyRing {
        &self.ring
    }

    /// Runs every check on one stored pin.
    pub fn verify(
        &self,
        pin: impl AsRef<[u8]>,
        expected: &Expected<'_>,
    ) -> Result<Verified, Rejection> {
        // One path for one pin or many, so the two cannot disagree.
        self.authenticate([pin.as_ref()]).swap_remove(0)?.check(expected)
    }

    /// Runs the checks up to the signature on many stored pins, with one outcome for each.
    pub fn authenticate<'a>(
        &self,
        pins: impl IntoIterator<Item = &'a [u8]>,
    ) -> Vec<Result<Authentic, Rejection>> {
        let prepare = |json| {
            let pin = Pin::parse(json)?;
            Ok((self.select_key(&pin)?, wire::signed_bytes(&pin), pin))
        };
        let prepared: Vec<Result<_, Rejection>> = pins.into_iter().map(prepare).collect();
        let batch: Vec<_> = (prepared.iter().flatten())
            .map(|(key, message, pin)| Signed { key: *key, message, signature: &pin.signature })
            .collect();
        let mut valid = self.signatures.verify(&batch).into_iter();
        let finish = |prepared: Result<(_, _, Pin), Rejection>| {
            let (.., pin) = prepared?;
            match valid.next() {
                Some(true) => Ok(Authentic(pin)),
                _ => Err(Rejection::SignatureInvalid { kid: pin.kid.into() }),
            }
        };
        prepared.into_iter().map(finish).collect()
    }

    /// The position in the ring of the key that may have signed `pin`.
    pub(crate) fn select_key(&self, pin: &Pin) -> Result<usize, Rejection> {
        if pin.version == Version::V1 && self.versions != Versions::V1AndV2 {
            return Err(Rejection::UnsupportedVersion(1));
        }
        let Some(position) = self.ring.position(&pin.kid) else {
            return Err(Rejection::UnknownKey { kid: pin.kid.to_string() });
        };
        self.ring.keys()[position].check_pin(pin)?;
        Ok(position)
    }
}

impl fmt::Debug for Verifier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Verifier");
        fields.field("ring", &self.ring).field("versions", &self.versions).finish_non_exhaustive()
    }
}

impl Authentic {
    /// Compares the pin with what is expected of it.
    pub fn check(self, expected: &Expected<'_>) -> Result<Verified, Rejection> {
        expected.check(&self.0)?;
        Ok(Verified(self.0))
    }
}

impl Verified {
    /// What was signed.
    pub fn pin(&self) -> &Pin {
        &self.0
    }

    /// The pin, without the type that shows that it was verified.
    pub fn into_pin(self) -> Pin {
        self.0
    }
}
