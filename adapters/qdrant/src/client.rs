//! The connection. It uses the client's generated services, since its own connection takes no
//! certificate authority and prints to standard output.

use std::error::Error as _;
use std::time::Duration;

use pinproof_store::net::{Address, CertificateCheck, Failure, TlsVerifier, retry};
use pinproof_store::net::{CONNECT_TIMEOUT, MAX_RESPONSE_BYTES, REQUEST_TIMEOUT};
use pinproof_store::{Access, Error};
use qdrant_client::qdrant::collections_client::CollectionsClient;
use qdrant_client::qdrant::points_client::PointsClient;
use qdrant_client::qdrant::{ListAliasesRequest, ListCollectionsRequest};
use tonic::metadata::AsciiMetadataValue;
use tonic::service::Interceptor;
use tonic::service::interceptor::InterceptedService;
use tonic::transport::{Channel, ClientTlsConfig, Endpoint};
use tonic::{Code, Request, Response, Status};

const REST_PORT: u16 = 6333;
const GRPC_PORT: u16 = 6334;

type Service = InterceptedService<Channel, ApiKey>;

#[derive(Clone)]
pub(crate) struct ApiKey(Option<AsciiMetadataValue>);

impl Interceptor for ApiKey {
    fn call(&mut self, mut request: Request<()>) -> Result<Request<()>, Status> {
        if let Some(key) = &self.0 {
            request.metadata_mut().insert("api-key", key.clone());
        }
        Ok(request)
    }
}

#[derive(Clone)]
pub(crate) struct Client {
    channel: Channel,
    key: ApiKey,
    access: Access,
    server: String,
}

impl Client {
    pub async fn connect(location: &str, access: &Access) -> Result<Self, Error> {
        let mut address = Address::parse(location, "qdrant", &[])?;
        if !address.path.is_empty() {
            return Err(Error::invalid_setting(
                "the location has a path; name the collection apart from it",
            ));
        }
        let port = *address.port.get_or_insert(GRPC_PORT);
        let mut client = Self::at(&address, access)?;
        // People know the REST port, and Qdrant serves gRPC on the next.
        if port == REST_PORT && client.probe().await.is_err() {
            address.port = Some(GRPC_PORT);
            client = Self::at(&address, access)?;
        }
        retry(|| client.probe()).await?;
        Ok(client)
    }

    fn at(address: &Address, access: &Access) -> Result<Self, Error> {
        let secret = access.expose_to(&address.host, address.is_tls, "use qdrant+https://")?;
        let mut key = (secret.map(AsciiMetadataValue::try_from).transpose()).map_err(|_| {
            Error::invalid_setting("the API key holds a character that a header cannot")
        })?;
        key.iter_mut().for_each(|key| key.set_sensitive(true));
        let mut endpoint = Endpoint::from_shared(address.to_string()).map_err(Error::store)?;
        if address.is_tls {
            let verifier = TlsVerifier::new(access.custom_authorities(), CertificateCheck::Full)?;
            let name = ClientTlsConfig::new().domain_name(address.host.trim_matches(['[', ']']));
            endpoint = endpoint.tls_config_with_verifier(name, verifier).map_err(Error::store)?;
        }
        let channel = endpoint.connect_timeout(CONNECT_TIMEOUT).connect_lazy();
        let server = format!("Qdrant at {address}");
        Ok(Self { channel, key: ApiKey(key), access: access.clone(), server })
    }

    /// Succeeds if the server speaks Qdrant's gRPC, whether or not it accepts our key.
    async fn probe(&self) -> Result<(), Failure> {
        let Err(status) = with_timeout(self.collections().list(ListCollectionsRequest {})).await
        else {
            return Ok(());
        };
        let advice = format!(
            "give the gRPC port ({GRPC_PORT} by default) and not the REST one, and use \
             qdrant+https:// only if the server has TLS"
        );
        match (status.code(), self.failure(&status)) {
            (Code::Unauthenticated | Code::PermissionDenied, _) => Ok(()),
            (Code::Unavailable, Failure::Transient(why)) => {
                Err(Failure::Transient(format!("{why}; {advice}")))
            }
            (Code::Unavailable | Code::ResourceExhausted, failure) => Err(failure),
            _ => Err(Failure::Permanent(format!(
                "{} does not answer in gRPC; {advice}",
                self.server
            ))),
        }
    }

    /// The collection that `name` is an alias of, or else `name`. A key that may not list aliases sees none.
    pub async fn resolve(&self, name: &str) -> Result<String, Error> {
        let list =
            |client: Self, request| async move { client.collections().list_aliases(request).await };
        let aliases = match self.call(ListAliasesRequest {}, list).await {
            Err(Failure::Denied(_)) => Vec::new(),
            answer => answer?.aliases,
        };
        let found = aliases.into_iter().find(|alias| alias.alias_name == name);
        Ok(found.map_or_else(|| name.into(), |alias| alias.collection_name))
    }

    pub fn points(&self) -> PointsClient<Service> {
        PointsClient::with_interceptor(self.channel.clone(), self.key.clone())
            .max_decoding_message_size(MAX_RESPONSE_BYTES)
    }

    pub fn collections(&self) -> CollectionsClient<Service> {
        CollectionsClient::with_interceptor(self.channel.clone(), self.key.clone())
    }

    /// Sends `request`, and sends it again if that may help.
    pub async fn call<R: Clone, T, F>(
        &self,
        request: R,
        send: impl Fn(Self, R) -> F,
    ) -> Result<T, Failure>
    where
        F: Future<Output = Result<Response<T>, Status>>,
    {
        retry(|| {
            let answer = with_timeout(send(self.clone(), request.clone()));
            async { answer.await.map(Response::into_inner).map_err(|status| self.failure(&status)) }
        })
        .await
    }

    fn failure(&self, status: &Status) -> Failure {
        if let Some(cause) = status.source() {
            return Failure::of_transport(&format!("cannot talk to {}", self.server), cause);
        }
        let message = format!("{} answered: {}", self.server, self.access.redact(status.message()));
        let wait = status.metadata().get("retry-after");
        let wait = wait.and_then(|wait| wait.to_str().ok()?.parse().ok()).map(Duration::from_secs);
        match status.code() {
            Code::Unauthenticated | Code::PermissionDenied => {
                Failure::Denied(format!("{message} (check the API key)"))
            }
            Code::NotFound => Failure::NotFound(message),
            // Waiting frees no disk or memory, and lets through no request that is over the whole limit.
            Code::ResourceExhausted
                if ["usage is at", "larger than rate limiter"]
                    .iter()
                    .any(|why| message.contains(why)) =>
            {
                Failure::Permanent(message)
            }
            Code::ResourceExhausted => Failure::Throttled(message, wait),
            Code::Unavailable | Code::DeadlineExceeded | Code::Aborted => {
                Failure::Transient(message)
            }
            Code::Internal | Code::Cancelled | Code::Unknown => Failure::Transient(message),
            _ => Failure::Permanent(message),
        }
    }
}

/// The channel's own time-out would not cover an answer that starts and then stalls.
async fn with_timeout<T>(answer: impl Future<Output = Result<T, Status>>) -> Result<T, Status> {
    let answer = tokio::time::timeout(REQUEST_TIMEOUT, answer).await;
    answer.unwrap_or_else(|_| Err(Status::deadline_exceeded("nothing, within a minute")))
}
