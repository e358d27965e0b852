//! The batch verifier beside `ed25519-dalek`'s strict check, and hashing side by side beside hashing alone.
//!
//! Random bytes are never a valid signature. So the input says how to make one, with the key's secret, and how to
//! spoil it: by a part of small order, by another encoding of `R` or `s`, or by a changed byte.

#![no_main]

use std::ops::Range;
use std::sync::{LazyLock, Mutex};

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use curve25519_dalek::constants::EIGHT_TORSION;
use curve25519_dalek::{EdwardsPoint, Scalar};
use ed25519_dalek::{Signature, VerifyingKey};
use pinproof_core::encoding;
use pinproof_core::keys::{KeyRing, PrivateKey, PublicKey, Signer};
use pinproof_core::vector::{
    Expected, Extra, Hashed, Pin, Pinner, RowHash, RowHashes, Vector, Verifier,
};
use pinproof_fuzz::NOW;
use sha2::{Digest, Sha256, Sha512};

/// The uses between which a key has each size of table.
const USES: [Range<usize>; 3] = [129..4096, 4097..65_536, 65_537..usize::MAX];
/// More than the widest pass of hashing takes.
const MAX_PINS: usize = 40;
const VECTOR: Vector<'static> = Vector::F32(&[0.5]);

struct Key {
    secret: Scalar,
    public: VerifyingKey,
    tiers: Mutex<[Tier; USES.len()]>,
}

/// A verifier that keeps to one size of table, so that an input does the same whenever it is run.
struct Tier {
    uses: Range<usize>,
    verifier: Option<(Verifier, usize)>,
}

impl Tier {
    fn verifier(&mut self, key: &VerifyingKey) -> &Verifier {
        self.verifier.take_if(|(_, uses)| *uses + MAX_PINS > self.uses.end);
        let (verifier, uses) = self.verifier.get_or_insert_with(|| {
            let key = PublicKey::from_bytes(key.as_bytes()).unwrap();
            let verifier = Verifier::new(KeyRing::of("k", key).unwrap());
            // An oversized `s` counts as a use, and costs no arithmetic.
            let refused = with_signature(&pin(""), &[0xff; 64]);
            verifier.authenticate(std::iter::repeat_n(refused.as_bytes(), self.uses.start));
            (verifier, self.uses.start)
        });
        *uses += MAX_PINS;
        verifier
    }
}

/// A key of prime order, and keys with a part of order 8, 4 and 2.
static KEYS: LazyLock<[Key; 4]> = LazyLock::new(|| [0, 1, 2, 4].map(Key::new));
static PINNER: LazyLock<Pinner> =
    LazyLock::new(|| Pinner::new(PrivateKey::from_seed(&[1; 32]), "k", "m").unwrap());
static VERIFIER: LazyLock<Verifier> = LazyLock::new(|| {
    Verifier::new(KeyRing::of("k", PrivateKey::from_seed(&[1; 32]).public_key()).unwrap())
});

impl Key {
    fn new(torsion: usize) -> Self {
        let secret = Scalar::from_bytes_mod_order([torsion as u8 + 1; 32]);
        let bytes = (EdwardsPoint::mul_base(&secret) + EIGHT_TORSION[torsion]).compress().0;
        let tiers = USES.map(|uses| Tier { uses, verifier: None }).into();
        Self { secret, public: VerifyingKey::from_bytes(&bytes).unwrap(), tiers }
    }

    /// The signature of `message` that `recipe` asks for.
    fn sign(&self, message: &[u8], [kind, at, change, bytes @ ..]: [u8; 35]) -> [u8; 64] {
        let nonce = if kind & 8 == 0 { Scalar::from_bytes_mod_order(bytes) } else { Scalar::ZERO };
        let point = EdwardsPoint::mul_base(&nonce) + EIGHT_TORSION[usize::from(kind & 7)];
        let r = if kind & 16 == 0 { point.compress().0 } else { bytes };
        let hash = Sha512::new_with_prefix(r).chain_update(self.public).chain_update(message);
        let s = nonce + Scalar::from_bytes_mod_order_wide(&hash.finalize().0) * self.secret;
        let s = if kind & 32 == 0 { s.to_bytes() } else { plus_order(s) };
        let mut signature = Signature::from_components(r, s).to_bytes();
        signature[usize::from(at) % 64] ^= if kind & 64 == 0 { 0 } else { change };
        signature
    }
}

