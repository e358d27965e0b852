//! The shared cases, and what they leave out of the twelve steps.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use pinproof_core::agent::{Bundle, BundleTrust, Compat, Domain, Signer, SourceError, Warning};
use serde_json::json;

use crate::*;

#[test]
fn every_shared_case_gets_its_code_and_a_rejected_one_leaves_no_pin() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../test-vectors/agentpin/cases.jsonl");
    let cases = std::fs::read_to_string(path).unwrap();
    assert_eq!(cases.lines().count(), 68);
    for case in cases.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()) {
        let now = case["now"].as_str().unwrap().parse().unwrap();
        let bundle =
            Bundle::parse(case["bundle"].to_string().as_bytes(), BundleTrust::Delivery).unwrap();
        let audience = case["audience"]
            .as_str()
            .map_or(Audience::Unchecked, |name| Audience::IfPresent(name.into()));
        // The cases are of AgentPin 0.3.
        let policy = Policy::new(Issuers::Any, audience).allow_legacy_links();
        let mut pin_state =
            PinState::parse_pins(case.get("pins").unwrap_or(&json!([])).to_string().as_bytes())
                .unwrap();
        let (before, mut evidence) = (pin_state.pins_json(), Evidence::new());
        let fetch = |domain: Domain| {
            let absent = Err(SourceError::Unavailable("absent".into()));
            (domain.clone(), bundle.documents(&domain, now).transpose().unwrap_or(absent))
        };
        let outcome = loop {
            let credential = Credential::parse(case["credential"].as_str().unwrap());
            match credential
                .and_then(|credential| verify(&credential, &evidence, &policy, &mut pin_state, now))
            {
                Err(Rejection::NotFetched(domains)) => {
                    evidence.extend(domains.into_iter().map(fetch))
                }
                outcome => break outcome,
            }
        };
        let mut right = case["also"].as_array().into_iter().flatten().chain([&case["expect"]]);
        assert!(right.any(|right| right == code(&outcome)), "{}: {outcome:?}", case["name"]);
        assert!(outcome.is_ok() || pin_state.pins_json() == before, "{}", case["name"]);
    }
}

/// A token of `a.test`, with `from` replaced by `to` in its JSON, and signed again.
fn altered(from: &str, to: &str) -> String {
    let token = Org::new("a.test").token("k1");
    let part = |part| {
        let json = String::from_utf8(URL_SAFE_NO_PAD.decode(part).unwrap()).unwrap();
        URL_SAFE_NO_PAD.encode(json.replacen(from, to, 1))
    };
    let signed = token.split('.').take(2).map(part).collect::<Vec<_>>().join(".");
    assert!(!token.starts_with(&signed), "{from} is not in the token");
    format!(
        "{signed}.{}",
        URL_SAFE_NO_PAD.encode(key("a.test k1").sign(signed.as_bytes()).unwrap())
    )
}

