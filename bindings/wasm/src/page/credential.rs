//! A credential, against its domain's documents or against a bare key.

use pinproof_core::agent::{
    self, Audience, Bundle, BundleTrust, Credential, Discovery, Documents, Evidence, ExplainedStep,
    Issuers, PinState, Policy, PublicKey, Rejection, RevocationLookup, Revocations, StepOutcome,
    Verified,
};
use pinproof_core::encoding::Printable;
use serde_json::Value;

use super::{Checked, Explanation, KeyFile, step};
use crate::agent::Offline;
use crate::time;

/// The positions of steps among the twelve.
const TIME: usize = 1;
const SIGNATURE: usize = 4;
const PIN: usize = 10;
const AUDIENCE: usize = 11;

pub(super) fn explain(token: &str, files: &[KeyFile], audience: &str) -> Checked {
    let credential = Credential::parse(token).map_err(|why| why.to_string())?;
    let (mut bundles, mut documents, mut lists, mut keys) = (vec![], vec![], vec![], vec![]);
    for file in files {
        match () {
            _ if file.has("agentpin_bundle_version") => bundles.push(file),
            _ if file.has("public_keys") => documents.push(file.read(Discovery::parse)?),
            _ if file.has("entity") => lists.push(file.read(Revocations::parse)?),
            _ => keys.push(file.read(PublicKey::decode)?),
        }
    }
    let named =
        if audience.is_empty() { Audience::Unchecked } else { Audience::Required(audience.into()) };
    // Only a domain whose documents the person has chosen can pass.
    let policy = Policy::new(Issuers::Any, named.clone());
    let mut notes = Vec::new();
    let bundle = match (&bundles[..], &keys[..], documents.len() + lists.len()) {
        ([], [key], 0) => return by_key((token, &credential), key, &policy, &named),
        ([], [], 1..) => {
            Bundle::new(&documents, &lists, None, time(None)).map_err(|why| why.to_string())?
        }
        ([bundle], [] | [_], 0) => {
            if keys.is_empty() && bundle.has("signature") {
                notes.push(
                    "the bundle's own signature was not checked; add its key for that".into(),
                );
            }
            let trust = keys.first().map_or(BundleTrust::Delivery, BundleTrust::SignedBy);
            bundle.read(|file| Bundle::parse(file, trust))?
        }
        _ => {
            let ways =
                "a bundle, or a discovery document and its revocation list, or one public key";
            return Err(format!("give {ways}"));
        }
    };
    let (now, offline) = (time(None), Offline::new(bundle, policy, PinState::default()));
    let outcome = offline.verify(token, None, now);
    let mut steps = steps(token, &outcome);
    if steps[PIN]["status"] == "ok" {
        let why = "this page remembers no keys, so it cannot tell if the domain's have changed";
        steps[PIN] = step("Pin", "skipped", why);
    }
    let agent = match outcome {
        Ok(agent) => agent,
        Err(why) => return rejected(&why, steps),
    };
    if audience.is_empty() {
        steps[AUDIENCE] = unnamed_audience();
    }
    let (id, issuer) = (Printable::quoted(agent.agent_id()), agent.issuer());
    let headline =
        format!("Verified: {issuer} issued this credential to {id}, until {}.", agent.expires());
    if let Ok(Documents { revocations: RevocationLookup::Present(list), .. }) =
        offline.documents(issuer, now)
    {
        notes.push(format!(
            "a revocation after {}, the date of the list, would not be seen",
            list.updated_at()
        ));
    }
    notes.extend(agent.warnings().iter().map(ToString::to_string));
    Ok(Explanation { verdict: "verified", headline, steps, notes })
}

/// A key alone settles the format, the time, the signature and the audience.
fn by_key(
    (token, credential): (&str, &Credential),
    key: &PublicKey,
    policy: &Policy,
    audience: &Audience,
) -> Checked {
    let outcome =
        agent::verify(credential, &Evidence::new(), policy, &mut PinState::default(), time(None));
    let mut steps = steps(token, &outcome);
    if let Err(why) = &outcome
        && !matches!(why, Rejection::NotFetched(_))
    {
        return rejected(why, steps);
    }
    for later in &mut steps[TIME + 1..] {
        (later["status"], later["detail"]) =
            ("skipped".into(), "this needs the domain's documents".into());
    }
    if !credential.has_signature_of(key) {
        let why = Rejection::SignatureInvalid { kid: credential.unverified_kid().into() };
        steps[SIGNATURE] = step("Signature", "failed", &why);
        return rejected(&why, steps);
    }
    steps[SIGNATURE] = step("Signature", "ok", "the given key signed the token");
    match credential.check_audience(audience) {
        _ if *audience == Audience::Unchecked => steps[AUDIENCE] = unnamed_audience(),
        Ok(_) => steps[AUDIENCE] = step("Audience", "ok", "it is meant for that service"),
        Err(why) => {
            steps[AUDIENCE] = step("Audience", "failed", &why);
            return rejected(&why, steps);
        }
    }
    let subject =
        Printable::quoted(credential.unverified_claims()["sub"].as_str().unwrap_or_default());
    let headline = format!(
        "Inconclusive: this key signed the credential for {subject}, but a key cannot show that nothing was revoked."
    );
    let notes = vec!["for the other steps, give the domain's bundle in place of the key".into()];
    Ok(Explanation { verdict: "inconclusive", headline, steps, notes })
}

fn unnamed_audience() -> Value {
    step("Audience", "skipped", "no service was named")
}

fn steps(token: &str, outcome: &Result<Verified, Rejection>) -> Vec<Value> {
    let shown = |ExplainedStep { name, outcome, .. }| match outcome {
        StepOutcome::Passed(found) => step(name, "ok", found),
        StepOutcome::Failed(why) if is_undecided(why) => step(name, "skipped", why),
        StepOutcome::Failed(why) => step(name, "failed", why),
        StepOutcome::NotReached => step(name, "skipped", "not reached"),
    };
    agent::explain(token, outcome).into_iter().map(shown).collect()
}

/// A bound credential proves nothing without the request that it came in, and is not wrong for that.
fn is_undecided(why: &Rejection) -> bool {
    why.is_unavailable() || *why == Rejection::PossessionNotProved
}

fn rejected(why: &Rejection, steps: Vec<Value>) -> Checked {
    let (verdict, word) = match is_undecided(why) {
        true => ("inconclusive", "Inconclusive"),
        false => ("failed", "Failed"),
    };
    Ok(Explanation {
        verdict,
        headline: format!("{word} with {}: {why}.", why.code()),
        steps,
        notes: Vec::new(),
    })
}
