//! The generated vectors in `test-vectors/`, which Python, Node.js and Go run too.

#![allow(clippy::unwrap_used)]

use pinproof_core::agent::{
    self, Audience, Bundle, BundleTrust, Credential, Evidence, Issuers, PinState, Policy,
    PublicKey, Rejection, SourceError, VectorKeys,
};
use pinproof_core::keys::KeyRing;
use pinproof_core::schema::{self, Pins, SignedSchema, SignedSkill, Skill, Subject, Tool};
use pinproof_core::seal::Report;
use pinproof_core::vector::{Binding, Expected, Pin, Scope, Vector, Verifier, Versions};
use serde_json::Value;

fn run(files: &[(&str, usize)], verdict: fn(&Value) -> Result<(), &'static str>) {
    for (name, count) in files {
        let path = format!("{}/../../test-vectors/{name}.jsonl", env!("CARGO_MANIFEST_DIR"));
        let mut ran = 0;
        for line in std::fs::read_to_string(path).unwrap().lines() {
            let case: Value = serde_json::from_str(line).unwrap();
            assert_eq!(verdict(&case).err().unwrap_or("OK"), case["expect"], "{}", case["name"]);
            ran += 1;
        }
        assert_eq!(ran, *count, "{name}");
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

#[test]
fn pins_and_key_rings() {
    run(&[("pins", 69), ("key-rings", 32)], |case| {
        let (pin, policy) = (text(&case["pin"]), &case["policy"]);
        let signed = Pin::parse(pin).ok().map(|pin| hex::encode(pin.signed_bytes()));
        assert_eq!(signed.as_deref(), case["signed_hex"].as_str(), "{}", case["name"]);

        let bytes = hex::decode(text(&case["vector"]["le_hex"])).unwrap();
        let f32s: Vec<_> = bytes.as_chunks().0.iter().copied().map(f32::from_le_bytes).collect();
        let f64s: Vec<_> = bytes.as_chunks().0.iter().copied().map(f64::from_le_bytes).collect();
        let vector = case["vector"]["dtype"].as_str();
        let vector = vector
            .map(|dtype| if dtype == "f32" { Vector::F32(&f32s) } else { Vector::F64(&f64s) });
        let mut expected = vector.into_iter().fold(Expected::signature_only(), Expected::vector);
        expected = case["source"].as_str().into_iter().fold(expected, Expected::source);
        expected = policy["model"].as_str().into_iter().fold(expected, Expected::model);
        for scope in [Scope::Record, Scope::Collection, Scope::Tenant] {
            let id = policy[format!("{scope}_id")].as_str();
            expected = expected.binding(scope, id.map_or(Binding::Unchecked, Binding::Exactly));
        }
        let ring =
            KeyRing::from_jwks(text(&case["ring"]).as_bytes()).map_err(|error| error.code())?;
        let versions = if policy["accept_v1"] == true { Versions::V1AndV2 } else { Versions::V2 };
        Verifier::new(ring)
            .accepting(versions)
            .verify(pin, &expected)
            .map(drop)
            .map_err(|error| error.code())
    });
}

fn policy(asked: &Value) -> Policy {
    let domains = |list: &Value| {
        list.as_array()
            .map(|all| all.iter().map(|name| text(name).parse().unwrap()).collect::<Vec<_>>())
    };
    let unnamed =
        if asked["allow_any_audience"] == true { Audience::Unchecked } else { Audience::Unnamed };
    let audience =
        asked["audience"].as_str().map_or(unnamed, |name| Audience::Required(name.into()));
    let mut policy =
        Policy::new(domains(&asked["issuers"]).map_or(Issuers::Any, Issuers::Only), audience);
    policy =
        domains(&asked["require_maker"]).into_iter().flatten().fold(policy, Policy::require_maker);
    policy =
        asked["max_revocation_age"].as_u64().into_iter().fold(policy, Policy::max_revocation_age);
    let flags = [
        ("require_signed_revocations", Policy::require_signed_revocations as fn(_) -> _),
        ("allow_missing_revocations", Policy::allow_missing_revocations),
        ("allow_legacy_links", Policy::allow_legacy_links),
    ];
    flags
        .into_iter()
        .filter(|(name, _)| asked[name] == true)
        .fold(policy, |policy, (_, set)| set(policy))
}

#[test]
fn credentials_delegation_revocation_and_bundles() {
    run(&[("credentials", 50), ("delegation", 20), ("revocation", 18), ("bundles", 20)], |case| {
        let key = case["bundle_key"].as_str().map(|pem| PublicKey::decode(pem.as_bytes()).unwrap());
        let trust = key.as_ref().map_or(BundleTrust::Delivery, BundleTrust::SignedBy);
        let (bundle, now) = (
            Bundle::parse(text(&case["bundle"]).as_bytes(), trust),
            text(&case["now"]).parse().unwrap(),
        );
        let credential =
            Credential::parse(text(&case["credential"])).map_err(|error| error.code())?;
        let (policy, mut evidence) = (policy(&case["policy"]), Evidence::new());
        loop {
            let domains =
                match agent::verify(&credential, &evidence, &policy, &mut PinState::default(), now)
                {
                    Err(Rejection::NotFetched(domains)) => domains,
                    outcome => return outcome.map(drop).map_err(|error| error.code()),
                };
            for domain in domains {
                let found = bundle
                    .clone()
                    .map_err(Into::into)
                    .and_then(|bundle| bundle.documents(&domain, now));
                let absent = || SourceError::Unavailable("the bundle lacks it".into());
                evidence.insert(domain, found.and_then(|documents| documents.ok_or_else(absent)));
            }
        }
    });
}

#[test]
fn signed_reports() {
    run(&[("reports", 13)], |case| {
        let ring = KeyRing::from_jwks(text(&case["ring"]).as_bytes()).unwrap();
        let report = Report::verify(text(&case["report"]).as_bytes(), &ring)
            .map_err(|error| error.code())?;
        assert_eq!(hex::encode(report.signed_bytes()), case["signed_hex"]);
        Ok(())
    });
}

#[test]
fn published_key_rings() {
    run(&[("domain-keys", 29)], |case| {
        let (domain, now) =
            (text(&case["domain"]).parse().unwrap(), text(&case["now"]).parse().unwrap());
        let ring = |step: &Value| {
            step["vector_keys"].as_str().map(|file| VectorKeys::parse(file.as_bytes()))
        };
        let signed = ring(case).and_then(Result::ok).map(|ring| hex::encode(ring.signed_bytes()));
        assert_eq!(signed.as_deref(), case["signed_hex"].as_str(), "{}", case["name"]);

        let mut pin_state = PinState::default();
        let mut keys = |step: &Value| {
            let bundle = Bundle::parse(text(&step["bundle"]).as_bytes(), BundleTrust::Delivery);
            let documents = bundle.unwrap().documents(&domain, now).unwrap();
            let (documents, ring) = documents.zip(ring(step)).ok_or("DISCOVERY_FETCH_FAILED")?;
            let ring = ring.map_err(|_| "DISCOVERY_INVALID")?;
            let policy = policy(&Value::Null);
            let keys =
                agent::verify_vector_keys(&domain, &documents, &ring, &policy, &mut pin_state, now);
            // What is remembered must survive its files.
            let (pins, state) =
                (pin_state.pins_json().to_string(), pin_state.state_json().to_string());
            let stored =
                PinState::parse_pins(pins.as_bytes()).unwrap().with_state(state.as_bytes());
            assert_eq!(stored.unwrap(), pin_state);
            keys.map_err(|error| error.code())
        };
        case["earlier"].as_array().unwrap().iter().for_each(|step| drop(keys(step).unwrap()));
        let verdict =
            Verifier::new(keys(case)?).verify(text(&case["pin"]), &Expected::signature_only());
        verdict.map(drop).map_err(|error| error.code())
    });
}

fn subject(case: &Value) -> Result<Subject, schema::Rejection> {
    let Some(files) = case["skill"].as_object() else {
        return Ok(Subject::Schema(SignedSchema::parse(text(&case["signed"]).as_bytes())?));
    };
    let mut skill = Skill::default();
    for (path, content) in files.iter().filter(|(path, _)| *path != Skill::SIGNATURE) {
        match path.ends_with(&format!("/{}", Skill::SIGNATURE)) {
            true => skill.add_uncovered(path),
            false => skill
                .add_file(path, text(content).len() as u64, [Ok::<_, ()>(text(content))])
                .unwrap(),
        }
    }
    let file = files.get(Skill::SIGNATURE).map(|file| text(file).as_bytes());
    SignedSkill::parse(skill, file).map(|signed| Subject::Skill(signed.into()))
}

#[test]
fn schemas_and_skills() {
    run(&[("schemas", 32)], |case| {
        let code = |error: schema::Rejection| &*error.code().to_uppercase().leak();
        let bundle = schema::Bundle::parse(text(&case["bundle"]).as_bytes());
        let (bundle, domain) =
            (bundle.map_err(|_| "DISCOVERY_INVALID")?, text(&case["domain"]).parse().unwrap());
        let published = bundle.get(&domain).ok_or("DISCOVERY_FETCH_FAILED")?;
        let before = case["pins"]
            .as_str()
            .map_or_else(Pins::default, |file| Pins::parse(file.as_bytes()).unwrap());
        let (mut pins, tool) =
            (before.clone(), Tool::new(domain.clone(), case["tool_id"].as_str()));
        let outcome = schema::verify(
            &subject(case).map_err(code)?,
            &tool,
            (&domain, published),
            &mut pins,
            &schema::Policy::default(),
            pinproof_core::UnixTime::from_seconds(0),
        );
        assert!(outcome.is_ok() || pins.pins_json() == before.pins_json(), "{}", case["name"]);
        let verified = outcome.map_err(code)?;
        assert_eq!(verified.pin_status().unwrap().to_string(), case["pin_status"]);
        assert_eq!(hex::encode(verified.hash().as_bytes()), case["signed_hex"]);
        Ok(())
    });
}
