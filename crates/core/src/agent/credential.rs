//! The JWT that an agent presents.

use std::fmt;
use std::sync::OnceLock;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde_json::{Value, json};

use super::json::{self, DocumentError, Node};
use super::signed_message::SignedMessage;
use super::{Capability, Constraints, Domain, DomainError, Link, Rejection, VERSION, signed};
use crate::UnixTime;

const TYPE: &str = "agentpin-credential+jwt";

/// What an [`Issuer`](super::Issuer) is to say in a credential.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Claims {
    /// The agent.
    pub agent_id: String,
    /// What it may do.
    pub capabilities: Vec<Capability>,
    /// How long the credential lasts, in seconds. By default an hour.
    pub lifetime: u32,
    /// The one verifier that should accept it, or `*`.
    pub audience: Option<String>,
    /// Limits beyond those that the agent is declared with.
    pub constraints: Constraints,
    /// The delegation links, from the maker inwards.
    pub chain: Vec<Link>,
    /// The nonce of a challenge that this credential answers.
    pub nonce: Option<String>,
    /// The thumbprint, in base64url, of a key that the bearer must prove that it holds.
    pub bound_key: Option<String>,
}

impl Claims {
    /// Claims for an hour, with no audience.
    pub fn new(agent_id: impl Into<String>, capabilities: Vec<Capability>) -> Self {
        Self {
            agent_id: agent_id.into(),
            capabilities,
            lifetime: 3600,
            audience: None,
            constraints: Constraints::default(),
            chain: Vec::new(),
            nonce: None,
            bound_key: None,
        }
    }

    /// The first two segments of the token, which are what is signed.
    pub(super) fn encode(&self, issuer: &Domain, kid: &str, id: &str, now: UnixTime) -> String {
        let claims = json!({
            "iss": issuer.as_str(),
            "sub": self.agent_id,
            "aud": self.audience,
            "iat": now.seconds(),
            "exp": now.seconds().saturating_add(self.lifetime.into()),
            "jti": id,
            "agentpin_version": VERSION,
            "capabilities": self.capabilities.iter().map(ToString::to_string).collect::<Value>(),
            "constraints": (!self.constraints.is_empty()).then(|| self.constraints.to_json()),
            "delegation_chain": (!self.chain.is_empty()).then(|| self.chain.iter().map(Link::to_json).collect::<Value>()),
            "nonce": self.nonce,
            "cnf": self.bound_key.as_ref().map(|key| json!({"jkt": key})),
        });
        let header = json!({"alg": "ES256", "typ": TYPE, "kid": kid});
        [header, json::without_nulls(claims)]
            .map(|part| URL_SAFE_NO_PAD.encode(part.to_string()))
            .join(".")
    }
}

/// A well-formed credential. Nothing in it is true until [`verify`](super::verify) says so.
///
/// One credential has several valid spellings, so know it by its issuer and id, never by its text.
/// Verifying the same value again runs every step, but checks no signature twice.
#[derive(Clone)]
pub struct Credential {
    pub(super) kid: String,
    pub(super) issuer: String,
    pub(super) subject: String,
    pub(super) id: String,
    pub(super) audience: Option<Vec<String>>,
    pub(super) issued: UnixTime,
    pub(super) not_before: Option<UnixTime>,
    pub(super) expires: UnixTime,
    pub(super) capabilities: Vec<String>,
    pub(super) nonce: Option<String>,
    /// `Some(None)` if it is bound in a way that is not understood, which nothing can prove.
    pub(super) bound_key: Option<Option<String>>,
    /// The signature is empty if its segment is not strict base64url.
    pub(super) signed: SignedMessage,
    /// What later steps read from the claims. A fault in it is that step's to report.
    pub(super) domain: Result<Domain, DomainError>,
    constraints: OnceLock<Result<Constraints, DocumentError>>,
    attestations: OnceLock<Vec<Attestation>>,
    claims: Value,
}

/// A link of a credential's chain, in the 0.4 form and, if that can bind it, the 0.3 form.
#[derive(Clone)]
pub(super) struct Attestation {
    pub(crate) current: SignedMessage,
    pub(crate) legacy: Option<SignedMessage>,
}

impl Credential {
    /// The longest token.
    pub const MAX_BYTES: usize = 64 << 10;

    /// Step 1. The header can choose neither the algorithm nor, except by its id, the key.
    pub fn parse(token: &str) -> Result<Self, Rejection> {
        let not_jwt = |problem| Rejection::NotAToken(DocumentError::whole(problem));
        if token.len() > Self::MAX_BYTES {
            return Err(not_jwt("it is over 64 KiB"));
        }
        let [header, claims, signature] = token.split('.').collect::<Vec<_>>()[..] else {
            return Err(not_jwt("a JWT has three parts with dots between them"));
        };
        let decode = |part| {
            URL_SAFE_NO_PAD.decode(part).map_err(|_| not_jwt("a part is not unpadded base64url"))
        };
        let kid =
            json::parse(&decode(header)?).and_then(|header| read_header(&Node::root(&header)));
        let kid = kid.map_err(Rejection::NotAToken)?;
        let signed = token[..header.len() + 1 + claims.len()].into();
        let signed = SignedMessage::new(signed, decode(signature).unwrap_or_default());
        let read = json::parse(&decode(claims)?).and_then(|claims| Self::read(kid, claims, signed));
        read.map_err(Rejection::Malformed)
    }

