//! A verification in words.

use pinproof_cli::output::note;
use pinproof_core::agent::{ChainFault, Credential, Rejection, SourceError, Verified};
use pinproof_core::encoding::Printable;

/// Prints each of the twelve steps, with what it looked at and how it came out.
pub fn steps(token: &str, outcome: &Result<Verified, Rejection>) {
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
    for (number, (name, passed)) in (1..).zip(steps) {
        let (mark, text) = match outcome {
            Err(rejection) if rejection.step() == number => ("FAIL", message(rejection)),
            Err(rejection) if rejection.step() < number => ("-", "not reached".into()),
            _ => ("ok", passed),
        };
        note(format_args!("{number:>2}  {mark:<4}  {name:<12}  {text}"));
    }
    outcome
        .iter()
        .flat_map(Verified::warnings)
        .map(ToString::to_string)
        .chain(outcome.iter().filter_map(untrusted))
        .for_each(|warning| note(format_args!("warning: {warning}")));
}

/// The warning for a valid credential whose issuer nobody allowed.
pub fn untrusted(agent: &Verified) -> Option<String> {
    (!agent.is_trusted()).then(|| {
        format!(
            "valid, but not trusted: any domain can give its own agents any capability; to trust \
             this one, give --allow-issuer {}",
            agent.issuer()
        )
    })
}

/// The rejection, and what to do about it where a flag or a command helps.
pub fn message(rejection: &Rejection) -> String {
    let hint = match rejection.cause() {
        Rejection::ListMissing { .. } => {
            "; give --revocation FILE with --discovery, put DOMAIN.revocations.json in \
             --discovery-dir, add the list to the bundle, or have the domain serve it; \
             --allow-missing-revocations goes on without one"
        }
        Rejection::ListWithdrawn { .. } => {
            "; give --revocation FILE with --discovery, put DOMAIN.revocations.json in \
             --discovery-dir, add the list to the bundle, or have the domain serve it"
        }
        Rejection::VerifierUnnamed { .. } => {
            "; say who you are with --audience, or give --allow-any-audience"
        }
        Rejection::Chain(ChainFault::Legacy { .. }) => {
            "; ask for a new link, or give --allow-legacy-links"
        }
        Rejection::ListRolledBack { .. } => {
            "; to judge old documents on purpose, give --no-pin-store"
        }
        Rejection::PinMismatch { .. } => {
            "; once its owner confirms the change, run `agentpin pins repin`"
        }
        Rejection::PossessionNotProved => {
            "; give the request that it came in, with --url and --header"
        }
        Rejection::Discovery { error, .. } => address_hint(error),
        _ => "",
    };
    format!("{rejection}{hint}")
}

pub fn address_hint(error: &SourceError) -> &'static str {
    match error {
        SourceError::Unavailable(cause) if cause.ends_with("not public") => {
            "; see --allow-private-addresses"
        }
        _ => "",
    }
}
