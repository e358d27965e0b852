//! Every byte string that a key signs, apart from a credential. Signer and verifier both build
//! them here. Each starts with its own context, so that none can pass for another.

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use serde_json::Value;

use super::json::{DocumentError, Node};
use super::{Challenge, Domain, Link, Thumbprint};
use crate::encoding::Digest;
use crate::encoding::json::{Charset, push_string};

/// AgentPin 0.4 §14.7: the context, a zero byte, then each field after its length.
fn frame(context: &str, fields: &[&str]) -> Vec<u8> {
    let mut bytes = [context.as_bytes(), &[0]].concat();
    for field in fields {
        // Every document is far below 4 GiB.
        bytes.extend((field.len() as u32).to_be_bytes());
        bytes.extend(field.as_bytes());
    }
    bytes
}

pub(super) fn response(challenge: &Challenge, kid: &str) -> Vec<u8> {
    let credential = challenge.verifier_credential().map(hex_digest).unwrap_or_default();
    frame("agentpin-response-v1", &[challenge.nonce(), &challenge.timestamp, kid, &credential])
}

/// A link in the 0.4 form, whose delegatee is the credential's issuer and subject.
pub(super) fn link(link: &Link, delegatee: (&Domain, &str), capabilities: &[String]) -> Vec<u8> {
    let (role, hash) = (link.role.to_string(), capabilities_hash(capabilities));
    let expiry = link.expires.map(|time| time.seconds().to_string()).unwrap_or_default();
    let fields = [
        link.domain.as_str(),
        &role,
        &link.agent_id,
        delegatee.0.as_str(),
        delegatee.1,
        &hash,
        &link.kid,
        &expiry,
    ];
    frame("agentpin-attestation-v1", &fields)
}

/// A link in the 0.3 form, whose delegatee is the next link. `None` if that form cannot bind it.
pub(super) fn legacy_link(
    link: &Link,
    delegatee: (&str, &str),
    capabilities: &[String],
) -> Option<Vec<u8>> {
    let (role, hash) = (link.role.to_string(), capabilities_hash(capabilities));
    let fields = [&link.written_domain, &role, &link.agent_id, delegatee.0, delegatee.1, &hash];
    let is_bound = link.expires.is_none() && fields.iter().all(|field| !field.contains('|'));
    is_bound.then(|| fields.join("|").into_bytes())
}

pub(super) fn revocations(document: &Value) -> Vec<u8> {
    frame("agentpin-revocation-v1", &[&canonical_less_signature(document)])
}

pub(super) fn bundle(document: &Value) -> Vec<u8> {
    frame("agentpin-bundle-v1", &[&canonical_less_signature(document)])
}

pub(super) fn endorsement(domain: &Domain, endorser: Thumbprint, endorsed: Thumbprint) -> Vec<u8> {
    frame(
        "pinproof-endorsement-v1",
        &[domain.as_str(), &endorser.to_string(), &endorsed.to_string()],
    )
}

/// Reads a signature that travels outside a JWT: either base64 alphabet, padded or not.
pub(super) fn signature(node: &Node<'_>) -> Result<Vec<u8>, DocumentError> {
    let text = node.text()?.trim_end_matches('=').replace('-', "+").replace('_', "/");
    STANDARD_NO_PAD.decode(text).map_err(|_| node.error("not base64"))
}

fn capabilities_hash(capabilities: &[String]) -> String {
    let mut sorted = capabilities.to_vec();
    sorted.sort();
    hex_digest(&Value::from(sorted).to_string())
}

fn hex_digest(text: &str) -> String {
    hex::encode(Digest::of(text.as_bytes()).as_bytes())
}

fn canonical_less_signature(document: &Value) -> String {
    let mut out = String::new();
    push_canonical(&mut out, document, Some("signature"));
    out
}

/// AgentPin 0.4 §4.10.3: names sorted at every depth, no space, and no null members.
fn push_canonical(out: &mut String, value: &Value, left_out: Option<&str>) {
    match value {
        Value::Object(members) => {
            let is_signed =
                |(name, value): &(&String, &Value)| !value.is_null() && left_out != Some(name);
            let mut members: Vec<_> = members.iter().filter(is_signed).collect();
            members.sort_by_key(|&(name, _)| name);
            out.push('{');
            for (index, (name, value)) in members.into_iter().enumerate() {
                out.push_str(if index == 0 { "" } else { "," });
                push_string(out, name, Charset::Utf8);
                out.push(':');
                push_canonical(out, value, None);
            }
            out.push('}');
        }
        Value::Array(items) => {
            out.push('[');
            for (index, item) in items.iter().enumerate() {
                out.push_str(if index == 0 { "" } else { "," });
                push_canonical(out, item, None);
            }
            out.push(']');
        }
        other => out.push_str(&other.to_string()),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn digest(bytes: &[u8]) -> (usize, String) {
        (bytes.len(), hex::encode(Digest::of(bytes).as_bytes()))
    }

    #[test]
    fn frames_are_those_of_the_specification() {
        let framed = frame("c", &["nonce", "", "a\0b"]);
        assert_eq!(framed, b"c\0\0\0\0\x05nonce\0\0\0\0\0\0\0\x03a\0b");

        let challenge = Challenge::new([0; 16], "2026-01-15T00:00:00Z".parse().unwrap(), None);
        let expected = "aae91049c8ae206528b98201914e2f48c496c2da7121176bb4f6a1e6b7031229";
        assert_eq!(digest(&response(&challenge, "k1")), (81, expected.into()));

        let maker = json!({"domain": "Maker.Example.", "role": "maker", "kid": "k1", "attestation": "",
                           "agent_id": "urn:agentpin:maker.example:base"});
        let maker = Link::read(&Node::root(&maker)).unwrap();
        let delegatee = (&"example.com".parse().unwrap(), "urn:agentpin:example.com:scout");
        let signed = link(&maker, delegatee, &["write:report".into(), "read:codebase".into()]);
        let expected = "29db1a7c8190362686a13060b20e5daa5f5275c966753a9fd7cd6f8129076304";
        assert_eq!(digest(&signed), (212, expected.into()));
    }

    #[test]
    fn only_the_outer_signature_and_null_members_are_left_out() {
        let document =
            json!({"z": [null, {"signature": "é\n", "a": null}], "signature": "x", "b": 1});
        assert_eq!(
            canonical_less_signature(&document),
            r#"{"b":1,"z":[null,{"signature":"é\n"}]}"#
        );
    }
}