#[test]
fn claims_are_read_strictly() {
    let policy = Policy::new(Issuers::Any, Audience::IfPresent("api.test".into()));
    let bound = format!(r#""cnf":{{"jkt":"{}"}},"iat""#, "A".repeat(43));
    for (from, to, expected) in [
        (r#""typ""#, r#""\u0061lg":"ES256","typ""#, "ALGORITHM_REJECTED"),
        (r#""iat""#, r#""\u0073ub":"x","iat""#, "MALFORMED_CREDENTIAL"),
        (r#""exp":1800003600"#, r#""exp":"never""#, "MALFORMED_CREDENTIAL"),
        (r#""exp":1800003600"#, r#""exp":1800003600.0"#, "MALFORMED_CREDENTIAL"),
        (r#""exp":1800003600"#, r#""exp":1800000000"#, "MALFORMED_CREDENTIAL"),
        (r#""0.1""#, r#""0.3""#, "MALFORMED_CREDENTIAL"),
        (r#""iat""#, r#""nbf":1800000060,"iat""#, "OK"),
        (r#""iat""#, r#""nbf":1800000061,"iat""#, "CREDENTIAL_EXPIRED"),
        (r#""a.test""#, r#""A.Test.""#, "OK"),
        (r#""a.test""#, r#""../x""#, "DISCOVERY_INVALID"),
        (r#""iat""#, r#""aud":["x","API.test"],"iat""#, "OK"),
        (r#""iat""#, r#""aud":"*","iat""#, "OK"),
        (r#""iat""#, r#""aud":"","iat""#, "AUDIENCE_MISMATCH"),
        (r#""iat""#, r#""aud":[],"iat""#, "AUDIENCE_MISMATCH"),
        (r#""iat""#, r#""constraints":{"spend":1},"iat""#, "CONSTRAINT_VIOLATION"),
        (r#""iat""#, r#""delegation_chain":{},"iat""#, "DELEGATION_INVALID"),
        (r#""iat""#, &bound, "POSSESSION_NOT_PROVED"),
        (r#""iat""#, r#""cnf":{"x5t#S256":"x"},"iat""#, "POSSESSION_NOT_PROVED"),
    ] {
        let mut pin_state = PinState::default();
        assert_eq!(
            code(&run(&altered(from, to), &[&Org::new("a.test")], &policy, &mut pin_state)),
            expected,
            "{to}"
        );
        assert_eq!(pin_state == PinState::default(), expected != "OK", "{to}");
    }
}

#[test]
fn an_issuer_that_is_not_allowed_is_not_looked_up() {
    let only = Policy::new(Issuers::Only(vec!["b.test".parse().unwrap()]), Audience::Unchecked);
    let outcome = run(&Org::new("a.test").token("k1"), &[], &only, &mut PinState::default());
    assert_eq!(outcome, Err(Rejection::IssuerNotAllowed("a.test".parse().unwrap())));
}

#[test]
fn a_missing_audience_warns_unless_one_is_required() {
    let org = Org::new("a.test");
    let check = |audience| {
        run(
            &org.token("k1"),
            &[&org],
            &Policy::new(Issuers::Any, audience),
            &mut PinState::default(),
        )
    };
    assert_eq!(check(Audience::IfPresent("api".into())).unwrap().warnings(), [Warning::NoAudience]);
    assert_eq!(
        check(Audience::Required("api".into())),
        Err(Rejection::AudienceMissing { expected: "api".into() })
    );
}

#[test]
fn a_verifier_with_no_name_refuses_a_credential_for_one_service() {
    let unnamed = Policy::new(Issuers::Any, Audience::Unnamed);
    let check = |claim: &str| {
        let token = altered(r#""iat""#, &format!(r#""aud":{claim},"iat""#));
        run(&token, &[&Org::new("a.test")], &unnamed, &mut PinState::default()).err()
    };
    assert_eq!(check(r#""api""#), Some(Rejection::VerifierUnnamed { found: "api".into() }));
    assert_eq!(check("[]"), Some(Rejection::VerifierUnnamed { found: String::new() }));
    assert_eq!(check(r#""*""#), None);
}

#[test]
fn only_an_issuer_that_the_policy_names_is_trusted() {
    let org = Org::new("a.test");
    let is_trusted = |issuers| {
        let policy = Policy::new(issuers, Audience::Unnamed);
        run(&org.token("k1"), &[&org], &policy, &mut PinState::default()).unwrap().is_trusted()
    };
    assert!(is_trusted(Issuers::Only(vec![org.discovery.entity().clone()])));
    assert!(!is_trusted(Issuers::Any));
}

#[test]
fn every_spelling_of_a_signature_is_one_credential() {
    let org = Org::new("a.test");
    let raw = org.token("k1");
    let der = org.issuer("k1").compat(Compat::Sdk04).issue(&org.claims(), NOW, [1; 16]).unwrap();
    let (signed, signature) = raw.rsplit_once('.').unwrap();
    let signature =
        p256::ecdsa::Signature::from_slice(&URL_SAFE_NO_PAD.decode(signature).unwrap()).unwrap();
    let mirrored = p256::ecdsa::Signature::from_scalars(signature.r(), -signature.s()).unwrap();
    let mirrored = format!("{signed}.{}", URL_SAFE_NO_PAD.encode(mirrored.to_bytes()));
    let id = run(&raw, &[&org], &policy(), &mut PinState::default()).unwrap().id().to_owned();
    let revoked = org.revoking(Revoked::Credential, &id, Reason::Superseded, "k1");
    for token in [&raw, &der, &mirrored] {
        let codes = [&org, &revoked]
            .map(|org| code(&run(token, &[org], &policy(), &mut PinState::default())));
        assert_eq!(codes, ["OK", "CREDENTIAL_REVOKED"]);
    }
}

#[test]
fn no_changed_character_of_a_token_verifies() {
    let org = Org::new("a.test");
    let token = org.token("k1");
    for at in 0..token.len() {
        let mut changed = token.clone();
        changed.replace_range(at..=at, if &token[at..=at] == "A" { "B" } else { "A" });
        assert_ne!(
            code(&run(&changed, &[&org], &policy(), &mut PinState::default())),
            "OK",
            "{at}"
        );
    }
}
