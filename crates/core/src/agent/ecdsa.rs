//! Checks an ES256 signature: with `ring`, which is quicker, or in WebAssembly with `p256`.

#[cfg(target_family = "wasm")]
pub(super) use self::portable as verify;

/// How a signature spells its two numbers.
#[derive(Clone, Copy)]
pub(super) enum Form {
    Fixed,
    Der,
}

#[cfg(not(target_family = "wasm"))]
pub(super) fn verify(point: &[u8], message: &[u8], signature: &[u8], form: Form) -> bool {
    use ring::signature::{ECDSA_P256_SHA256_ASN1, ECDSA_P256_SHA256_FIXED, UnparsedPublicKey};
    let algorithm = match form {
        Form::Fixed => &ECDSA_P256_SHA256_FIXED,
        Form::Der => &ECDSA_P256_SHA256_ASN1,
    };
    UnparsedPublicKey::new(algorithm, point).verify(message, signature).is_ok()
}

#[cfg(any(target_family = "wasm", test))]
pub(super) fn portable(point: &[u8], message: &[u8], signature: &[u8], form: Form) -> bool {
    use p256::ecdsa::{Signature, VerifyingKey, signature::Verifier};
    let signature = match form {
        Form::Fixed => Signature::from_slice(signature),
        Form::Der => Signature::from_der(signature),
    };
    let key = VerifyingKey::from_sec1_bytes(point);
    key.and_then(|key| key.verify(message, &signature?)).is_ok()
}

#[cfg(test)]
mod tests {
    use p256::ecdsa::{Signature, SigningKey, signature::Signer};

    use super::*;

    #[test]
    fn both_libraries_give_the_same_verdicts() {
        let key = SigningKey::from_slice(&[7; 32]).unwrap();
        let point = key.verifying_key().to_sec1_point(false);
        let agreed = |signature: &[u8], form| {
            let is_valid = verify(point.as_bytes(), b"m", signature, form);
            assert_eq!(
                portable(point.as_bytes(), b"m", signature, form),
                is_valid,
                "{signature:x?}"
            );
            is_valid
        };
        let one: Signature = key.sign(b"m");
        let other = Signature::from_scalars(one.r(), -one.s()).unwrap();
        for signature in [one, other] {
            let (fixed, der) = (signature.to_vec(), signature.to_der().as_bytes().to_vec());
            assert!(agreed(&fixed, Form::Fixed) && agreed(&der, Form::Der));
            let longer_length = [&[0x30, 0x81], &der[1..]].concat();
            let leading_zero = [&[0x30, der[1] + 1, 2, der[3] + 1, 0], &der[4..]].concat();
            let trailing_within = [&[0x30, der[1] + 2], &der[2..], &[5, 0]].concat();
            let trailing = [&der[..], &[0]].concat();
            let mut spoilt = vec![longer_length, leading_zero, trailing_within, trailing, fixed];
            // The tags and lengths, and the first byte of each number.
            let second = 4 + usize::from(der[3]);
            for (at, bit) in (0..5).chain(second..second + 3).flat_map(|at| [(at, 1), (at, 0x80)]) {
                spoilt.push_mut(der.clone())[at] ^= bit;
            }
            assert!(!spoilt.iter().any(|signature| agreed(signature, Form::Der)));
        }
        assert!(![[0; 64], [0xff; 64]].iter().any(|signature| agreed(signature, Form::Fixed)));
    }
}
