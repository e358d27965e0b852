//! Challenge and response (§9): proof that the bearer of a credential holds the key that signed it.

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use serde_json::{Value, json};

use super::json::{self, DocumentError, Node};
use super::{Credential, Verified, signed};
use crate::UnixTime;

const MAX_BYTES: usize = 2 * Credential::MAX_BYTES;
const LIFETIME: i64 = 60;

/// A request to sign a fresh nonce.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Challenge {
    nonce: String,
    /// Exactly as sent, which is how it is signed.
    pub(super) timestamp: String,
    made: UnixTime,
    verifier_credential: Option<String>,
}

impl Challenge {
    /// `random` must be fresh each time. `verifier_credential` is the challenger's own token.
    pub fn new(random: [u8; 16], now: UnixTime, verifier_credential: Option<String>) -> Self {
        Self {
            nonce: URL_SAFE_NO_PAD.encode(random),
            timestamp: now.to_string(),
            made: now,
            verifier_credential,
        }
    }

    /// Reads a challenge whose nonce is 16 to 64 bytes in strict base64url. That alphabet has no
    /// `.`, `|` or zero byte, and everything else that a key signs has one of them.
    pub fn parse(message: &[u8]) -> Result<Self, DocumentError> {
        let value = json::parse_file(message, MAX_BYTES)?;
        let root = Node::root(&value);
        root.get("type")?.exactly("agentpin-challenge")?;
        let (nonce, timestamp) = (root.get("nonce")?, root.get("timestamp")?);
        if !URL_SAFE_NO_PAD
            .decode(nonce.text()?)
            .is_ok_and(|bytes| (16..=64).contains(&bytes.len()))
        {
            return Err(
                nonce.error("not 16 to 64 bytes in unpadded base64url, so it is not signed")
            );
        }
        Ok(Self {
            nonce: nonce.name()?,
            timestamp: timestamp.name()?,
            made: timestamp.parsed()?,
            verifier_credential: root.maybe("verifier_credential", Node::name)?,
        })
    }

    /// The message to send.
    pub fn to_json(&self) -> Value {
        let mut message =
            json!({"type": "agentpin-challenge", "nonce": self.nonce, "timestamp": self.timestamp});
        if let Some(token) = &self.verifier_credential {
            message["verifier_credential"] = token.as_str().into();
        }
        message
    }

    /// The nonce, in base64url.
    pub fn nonce(&self) -> &str {
        &self.nonce
    }

    /// The challenger's own token. Verify it before answering, if it matters who asks.
    pub fn verifier_credential(&self) -> Option<&str> {
        self.verifier_credential.as_deref()
    }

    pub(super) fn is_standard(&self) -> bool {
        self.nonce.len() == 22
    }
}

/// The answer to a [`Challenge`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Response {
    pub(super) nonce: String,
    pub(super) kid: String,
    pub(super) signature: Vec<u8>,
}

impl Response {
    /// Reads the message.
    pub fn parse(message: &[u8]) -> Result<Self, DocumentError> {
        let value = json::parse_file(message, MAX_BYTES)?;
        let root = Node::root(&value);
        root.get("type")?.exactly("agentpin-response")?;
        let signature = signed::signature(&root.get("signature")?)?;
        Ok(Self { nonce: root.get("nonce")?.name()?, kid: root.get("kid")?.name()?, signature })
    }

    /// The message to send.
    pub fn to_json(&self) -> Value {
        let signature = STANDARD.encode(&self.signature);
        json!({"type": "agentpin-response", "nonce": self.nonce, "signature": signature, "kid": self.kid})
    }
}

/// The forms of response that a [`Challenger`] accepts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ResponseForms {
    /// That of AgentPin 0.4.
    Current,
    /// That of 0.3 as well, which binds neither the time nor the challenger.
    AlsoLegacy,
}

/// Why an answer proves nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message says what its variant means")]
pub enum ResponseError {
    #[error("the challenge has been answered already")]
    Used,
    #[error("the challenge was not made in the last {LIFETIME} seconds")]
    Expired,
    #[error("the answer is for another nonce")]
    OtherNonce,
    #[error("the response is not signed by the key that signed the credential")]
    SignatureInvalid,
    #[error("the response is in the 0.3 form, which is accepted only on request")]
    Legacy,
}

/// The challenger's own copy of a challenge. It accepts one answer.
#[derive(Debug)]
pub struct Challenger {
    challenge: Challenge,
    is_used: bool,
}

impl Challenger {
    /// `challenge` must be one that you made, never one that came back with the answer.
    pub fn new(challenge: Challenge) -> Self {
        Self { challenge, is_used: false }
    }

    /// Checks that `response` was made with the key of the verified credential `agent`.
    pub fn accept(
        &mut self,
        response: &Response,
        agent: &Verified,
        forms: ResponseForms,
        now: UnixTime,
    ) -> Result<(), ResponseError> {
        self.check_open(Some(&response.nonce), now)?;
        let signs = |message: &[u8]| {
            response.kid == agent.kid() && agent.key().accepts(message, &response.signature)
        };
        if !signs(&signed::response(&self.challenge, &response.kid)) {
            match (signs(self.challenge.nonce.as_bytes()), forms) {
                (true, ResponseForms::AlsoLegacy) => {}
                (true, ResponseForms::Current) => return Err(ResponseError::Legacy),
                (false, _) => return Err(ResponseError::SignatureInvalid),
            }
        }
        // Last, so that a forged answer cannot use the challenge up.
        self.is_used = true;
        Ok(())
    }

    /// Checks the other kind of answer: a new credential with the nonce among its claims.
    pub fn accept_credential(
        &mut self,
        agent: &Verified,
        now: UnixTime,
    ) -> Result<(), ResponseError> {
        self.check_open(agent.nonce(), now)?;
        self.is_used = true;
        Ok(())
    }

    fn check_open(&self, nonce: Option<&str>, now: UnixTime) -> Result<(), ResponseError> {
        if self.is_used {
            Err(ResponseError::Used)
        } else if !(0..=LIFETIME)
            .contains(&now.seconds().saturating_sub(self.challenge.made.seconds()))
        {
            Err(ResponseError::Expired)
        } else if nonce != Some(&self.challenge.nonce) {
            Err(ResponseError::OtherNonce)
        } else {
            Ok(())
        }
    }
}
