//! The page on which a person decides, and sees what agents did.

mod view;

use std::sync::Arc;

use axum::Router;
use axum::extract::{Path, RawQuery, State};
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::middleware::map_response;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use pinproof_gate::approvals::Approvals;
use pinproof_gate::{Error, Home};
use serde_json::{Value, json};
use subtle::ConstantTimeEq;
use zeroize::Zeroizing;

pub use self::view::{RequestView, describe};
use crate::activity::{self, Filter};

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'";
/// Recorded as the approver, since the page has no user accounts.
const APPROVER: &str = "the approvals page";
const MAX_EVENTS: usize = 500;

struct Page {
    home: Home,
    approvals: Approvals,
    secret: Zeroizing<String>,
}

pub fn router(home: &Home) -> Router {
    let file = |kind: &'static str, text: &'static str| {
        get(async move || ([(header::CONTENT_TYPE, kind)], text))
    };
    Router::new()
        .route("/", file("text/html; charset=utf-8", include_str!("page.html")))
        .route("/page.js", file("text/javascript; charset=utf-8", include_str!("page.js")))
        .route("/page.css", file("text/css; charset=utf-8", include_str!("page.css")))
        .route("/requests", get(list))
        .route("/requests/{id}/{decision}", post(decide))
        .route("/standing", get(standing))
        .route("/activity", get(list_activity))
        .layer(map_response(harden))
        .with_state(Arc::new(Page {
            home: home.clone(),
            approvals: Approvals::of(home),
            secret: home.page_secret(),
        }))
}

async fn harden(mut response: Response) -> Response {
    for (name, value) in [
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::CACHE_CONTROL, "no-store"),
        (header::REFERRER_POLICY, "no-referrer"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    ] {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}

async fn list(State(page): State<Arc<Page>>, headers: HeaderMap) -> Response {
    page.answer(&headers, |approvals| {
        Ok(json!(Vec::from_iter(approvals.waiting()?.iter().map(RequestView::from))))
    })
}

async fn standing(State(page): State<Arc<Page>>, headers: HeaderMap) -> Response {
    page.answer(&headers, |approvals| {
        Ok(approvals
            .standing()?
            .iter()
            .map(|standing| json!({"id": standing.id, "title": describe(standing)}))
            .collect())
    })
}

/// It reads and verifies trails, which must not hold up a decision.
async fn list_activity(
    State(page): State<Arc<Page>>,
    RawQuery(query): RawQuery,
    headers: HeaderMap,
) -> Response {
    let Ok(filter) = Filter::from_query(&query.unwrap_or_default()) else {
        return StatusCode::BAD_REQUEST.into_response();
    };
    let answer = move || {
        page.answer(&headers, |_| {
            Ok(activity::newest(&page.home, &filter, MAX_EVENTS)?
                .iter()
                .rev()
                .map(activity::Event::cells)
                .collect())
        })
    };
    tokio::task::spawn_blocking(answer)
        .await
        .unwrap_or_else(|_| StatusCode::INTERNAL_SERVER_ERROR.into_response())
}

async fn decide(
    State(page): State<Arc<Page>>,
    Path((id, decision)): Path<(String, String)>,
    headers: HeaderMap,
) -> Response {
    let decide = match &*decision {
        "approve" => Approvals::approve,
        "always" => Approvals::approve_always,
        "deny" => Approvals::deny,
        "revoke" => {
            return page.answer(&headers, |approvals| approvals.revoke(&id).map(|_| json!({})));
        }
        _ => return StatusCode::NOT_FOUND.into_response(),
    };
    page.answer(&headers, |approvals| decide(approvals, &id, APPROVER).map(|_| json!({})))
}

impl Page {
    /// The secret is in a header and never a cookie, so no other site can make a browser send it.
    fn answer(
        &self,
        headers: &HeaderMap,
        work: impl FnOnce(&Approvals) -> Result<Value, Error>,
    ) -> Response {
        let given = headers
            .get(header::AUTHORIZATION)
            .and_then(|value| value.as_bytes().strip_prefix(b"Bearer "));
        let (status, body) = match bool::from(
            given.unwrap_or_default().ct_eq(self.secret.as_bytes()),
        )
        .then(|| work(&self.approvals))
        {
            None => (
                StatusCode::UNAUTHORIZED,
                json!({"error": "Open the whole address that `agentgate approvals serve` printed."}),
            ),
            Some(Err(why)) => (StatusCode::CONFLICT, json!({"error": why.to_string()})),
            Some(Ok(body)) => (StatusCode::OK, body),
        };
        (status, [(header::CONTENT_TYPE, "application/json")], body.to_string()).into_response()
    }
}
