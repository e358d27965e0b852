//! The form of a token exchange (RFC 8693 §2.1).

use std::time::Duration;

use axum::body::to_bytes;
use axum::extract::Request;
use axum::http::header::CONTENT_TYPE;
use pinproof_core::agent::Capability;
use tokio::time::timeout;
use url::form_urlencoded;

use super::refusal::{Code, Refusal};

const GRANT_TYPE: &str = "urn:ietf:params:oauth:grant-type:token-exchange";
const JWT: &str = "urn:ietf:params:oauth:token-type:jwt";
const ID_TOKEN: &str = "urn:ietf:params:oauth:token-type:id_token";
const ACCESS_TOKEN: &str = "urn:ietf:params:oauth:token-type:access_token";
const MAX_BYTES: usize = 64 << 10;
const READ_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Exchange {
    pub subject_token: String,
    pub audience: Option<String>,
    pub scope: Option<Vec<Capability>>,
    /// What to call the credential, which is both a JWT and an access token.
    pub token_type: &'static str,
}

impl Exchange {
    pub async fn read(request: Request) -> Result<Self, Refusal> {
        let kind = request.headers().get(CONTENT_TYPE).and_then(|value| value.to_str().ok());
        let kind = kind.and_then(|kind| kind.split(';').next()).unwrap_or_default();
        if !kind.trim().eq_ignore_ascii_case("application/x-www-form-urlencoded") {
            return Err(Refusal::invalid("the body must be application/x-www-form-urlencoded"));
        }
        match timeout(READ_TIMEOUT, to_bytes(request.into_body(), MAX_BYTES)).await {
            Ok(Ok(body)) => Self::parse(&body),
            _ => Err(Refusal::invalid("the body is over 64 KiB, or did not arrive")),
        }
    }

    fn parse(body: &[u8]) -> Result<Self, Refusal> {
        // RFC 6749 §3.2: an empty parameter is an absent one, and an unknown one is ignored.
        let form: Vec<(String, String)> = form_urlencoded::parse(body).into_owned().collect();
        let values = |name: &str| -> Vec<&str> {
            let given = form.iter().filter(|(key, value)| key == name && !value.is_empty());
            given.map(|(_, value)| value.as_str()).collect()
        };
        let single = |name: &str| match values(name)[..] {
            [] => Ok(None),
            [value] => Ok(Some(value)),
            _ => Err(Refusal::invalid("a parameter is repeated")),
        };
        match single("grant_type")? {
            Some(GRANT_TYPE) => {}
            Some(_) => {
                let description = "the only grant is token exchange";
                return Err(Refusal::new(Code::UnsupportedGrantType, description));
            }
            None => return Err(Refusal::invalid("there is no grant_type")),
        }
        if !matches!(single("subject_token_type")?, Some(JWT | ID_TOKEN)) {
            return Err(Refusal::invalid("subject_token_type must be the URN of jwt or id_token"));
        }
        if single("actor_token")?.is_some() {
            return Err(Refusal::invalid("actor_token is not supported"));
        }
        if values("audience").len() > 1 || !values("resource").is_empty() {
            return Err(Refusal::new(Code::InvalidTarget, "give one audience, and no resource"));
        }
        let token_type = match single("requested_token_type")? {
            None | Some(ACCESS_TOKEN) => ACCESS_TOKEN,
            Some(JWT) => JWT,
            Some(_) => return Err(Refusal::invalid("only a jwt or an access_token is issued")),
        };
        let scope: Option<Result<Vec<Capability>, _>> =
            single("scope")?.map(|scope| scope.split(' ').map(str::parse).collect());
        let scope = scope.transpose().map_err(|_| {
            Refusal::new(Code::InvalidScope, "a scope is capabilities with a space between each")
        })?;
        let subject_token =
            single("subject_token")?.ok_or(Refusal::invalid("there is no subject_token"))?;
        Ok(Self {
            // A token that was read from a file often ends with a line end.
            subject_token: subject_token.trim().into(),
            audience: single("audience")?.map(String::from),
            scope,
            token_type,
        })
    }
}
