//! Two agents of different domains authenticate each other, and one then calls the other's protected route.
//!
//! `cargo run -p pinproof-tower --example two_agents`
//!
//! Each domain's documents are made in memory and swapped as a bundle, so it needs no network but loopback.

use std::net::SocketAddr;

use axum::Router;
use axum::routing::{get, post};
use pinproof_core::agent::wba::{DirectoryUrl, KeyDirectory, RequestSigner};
use pinproof_core::agent::{
    self, Audience, Bundle, Challenge, Challenger, Claims, Discovery, Domain, EntityType, Issuer,
    Issuers, Policy, PrivateKey, Response, ResponseForms, Revocations,
};
use pinproof_core::keys;
use pinproof_discovery::{PinStore, Sources, StaticKeyDirectory, Verifier};
use pinproof_io::random;
use pinproof_tower::{Agent, AgentGuard, BoxError, Presenter, Rules, now};
use serde_json::{Value, json};

/// A domain with one agent, and a key with which that agent signs its requests.
#[derive(Clone)]
struct Party {
    issuer: Issuer,
    claims: Claims,
    signer: RequestSigner,
    bundle: Bundle,
}

impl Party {
    fn new(domain: &str, name: &str, capability: &str, audience: &str) -> Result<Self, BoxError> {
        let domain: Domain = domain.parse()?;
        let issuer = Issuer::new(domain.clone(), "k1", PrivateKey::from_scalar(&*random()?)?);
        let mut claims = Claims::new(domain.agent_id(name), vec![capability.parse()?]);
        claims.audience = Some(audience.into());
        let declared = agent::Agent::new(&claims.agent_id, name, claims.capabilities.clone());
        let document =
            Discovery::new(&domain, EntityType::Both, 0, ("k1", &issuer.public_key()), now())?;
        let list = Revocations::new(&domain, now())?.signed(&issuer, now())?;
        let bundle = Bundle::new(&[document.with_agent(&declared, now())?], &[list], None, now())?;
        let signer =
            RequestSigner::new(keys::PrivateKey::from_seed(&*random()?), DirectoryUrl::of(&domain));
        Ok(Self { issuer, claims, signer, bundle })
    }

    /// How `other` verifies this party's agent.
    fn verifier_for(&self, other: &Self) -> Result<Verifier, BoxError> {
        let domain = self.issuer.domain();
        let keys = StaticKeyDirectory::new(
            DirectoryUrl::of(domain),
            KeyDirectory::new([self.signer.public_key()])?,
        );
        let audience = Audience::Required(other.issuer.domain().to_string());
        let policy = Policy::new(Issuers::Only(vec![domain.clone()]), audience);
        Ok(Verifier::new(
            Sources::new().then(self.bundle.clone()).then(keys),
            policy,
            PinStore::in_memory(),
        ))
    }

    /// Its credential, and its answer to a challenge.
    fn introduce(&self, challenge: &str) -> Result<String, BoxError> {
        let response = self.issuer.respond(&Challenge::parse(challenge.as_bytes())?)?;
        let credential = self.issuer.issue(&self.claims, now(), *random()?)?;
        Ok(json!({"credential": credential, "response": response.to_json()}).to_string())
    }
}

/// The librarian serves reports to agents of the scout's domain, and introduces itself on request.
async fn serve(librarian: Party, scout: &Party) -> Result<SocketAddr, BoxError> {
    let rules = Rules::new().route("GET /reports/*", ["read:reports"])?.public("POST /hello")?;
    let guard = AgentGuard::new(scout.verifier_for(&librarian)?, rules)?;
    let hello = async move |challenge: String| {
        librarian.introduce(&challenge).map_err(|error| error.to_string())
    };
    let app = Router::new()
        .route("/hello", post(hello))
        .route(
            "/reports/{name}",
            get(async |agent: Agent| format!("the report, for {}", agent.id())),
        )
        .layer(guard);
    let socket = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    let address = socket.local_addr()?;
    tokio::spawn(
        axum::serve(socket, app.into_make_service_with_connect_info::<SocketAddr>()).into_future(),
    );
    Ok(address)
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let mut scout = Party::new("field.example", "scout", "read:reports", "library.example")?;
    let librarian = Party::new("library.example", "librarian", "execute:lookup", "field.example")?;
    let origin = format!("http://{}", serve(librarian.clone(), &scout).await?);
    let client = reqwest::Client::builder()
        .tls_backend_preconfigured(pinproof_io::tls::client(Vec::new())?)
        .no_proxy()
        .build()?;

    // The scout makes sure of the librarian before it sends anything of its own.
    let challenge = Challenge::new(*random()?, now(), None);
    let hello = client.post(format!("{origin}/hello")).body(challenge.to_json().to_string());
    let answer: Value = serde_json::from_slice(&hello.send().await?.bytes().await?)?;
    let token = answer["credential"].as_str().ok_or("no credential")?;
    let agent = librarian.verifier_for(&scout)?.verify(token, now()).await?;
    let response = Response::parse(answer["response"].to_string().as_bytes())?;
    Challenger::new(challenge).accept(&response, &agent, ResponseForms::Current, now())?;
    println!("The scout has verified {}.", agent.agent_id());

    // The librarian makes sure of the scout on every request, by the key that its credential is bound to.
    scout.claims.bound_key = Some(scout.signer.public_key().id());
    let presenter = Presenter::issuing(&origin, scout.issuer, scout.claims)?.signing(scout.signer);
    let url = format!("{origin}/reports/march");
    let headers = presenter.headers("GET", &url, now())?;
    for (who, headers) in [
        ("The scout", &headers[..]),
        ("A replay", &headers),
        ("A thief of its token", &headers[..1]),
    ] {
        let request = headers
            .iter()
            .fold(client.get(&url), |request, (name, value)| request.header(*name, value));
        let response = request.send().await?;
        println!("{who} gets {}: {}", response.status().as_u16(), response.text().await?);
    }
    Ok(())
}
