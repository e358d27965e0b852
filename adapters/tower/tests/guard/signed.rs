//! Signed bodies, and signatures that pass once.

use axum::Router;
use axum::body::{Body, to_bytes};
use axum::routing::post;
use pinproof_core::agent::wba::{Coverage, HttpRequest};
use pinproof_tower::{Presenter, Rules};
use tower::{Layer, ServiceExt};

use crate::{NOW, claims, code, guard, issuer, later, signer};

const URL: &str = "https://api.test/notes";
const REFUSED: &str = "POSSESSION_NOT_PROVED";

fn presenter() -> Presenter {
    let mut claims = claims("scout");
    claims.bound_key = Some(signer().public_key().id());
    Presenter::issuing(URL, issuer(), claims).unwrap().signing(signer())
}

fn head(headers: Vec<(&'static str, String)>) -> HttpRequest {
    let request = HttpRequest::to("POST", URL).unwrap();
    headers.into_iter().fold(request, |all, (name, value)| all.header(name, value))
}

fn signed(body: &[u8]) -> HttpRequest {
    head(presenter().headers_with_body("POST", URL, body, NOW).unwrap())
}

#[tokio::test]
async fn a_signature_is_spent_only_by_its_own_body() {
    let (guard, request) = (guard(Rules::new().max_body_bytes(9)), signed(b"pay 1"));
    assert_eq!(guard.admit(&request, None, NOW).await.unwrap_err().body_limit(), Some(9));
    for (body, seconds, expected) in [
        ("pay 9", 0, REFUSED),
        ("", 0, REFUSED),
        ("pay 1", 0, "OK"),
        ("pay 1", 120, "REPLAYED"),
        ("pay 1", 121, REFUSED),
    ] {
        let request = request.clone().body(body.as_bytes());
        assert_eq!(code(guard.admit(&request, None, later(seconds)).await), expected, "{body}");
    }
}

#[tokio::test]
async fn an_unsigned_body_passes_only_where_it_is_allowed_or_unseen() {
    let (strict, lax) = (guard(Rules::new()), guard(Rules::new().allow_unsigned_body()));
    let request = signed(b"");
    assert_eq!(strict.admit(&request, None, NOW).await.unwrap_err().body_limit(), Some(0));
    assert_eq!(code(strict.admit(&request.clone().body(b"x"), None, NOW).await), REFUSED);
    assert_eq!(code(lax.admit(&request, None, NOW).await), "OK");
    assert_eq!(code(lax.admit(&signed(b"x"), None, NOW).await), "BODY_TOO_LARGE");
    for expected in ["OK", "REPLAYED"] {
        assert_eq!(code(strict.admit_forwarded(&request, None, NOW).await), expected);
    }
}

#[tokio::test]
async fn a_signature_that_would_be_remembered_for_long_is_refused() {
    let value = format!("Bearer {}", presenter().token(NOW).unwrap());
    let request = head(vec![("authorization", value)]).body(b"");
    for (validity, expected) in [(600, "OK"), (601, REFUSED)] {
        let mut coverage = Coverage::default();
        (coverage.headers, coverage.validity) = (vec!["authorization".into()], validity);
        let headers = signer().sign(&request, &coverage, NOW, &[1; 64]).unwrap().into_iter();
        let request = headers.fold(request.clone(), |all, (name, value)| all.header(name, value));
        assert_eq!(code(guard(Rules::new()).admit(&request, None, NOW).await), expected);
    }
}

#[tokio::test]
async fn the_layers_sign_a_body_check_it_and_hand_it_on() {
    let echo = Router::new().route("/notes", post(async |note: String| note));
    let app: Router = echo.layer(guard(Rules::new().max_body_bytes(5)));
    for (note, status) in [("", 200), ("12345", 200), ("123456", 413)] {
        let request = http::Request::post("/notes").header("host", "api.test");
        let request = request.body(Body::from(note)).unwrap();
        let response = presenter().layer(app.clone()).oneshot(request).await.unwrap();
        assert_eq!(response.status(), status);
        let answer = to_bytes(response.into_body(), 999).await.unwrap();
        assert_eq!(answer == note.as_bytes(), status == 200);
    }
}
