//! RSA-PSS with SHA-512. The WebAssembly build has no RSA, and there such a key accepts nothing.

/// The modulus and the exponent of a private key in DER.
pub(super) fn public_half(der: &[u8]) -> Option<(Vec<u8>, Vec<u8>)> {
    cfg_select! {
        target_family = "wasm" => {
            let _ = der;
            None
        }
        _ => {
            use ring::signature::{RsaKeyPair, RsaPublicKeyComponents};
            let pair = RsaKeyPair::from_pkcs8(der).or_else(|_| RsaKeyPair::from_der(der)).ok()?;
            let RsaPublicKeyComponents { n, e } = pair.public().into();
            Some((n, e))
        }
    }
}

pub(super) fn verify(n: &[u8], e: &[u8], message: &[u8], signature: &[u8]) -> bool {
    cfg_select! {
        target_family = "wasm" => {
            let _ = (n, e, message, signature);
            false
        }
        _ => {
            use ring::signature::{RSA_PSS_2048_8192_SHA512, RsaPublicKeyComponents};
            let key = RsaPublicKeyComponents { n, e };
            key.verify(&RSA_PSS_2048_8192_SHA512, message, signature).is_ok()
        }
    }
}
