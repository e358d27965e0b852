//! Names, keys and documents.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use pinproof_core::agent::{Bundle, BundleTrust, Domain, PublicKey, Signer};
use serde_json::json;

use crate::*;

#[test]
fn domains_are_normalised_or_refused() {
    for (text, normal) in [("Bücher.Example.", "xn--bcher-kva.example"), ("LOCALHOST", "localhost")]
    {
        assert_eq!(text.parse::<Domain>().unwrap().as_str(), normal);
    }
    let long = format!("{}.test", "a".repeat(64));
    let refused = [
        "",
        ".",
        "a..",
        " a.test",
        "../x",
        "a.test@b.test",
        "a.test:1",
        "a_b.test",
        "-a.test",
        "a%2eb",
    ];
    for text in refused.into_iter().chain([
        "10.0.0.1",
        "0x0a.1",
        "167772161",
        "１０.０.０.１",
        "[::1]",
        "a／b",
        &long,
    ]) {
        assert!(text.parse::<Domain>().is_err(), "{text}");
    }
}

#[test]
fn a_capability_covers_only_what_is_within_it() {
    for (declared, covered, others) in [
        ("read:*", "read:* read:a.b", "write:a"),
        ("read:db", "read:db read:db.eu/x", "read:dbs read:db. read:* read:db/x"),
        ("read:db.*", "read:db.*", "read:db.eu"),
        ("admin:keys", "admin:keys", "admin:*"),
    ] {
        let declared: Capability = declared.parse().unwrap();
        assert!(capabilities(covered).iter().all(|claimed| declared.covers(claimed)), "{declared}");
        assert!(!capabilities(others).iter().any(|claimed| declared.covers(claimed)), "{declared}");
    }
    let admin = capabilities("admin:* admin:keys");
    assert!(!admin.iter().any(|claimed| admin[0].covers(claimed)));
}

#[test]
fn a_coordinate_that_starts_with_zero_is_written_whole_and_read_either_way() {
    let x =
        |key: &PublicKey| URL_SAFE_NO_PAD.decode(key.to_jwk("k")["x"].as_str().unwrap()).unwrap();
    let key =
        (0..).map(|seed| key(&seed.to_string()).public_key()).find(|key| x(key)[0] == 0).unwrap();
    assert_eq!(x(&key).len(), 32);
    let mut short = key.to_jwk("k");
    short["x"] = URL_SAFE_NO_PAD.encode(&x(&key)[1..]).into();
    assert_eq!(
        PublicKey::decode(short.to_string().as_bytes()).unwrap().thumbprint(),
        key.thumbprint()
    );
}

#[test]
fn a_document_that_breaks_the_schema_is_refused_at_its_member() {
    let good = Org::new("a.test").discovery.to_json().clone();
    let endpoints = [
        "http://a.test/r",
        "https://b.test/r",
        "https://a.test:443/r",
        "https://u@a.test/r",
        "https://a.test/r?x",
        "https://a.test\\@b.test/r",
    ];
    let endpoints =
        endpoints.map(|url| ("/revocation_endpoint", json!(url), "revocation_endpoint"));
    for (pointer, value, member) in endpoints.into_iter().chain([
        ("/agentpin_version", json!("0.3"), "agentpin_version"),
        ("/updated_at", json!("today"), "updated_at"),
        ("/public_keys", json!([]), "public_keys"),
        ("/public_keys/1/kid", json!("k1"), "public_keys"),
        ("/public_keys/0/x", good["public_keys"][1]["x"].clone(), "public_keys[0]"),
        ("/agents/0/agent_id", json!("urn:agentpin:b.test:scout"), "agents[0].agent_id"),
        ("/agents/0/status", json!("Active"), "agents[0].status"),
        ("/agents/0/credential_ttl_max", json!(86401), "agents[0].credential_ttl_max"),
        ("/agents/0/capabilities/1", json!("write"), "agents[0].capabilities[1]"),
    ]) {
        let mut document = good.clone();
        *document.pointer_mut(pointer).unwrap() = value;
        assert_eq!(Discovery::parse(document.to_string().as_bytes()).unwrap_err().member, member);
    }
    let secret = good.to_string().replacen(r#""kty""#, r#""d":"x","kty""#, 1);
    assert_eq!(Discovery::parse(secret.as_bytes()).unwrap_err().member, "public_keys[0].d");
}

#[test]
fn the_short_form_is_read_only_from_a_local_file() {
    let mut jwk = key("k").public_key().to_jwk("k");
    jwk.as_object_mut().unwrap().remove("use");
    let agent = json!({"agent_id": "urn:agentpin:a.test:s", "name": "S", "capabilities": [], "status": "active",
                       "constraints": {"max_data_classification": "public"}});
    let short = json!({"issuer": "a.test", "keys": [jwk], "agents": [agent]}).to_string();
    let full = Discovery::parse_local(short.as_bytes()).unwrap();
    assert_eq!(
        full.agents()[0].constraints.clone().unwrap().to_json(),
        json!({"data_classification_max": "public"})
    );
    assert!(Discovery::parse(short.as_bytes()).unwrap_err().problem.contains("short form"));
}

#[test]
fn a_misspelt_list_is_not_an_empty_one() {
    let list = Org::new("a.test").list.to_json().to_string();
    for (from, to) in [("revoked_keys", "revokedKeys"), (r#"keys":[]"#, r#"keys":[{"id":"k1"}]"#)] {
        assert!(Revocations::parse(list.replace(from, to).as_bytes()).is_err(), "{to}");
    }
}

#[test]
fn a_bundle_is_held_to_its_signature_and_its_expiry() {
    let Org { discovery, list } = Org::new("a.test");
    let domain = discovery.entity().clone();
    let bundle = Bundle::new(&[discovery], &[list], Some(later(5)), NOW).unwrap();
    let signed = format!("{:#}", bundle.clone().signed("op", &key("op")).unwrap().to_json());
    let open = |file: &str, signer| {
        Bundle::parse(file.as_bytes(), BundleTrust::SignedBy(&key(signer).public_key()))
    };
    let opened = open(&signed, "op").unwrap();
    assert!(opened.documents(&domain, later(5)).unwrap().is_some());
    assert!(opened.documents(&domain, later(6)).unwrap_err().to_string().contains("expired"));
    for (file, signer) in [
        (signed.clone(), "other"),
        (signed.replace("expires_at", "x"), "op"),
        (bundle.to_json().to_string(), "op"),
    ] {
        assert_eq!(open(&file, signer).unwrap_err().member, "signature");
    }
}

#[test]
fn both_parts_of_a_capability_are_there_and_in_lower_case() {
    for text in ["read:", ":db", "Read:db", "read:DB", "re*d:db", "read:d b", "read"] {
        assert!(text.parse::<Capability>().is_err(), "{text}");
    }
}
