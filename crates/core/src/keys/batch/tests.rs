use curve25519_dalek::constants::{ED25519_BASEPOINT_POINT as B, EIGHT_TORSION};

use super::*;

fn scalar(seed: usize) -> Scalar {
    Scalar::from_bytes_mod_order_wide(&Sha512::digest(seed.to_le_bytes()).0)
}

fn key_for(point: EdwardsPoint) -> PublicKey {
    PublicKey::from_bytes(point.compress().as_bytes()).unwrap()
}

/// Signs as the owner of `secret` would, but with any `R` and any key.
fn forge(secret: Scalar, key: &PublicKey, nonce: Scalar, r: [u8; 32], message: &[u8]) -> [u8; 64] {
    let hash = Sha512::new_with_prefix(r).chain_update(key.as_bytes()).chain_update(message);
    let s = nonce + Scalar::from_bytes_mod_order_wide(&hash.finalize().0) * secret;
    [r, s.to_bytes()].concat().try_into().unwrap()
}

/// The verdicts of the table path, after checking that they equal those of the plain one.
fn verdicts(key: PublicKey, cases: &[(Vec<u8>, [u8; 64])]) -> Vec<bool> {
    let verifier = BatchVerifier::new([key].into_iter());
    verifier.keys[0].uses.store(BUSY_AFTER, Relaxed);
    let batch: Vec<_> =
        cases.iter().map(|(message, signature)| Signed { key: 0, message, signature }).collect();
    let fast = verifier.verify(&batch);
    assert!(matches!(verifier.keys[0].negated.get(), Some(Some(_))));
    let plain: Vec<_> = cases.iter().map(|(message, sig)| key.accepts(message, sig)).collect();
    assert_eq!(fast, plain);
    fast
}

fn honest(secret: Scalar, key: &PublicKey, seed: usize) -> (Vec<u8>, [u8; 64]) {
    let (message, nonce) = (seed.to_string().into_bytes(), scalar(seed));
    let signature = forge(secret, key, nonce, (B * nonce).compress().0, &message);
    (message, signature)
}

#[test]
fn honest_signatures_pass_and_every_flipped_bit_fails() {
    let (secret, key) = (scalar(1_000), key_for(B * scalar(1_000)));
    let mut cases: Vec<_> = (0..512).map(|seed| honest(secret, &key, seed)).collect();
    assert!(verdicts(key, &cases).iter().all(|&valid| valid));
    for (bit, (_, signature)) in cases.iter_mut().enumerate() {
        signature[bit / 8] ^= 1 << (bit % 8);
    }
    assert!(verdicts(key, &cases).iter().all(|&valid| !valid));
}

#[test]
fn an_oversized_s_fails() {
    let (secret, key) = (scalar(1_000), key_for(B * scalar(1_000)));
    let (message, mut signature) = honest(secret, &key, 1);
    // Adds the group order, as (order - 1) and a carry of one.
    let mut carry = 1;
    for (byte, add) in signature[32..].iter_mut().zip((-Scalar::ONE).to_bytes()) {
        carry += u16::from(*byte) + u16::from(add);
        *byte = carry.to_le_bytes()[0];
        carry >>= 8;
    }
    assert_eq!(verdicts(key, &[(message, signature)]), [false]);
}

#[test]
fn small_order_and_non_canonical_commitments_fail() {
    let (secret, key) = (scalar(1_000), key_for(B * scalar(1_000)));
    let mut identity_plus_p = [0xff; 32];
    (identity_plus_p[0], identity_plus_p[31]) = (0xee, 0x7f);
    let cases: Vec<_> = (EIGHT_TORSION.iter().map(|point| point.compress().0))
        .chain([identity_plus_p])
        .map(|r| (b"m".to_vec(), forge(secret, &key, Scalar::ZERO, r, b"m")))
        .collect();
    assert_eq!(verdicts(key, &cases), [false; 9]);
}

#[test]
fn mixed_order_points_get_the_verdict_of_the_plain_check() {
    let secret = scalar(1_000);
    let key = key_for(B * secret + EIGHT_TORSION[1]);
    let case = |seed: usize| {
        let (message, nonce) = (seed.to_string().into_bytes(), scalar(seed));
        let r = (B * nonce + EIGHT_TORSION[seed % 8]).compress().0;
        let signature = forge(secret, &key, nonce, r, &message);
        (message, signature)
    };
    let verdicts = verdicts(key, &(0..256).map(case).collect::<Vec<_>>());
    // The small parts cancel about one time in eight.
    assert!(verdicts.contains(&true) && verdicts.contains(&false));
}

#[test]
fn keys_past_the_table_limit_still_verify() {
    let secrets: Vec<_> = (1_000..1_002 + MAX_KEY_TABLES).map(scalar).collect();
    let verifier = BatchVerifier::new(secrets.iter().map(|secret| key_for(B * secret)));
    for (key, (slot, &secret)) in verifier.keys.iter().zip(&secrets).enumerate() {
        slot.uses.store(BUSY_AFTER, Relaxed);
        let (message, signature) = &honest(secret, &slot.key, key);
        assert_eq!(verifier.verify(&[Signed { key, message, signature }]), [true]);
    }
    let built = verifier.keys.iter().filter(|slot| matches!(slot.negated.get(), Some(Some(_))));
    assert_eq!(built.count(), MAX_KEY_TABLES);
}
