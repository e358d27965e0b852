//! What only the library can show of seals: whose word stands in for a signature, and how parts add up.

use std::collections::BTreeMap;

use pinproof_core::keys::{PublicKey, SignerError, TrustedKey};
use pinproof_core::seal::{Author, Contents, Key, KeyedTree, Leaf, Seal};
use pinproof_core::vector::{Pin, RowHash, Vector};
use pinproof_store::{Error, Sealed, Sealing, Split, seal, sign_rows};

use super::*;

fn key(seed: u8) -> PrivateKey {
    PrivateKey::from_seed(&[seed; 32])
}

/// Claims to be the key `k`, and signs with another.
struct Impostor;

impl Signer for Impostor {
    fn public_key(&self) -> PublicKey {
        key(7).public_key()
    }

    fn sign(&self, message: &[u8]) -> Result<[u8; 64], SignerError> {
        key(8).sign(message)
    }
}

fn with_pins(rows: &RecordBatch, pins: &[String]) -> RecordBatch {
    let names = rows.schema_ref().fields().iter().map(|field| field.name().as_str());
    let pins: ArrayRef = Arc::new(StringArray::from(pins.to_vec()));
    RecordBatch::try_from_iter(names.zip(rows.columns().to_vec()).chain([("vectorpin", pins)]))
        .unwrap()
}

#[tokio::test]
async fn a_sealers_word_replaces_signatures_only_for_rows_that_it_could_have_signed() {
    let forging = Signing::new(Pinner::new(Impostor, "k", "m").unwrap());
    let pins = sign_rows("docs", rows(0..1), &forging, NOW).unwrap();
    let fixture = Fixture::empty();
    let forged = vec![with_pins(&rows(0..1), &pins)];
    fixture.store.write(Write::Create { id_column: "id" }, forged).await.unwrap();
    let hash =
        RowHash::of(&Pin::parse(&pins[0]).unwrap(), Vector::F32(&[0.0, 1.0]), Some("chunk 0"), &[]);
    let tree = KeyedTree::of(vec![(Key::of("r0"), Leaf::new("r0", hash))]);
    let list = serde_json::json!({"id": "r0", "hash": hash}).to_string();

    let earlier = UnixTime::from_seconds(NOW.seconds() - 1);
    for (known_as_k, only_model, sealed_at, failing) in [
        (7, None, NOW, None),
        (7, Some("other"), NOW, Some("r0")),
        (7, None, earlier, Some("r0")),
        (8, None, NOW, Some("r0")),
    ] {
        let keys = &BTreeMap::from([("k".to_owned(), key(known_as_k).public_key())]);
        let contents = Contents { collection: "docs", tree, covers_text: true, keys };
        let seal = Seal::sign(&contents, None, &Author::new(key(9), "sealer"), sealed_at).unwrap();
        let mut sealer = TrustedKey::new("sealer", key(9).public_key());
        sealer.models = only_model.map(|model: &str| vec![model.into()]);
        let mut ring = KeyRing::of("k", key(7).public_key()).unwrap();
        ring.add(sealer).unwrap();

        let sealed = Sealed::new(seal.to_json().to_string().as_bytes()).list(&*list);
        let policy = Policy::new(Verifier::new(ring)).sealed(sealed);
        let report = audit(&fixture.store, &policy, &mut ()).await.unwrap();
        let expected = Vec::from_iter(failing.map(|id| (id, "SIGNATURE_INVALID")));
        assert_eq!(ids_and_codes(report.findings.first()), expected);
        assert_eq!(report.signatures_presumed, failing.is_none());
    }
}

#[tokio::test]
async fn parts_in_any_order_make_the_seal_of_one_run() {
    let (fixture, folder) = (Fixture::signed(5000, signing()).await, tempfile::tempdir().unwrap());
    let sealing = |name| Sealing::new(Author::new(key(7), "k"), folder.path().join(name));
    let whole = seal(&fixture.store, &policy(), &sealing("whole"), NOW, &mut ()).await.unwrap();

    let all =
        with_pins(&rows(0..5000), &sign_rows("docs", rows(0..5000), &signing(), NOW).unwrap());
    let split = Split::new(policy(), "docs", whole.audit.version, 5000);
    let part = |start: usize, count| split.part(start as u64, all.slice(start, count)).unwrap();
    let mut merge = split.merge_for_seal(&sealing("parts"), NOW).unwrap();
    for (start, count) in [(4000, 1000), (1, 3999), (1, 0), (0, 1)] {
        merge.add(part(start, count), &mut ()).unwrap();
    }
    assert!(whole.seal.is_some());
    assert_eq!(merge.seal(&mut ()).unwrap(), whole);
}

#[test]
fn parts_that_do_not_make_up_the_table_are_an_error() {
    let all = with_pins(&rows(0..6), &sign_rows("docs", rows(0..6), &signing(), NOW).unwrap());
    let split = |policy, version| Split::new(policy, "docs", Some(version), 6);
    let (ours, older, laxer) =
        (split(policy(), 2), split(policy(), 1), split(policy().allow_unbound(), 2));
    let cases = [
        (vec![(&ours, 0, 2), (&ours, 4, 2)], "no part has the rows 2 to 3"),
        (vec![(&ours, 0, 5)], "no part has the rows 5 to 5"),
        (vec![(&ours, 0, 3), (&ours, 0, 3)], "repeats rows"),
        (vec![(&ours, 3, 3), (&ours, 3, 3)], "repeats rows"),
        (vec![(&ours, 3, 3), (&ours, 0, 4)], "repeats rows"),
        (vec![(&ours, 0, 3), (&older, 3, 3)], "another version"),
        (vec![(&ours, 0, 3), (&laxer, 3, 3)], "another table, policy or key ring"),
    ];
    for (parts, cause) in cases {
        let mut merge = ours.merge().unwrap();
        let added = parts.into_iter().try_for_each(|(split, start, count)| {
            merge.add(split.part(start as u64, all.slice(start, count))?, &mut ())
        });
        let error = added.and_then(|()| merge.finish(&mut ())).unwrap_err();
        assert!(matches!(&error, Error::Parts(why) if why.contains(cause)), "{error}");
    }
}
