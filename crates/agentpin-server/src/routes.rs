//! What each URL answers.

use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::Result;
use axum::Router;
use axum::extract::{ConnectInfo, Request, State};
use axum::http::header::{self, HeaderMap, HeaderName, HeaderValue};
use axum::http::{Method, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use pinproof_core::agent::wba::KeyDirectory;
use pinproof_core::agent::{Card, Discovery, Revocations, VectorKeys};
use pinproof_core::encoding::Printable;
use pinproof_core::schema;
use serde_json::json;

use crate::directory::Directory;
use crate::metrics::{self, Metrics, Route};
use crate::site::{Served, Site, Snapshot};
use crate::token::{self, TokenService};

const JWKS_PATH: &str = "/.well-known/jwks.json";
const METHODS: &str = "GET, HEAD, OPTIONS";
const JSON: (HeaderName, &str) = (header::CONTENT_TYPE, "application/json");
const NO_STORE: (HeaderName, &str) = (header::CACHE_CONTROL, "no-store");

const SECURITY: [(HeaderName, &str); 4] = [
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::X_FRAME_OPTIONS, "DENY"),
    (header::CONTENT_SECURITY_POLICY, "default-src 'none'"),
    (header::REFERRER_POLICY, "no-referrer"),
];

/// The documents are public, so any page may read them.
const CORS: [(HeaderName, &str); 4] = [
    (header::ACCESS_CONTROL_ALLOW_ORIGIN, "*"),
    (header::ACCESS_CONTROL_ALLOW_METHODS, METHODS),
    (header::ACCESS_CONTROL_ALLOW_HEADERS, "If-None-Match, Cache-Control"),
    (header::ACCESS_CONTROL_EXPOSE_HEADERS, "ETag"),
];

pub struct Service {
    site: Arc<Site>,
    directory: Option<Directory>,
    tokens: Option<TokenService>,
    metrics: Metrics,
    discovery_caching: HeaderValue,
    list_caching: HeaderValue,
    sends_hsts: bool,
}

impl Service {
    /// `max_ages` are those of the discovery document and of the list.
    pub fn new(
        site: Arc<Site>,
        directory: Option<Directory>,
        tokens: Option<TokenService>,
        max_ages: [u32; 2],
        sends_hsts: bool,
    ) -> Result<Arc<Self>> {
        let [discovery_caching, list_caching] = max_ages.map(|seconds| match seconds {
            0 => HeaderValue::try_from("no-cache"),
            _ => HeaderValue::try_from(format!("public, max-age={seconds}")),
        });
        let (discovery_caching, list_caching) = (discovery_caching?, list_caching?);
        Ok(Arc::new(Self {
            site,
            directory,
            tokens,
            metrics: Metrics::default(),
            discovery_caching,
            list_caching,
            sends_hsts,
        }))
    }

    pub fn entity(&self) -> String {
        self.site.current().discovery.parsed.entity().to_string()
    }

    pub fn router(self: &Arc<Self>) -> Router {
        // One handler, since the list's path is the document's to choose and can change on a reload.
        Router::new().fallback(handle).with_state(self.clone())
    }

    /// For a port of its own, which a proxy in front of the documents does not expose.
    pub fn metrics_router(self: &Arc<Self>) -> Router {
        Router::new().route("/metrics", get(scrape)).with_state(self.clone())
    }