    /// The id of the key that is said to have signed.
    pub fn unverified_kid(&self) -> &str {
        &self.kid
    }

    /// The claims as they were sent.
    pub fn unverified_claims(&self) -> &Value {
        &self.claims
    }

    /// Step 5 alone, for one who has a key and no documents. It says nothing of whose key that is, or of
    /// revocations, so it is no reason to admit the agent.
    #[doc(hidden)]
    pub fn has_signature_of(&self, key: &super::PublicKey) -> bool {
        self.signed.is_signed_by(key)
    }

    /// Whether it is for trails alone, and bound to the key with this id.
    pub(crate) fn is_for_trail_of(&self, key_id: &str) -> bool {
        self.audience.as_deref().is_some_and(|named| named == [super::TRAIL_AUDIENCE])
            && self.bound_key.as_ref().is_some_and(|key| key.as_deref() == Some(key_id))
    }

    pub(super) fn constraints(&self) -> Result<Constraints, DocumentError> {
        self.constraints.get_or_init(|| Constraints::from_json(&self.claims["constraints"])).clone()
    }

    pub(super) fn chain(&self) -> Result<Vec<Link>, DocumentError> {
        let chain =
            Node::root(&self.claims).maybe("delegation_chain", |chain| chain.list(Link::read));
        chain.map(Option::unwrap_or_default)
    }

    /// What each attester of `chain`, which is this credential's own, must have signed for `issuer`. Each
    /// link costs a pass over the capabilities, so the depth is checked first.
    pub(super) fn attestations(&self, chain: &[Link], issuer: &Domain) -> &[Attestation] {
        let attestation = |(index, link): (usize, &Link)| {
            let last = (self.issuer.as_str(), self.subject.as_str());
            let next = chain
                .get(index + 1)
                .map_or(last, |next_link| (&next_link.written_domain, &next_link.agent_id));
            let with_signature = |message| SignedMessage::new(message, link.signature.clone());
            Attestation {
                current: with_signature(signed::link(
                    link,
                    (issuer, &self.subject),
                    &self.capabilities,
                )),
                legacy: signed::legacy_link(link, next, &self.capabilities).map(with_signature),
            }
        };
        self.attestations.get_or_init(|| chain.iter().enumerate().map(attestation).collect())
    }

    fn read(kid: String, claims: Value, signed: SignedMessage) -> Result<Self, DocumentError> {
        let root = Node::root(&claims);
        root.get("agentpin_version")?.exactly(VERSION)?;
        let (issued, expires) = (root.get("iat")?.seconds()?, root.get("exp")?.seconds()?);
        if expires <= issued {
            return Err(root.get("exp")?.error("not after iat"));
        }
        let text = |node: &Node<'_>| node.text().map(String::from);
        let audience = |node: &Node<'_>| {
            if node.value.is_array() { node.list(text) } else { Ok(vec![text(node)?]) }
        };
        let issuer = root.get("iss")?.name()?;
        Ok(Self {
            domain: issuer.parse(),
            issuer,
            subject: root.get("sub")?.name()?,
            id: root.get("jti")?.name()?,
            audience: root.maybe("aud", audience)?,
            not_before: root.maybe("nbf", Node::seconds)?,
            capabilities: root.get("capabilities")?.list(text)?,
            nonce: root.maybe("nonce", text)?,
            bound_key: root.maybe("cnf", |cnf| cnf.maybe("jkt", read_thumbprint))?,
            kid,
            issued,
            expires,
            signed,
            constraints: OnceLock::new(),
            attestations: OnceLock::new(),
            claims,
        })
    }
}

fn read_header(header: &Node<'_>) -> Result<String, DocumentError> {
    header.get("alg")?.exactly("ES256")?;
    header.get("typ")?.exactly(TYPE)?;
    if header.object()?.contains_key("crit") {
        return Err(header.error("the header has crit, and no extension is understood"));
    }
    header.get("kid")?.name()
}

fn read_thumbprint(node: &Node<'_>) -> Result<String, DocumentError> {
    match URL_SAFE_NO_PAD.decode(node.text()?) {
        Ok(bytes) if bytes.len() == 32 => node.name(),
        _ => Err(node.error("not 43 characters of base64url")),
    }
}

/// Leaves out the signature, with which a log would hold a usable token.
impl fmt::Debug for Credential {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Credential");
        fields.field("kid", &self.kid).field("claims", &self.claims).finish_non_exhaustive()
    }
}
