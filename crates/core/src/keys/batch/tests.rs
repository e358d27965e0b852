use curve25519_dalek::EdwardsPoint;
use curve25519_dalek::constants::ED25519_BASEPOINT_POINT as B;
use ed25519_dalek::{Signature, Verifier};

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

fn tables(slot: &Slot) -> [bool; 3] {
    slot.negated.each_ref().map(|table| matches!(table.get(), Some(Some(_))))
}

/// The verdicts of the plain path, after checking that each size of table gives the same.
fn verdicts(key: PublicKey, cases: &[(Vec<u8>, [u8; 64])]) -> Vec<bool> {
    let plain: Vec<_> = cases.iter().map(|(message, sig)| key.accepts(message, sig)).collect();
    let batch: Vec<_> =
        cases.iter().map(|(message, signature)| Signed { key: 0, message, signature }).collect();
    for (level, tier) in TIERS.iter().enumerate() {
        let verifier = BatchVerifier::new([key].into_iter());
        verifier.keys[0].uses.store(tier.min_uses, Relaxed);
        assert_eq!(verifier.verify(&batch), plain);
        assert_eq!(tables(&verifier.keys[0]), [0, 1, 2].map(|own| own == level));
    }
    plain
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
    // Every y from p up, with either sign, and the points with x = 0 marked as negative.
    let beyond_p = (0xed..=0xff).flat_map(|low| [0x7f, 0xff].map(|high| (low, 0xff, high)));
    let spell = |(low, middle, high)| {
        let mut bytes = [middle; 32];
        (bytes[0], bytes[31]) = (low, high);
        bytes
    };
    let cases: Vec<_> = (beyond_p.chain([(1, 0, 0x80), (0xec, 0xff, 0xff)]).map(spell))
        .chain(EIGHT_TORSION.map(|point| point.compress().0))
        .map(|r| (b"m".to_vec(), forge(secret, &key, Scalar::ZERO, r, b"m")))
        .collect();
    assert_eq!(verdicts(key, &cases), [false; 48]);
}

#[test]
fn a_small_order_commitment_fails_even_where_the_equation_holds() {
    let (secret, torsion) = (scalar(1_000), EIGHT_TORSION[1]);
    let key = key_for(B * secret + torsion);
    for point in EIGHT_TORSION {
        let r = point.compress().0;
        let attempt = |seed: usize| {
            let message = seed.to_string().into_bytes();
            let signature = forge(secret, &key, Scalar::ZERO, r, &message);
            let is_lax = key.0.verify(&message, &Signature::from_bytes(&signature)).is_ok();
            is_lax.then_some((message, signature))
        };
        assert_eq!(verdicts(key, &[(0..200).find_map(attempt).unwrap()]), [false]);
    }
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
fn tables_are_bounded_and_keys_of_every_tier_share_a_batch() {
    let secrets: Vec<_> = (1_000..1_022).map(scalar).collect();
    let verifier = BatchVerifier::new(secrets.iter().map(|secret| key_for(B * secret)));
    verifier.keys.iter().for_each(|slot| slot.uses.store(TIERS[1].min_uses, Relaxed));
    // Each third signature is offered under its neighbour's key.
    let signer = |seed: usize| seed * 7 % secrets.len();
    let key = |seed| (signer(seed) + usize::from(seed % 3 == 0)) % secrets.len();
    let sign = |seed| honest(secrets[signer(seed)], &verifier.keys[signer(seed)].key, seed);
    let cases: Vec<_> = (0..200).map(sign).collect();
    let batch = cases.iter().enumerate().map(|(seed, (message, signature))| Signed {
        key: key(seed),
        message,
        signature,
    });
    let expected: Vec<_> = (0..200).map(|seed| seed % 3 != 0).collect();
    assert_eq!(verifier.verify(&batch.collect::<Vec<_>>()), expected);
    let built = |level: usize| verifier.keys.iter().filter(|slot| tables(slot)[level]).count();
    assert_eq!([built(0), built(1)], [16, 2]);
}

#[test]
fn a_key_earns_each_table_by_use() {
    let (secret, key) = (scalar(1_000), key_for(B * scalar(1_000)));
    let (verifier, (message, signature)) =
        (BatchVerifier::new([key].into_iter()), &honest(secret, &key, 1));
    for (more, built) in [(128, 0), (1, 1), (3967, 1), (1, 2)] {
        let batch: Vec<_> = (0..more).map(|_| Signed { key: 0, message, signature }).collect();
        assert_eq!(verifier.verify(&batch), vec![true; more]);
        assert_eq!(tables(&verifier.keys[0]), [built > 0, built > 1, false]);
    }
}
