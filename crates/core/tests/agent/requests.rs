//! Signed requests, and the credentials that are bound to their keys.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use pinproof_core::agent::wba::{
    Coverage, DirectoryUrl, Fault, HttpRequest, KeyDirectory, RequestSigner, Rules, Signature,
    SignedRequest,
};
use pinproof_core::agent::{Possession, SourceError, verify_request};
use pinproof_core::keys::{self, Signer};
use serde_json::json;

use crate::*;

fn url(domain: &str) -> DirectoryUrl {
    DirectoryUrl::of(&domain.parse().unwrap())
}

fn signer(seed: u8, domain: &str) -> RequestSigner {
    RequestSigner::new(keys::PrivateKey::from_seed(&[seed; 32]), url(domain))
}

fn directory() -> KeyDirectory {
    KeyDirectory::new([signer(1, "a.test").public_key()]).unwrap()
}

fn request(target: &str) -> HttpRequest {
    HttpRequest::new("GET", "https", "api.test", target).header("Authorization", "AgentPin token")
}

fn covering(headers: &[&str]) -> Coverage {
    let mut coverage = Coverage::default();
    coverage.headers = headers.iter().map(|name| name.to_string()).collect();
    coverage
}

/// `onto`, with the headers that sign `request("/7")`.
fn add(onto: HttpRequest, signer: &RequestSigner, coverage: &Coverage) -> HttpRequest {
    let headers = signer.sign(&request("/7"), coverage, NOW, &[9; 64]).unwrap();
    headers.into_iter().fold(onto, |request, (name, value)| request.header(name, value))
}

