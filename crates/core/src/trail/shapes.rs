//! The normal form of a payload, which is what its hash is of.

use self::Shape::{Flag, Float, Free, Integer, List, OneOf, Text, Texts, Typed};
use self::When::{Default, Optional, Required};
use crate::encoding::Json;
use crate::encoding::{DocumentError, Printable};

#[derive(Clone, Copy)]
enum Shape {
    Text,
    Flag,
    Integer,
    Float,
    OneOf(&'static [&'static str]),
    List(&'static Shape),
    /// An object of strings.
    Texts,
    /// An object of anything, whose nulls stay.
    Free,
    Typed(&'static [Members]),
}

#[derive(Clone, Copy)]
enum When {
    Required,
    Optional,
    Default(&'static str),
}

/// Names with spaces between them, and what they have in common.
type Members = (&'static str, Shape, When);

const INTENT: &[Members] = &[
    ("goal", Text, Required),
    ("allowed_tools allowed_paths allowed_network allowed_entities", List(&Text), Default("[]")),
    ("secret_access", Flag, Default("false")),
    ("non_goals", List(&Text), Default("[]")),
    ("entity_scope", Typed(ENTITY_SCOPE), Optional),
];
const ENTITY_SCOPE: &[Members] = &[
    ("scope_type", Text, Required),
    ("facility unit roster_source predicate", Text, Optional),
    ("time_window_hours", Integer, Optional),
    ("refresh_interval_seconds", Integer, Default("300")),
];
const PROVENANCE: &[Members] = &[
    ("provider model model_version system_fingerprint finish_reason", Text, Optional),
    ("temperature top_p", Float, Optional),
    ("top_k seed max_tokens prompt_tokens completion_tokens", Integer, Optional),
    ("stop", List(&Text), Optional),
    ("logprobs", Typed(LOGPROBS), Optional),
];
const LOGPROBS: &[Members] = &[
    ("available", Flag, Default("false")),
    ("mean_logprob min_logprob", Float, Optional),
    ("token_count", Integer, Optional),
    ("full", List(&Free), Optional),
];
const APPROVAL: &[Members] = &[
    ("challenge_id decision approver_sub issuer audience signed_token", Text, Required),
    ("approver_email token_jti", Text, Optional),
    ("issued_at expires_at", Integer, Required),
    ("meaning", OneOf(&["approval", "review", "responsibility", "authorship"]), Optional),
];
const DELEGATION: &[Members] = &[
    ("delegation_id agent_id authorizer_sub policy_id policy_hash", Text, Required),
    ("decision", Text, Default("\"authorize\"")),
    ("auth_method", OneOf(&["auth0", "webauthn"]), Required),
    ("authorizer_email issuer credential_id", Text, Optional),
    ("scope", Typed(INTENT), Required),
    ("granted_at expires_at", Integer, Required),
    ("proof", Free, Default("{}")),
];
const TRANSITION: &[Members] = &[
    ("new_signer_key", Text, Required),
    ("new_signature_algorithm", OneOf(&["ed25519", "ml-dsa-65"]), Default("\"ed25519\"")),
    ("reason", Text, Default("\"rotation\"")),
];
const REVIEW: &[Members] = &[
    ("reviewer_sub issuer audience signed_token outcome", Text, Required),
    ("reviewed_from_step reviewed_to_step", Text, Required),
    ("reviewer_email token_jti notes reason", Text, Optional),
    ("reviewed_at", Integer, Required),
];
const RFC3161: &[Members] = &[
    ("tsa_url timestamp_token_b64 timestamp_iso", Text, Required),
    ("tsa_certificate_chain_pem", List(&Text), Required),
    ("hash_algorithm", Text, Default("\"sha256\"")),
];
const REKOR: &[Members] = &[
    ("log_index integrated_time", Integer, Required),
    ("uuid log_id rekor_url", Text, Required),
    ("inclusion_proof", Free, Required),
];
const ATTESTATION: &[Members] = &[
    ("nonce nras_url detached_eat gpu_arch claims_version", Text, Required),
    ("measured_at verification_hint", Text, Required),
    ("device_eats", List(&Text), Required),
    ("rim_matched", Flag, Required),
];
const ASSET: &[Members] =
    &[("asset_id asset_type", Text, Required), ("namespace sensitivity", Text, Default("\"\""))];
const SUBJECT: &[Members] =
    &[("subject_id", Text, Required), ("subject_type jurisdiction", Text, Default("\"\""))];
const PAYLOAD: &[Members] = &[
    ("prompt response tool_name tool_output user_intent final_output", Text, Optional),
    ("tool_args hl7v2_segments", Free, Optional),
    ("source_agent_id target_agent_id message_content message_id", Text, Optional),
    ("blocked_reason challenge_id anchored_chain_root hl7v2_message_type", Text, Optional),
    ("blocked", Flag, Optional),
    ("content_refs anchored_step_range", Texts, Optional),
    ("fhir_resources", List(&Free), Optional),
    ("intent_spec", Typed(INTENT), Optional),
    ("provenance", Typed(PROVENANCE), Optional),
    ("human_approval", Typed(APPROVAL), Optional),
    ("delegation", Typed(DELEGATION), Optional),
    ("key_transition", Typed(TRANSITION), Optional),
    ("audit_review", Typed(REVIEW), Optional),
    ("rfc3161", Typed(RFC3161), Optional),
    ("rekor", Typed(REKOR), Optional),
    ("attestation", Typed(ATTESTATION), Optional),
    ("data_assets", List(&Typed(ASSET)), Optional),
    ("data_subjects", List(&Typed(SUBJECT)), Optional),
];

/// Whether a value was in normal form already. What is not, no signature covers.
type WasNormal = Result<bool, DocumentError>;

pub(super) fn normalise_payload(payload: &mut Json) -> WasNormal {
    let mut was_normal = true;
    let Json::Object(members) = payload else { return Err(wrong("a JSON object")) };
    members.retain(|(_, value)| {
        was_normal &= *value != Json::Null;
        *value != Json::Null
    });
    for (name, value) in members {
        if let Some((_, shape, _)) = find(PAYLOAD, name) {
            was_normal &= normalise(value, *shape).map_err(|error| error.within(name))?;
        }
    }
    check_entities(payload.get("intent_spec"))?;
    check_entities(payload.get("delegation").get("scope")).map(|()| was_normal)
}

pub(super) fn normalise_intent(intent: &mut Json) -> Result<(), DocumentError> {
    normalise(intent, Typed(INTENT)).and_then(|_| check_entities(intent))
}

fn check_entities(intent: &Json) -> Result<(), DocumentError> {
    match (intent.get("entity_scope"), intent.get("allowed_entities")) {
        (Json::Object(_), Json::List(listed)) if !listed.is_empty() => {
            Err(DocumentError::whole("an intent has entity_scope or allowed_entities, not both"))
        }
        _ => Ok(()),
    }
}

fn find(known: &'static [Members], name: &str) -> Option<&'static Members> {
    known.iter().find(|(names, ..)| names.split(' ').any(|known| known == name))
}

fn wrong(wanted: &str) -> DocumentError {
    DocumentError::whole(format_args!("not {wanted}"))
}

fn normalise(value: &mut Json, shape: Shape) -> WasNormal {
    match (shape, &mut *value) {
        (Text, Json::Text(_)) | (Flag, Json::Flag(_)) | (Integer, Json::Integer(_)) => Ok(true),
        (Float, Json::Float(_)) | (Free, Json::Object(_)) => Ok(true),
        // The same number, which a JavaScript program would write in this way.
        (Float, Json::Integer(digits)) => {
            *value = Json::parse(&format!("{digits}.0"))?;
            Ok(true)
        }
        (OneOf(words), Json::Text(text)) if words.contains(&text.as_str()) => Ok(true),
        (List(shape), Json::List(items)) => {
            items.iter_mut().try_fold(true, |all, item| Ok(all & normalise(item, *shape)?))
        }
        (Texts, Json::Object(members))
            if members.iter().all(|(_, value)| value.text().is_some()) =>
        {
            Ok(true)
        }
        (Typed(known), Json::Object(members)) => normalise_members(members, known),
        (Text, _) => Err(wrong("a string")),
        (Flag, _) => Err(wrong("true or false")),
        (Integer, _) => Err(wrong("an integer")),
        (Float, _) => Err(wrong("a number")),
        (OneOf(words), _) => Err(wrong(&format!("one of {}", words.join(", ")))),
        (List(_), _) => Err(wrong("an array")),
        (Texts, _) => Err(wrong("an object of strings")),
        (Free | Typed(_), _) => Err(wrong("a JSON object")),
    }
}

fn normalise_members(members: &mut Vec<(String, Json)>, known: &'static [Members]) -> WasNormal {
    let mut was_normal = true;
    for (name, value) in members.iter_mut() {
        let unknown =
            || DocumentError::whole(format_args!("{} is unknown", Printable::quoted(name)));
        was_normal &= match (find(known, name).ok_or_else(unknown)?, &value) {
            ((_, _, Optional), Json::Null) => false,
            ((_, shape, _), _) => normalise(value, *shape).map_err(|error| error.within(name))?,
        };
    }
    members.retain(|(_, value)| *value != Json::Null);
    for (names, _, when) in known {
        for name in names.split(' ') {
            match when {
                _ if members.iter().any(|(given, _)| given == name) => {}
                Optional => {}
                Required => return Err(DocumentError::whole("missing").within(name)),
                Default(json) => {
                    members.push((name.into(), Json::parse(json)?));
                    was_normal = false;
                }
            }
        }
    }
    Ok(was_normal)
}
