//! A message with its signature, which caches the key that verified it.

use std::fmt;
use std::sync::OnceLock;

use super::{PublicKey, Thumbprint};

/// The bytes cannot change, so a key that has accepted them once would accept them again. Nothing
/// else is remembered: callers check each time that the key is still trusted.
#[derive(Clone)]
pub(super) struct SignedMessage {
    message: Vec<u8>,
    signature: Vec<u8>,
    signer: OnceLock<Thumbprint>,
}

impl SignedMessage {
    pub(crate) fn new(message: Vec<u8>, signature: Vec<u8>) -> Self {
        Self { message, signature, signer: OnceLock::new() }
    }

    pub(crate) fn is_signed_by(&self, key: &PublicKey) -> bool {
        if self.signer.get() == Some(&key.thumbprint()) {
            return true;
        }
        let is_valid = key.accepts(&self.message, &self.signature);
        if is_valid {
            self.signer.get_or_init(|| key.thumbprint());
        }
        is_valid
    }
}

impl PartialEq for SignedMessage {
    fn eq(&self, other: &Self) -> bool {
        (&self.message, &self.signature) == (&other.message, &other.signature)
    }
}

/// Leaves out the signature, with which a log could hold a usable token.
impl fmt::Debug for SignedMessage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SignedMessage").finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::agent::{PrivateKey, Signer};

    #[test]
    fn what_is_remembered_changes_no_answer() {
        let keys = [1, 2].map(|seed| PrivateKey::from_scalar(&[seed; 32]).unwrap());
        let signature = keys[0].sign(b"signed").unwrap().to_vec();
        for message in [b"signed", b"forged"] {
            let signed_message = SignedMessage::new(message.to_vec(), signature.clone());
            for key in [1, 0, 0, 1, 1, 0].map(|turn| keys[turn].public_key()) {
                assert_eq!(signed_message.is_signed_by(&key), key.accepts(message, &signature));
            }
            let signer = (message == b"signed").then(|| keys[0].public_key().thumbprint());
            assert_eq!(signed_message.signer.get().copied(), signer);
            assert_eq!(signed_message, SignedMessage::new(message.to_vec(), signature.clone()));
            assert_ne!(signed_message, SignedMessage::new(message.to_vec(), Vec::new()));
        }
    }
}

#[test]
fn two_are_equal_by_their_bytes_alone() {
    let of = |message, signature| SignedMessage::new(vec![message], vec![signature]);
    assert!(of(1, 2) == of(1, 2) && of(1, 2) != of(1, 3) && of(1, 2) != of(3, 2));
}
