//! A2A's own `signatures` (1.0 §8.4): each is a JWS whose payload is left out.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde_json::{Value, json};

use super::payload::{Coverage, Form};
use crate::agent::json::{self, DocumentError, Node};
use crate::agent::{Discovery, Domain, IssueError, Issuer};

/// The most signatures on a card.
const MAX_SIGNATURES: usize = 16;
/// The header that names the signer's domain, for which A2A has no place.
const DOMAIN: &str = "pinproof_domain";
/// The header of a signature that is there only for the SDK, beside one that covers more. We pass
/// over it, or taking the other away would let the members that only that one covers be removed.
const PARTIAL: &str = "pinproof_partial";

/// An ES256 signature. Its header's `jku`, `jwk` and `x5c`, and any unprotected header, are never read.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Signature {
    protected: String,
    pub(super) kid: String,
    pub(super) domain: Option<Domain>,
    is_partial: bool,
    bytes: Vec<u8>,
}

impl Signature {
    /// Those of `card` that we can check. There is at least one.
    pub(super) fn read_all(card: &Node<'_>) -> Result<Vec<Self>, DocumentError> {
        let read = |list: &Node<'_>| list.at_most(MAX_SIGNATURES)?.list(|one| Ok(Self::read(one)));
        let all = card.maybe("signatures", read)?.unwrap_or_default();
        let usable: Vec<Self> = all.iter().flatten().cloned().collect();
        if usable.is_empty() {
            let first = all.into_iter().find_map(Result::err);
            return Err(first.unwrap_or_else(|| DocumentError::whole("it is not signed")));
        }
        Ok(usable)
    }

    fn read(node: &Node<'_>) -> Result<Self, DocumentError> {
        let (protected, signature) = (node.get("protected")?, node.get("signature")?);
        let (text, header, bytes) = (protected.text()?, decode(&protected)?, decode(&signature)?);
        let read_header = || -> Result<Self, DocumentError> {
            let header = json::parse(&header)?;
            let header = Node::root(&header);
            header.get("alg")?.exactly("ES256")?;
            if let Some(critical) = header.optional("crit")? {
                return Err(critical.error("no extension is understood"));
            }
            Ok(Self {
                protected: text.into(),
                kid: header.get("kid")?.name()?,
                domain: header.maybe(DOMAIN, |domain| domain.parsed::<Domain>())?,
                is_partial: header.maybe(PARTIAL, |flag| flag.flag())?.unwrap_or_default(),
                bytes,
            })
        };
        let read = read_header().map_err(|error| protected.error(error))?;
        if read.bytes.len() != 64 {
            return Err(signature.error("not 64 bytes"));
        }
        Ok(read)
    }

    /// Whether it may be `domain`'s signature of a card.
    pub(super) fn counts_for(&self, domain: &Domain) -> bool {
        !self.is_partial && self.domain.as_ref().is_none_or(|named| named == domain)
    }
}

/// Each of `signatures` that a key of `discovery` made, with what it covers; the fullest first.
pub(super) fn verified<'a>(
    card: &Value,
    signatures: &'a [Signature],
    discovery: &Discovery,
) -> Vec<(&'a Signature, Coverage)> {
    let mut pending: Vec<&Signature> =
        signatures.iter().filter(|signature| signature.counts_for(discovery.entity())).collect();
    let mut verified = Vec::new();
    for form in Form::ALL {
        if pending.is_empty() {
            break;
        }
        let coverage = Coverage::of(card, form);
        let Ok(payload) = coverage.canonical() else { continue };
        pending.retain(|&signature| {
            let Some(listed) = discovery.key(&signature.kid) else { return false };
            let input = signing_input(&signature.protected, &payload);
            let is_valid = listed.key.accepts(input.as_bytes(), &signature.bytes);
            verified.extend(is_valid.then(|| (signature, coverage.clone())));
            !is_valid
        });
    }
    verified
}

/// The `signatures` of `card` once `issuer` has signed it: its new ones, then those of other keys.
pub(super) fn sign(card: &Value, issuer: &Issuer) -> Result<Value, IssueError> {
    let root = Node::root(card);
    // A JWT library that trusts the domain's keys would take such a payload for a token.
    for claim in ["iss", "sub", "aud", "exp"] {
        if let Some(claim) = root.optional(claim)? {
            return Err(claim.error("a card with a claim of a JWT could pass for a token").into());
        }
    }
    let for_sdk = Coverage::of(card, Form::Sdk);
    let (whole, reduced) = (Coverage::of(card, Form::Specified).canonical()?, for_sdk.canonical()?);
    let mut signatures = vec![sign_payload(&whole, false, issuer)?];
    if reduced != whole {
        signatures.push(sign_payload(&reduced, !for_sdk.left_out.is_empty(), issuer)?);
    }
    let of_another_key = |node: &Node<'_>| -> Result<Option<Value>, DocumentError> {
        let is_replaced = Signature::read(node).is_ok_and(|old| old.kid == issuer.kid());
        Ok((!is_replaced).then(|| node.value.clone()))
    };
    let others = root.maybe("signatures", |list| list.list(of_another_key))?;
    signatures.extend(others.into_iter().flatten().flatten());
    Ok(Value::Array(signatures))
}

fn sign_payload(payload: &[u8], is_partial: bool, issuer: &Issuer) -> Result<Value, IssueError> {
    let mut header = json!({"alg": "ES256", "typ": "JOSE", "kid": issuer.kid()});
    header[DOMAIN] = issuer.domain().as_str().into();
    if is_partial {
        header[PARTIAL] = Value::Bool(true);
    }
    let protected = URL_SAFE_NO_PAD.encode(header.to_string());
    let input = signing_input(&protected, payload);
    let signature = issuer.signer.sign(input.as_bytes()).map_err(IssueError::Signer)?;
    Ok(json!({"protected": protected, "signature": URL_SAFE_NO_PAD.encode(signature)}))
}

fn signing_input(protected: &str, payload: &[u8]) -> String {
    format!("{protected}.{}", URL_SAFE_NO_PAD.encode(payload))
}

fn decode(node: &Node<'_>) -> Result<Vec<u8>, DocumentError> {
    URL_SAFE_NO_PAD.decode(node.text()?).map_err(|_| node.error("not base64url"))
}
