use std::fmt::Display;

use bytes::Bytes;
use http::header::{CACHE_CONTROL, CONTENT_TYPE, RETRY_AFTER, WWW_AUTHENTICATE};
use http::{HeaderName, HeaderValue, Response, StatusCode};
use http_body_util::Full;
use pinproof_core::agent::Rejection;
use pinproof_discovery::Error;
use serde_json::{Value, json};

/// Why a request was turned away. The response that a layer gives for one has it as an extension, for a log.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("[{code}] {cause}")]
pub struct Refusal {
    status: StatusCode,
    code: &'static str,
    cause: String,
    body_limit: Option<usize>,
}

impl Refusal {
    fn new(status: StatusCode, code: &'static str, cause: impl Display) -> Self {
        Self { status, code, cause: cause.to_string(), body_limit: None }
    }

    pub(crate) fn unauthorized(code: &'static str, cause: impl Display) -> Self {
        Self::new(StatusCode::UNAUTHORIZED, code, cause)
    }

    pub(crate) fn forbidden(code: &'static str, cause: impl Display) -> Self {
        Self::new(StatusCode::FORBIDDEN, code, cause)
    }

    pub(crate) fn unavailable(code: &'static str, cause: impl Display) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, code, cause)
    }

    pub(crate) fn not_proved(cause: impl Display) -> Self {
        Self::unauthorized("POSSESSION_NOT_PROVED", cause)
    }

    /// Stands unless the body turns out to be empty.
    pub(crate) fn unsigned_body() -> Self {
        let cause = "the request's signature does not cover content-digest, so it may have no body";
        Self { body_limit: Some(0), ..Self::not_proved(cause) }
    }

    /// Stands unless the body turns out to have at most `limit` bytes.
    pub(crate) fn unread_body(limit: usize) -> Self {
        let cause =
            format!("a signed body must be read to be checked, and may have at most {limit} bytes");
        let refusal = Self::new(StatusCode::PAYLOAD_TOO_LARGE, "BODY_TOO_LARGE", cause);
        Self { body_limit: Some(limit), ..refusal }
    }

    pub(crate) fn no_credential() -> Self {
        Self::unauthorized("CREDENTIAL_MISSING", "exactly one AgentPin credential is needed")
    }

    /// Is there when all that the guard lacks is the request's body. If that has at most this many bytes, ask again
    /// with it. Otherwise the refusal stands.
    pub fn body_limit(&self) -> Option<usize> {
        self.body_limit
    }

    /// 401 if the agent is not who it says, 403 if it may not do this, 413 if its signed body is too long, and 503
    /// if it could not be checked.
    pub fn status(&self) -> StatusCode {
        self.status
    }

    /// The stable code.
    pub fn code(&self) -> &'static str {
        self.code
    }

    /// The whole reason, for a log.
    pub fn cause(&self) -> &str {
        &self.cause
    }

    /// The body for the client. Why a check failed to run is for the log alone, since it can name the service's
    /// own files and network.
    pub fn to_json(&self) -> Value {
        let is_server_error = self.status == StatusCode::SERVICE_UNAVAILABLE;
        let message = if is_server_error {
            "the credential could not be checked; try again later"
        } else {
            &self.cause
        };
        json!({"error_code": self.code, "error_message": message})
    }

    /// The headers that go with that body.
    pub fn headers(&self) -> Vec<(HeaderName, &'static str)> {
        let mut headers = vec![(CONTENT_TYPE, "application/json"), (CACHE_CONTROL, "no-store")];
        match self.status {
            StatusCode::UNAUTHORIZED => headers.push((WWW_AUTHENTICATE, "AgentPin")),
            StatusCode::SERVICE_UNAVAILABLE => headers.push((RETRY_AFTER, "5")),
            _ => {}
        }
        headers
    }

    /// The HTTP response.
    pub fn response(&self) -> Response<Full<Bytes>> {
        let mut response = self.with(self.headers(), self.to_json().to_string().into());
        *response.status_mut() = self.status;
        response
    }

    /// gRPC has no body for an error, and statuses of its own.
    pub(crate) fn grpc_response(&self) -> Response<Full<Bytes>> {
        let status = match self.status {
            StatusCode::UNAUTHORIZED => "16",
            StatusCode::FORBIDDEN => "7",
            StatusCode::PAYLOAD_TOO_LARGE => "8",
            _ => "14",
        };
        let [status_name, message_name] =
            ["grpc-status", "grpc-message"].map(HeaderName::from_static);
        let headers = vec![
            (CONTENT_TYPE, "application/grpc"),
            (status_name, status),
            (message_name, self.code),
        ];
        self.with(headers, Full::default())
    }

    fn with(
        &self,
        headers: Vec<(HeaderName, &'static str)>,
        body: Full<Bytes>,
    ) -> Response<Full<Bytes>> {
        let mut response = Response::new(body);
        response.headers_mut().extend(
            headers.into_iter().map(|(name, value)| (name, HeaderValue::from_static(value))),
        );
        response.extensions_mut().insert(self.clone());
        response
    }
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        let rejection = match error {
            Error::Rejected(rejection) => rejection,
            Error::PinStore(error) => return Self::unavailable("SYSTEM_ERROR", error),
        };
        // Documents that are broken, stale or out of reach say nothing against the agent.
        let is_unchecked = rejection.cause().code().starts_with("DISCOVERY_");
        match rejection {
            Rejection::IssuerNotAllowed(_) => Self::forbidden(rejection.code(), rejection),
            Rejection::IssuerInvalid(_) => Self::unauthorized(rejection.code(), rejection),
            _ if is_unchecked => Self::unavailable(rejection.code(), rejection),
            _ => Self::unauthorized(rejection.code(), rejection),
        }
    }
}

#[cfg(feature = "axum")]
impl axum::response::IntoResponse for Refusal {
    fn into_response(self) -> axum::response::Response {
        self.response().into_response()
    }
}