fn plus_order(scalar: Scalar) -> [u8; 32] {
    let (mut carry, order_less_one) = (1, -Scalar::ONE);
    std::array::from_fn(|at| {
        let sum = carry + u16::from(scalar[at]) + u16::from(order_less_one[at]);
        carry = sum >> 8;
        sum as u8
    })
}

fn pin(text: &str) -> Pin {
    PINNER.pin(text, VECTOR, Extra::new(), NOW).unwrap()
}

fn with_signature(pin: &Pin, signature: &[u8; 64]) -> String {
    let mut json: serde_json::Value = serde_json::from_str(&pin.to_json()).unwrap();
    json["sig"] = URL_SAFE_NO_PAD.encode(signature).into();
    json.to_string()
}

/// Each pair of bytes says where in `data` a message starts, and how long it is.
fn compare_hashes(data: &[u8]) {
    let messages = data.as_chunks().0.iter().take(2 * MAX_PINS).map(|&[start, length]| {
        let rest = &data[usize::from(start) % data.len()..];
        &rest[..rest.len().min(7 * usize::from(length))]
    });
    let messages = Vec::from_iter(messages);
    for (message, fast) in messages.iter().zip(encoding::Digest::of_each(&messages)) {
        assert_eq!(fast.as_bytes(), &Sha256::digest(message).0);
    }
}

/// Rows that are hashed together beside each row alone. A text or a vector can be any piece of `data`.
fn compare_rows(data: &[u8]) {
    let pieces = data.chunks(1 + data.len() / 7).chain(data.split(|&byte| byte == 0).take(32));
    let floats =
        |piece: &[u8]| piece.as_chunks().0.iter().map(|&x| f32::from_le_bytes(x)).collect();
    let rows: Vec<(_, Vec<f32>)> =
        pieces.map(|piece| (String::from_utf8_lossy(piece), floats(piece))).collect();
    let texts = Hashed::texts(rows.iter().map(|(text, _)| Some(&**text)));
    let vectors = Hashed::vectors(rows.iter().map(|(_, vector)| Some(Vector::F32(vector))));
    let (mut together, mut alone) = (RowHashes::default(), Vec::new());
    for (row, (text, vector)) in rows.iter().enumerate() {
        let vector = Vector::F32(vector);
        let pin = PINNER.pin(text, vector, Extra::new(), NOW).unwrap_or_else(|_| pin(text));
        let hashed = Expected::signature_only().hashed_source(texts[row].unwrap());
        let hashed = hashed.hashed_vector(vectors[row].unwrap());
        let [fast, plain] = [hashed, Expected::content(text, vector)]
            .map(|expected| VERIFIER.verify(pin.to_json().as_bytes(), &expected).map(drop));
        assert_eq!(fast, plain);
        together.push(&pin, plain.is_err().then_some(vector), texts[row], &[]);
        alone.push(RowHash::of(&pin, vector, Some(text), &[]));
    }
    assert!(together.finish().eq(alone));
}

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    compare_hashes(data);
    compare_rows(data);
    let Some((&first, rest)) = data.split_first() else { return };
    let (key, whole) = (&KEYS[usize::from(first) % KEYS.len()], String::from_utf8_lossy(data));
    let (mut texts, mut pins, mut strict) = (Vec::new(), Vec::new(), Vec::new());
    for &recipe in rest.as_chunks::<35>().0.iter().take(MAX_PINS) {
        let text = &whole[..whole.floor_char_boundary(usize::from(recipe[1]))];
        let pin = pin(text);
        let signature = key.sign(&pin.signed_bytes(), recipe);
        strict.push(key.public.verify_strict(&pin.signed_bytes(), &signature.into()).is_ok());
        texts.push(Some(text));
        pins.push(with_signature(&pin, &signature));
    }
    let texts = Hashed::texts(texts);
    for tier in key.tiers.lock().unwrap().iter_mut() {
        let authentic = tier.verifier(&key.public).authenticate(pins.iter().map(String::as_bytes));
        let fast = authentic.into_iter().zip(texts.iter().flatten()).map(|(pin, &text)| {
            pin.and_then(|pin| pin.check(&Expected::signature_only().hashed_source(text))).is_ok()
        });
        assert_eq!(Vec::from_iter(fast), strict);
    }
});
