//! The errors of RFC 6749 §5.2 and RFC 8693 §2.2.2.

use axum::http::StatusCode;
use strum::IntoStaticStr;

#[derive(Clone, Copy, PartialEq, Eq, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Code {
    /// Also for a subject token that is invalid, or that policy does not accept.
    InvalidRequest,
    InvalidScope,
    InvalidTarget,
    UnsupportedGrantType,
    TemporarilyUnavailable,
}

pub struct Refusal {
    pub code: Code,
    /// For the client. It is fixed text, so it cannot repeat a token.
    pub description: &'static str,
    /// For the log alone.
    pub cause: Option<String>,
}

impl Refusal {
    pub fn new(code: Code, description: &'static str) -> Self {
        Self { code, description, cause: None }
    }

    pub fn invalid(description: &'static str) -> Self {
        Self::new(Code::InvalidRequest, description)
    }

    pub fn unavailable(description: &'static str) -> Self {
        Self::new(Code::TemporarilyUnavailable, description)
    }

    pub fn because(self, cause: impl ToString) -> Self {
        Self { cause: Some(cause.to_string()), ..self }
    }

    pub fn status(&self) -> StatusCode {
        match self.code {
            Code::TemporarilyUnavailable => StatusCode::SERVICE_UNAVAILABLE,
            _ => StatusCode::BAD_REQUEST,
        }
    }
}
