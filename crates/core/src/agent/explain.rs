//! A credential's verification, step by step and in words.

use super::{Credential, Rejection, Verified};
use crate::encoding::Printable;

/// One of the twelve steps.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct ExplainedStep<'a> {
    /// What it checks, in a word.
    pub name: &'static str,
    /// How it came out.
    pub outcome: StepOutcome<'a>,
}

/// How a step came out.
#[derive(Clone, Debug, PartialEq)]
pub enum StepOutcome<'a> {
    /// It found this, which is safe to show in a terminal.
    Passed(String),
    /// It ended the verification.
    Failed(&'a Rejection),
    /// An earlier step failed.
    NotReached,
}

/// The steps that led from `token` to `outcome`.
pub fn explain<'a>(
    token: &str,
    outcome: &'a Result<Verified, Rejection>,
) -> Vec<ExplainedStep<'a>> {
    let credential = Credential::parse(token).ok();
    let claim = |name| {
        let value =
            credential.as_ref().and_then(|credential| credential.unverified_claims().get(name));
        value.map_or("none".into(), |value| Printable::new(&value.to_string()).cut(200).to_string())
    };
    let kid = Printable::quoted(credential.as_ref().map_or("", Credential::unverified_kid));
    let links = credential
        .as_ref()
        .and_then(|credential| credential.unverified_claims()["delegation_chain"].as_array());
    let steps = [
        ("Format", "it is an AgentPin token, signed with ES256, with every required claim".into()),
        ("Time", "it is within its period of validity".into()),
        ("Issuer", format!("{} has a valid discovery document", claim("iss"))),
        ("Key", format!("the document lists {kid}, which has not expired")),
        ("Signature", "that key signed the token".into()),
        ("Revocation", "no revocation of the credential, the agent or the key is known".into()),
        (
            "Agent",
            format!("{} is active, and may have a credential that lasts this long", claim("sub")),
        ),
        ("Capabilities", format!("the agent is declared with {}", claim("capabilities"))),
        (
            "Constraints",
            format!("those claimed ({}) are no looser than those declared", claim("constraints")),
        ),
        (
            "Delegation",
            links.map_or("there is no chain".into(), |links| {
                format!("every link holds, of {}", links.len())
            }),
        ),
        (
            "Pin",
            "the key is pinned, follows from a pinned one, or is the first seen for its domain"
                .into(),
        ),
        ("Audience", format!("its audience ({}) does not rule this verifier out", claim("aud"))),
    ];
    let explained = |(number, (name, found))| {
        let outcome = match outcome {
            Err(rejection) if rejection.step() == number => StepOutcome::Failed(rejection),
            Err(rejection) if rejection.step() < number => StepOutcome::NotReached,
            _ => StepOutcome::Passed(found),
        };
        ExplainedStep { name, outcome }
    };
    (1..).zip(steps).map(explained).collect()
}
