//! The guard as a tower layer.

use std::net::IpAddr;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;
use http::header::{CONTENT_TYPE, HOST};
use http::request::Parts;
use http::{HeaderMap, Method, Request, Response, Uri};
use http_body_util::{Either, Full};
use pinproof_core::agent::wba::HttpRequest;
use tower::{Layer, Service};

use crate::body::{self, Unread};
use crate::{Agent, AgentGuard, BufferedBody, Refusal, now};

/// How long a signed body may take to arrive.
const BODY_TIMEOUT: Duration = Duration::from_secs(60);

pub(crate) type BoxFuture<T, E> = Pin<Box<dyn Future<Output = Result<T, E>> + Send>>;

impl<S> Layer<S> for AgentGuard {
    type Service = Guarded<S>;

    fn layer(&self, inner: S) -> Guarded<S> {
        Guarded { guard: self.clone(), inner }
    }
}

/// A service that only admitted agents reach.
#[derive(Clone)]
pub struct Guarded<S> {
    guard: AgentGuard,
    inner: S,
}

/// Says which guard let the request's agent in, so that a second layer of it counts the request only once.
#[derive(Clone)]
struct AdmittedBy(AgentGuard, Agent);

impl<S, RequestBody, ResponseBody> Service<Request<RequestBody>> for Guarded<S>
where
    S: Service<Request<RequestBody>, Response = Response<ResponseBody>, Future: Send>
        + Clone
        + Send
        + 'static,
    RequestBody: BufferedBody,
{
    type Response = Response<Either<ResponseBody, Full<Bytes>>>;
    type Error = S::Error;
    type Future = BoxFuture<Self::Response, S::Error>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(context)
    }

    fn call(&mut self, request: Request<RequestBody>) -> Self::Future {
        // The service that was polled is the one that is ready, and a clone of it may not be.
        let replacement = self.clone();
        let Self { guard, mut inner } = std::mem::replace(self, replacement);
        Box::pin(async move {
            let (mut parts, mut body) = request.into_parts();
            Ok(match admit(guard, &mut parts, &mut body).await {
                Ok(()) => inner.call(Request::from_parts(parts, body)).await?.map(Either::Left),
                Err(refusal) if parts.method == Method::POST && is_grpc(&parts.headers) => {
                    refusal.grpc_response().map(Either::Right)
                }
                Err(refusal) => refusal.response().map(Either::Right),
            })
        })
    }
}

async fn admit<B: BufferedBody>(
    guard: AgentGuard,
    parts: &mut Parts,
    body: &mut B,
) -> Result<(), Refusal> {
    if let Some(AdmittedBy(_, agent)) = parts
        .extensions
        .get()
        .filter(|admitted_by: &&AdmittedBy| admitted_by.0.shares_state_with(&guard))
    {
        return agent.check(guard.needed.iter());
    }
    let (request, peer) = (AgentGuard::read(parts), peer(parts));
    let request = if body.is_end_stream() { request.body(&[]) } else { request };
    let mut outcome = guard.admit(&request, peer, now()).await;
    if let Some(limit) = outcome.as_ref().err().and_then(Refusal::body_limit) {
        let read = tokio::time::timeout(BODY_TIMEOUT, body::read(body, limit)).await;
        match read {
            Ok(Ok(bytes)) => outcome = guard.admit(&request.body(&bytes), peer, now()).await,
            Ok(Err(Unread::TooLong)) => {}
            Ok(Err(Unread::Broken)) | Err(_) => {
                return Err(Refusal::not_proved(
                    "the request's body did not arrive whole and in time",
                ));
            }
        }
    }
    if let Some(agent) = outcome? {
        parts.extensions.insert(agent.clone());
        parts.extensions.insert(AdmittedBy(guard, agent));
    }
    Ok(())
}

impl AgentGuard {
    /// A request as [`Self::admit`] takes it. Its scheme is `https` unless its URI has one.
    pub fn read(parts: &Parts) -> HttpRequest {
        let uri = original_uri(parts);
        let host = parts.headers.get(HOST).and_then(|host| host.to_str().ok());
        let authority =
            uri.authority().map(|authority| authority.as_str()).or(host).unwrap_or_default();
        let target = uri.path_and_query().map_or("/", |path| path.as_str());
        let request = HttpRequest::new(
            parts.method.as_str(),
            uri.scheme_str().unwrap_or("https"),
            authority,
            target,
        );
        parts
            .headers
            .iter()
            .fold(request, |request, (name, value)| request.header(name.as_str(), value))
    }
}

pub(crate) fn is_grpc(headers: &HeaderMap) -> bool {
    headers.get(CONTENT_TYPE).is_some_and(|kind| kind.as_bytes().starts_with(b"application/grpc"))
}

/// A nested router is given only the rest of the path, and the client signed all of it.
fn original_uri(parts: &Parts) -> &Uri {
    #[cfg(feature = "axum")]
    if let Some(axum::extract::OriginalUri(uri)) = parts.extensions.get() {
        return uri;
    }
    &parts.uri
}

fn peer(parts: &Parts) -> Option<IpAddr> {
    #[cfg(feature = "axum")]
    if let Some(axum::extract::ConnectInfo::<std::net::SocketAddr>(peer)) = parts.extensions.get() {
        return Some(peer.ip());
    }
    #[cfg(feature = "tonic")]
    if let Some(connection) = parts.extensions.get::<tonic::transport::server::TcpConnectInfo>() {
        return connection.remote_addr().map(|peer| peer.ip());
    }
    parts.extensions.get::<std::net::SocketAddr>().map(|peer| peer.ip())
}
