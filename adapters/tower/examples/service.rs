//! An axum service with a public route and three protected ones.
//!
//! `service ISSUER,… AUDIENCE [CA_FILE CONNECT_TO…]` prints its address, and serves until it is stopped. The
//! last arguments are for issuers that are served from this machine.

use std::net::SocketAddr;

use axum::Router;
use axum::routing::{get, post};
use pinproof_core::agent::{Audience, Issuers, Policy};
use pinproof_discovery::{Https, HttpsOptions, PinStore, Sources, Verifier};
use pinproof_tower::{Agent, AgentGuard, BoxError, Rules};

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let args: Vec<_> = std::env::args().skip(1).collect();
    let [issuers, audience, network @ ..] = &args[..] else {
        return Err("usage: service ISSUER,… AUDIENCE [CA_FILE CONNECT_TO…]".into());
    };
    let mut https = HttpsOptions::default();
    if let [authority, routes @ ..] = network {
        https.ca_certificates.push(std::fs::read(authority)?);
        https.connect_to = routes.iter().map(|route| route.parse()).collect::<Result<_, _>>()?;
    }
    let issuers = Issuers::Only(issuers.split(',').map(str::parse).collect::<Result<_, _>>()?);
    let policy = Policy::new(issuers, Audience::Required(audience.clone()));
    let verifier =
        Verifier::new(Sources::new().then(Https::new(https)?), policy, PinStore::in_memory());
    let rules = Rules::new()
        .allow_preflight()
        .public("GET /health")?
        .route("POST /notes", ["read:codebase"])?
        .route("GET /code/**", ["read:codebase"])?
        .route("/admin/**", ["admin:users"])?;

    let whoami = get(async |agent: Agent| agent.id().to_owned());
    let app = Router::new()
        .route("/health", get("ok"))
        .route("/code/{*file}", whoami.clone())
        .route("/admin/users", whoami)
        .route("/notes", post(async |note: String| note).options("preflight"))
        .layer(AgentGuard::new(verifier, rules)?);
    let socket = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    println!("http://{}", socket.local_addr()?);
    Ok(axum::serve(socket, app.into_make_service_with_connect_info::<SocketAddr>()).await?)
}
