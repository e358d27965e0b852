use axum::Router;
use axum::body::Body;
use axum::routing::get;
use pinproof_core::agent::Issuers;
use pinproof_core::agent::wba::HttpRequest;
use pinproof_tower::{Presenter, Rules};
use tower::{Layer, ServiceExt};

use crate::{NOW, claims, code, guard, guard_for, issuer, later, signer, token};

fn request(method: &str, path: &str, token: &str) -> HttpRequest {
    HttpRequest::new(method, "https", "api.test", path)
        .header("Authorization", format!("agentpin {token}"))
}

#[tokio::test]
async fn hours_and_rates_follow_the_clock() {
    let guard = guard(Rules::new());
    let hours = token(
        "scout",
        r#"{"valid_hours": {"start": "09:00", "end": "09:30", "timezone": "Europe/Berlin"}}"#,
        1,
    );
    assert_eq!(code(guard.admit_token(&hours, None, later(60)).await), "OK");
    assert_eq!(code(guard.admit_token(&hours, None, later(1900)).await), "CONSTRAINT_VIOLATION");

    let slow = |name, id| token(name, r#"{"rate_limit": "1/minute"}"#, id);
    for (name, id, seconds, expected) in [
        ("scout", 1, 0, "OK"),
        ("scout", 2, 1, "CONSTRAINT_VIOLATION"),
        ("other", 3, 1, "OK"),
        ("scout", 1, 61, "OK"),
    ] {
        assert_eq!(code(guard.admit_token(&slow(name, id), None, later(seconds)).await), expected);
    }
}

#[tokio::test]
async fn an_unknown_address_is_outside_every_list() {
    let (guard, token) =
        (guard(Rules::new()), token("scout", r#"{"ip_allowlist": ["10.0.0.0/8"]}"#, 1));
    assert_eq!(code(guard.admit_token(&token, "::ffff:10.0.0.1".parse().ok(), NOW).await), "OK");
    assert_eq!(code(guard.admit_token(&token, None, NOW).await), "CONSTRAINT_VIOLATION");
}

#[tokio::test]
async fn a_used_token_is_remembered_for_as_long_as_it_would_pass() {
    let (guard, token) = (guard(Rules::new().refuse_replays()), token("scout", "{}", 1));
    let stricter = guard.requiring(["write:a"]).unwrap();
    assert_eq!(code(stricter.admit_token(&token, None, NOW).await), "CAPABILITY_MISSING");
    for (seconds, expected) in
        [(0, "OK"), (1, "REPLAYED"), (3650, "REPLAYED"), (3700, "CREDENTIAL_EXPIRED")]
    {
        assert_eq!(code(guard.admit_token(&token, None, later(seconds)).await), expected);
    }
}

#[tokio::test]
async fn every_route_that_matches_counts() {
    let rules = Rules::new()
        .route("GET /a/**", ["read:a"])
        .unwrap()
        .route("/a/*/secret", ["write:a"])
        .unwrap();
    let (guard, token) = (guard(rules), token("scout", "{}", 1));
    for (method, path, expected) in [
        ("GET", "/a", "OK"),
        ("HEAD", "/a/b/c?secret", "OK"),
        ("GET", "/a/b/Secret/", "CAPABILITY_MISSING"),
        ("POST", "/a/b", "ROUTE_NOT_ALLOWED"),
        ("GET", "/ab", "ROUTE_NOT_ALLOWED"),
        ("GET", "/a/b/secret;x", "ROUTE_NOT_ALLOWED"),
    ] {
        assert_eq!(
            code(guard.admit(&request(method, path, &token), None, NOW).await),
            expected,
            "{path}"
        );
    }
    let twice = request("GET", "/a", &token).header("agentpin-credential", &token);
    assert_eq!(code(guard.admit(&twice, None, NOW).await), "CREDENTIAL_MISSING");
}

#[tokio::test]
async fn a_public_route_opens_another_only_from_within_it() {
    for (public, route, path, expected) in [
        ("GET /a/*", "/a/secret", "/a/other", "OK"),
        ("GET /a/*", "/a/secret", "/a/SECRET", "CREDENTIAL_MISSING"),
        ("/**", "/a/**", "/a/b", "CREDENTIAL_MISSING"),
        ("GET /a/open", "/a/**", "/a/open", "OK"),
        ("GET /a/open", "/a/**", "/a/%6fpen", "CREDENTIAL_MISSING"),
        ("GET /a/open", "/a/**", "/a/open/", "CREDENTIAL_MISSING"),
        ("/", "/a/**", "/", "OK"),
        ("/b/**", "/a/**", "/b/c%20d/", "OK"),
    ] {
        let guard = guard(Rules::new().public(public).unwrap().route(route, ["read:a"]).unwrap());
        let request = HttpRequest::new("GET", "https", "api.test", path);
        assert_eq!(code(guard.admit(&request, None, NOW).await), expected, "{path}");
    }
}

#[tokio::test]
async fn any_issuer_gets_only_what_it_is_granted() {
    let token = token("scout", "{}", 1);
    let named = Rules::new().grant("b.test", ["read:a"]).unwrap();
    assert!(guard_for(Issuers::Any, named.clone()).is_err());
    let rules = named.grant("*", [""; 0]).unwrap();
    let agent =
        guard_for(Issuers::Any, rules).unwrap().admit_token(&token, None, NOW).await.unwrap();
    assert!(agent.capabilities().is_empty());
    let rules = Rules::new().grant("*", ["read:a", "write:a"]).unwrap();
    let agent =
        guard_for(Issuers::Any, rules).unwrap().admit_token(&token, None, NOW).await.unwrap();
    assert_eq!(
        ["read:a", "read:b", "write:a"].map(|needed| agent.may(needed)),
        [true, false, false]
    );
}

#[tokio::test]
async fn a_signature_is_for_one_of_our_hosts_and_a_short_time() {
    let mut claims = claims("scout");
    claims.bound_key = Some(signer().public_key().id());
    let guard = guard(Rules::new().host("API.test"));
    let refused = "POSSESSION_NOT_PROVED";
    for (host, seconds, expected) in
        [("api.test", 0, "OK"), ("api.test", 121, refused), ("b.test", 0, refused)]
    {
        let url = format!("https://{host}/");
        let presenter =
            Presenter::issuing(&url, issuer(), claims.clone()).unwrap().signing(signer());
        let headers = presenter.headers("GET", &url, NOW).unwrap().into_iter();
        let request = headers
            .fold(HttpRequest::to("GET", &url).unwrap().body(b""), |all, (name, value)| {
                all.header(name, value)
            });
        assert_eq!(code(guard.admit(&request, None, later(seconds)).await), expected);
    }
}

#[tokio::test]
async fn an_agent_is_confirmed_past_its_signatures_time_but_not_its_credentials() {
    let (mut claims, url) = (claims("scout"), "https://api.test/");
    claims.bound_key = Some(signer().public_key().id());
    let presenter = Presenter::issuing(url, issuer(), claims).unwrap().signing(signer());
    let headers = presenter.headers("GET", url, NOW).unwrap().into_iter();
    let request = headers
        .fold(HttpRequest::to("GET", url).unwrap().body(b""), |all, (name, value)| {
            all.header(name, value)
        });
    let guard = guard(Rules::new().host("api.test"));
    let agent = guard.admit(&request, None, NOW).await.unwrap().unwrap();
    assert_eq!(code(guard.admit(&request, None, later(121)).await), "POSSESSION_NOT_PROVED");
    for (seconds, expected) in [(1, "OK"), (121, "OK"), (3700, "CREDENTIAL_EXPIRED")] {
        assert_eq!(code(agent.confirm(later(seconds)).await), expected);
    }
    assert!(!format!("{agent:?}").contains("eyJ"));
}

#[tokio::test]
async fn a_layer_on_a_route_adds_its_needs_and_counts_the_request_once() {
    let guard = guard(Rules::new().refuse_replays());
    let route = |needed| get("ok").layer(guard.requiring([needed]).unwrap());
    let app = Router::new()
        .route("/read", route("read:a"))
        .route("/write", route("write:a"))
        .layer(guard);
    let presenter =
        Presenter::issuing("https://api.test", issuer(), claims("scout")).unwrap().single_use();
    for (path, status) in [("/read", 200), ("/read", 200), ("/write", 403)] {
        let request = http::Request::get(path).body(Body::empty()).unwrap();
        assert_eq!(presenter.layer(app.clone()).oneshot(request).await.unwrap().status(), status);
    }
}
