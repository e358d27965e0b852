//! The client's side: a credential on each request, renewed in time and, if it is bound, with a signature.

use std::sync::{Arc, Mutex, PoisonError};
use std::task::{Context, Poll};

use bytes::Bytes;
use http::{HeaderName, HeaderValue, Request, Uri};
use pinproof_core::UnixTime;
use pinproof_core::agent::wba::{Coverage, HttpRequest, RequestSigner, SignError};
use pinproof_core::agent::{Claims, Credential, DocumentError, Issuer, Rejection};
use pinproof_core::encoding::Printable;
use pinproof_io::random;
use tower::{Layer, Service};

use crate::layer::{BoxFuture, is_grpc};
use crate::{BoxError, BufferedBody, GRPC_HEADER, body, now};

/// Why a request was not given a credential.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message says what its variant means")]
pub enum PresentError {
    #[error(transparent)]
    Url(#[from] DocumentError),
    #[error("a credential is not sent in clear to {}; use https", Printable::quoted(.0))]
    Cleartext(String),
    #[error("this credential is not for {}", Printable::quoted(.0))]
    OtherOrigin(String),
    #[error("no credential could be had: {0}")]
    Source(BoxError),
    #[error("the credential is unusable: {0}")]
    Token(#[from] Rejection),
    #[error(transparent)]
    Sign(#[from] SignError),
}

type Source = dyn Fn(UnixTime) -> Result<String, BoxError> + Send + Sync;

/// Presents one agent to one service. It is a tower layer for clients. Clones share the credential.
#[derive(Clone)]
#[must_use]
pub struct Presenter {
    origin: HttpRequest,
    source: Arc<Source>,
    /// The token, and when to replace it.
    cached_token: Arc<Mutex<Option<(String, UnixTime)>>>,
    signer: Option<RequestSigner>,
    is_single_use: bool,
    allows_cleartext: bool,
}

impl Presenter {
    /// For the service at `origin`, such as `https://api.example.net`, and no other. `source` is called for a token
    /// at first, and again when four fifths of the last one's life have passed.
    pub fn new(
        origin: &str,
        source: impl Fn(UnixTime) -> Result<String, BoxError> + Send + Sync + 'static,
    ) -> Result<Self, PresentError> {
        let (origin, source) = (HttpRequest::to("GET", origin)?, Arc::new(source));
        Ok(Self {
            origin,
            source,
            cached_token: Arc::default(),
            signer: None,
            is_single_use: false,
            allows_cleartext: false,
        })
    }

    /// As [`Self::new`], for an agent that holds its domain's key.
    pub fn issuing(origin: &str, issuer: Issuer, claims: Claims) -> Result<Self, PresentError> {
        Self::new(origin, move |now| Ok(issuer.issue(&claims, now, *random()?)?))
    }

    /// Signs each request, as a credential that is bound to this key needs.
    pub fn signing(self, signer: RequestSigner) -> Self {
        Self { signer: Some(signer), ..self }
    }

    /// Gets a new token for each request, for a service that refuses replays of bearer tokens.
    pub fn single_use(self) -> Self {
        Self { is_single_use: true, ..self }
    }

    /// Sends the credential over plain HTTP beyond loopback, as within a mesh that encrypts by itself.
    pub fn allow_clear(self) -> Self {
        Self { allows_cleartext: true, ..self }
    }

    /// A current token, such as for MCP or a WebSocket's message.
    pub fn token(&self, now: UnixTime) -> Result<String, PresentError> {
        let cached_token = || self.cached_token.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((token, _)) =
            cached_token().clone().filter(|(_, until)| now < *until && !self.is_single_use)
        {
            return Ok(token);
        }
        // The source is the caller's code, so no lock is held while it runs.
        let token = (self.source)(now).map_err(PresentError::Source)?;
        let credential = Credential::parse(&token)?;
        let [start, end] =
            ["iat", "exp"].map(|name| credential.unverified_claims()[name].as_i64().unwrap_or(0));
        *cached_token() = Some((token.clone(), UnixTime::from_seconds(end - (end - start) / 5)));
        Ok(token)
    }

    /// Makes the next request get a new token, as after a 401.
    pub fn forget(&self) {
        *self.cached_token.lock().unwrap_or_else(PoisonError::into_inner) = None;
    }

    /// The headers to add to a request with no body, for `url`, which is spelled as it will be sent.
    pub fn headers(
        &self,
        method: &str,
        url: &str,
        now: UnixTime,
    ) -> Result<Vec<(&'static str, String)>, PresentError> {
        self.present(HttpRequest::to(method, url)?, false, now)
    }

    /// The same for a request with this body, which a signature then covers.
    pub fn headers_with_body(
        &self,
        method: &str,
        url: &str,
        body: &[u8],
        now: UnixTime,
    ) -> Result<Vec<(&'static str, String)>, PresentError> {
        let request = HttpRequest::to(method, url)?;
        self.present(if self.signer.is_some() { request.body(body) } else { request }, false, now)
    }

    fn present(
        &self,
        request: HttpRequest,
        is_grpc: bool,
        now: UnixTime,
    ) -> Result<Vec<(&'static str, String)>, PresentError> {
        let (scheme, authority) = (request.scheme(), request.authority());
        if (scheme, authority) != (self.origin.scheme(), self.origin.authority()) {
            return Err(PresentError::OtherOrigin(format!("{scheme}://{authority}")));
        }
        if scheme != "https" && !self.allows_cleartext && !is_loopback(authority) {
            return Err(PresentError::Cleartext(authority.into()));
        }
        let token = self.token(now)?;
        let (name, value) = if is_grpc {
            (GRPC_HEADER, token)
        } else {
            ("authorization", format!("AgentPin {token}"))
        };
        let Some(signer) = &self.signer else { return Ok(vec![(name, value)]) };
        let mut coverage = Coverage::default();
        (coverage.headers, coverage.validity) = (vec![name.into()], 60);
        let nonce = random().map_err(|error| PresentError::Source(error.into()))?;
        let signature = signer.sign(&request.header(name, &value), &coverage, now, &nonce)?;
        Ok([(name, value)].into_iter().chain(signature).collect())
    }

    /// tonic's channel adds the origin only after its layers.
    async fn attach<B: BufferedBody>(
        &self,
        mut request: Request<B>,
    ) -> Result<Request<B>, BoxError> {
        let mut bytes = Bytes::new();
        // A gRPC call can be a stream that waits for its answers.
        if self.signer.is_some() && !is_grpc(request.headers()) {
            let read = body::read(request.body_mut(), usize::MAX).await;
            bytes = read.map_err(|_| "the request's body could not be read to sign it")?;
        }
        let (uri, origin) = (request.uri(), &self.origin);
        let authority = uri.authority().map_or(origin.authority(), |authority| authority.as_str());
        let (scheme, target) = (
            uri.scheme_str().unwrap_or(origin.scheme()),
            uri.path_and_query().map_or("/", |path| path.as_str()),
        );
        let sent =
            HttpRequest::new(request.method().as_str(), scheme, authority, target).body(&bytes);
        for (name, value) in self.present(sent, is_grpc(request.headers()), now())? {
            let mut value = HeaderValue::try_from(value)?;
            value.set_sensitive(true);
            request.headers_mut().insert(HeaderName::try_from(name)?, value);
        }
        Ok(request)
    }
}

fn is_loopback(authority: &str) -> bool {
    let uri = authority.parse::<Uri>().unwrap_or_default();
    pinproof_io::is_loopback(uri.host().unwrap_or_default())
}

impl<S> Layer<S> for Presenter {
    type Service = Presenting<S>;

    fn layer(&self, inner: S) -> Presenting<S> {
        Presenting { presenter: self.clone(), inner }
    }
}

/// A client whose requests have a credential.
#[derive(Clone)]
pub struct Presenting<S> {
    presenter: Presenter,
    inner: S,
}

impl<S, B> Service<Request<B>> for Presenting<S>
where
    S: Service<Request<B>, Error: Into<BoxError>, Future: Send> + Clone + Send + 'static,
    B: BufferedBody,
{
    type Response = S::Response;
    type Error = BoxError;
    type Future = BoxFuture<S::Response, BoxError>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        self.inner.poll_ready(context).map_err(Into::into)
    }

    fn call(&mut self, request: Request<B>) -> Self::Future {
        // The service that was polled is the one that is ready, and a clone of it may not be.
        let replacement = self.clone();
        let Self { presenter, mut inner } = std::mem::replace(self, replacement);
        Box::pin(async move {
            let request = presenter.attach(request).await?;
            inner.call(request).await.map_err(Into::into)
        })
    }
}