/// `request`, signed over any list of components and parameters.
fn signed_over(request: HttpRequest, label: &str, components: &str, more: &str) -> HttpRequest {
    let (id, created) = (signer(1, "a.test").public_key().id(), NOW.seconds());
    let times = format!("created={created};expires={}", created + 300);
    let input = format!(r#"{label}=({components});keyid="{id}";{times};tag="web-bot-auth"{more}"#);
    let request = request.header("Signature-Input", input);
    let base = Signature::bases(&request).pop().unwrap().1.unwrap_or_default();
    let signature = keys::PrivateKey::from_seed(&[1; 32]).sign(&base).unwrap();
    request.header("Signature", format!("{label}=:{}:", STANDARD.encode(signature)))
}

fn named(request: HttpRequest) -> HttpRequest {
    request.header("Signature-Agent", format!(r#"a="{}""#, url("a.test")))
}

fn check(
    request: &HttpRequest,
    directory: &KeyDirectory,
    rules: &Rules,
    now: UnixTime,
) -> Result<SignedRequest, Fault> {
    Signature::all(request).pop().ok_or(Fault::Unsigned)??.verify(directory, rules, now)
}

fn verdict(request: &HttpRequest) -> Result<(), Fault> {
    check(request, &directory(), &Rules::default(), NOW).map(drop)
}

#[test]
fn a_signature_holds_for_its_own_request_key_and_time() {
    let (ours, mut coverage) = (signer(1, "a.test"), covering(&[]));
    let signed = add(request("/7"), &ours, &coverage);
    let accepted = check(&signed, &directory(), &Rules::default(), NOW).unwrap();
    assert_eq!((accepted.key_id, accepted.expires), (ours.public_key().id(), later(300)));
    assert_eq!(
        (accepted.directory, accepted.nonce),
        (url("a.test"), Some(STANDARD.encode([9; 64])))
    );
    assert_eq!(verdict(&add(request("/8"), &ours, &coverage)), Err(Fault::Invalid));
    let stranger = verdict(&add(request("/7"), &signer(2, "a.test"), &coverage)).unwrap_err();
    assert!(matches!(stranger, Fault::UnknownKey { .. }) && !stranger.is_invalid());
    assert!(Fault::Invalid.is_invalid());

    for (seconds, holds) in [(-61, false), (-60, true), (360, true), (361, false)] {
        let outcome = check(&signed, &directory(), &Rules::default(), later(seconds));
        assert_eq!(!matches!(outcome, Err(Fault::OutsideValidity { .. })), holds, "{seconds}");
    }
    let mut rules = Rules::default();
    for (limit, fault) in [(300, None), (299, Some(Fault::Validity { seconds: 300, limit: 299 }))] {
        rules.max_validity = limit;
        assert_eq!(check(&signed, &directory(), &rules, NOW).err(), fault);
    }
    coverage.is_legacy = true;
    assert_eq!(verdict(&add(request("/7"), &ours, &coverage)), Ok(()));
}

#[test]
fn the_profile_says_what_must_be_covered_and_by_which_algorithm() {
    let agent = r#""signature-agent";key="a""#;
    let over =
        |components: &str, more| verdict(&signed_over(named(request("/7")), "s", components, more));
    let usual = format!(r#""@authority" {agent}"#);
    assert_eq!(over(&usual, r#";alg="ed25519""#), Ok(()));
    assert_eq!(over(&format!(r#""@target-uri" {agent}"#), ""), Ok(()));
    assert_eq!(over(agent, ""), Err(Fault::Uncovered("@authority or @target-uri")));
    for components in [r#""@authority""#, &format!(r#"{usual} "signature-agent""#)] {
        assert_eq!(over(components, ""), Err(Fault::Uncovered("its own Signature-Agent")));
    }
    assert_eq!(over(&usual, r#";alg="rsa-pss-sha512""#), Err(Fault::Invalid));
    assert_eq!(over(&usual, r#";tag="other""#), Err(Fault::Unsigned));
    let instant = format!(";expires={}", NOW.seconds());
    assert_eq!(over(&usual, &instant), Err(Fault::Validity { seconds: 0, limit: 86_400 }));
}

#[test]
fn each_component_has_the_value_that_the_rfc_gives_it() {
    let request = request("/a%20b?x=1+2&y=&y=2").header("D", "k=(1 2);p, l=?0").header("U", "é");
    let first_line = |components: &str| {
        let input = request.clone().header("Signature-Input", format!("s=({components})"));
        let base = String::from_utf8(Signature::bases(&input).remove(0).1.ok()?).unwrap();
        Some(base.lines().next()?.strip_prefix(components)?.strip_prefix(": ")?.to_owned())
    };
    for (component, value) in [
        (r#""@method""#, "GET"),
        (r#""@authority""#, "api.test"),
        (r#""@scheme""#, "https"),
        (r#""@path""#, "/a%20b"),
        (r#""@query""#, "?x=1+2&y=&y=2"),
        (r#""@request-target""#, "/a%20b?x=1+2&y=&y=2"),
        (r#""@target-uri""#, "https://api.test/a%20b?x=1+2&y=&y=2"),
        (r#""@query-param";name="x""#, "1%202"),
        (r#""authorization""#, "AgentPin token"),
        (r#""d";key="k""#, "(1 2);p"),
    ] {
        assert_eq!(first_line(component).as_deref(), Some(value));
    }
    let posing = request.clone().header("@status", "200").header("", "blank");
    let fault = |components: &str| {
        let input = posing.clone().header("Signature-Input", format!("s=({components})"));
        Signature::bases(&input).remove(0).1.unwrap_err().to_string()
    };
    let many = |count| (0..count).map(|n| format!(r#""h{n}" "#)).collect::<String>();
    for (components, problem) in [
        (r#""@query-param";name="y""#, "exactly once"),
        (r#""@status""#, "is not supported"),
        (r#""""#, "is not supported"),
        (r#""d";sf"#, "parameter that is not supported"),
        (r#""u""#, "not printable"),
        (r#""@path" "@path""#, "repeated"),
        (&many(64), "not in the message"),
        (&many(65), "over 64"),
    ] {
        assert!(fault(components).contains(problem), "{components}");
    }
}

#[test]
fn a_directory_holds_a_key_only_within_its_window() {
    let signed = add(request("/7"), &signer(1, "a.test"), &covering(&[]));
    let at = |seconds| json!(later(seconds).seconds());
    for (name, value, is_listed) in [
        ("nbf", at(60), true),
        ("nbf", at(61), false),
        ("exp", at(-60), true),
        ("exp", at(-61), false),
        ("exp", json!("soon"), false),
        ("kid", json!(null), true),
        ("kid", json!("a label, which a file may have"), true),
        ("d", json!("a private half"), false),
    ] {
        let mut json = directory().to_json();
        json["keys"][0][name] = value;
        let directory = KeyDirectory::parse(json.to_string().as_bytes()).unwrap();
        assert_eq!(check(&signed, &directory, &Rules::default(), NOW).is_ok(), is_listed, "{json}");
    }
    for text in ["http://a.test/", "https://a.test:8443/", "https://u@a.test/", "https://10.0.0.1/"]
    {
        assert!(text.parse::<DirectoryUrl>().is_err(), "{text}");
    }
    assert_eq!(
        "https://A.test/k?q#f".parse::<DirectoryUrl>().unwrap().as_str(),
        "https://a.test/k"
    );
}

#[test]
fn a_proof_binds_a_key_to_one_host_and_one_body_for_a_day() {
    let (ours, mut rules) = (signer(1, "a.test"), Rules::default());
    rules.requires_proof = true;
    let (signed, body) =
        (add(request("/7"), &ours, &covering(&[])), directory().to_json().to_string());
    let served = |headers: &[(&str, String)], body: &str| {
        let headers = headers.iter().map(|(name, value)| (*name, value.as_bytes()));
        let host = "a.test".parse().unwrap();
        let directory = KeyDirectory::parse_response(&host, headers, body.as_bytes()).unwrap();
        check(&signed, &directory, &rules, NOW).map(drop)
    };
    let proof = |host, at| {
        RequestSigner::prove(std::slice::from_ref(&ours), host, body.as_bytes(), at).unwrap()
    };
    assert_eq!(served(&proof("a.test", NOW), &body), Ok(()));

    let unproved = Err(Fault::Unproved(url("a.test")));
    assert_eq!(served(&proof("b.test", NOW), &body), unproved);
    assert_eq!(served(&proof("a.test", NOW), &format!("{body} ")), unproved);
    assert_eq!(served(&proof("a.test", later(-90_000)), &body), unproved);
    for partial in [r#""content-digest""#, r#""@authority";req"#] {
        let message = HttpRequest::new("GET", "https", "a.test", "/");
        let digest = proof("a.test", NOW).remove(0);
        let tag = r#";tag="http-message-signatures-directory""#;
        let message = signed_over(message.header(digest.0, &digest.1), "p", partial, tag);
        let header =
            |name| (name, String::from_utf8_lossy(message.values(name).next().unwrap()).into());
        let headers = [digest, header("signature-input"), header("signature")];
        assert_eq!(served(&headers, &body), unproved);
    }
}

#[test]
fn a_bound_credential_needs_its_own_keys_signature_over_it() {
    let (org, ours) = (Org::new("a.test"), signer(1, "a.test"));
    let mut claims = org.claims();
    claims.bound_key = Some(ours.public_key().id());
    let bound = Credential::parse(&org.issuer("k1").issue(&claims, NOW, [1; 16]).unwrap()).unwrap();
    let evidence = org.evidence(RevocationLookup::NotPublished);
    let run = |credential, possession: Option<&Possession>, policy| {
        verify_request(credential, possession, &evidence, &policy, &mut PinState::default(), NOW)
    };
    let with = |request: &HttpRequest, fetched: Result<KeyDirectory, SourceError>| {
        let mut possession = Possession::new(request, "authorization");
        possession.add(url("a.test"), fetched.map(Into::into));
        run(&bound, Some(&possession), policy().require_possession())
    };
    let fault = |request: &HttpRequest| match with(request, Ok(directory())) {
        Err(Rejection::Possession(fault)) => Some(fault),
        other => other.map(|_| None).unwrap(),
    };
    let over_token = covering(&["authorization"]);
    let signed = add(request("/7"), &ours, &over_token);
    let verified = with(&signed, Ok(directory())).unwrap();
    assert_eq!(verified.signed_request().unwrap().key_id, ours.public_key().id());

    let unfetched = run(&bound, Some(&Possession::new(&signed, "authorization")), policy());
    assert_eq!(unfetched, Err(Rejection::DirectoryNotFetched(url("a.test"))));
    let down = with(&signed, Err(SourceError::Unavailable("down".into()))).unwrap_err();
    assert!(down.is_unavailable() && down.step() == 12);
    assert_eq!(run(&bound, None, policy()), Err(Rejection::PossessionNotProved));
    let bearer = Credential::parse(&org.token("k1")).unwrap();
    assert_eq!(run(&bearer, None, policy().require_possession()), Err(Rejection::NotBound));

    let proved = Possession::as_proved(&verified);
    assert_eq!(run(&bound, Some(&proved), policy()).as_ref(), Ok(&verified));
    claims.bound_key = Some(signer(2, "a.test").public_key().id());
    let other = Credential::parse(&org.issuer("k1").issue(&claims, NOW, [2; 16]).unwrap()).unwrap();
    assert_eq!(run(&other, Some(&proved), policy()), Err(Rejection::Possession(Fault::Unsigned)));

    let uncovered = add(request("/7"), &ours, &covering(&[]));
    let by_another = add(request("/7"), &signer(2, "a.test"), &over_token);
    let elsewhere = add(request("/7"), &signer(1, "b.test"), &over_token);
    assert_eq!(fault(&request("/7")), Some(Fault::Unsigned));
    assert_eq!(fault(&uncovered), Some(Fault::Uncovered("authorization")));
    assert_eq!(fault(&by_another), Some(Fault::OtherKey));
    assert_eq!(fault(&elsewhere), Some(Fault::UnlistedDirectory(url("b.test"))));

    let over = |target: &str, components: &str| {
        let all = format!(r#""@authority" "signature-agent";key="a" "authorization" {components}"#);
        signed_over(named(request(target)), "s", &all, "")
    };
    let with_x = r#""@method" "@path" "@query-param";name="x""#;
    for (sent, part) in [
        (over("/7", r#""@path""#), Some("@method")),
        (over("/7", r#""@method""#), Some("@path")),
        (over("/7?x=1", r#""@method" "@path""#), Some("@query")),
        (over("/7?x=1&y=2", with_x), Some("@query")),
        (over("/7?x=1", with_x).body(b"added"), Some("content-digest")),
        (over("/7?x=1", with_x).body(b""), None),
    ] {
        assert_eq!(fault(&sent), part.map(Fault::Uncovered));
    }

    // Another party's signature neither spoils this one's nor hides its fault.
    let then = |request, more| {
        signed_over(
            named(request),
            "s",
            r#""@target-uri" "@method" "signature-agent";key="a" "authorization""#,
            more,
        )
    };
    assert_eq!(fault(&then(by_another, "")), None);
    assert_eq!(
        fault(&then(uncovered, r#";keyid="other""#)),
        Some(Fault::Uncovered("authorization"))
    );

    let mut possession = Possession::new(&signed, "authorization");
    let mut rules = Rules::default();
    rules.requires_proof = true;
    possession.add(url("a.test"), Ok(directory().into()));
    let strict = run(&bound, Some(&possession), policy().signature_rules(rules));
    assert_eq!(strict, Err(Rejection::Possession(Fault::Unproved(url("a.test")))));
}
