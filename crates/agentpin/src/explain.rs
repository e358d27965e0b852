//! A verification in words.

use pinproof_cli::output::note;
use pinproof_core::agent::{
    ChainFault, ExplainedStep, Rejection, SourceError, StepOutcome, Verified, explain,
};

/// Prints each of the twelve steps, with what it looked at and how it came out.
pub fn steps(token: &str, outcome: &Result<Verified, Rejection>) {
    for (number, ExplainedStep { name, outcome, .. }) in (1..).zip(explain(token, outcome)) {
        let (mark, text) = match outcome {
            StepOutcome::Passed(what) => ("ok", what),
            StepOutcome::Failed(rejection) => ("FAIL", message(rejection)),
            StepOutcome::NotReached => ("-", "not reached".into()),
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