    fn get(&self, route: Route, snapshot: &Snapshot, headers: &HeaderMap) -> Response {
        let (discovery_caching, list_caching) = (&self.discovery_caching, &self.list_caching);
        let found = match route {
            Route::Discovery => Some(document(&snapshot.discovery, discovery_caching, headers)),
            Route::Revocations => {
                snapshot.revocations.as_ref().map(|list| document(list, list_caching, headers))
            }
            Route::VectorKeys => {
                self.site.ring.current().map(|ring| document(&ring, list_caching, headers))
            }
            Route::Card => {
                self.site.card.current().map(|card| document(&card, discovery_caching, headers))
            }
            Route::SchemaPin => {
                self.site.tool_key.current().map(|key| document(&key, list_caching, headers))
            }
            Route::SchemaPinRevocations => {
                self.site.tool_list.current().map(|list| document(&list, list_caching, headers))
            }
            Route::KeyDirectory => self.directory.as_ref().map(|directory| {
                directory.response(headers).unwrap_or_else(|error| {
                    tracing::error!(%error, "cannot sign the key directory");
                    StatusCode::INTERNAL_SERVER_ERROR.into_response()
                })
            }),
            Route::Health => Some(([JSON, NO_STORE], r#"{"status":"ok"}"#).into_response()),
            Route::Jwks => Some(jwks(snapshot, list_caching)),
            Route::Token | Route::Other => None,
        };
        found.unwrap_or_else(|| {
            (StatusCode::NOT_FOUND, [JSON, NO_STORE], r#"{"error":"not found"}"#).into_response()
        })
    }
}

async fn scrape(State(service): State<Arc<Service>>) -> Response {
    let is_config_stale = service.tokens.as_ref().is_some_and(TokenService::is_stale);
    match service.metrics.render(&service.site, is_config_stale) {
        Ok(text) => {
            ([(header::CONTENT_TYPE, metrics::CONTENT_TYPE), NO_STORE], text).into_response()
        }
        Err(_) => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
    }
}

async fn handle(State(service): State<Arc<Service>>, request: Request) -> Response {
    let (snapshot, method, uri) =
        (service.site.current(), request.method().clone(), request.uri().clone());
    let client =
        request.extensions().get().map(|ConnectInfo::<SocketAddr>(client)| client.ip().to_string());
    let route = route(uri.path(), &snapshot.discovery.parsed);
    let mut response = match (route, &service.tokens) {
        (Route::Token, Some(tokens)) if method == Method::POST => tokens.respond(request).await,
        (Route::Token, Some(_)) => {
            (StatusCode::METHOD_NOT_ALLOWED, [(header::ALLOW, "POST")]).into_response()
        }
        (Route::Token | Route::Other, _) => service.get(route, &snapshot, request.headers()),
        _ => match method {
            Method::GET | Method::HEAD => service.get(route, &snapshot, request.headers()),
            Method::OPTIONS => (StatusCode::NO_CONTENT, [(header::ALLOW, METHODS)]).into_response(),
            _ => (StatusCode::METHOD_NOT_ALLOWED, [(header::ALLOW, METHODS)]).into_response(),
        },
    };
    let cors =
        CORS.into_iter().filter(|_| !matches!(route, Route::Health | Route::Token | Route::Other));
    let hsts =
        service.sends_hsts.then_some((header::STRICT_TRANSPORT_SECURITY, "max-age=31536000"));
    let headers = SECURITY.into_iter().chain(cors).chain(hsts);
    response
        .headers_mut()
        .extend(headers.map(|(name, value)| (name, HeaderValue::from_static(value))));

    service.metrics.count(route, response.status());
    let (method, path) =
        (Printable::new(method.as_str()).cut(20), Printable::new(uri.path()).cut(200));
    tracing::info!(client, %method, %path, status = response.status().as_u16(), "request");
    response
}

fn route(path: &str, discovery: &Discovery) -> Route {
    let declared = || {
        discovery
            .revocation_endpoint()?
            .strip_prefix("https://")?
            .strip_prefix(discovery.entity().as_str())
    };
    match path {
        Discovery::PATH => Route::Discovery,
        Revocations::PATH => Route::Revocations,
        VectorKeys::PATH => Route::VectorKeys,
        Card::PATH => Route::Card,
        KeyDirectory::PATH => Route::KeyDirectory,
        schema::Discovery::PATH => Route::SchemaPin,
        schema::Revocations::PATH => Route::SchemaPinRevocations,
        "/health" => Route::Health,
        JWKS_PATH => Route::Jwks,
        token::PATH => Route::Token,
        _ if declared() == Some(path) => Route::Revocations,
        _ => Route::Other,
    }
}

/// For stock JWT libraries. They read no revocation list, so a revoked key is left out.
fn jwks(snapshot: &Snapshot, caching: &HeaderValue) -> Response {
    let keys = Vec::from_iter(snapshot.valid_keys().map(|listed| {
        let mut jwk = listed.key.to_jwk(&listed.kid);
        jwk["alg"] = "ES256".into();
        jwk
    }));
    let mut response = ([JSON], json!({"keys": keys}).to_string()).into_response();
    response.headers_mut().insert(header::CACHE_CONTROL, caching.clone());
    response
}

fn document<T>(served: &Served<T>, caching: &HeaderValue, request: &HeaderMap) -> Response {
    let values =
        request.get_all(header::IF_NONE_MATCH).iter().filter_map(|value| value.to_str().ok());
    let mut tags =
        values.flat_map(|value| value.split(',')).map(|tag| tag.trim().trim_start_matches("W/"));
    let is_current = tags.any(|tag| tag == "*" || served.etag == tag);
    let mut response = match is_current {
        true => StatusCode::NOT_MODIFIED.into_response(),
        false => Response::new(served.body.clone().into()),
    };
    let headers = response.headers_mut();
    // Leave room for the headers that every response gets.
    headers.reserve(16);
    headers.insert(header::ETAG, served.etag.clone());
    headers.insert(header::CACHE_CONTROL, caching.clone());
    headers.extend((!is_current).then(|| (JSON.0, HeaderValue::from_static(JSON.1))));
    response
}
