use std::{fmt, sync::Arc};

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use serde_json::Value;
use strum::{Display, EnumString, VariantNames};

use super::json::DocumentError;
use super::key::to_der;
use super::{
    Challenge, Claims, Credential, Domain, Grant, Link, MAX_LIFETIME, PublicKey, Response, Signer,
    signed,
};
use crate::UnixTime;
use crate::keys::SignerError;

/// Which verifiers can read what is signed. Ours reads all three.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Display, EnumString, VariantNames,
)]
#[strum(serialize_all = "snake_case")]
#[strum(parse_err_ty = DocumentError, parse_err_fn = DocumentError::unknown_variant::<Self>)]
pub enum Compat {
    /// Tokens that any JWT library reads, and all else as in AgentPin 0.4.
    #[default]
    Standard,
    /// Tokens with DER signatures, which the reference SDKs need.
    #[strum(serialize = "sdk-0.4")]
    Sdk04,
    /// DER, and the links and responses of AgentPin 0.3.
    #[strum(serialize = "sdk-0.3")]
    Sdk03,
}

/// Why nothing was signed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message says what its variant means")]
pub enum IssueError {
    #[error("no verifier would accept it: {0}")]
    Invalid(DocumentError),
    #[error("the signer failed: {0}")]
    Signer(SignerError),
}

/// Not `#[from]`, which would make the error a source and print it twice.
impl From<DocumentError> for IssueError {
    fn from(error: DocumentError) -> Self {
        Self::Invalid(error)
    }
}

fn invalid(problem: impl ToString) -> IssueError {
    DocumentError::whole(problem).into()
}

/// One of a domain's keys, which signs only the messages of AgentPin.
#[derive(Clone)]
pub struct Issuer {
    pub(super) domain: Domain,
    pub(super) kid: String,
    pub(super) signer: Arc<dyn Signer>,
    pub(super) compat: Compat,
}

impl Issuer {
    /// `kid` is the key's id in the discovery document of `domain`.
    pub fn new(domain: Domain, kid: impl Into<String>, signer: impl Signer + 'static) -> Self {
        Self { domain, kid: kid.into(), signer: Arc::new(signer), compat: Compat::Standard }
    }

    /// Signs in these forms.
    #[must_use]
    pub fn compat(self, compat: Compat) -> Self {
        Self { compat, ..self }
    }

    /// The domain that the key speaks for.
    pub fn domain(&self) -> &Domain {
        &self.domain
    }

    /// The key's id.
    pub fn kid(&self) -> &str {
        &self.kid
    }

    /// The public half of the key.
    pub fn public_key(&self) -> PublicKey {
        self.signer.public_key()
    }

    /// Makes a credential. `random` becomes its id, and must be fresh each time.
    pub fn issue(
        &self,
        claims: &Claims,
        now: UnixTime,
        random: [u8; 16],
    ) -> Result<String, IssueError> {
        if !(1..=MAX_LIFETIME).contains(&claims.lifetime.into()) {
            return Err(invalid(format_args!(
                "a credential lasts from 1 to {MAX_LIFETIME} seconds"
            )));
        }
        self.check_own(&claims.agent_id)?;
        let id = uuid::Builder::from_random_bytes(random).into_uuid().to_string();
        let signed = claims.encode(&self.domain, &self.kid, &id, now);
        let signature = match self.compat {
            Compat::Standard => {
                self.signer.sign(signed.as_bytes()).map_err(IssueError::Signer)?.to_vec()
            }
            Compat::Sdk04 | Compat::Sdk03 => der(&*self.signer, signed.as_bytes())?,
        };
        let token = format!("{signed}.{}", URL_SAFE_NO_PAD.encode(signature));
        Credential::parse(&token).map_err(invalid)?;
        Ok(token)
    }

    /// Makes a link for another domain's delegation chain.
    pub fn attest(&self, grant: &Grant) -> Result<Link, IssueError> {
        self.check_own(&grant.agent_id)?;
        let to = Domain::of_agent(&grant.delegatee);
        let to =
            to.ok_or_else(|| invalid("the delegatee is not of the form urn:agentpin:DOMAIN:NAME"))?;
        let capabilities: Vec<_> = grant.capabilities.iter().map(ToString::to_string).collect();
        let mut link = Link {
            domain: self.domain.clone(),
            role: grant.role,
            agent_id: grant.agent_id.clone(),
            kid: self.kid.clone(),
            expires: grant.expires,
            written_domain: self.domain.to_string(),
            signature: Vec::new(),
        };
        let message = match self.compat {
            Compat::Sdk03 => {
                signed::legacy_link(&link, (to.as_str(), &grant.delegatee), &capabilities)
                    .ok_or_else(|| {
                        invalid("a link in the 0.3 form can hold neither an expiry nor a |")
                    })?
            }
            _ => signed::link(&link, (&to, &grant.delegatee), &capabilities),
        };
        link.signature = der(&*self.signer, &message)?;
        Ok(link)
    }

    /// Answers a challenge. Only a nonce gets past [`Challenge::parse`], so even the 0.3 form,
    /// which signs the bare nonce, cannot be made to sign a credential or a link.
    pub fn respond(&self, challenge: &Challenge) -> Result<Response, IssueError> {
        let message = match self.compat {
            Compat::Sdk03 => challenge.nonce().into(),
            _ if challenge.is_standard() => signed::response(challenge, &self.kid),
            _ => return Err(invalid("since 0.4, a nonce is exactly 16 bytes")),
        };
        let signature = der(&*self.signer, &message)?;
        Ok(Response { nonce: challenge.nonce().into(), kid: self.kid.clone(), signature })
    }

    pub(super) fn sign_member(&self, message: &[u8]) -> Result<Value, IssueError> {
        sign_member(&*self.signer, message)
    }

    fn check_own(&self, agent_id: &str) -> Result<(), IssueError> {
        match Domain::of_agent(agent_id) {
            Some(domain) if domain == self.domain => Ok(()),
            _ => Err(invalid(format_args!(
                "the agent's id must be {}",
                self.domain.agent_id("NAME")
            ))),
        }
    }
}

/// A signature as a document holds it.
pub(super) fn sign_member(signer: &dyn Signer, message: &[u8]) -> Result<Value, IssueError> {
    Ok(STANDARD.encode(der(signer, message)?).into())
}

fn der(signer: &dyn Signer, message: &[u8]) -> Result<Vec<u8>, IssueError> {
    signer.sign(message).and_then(|raw| to_der(&raw)).map_err(IssueError::Signer)
}

impl fmt::Debug for Issuer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Issuer");
        fields.field("domain", &self.domain).field("kid", &self.kid).finish_non_exhaustive()
    }
}
