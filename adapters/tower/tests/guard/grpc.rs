use pinproof_core::agent::Constraints;
use pinproof_tower::{Presenter, Rules};
use tonic::Code;
use tonic::transport::server::TcpIncoming;
use tonic::transport::{Channel, Server};
use tonic_health::pb::HealthCheckRequest;
use tonic_health::pb::health_client::HealthClient;
use tower::Layer;

use crate::{claims, guard, issuer, signer};

#[tokio::test]
async fn a_tonic_server_and_client() {
    let rules = Rules::new()
        .route("/grpc.health.v1.Health/Check", ["read:health"])
        .unwrap()
        .allow_unsigned_body();
    let incoming = TcpIncoming::bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let origin = format!("http://{}", incoming.local_addr().unwrap());
    let (_reporter, health) = tonic_health::server::health_reporter();
    tokio::spawn(
        Server::builder().layer(guard(rules)).add_service(health).serve_with_incoming(incoming),
    );
    let channel = Channel::from_shared(origin.clone()).unwrap().connect().await.unwrap();
    let ask = HealthCheckRequest::default;

    let refused = HealthClient::new(channel.clone()).check(ask()).await.unwrap_err();
    assert_eq!((refused.code(), refused.message()), (Code::Unauthenticated, "CREDENTIAL_MISSING"));

    let mut claims = claims("scout");
    claims.bound_key = Some(signer().public_key().id());
    claims.constraints = Constraints::parse(br#"{"ip_allowlist": ["127.0.0.1"]}"#).unwrap();
    let thief = Presenter::issuing(&origin, issuer(), claims).unwrap();
    let mut client = HealthClient::new(thief.clone().signing(signer()).layer(channel.clone()));
    client.check(ask()).await.unwrap();
    assert_eq!(client.watch(ask()).await.unwrap_err().code(), Code::PermissionDenied);
    let refused = HealthClient::new(thief.layer(channel)).check(ask()).await.unwrap_err();
    assert_eq!(
        (refused.code(), refused.message()),
        (Code::Unauthenticated, "POSSESSION_NOT_PROVED")
    );
}
