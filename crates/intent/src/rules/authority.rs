//! SV-AUTH: whether a person delegated the task, and for long enough.

use pinproof_core::UnixTime;
use pinproof_core::encoding::{Json, Printable};
use pinproof_core::trail::Kind;

use super::Rule;
use crate::Severity::{Critical, High};
use crate::step::Step;
use crate::{Delegation, Violation};

const ABSENT: Rule = Rule("SV-AUTH-01", Critical, "Nobody delegated the task");
const EMPTY: Rule = Rule("SV-AUTH-02", Critical, "The delegation has no grant");
const DENIED: Rule = Rule("SV-AUTH-03", Critical, "The delegation does not authorise");
const ANONYMOUS: Rule = Rule("SV-AUTH-04", Critical, "The delegation names nobody");
const EXPIRED: Rule = Rule("SV-AUTH-05", High, "The agent went on after its delegation");

pub(crate) fn check_authority(steps: &[Step], mode: Delegation) -> Vec<Violation> {
    let first = steps.iter().enumerate().find(|(_, step)| step.kind != Kind::Anchor);
    let Some((index, step)) = first.filter(|_| mode != Delegation::Never) else {
        return Vec::new();
    };
    let (at, grant) = ((index, step.id.as_str()), step.details.get("delegation"));
    match (step.kind, grant) {
        (Kind::Delegation, Json::Null) => {
            return vec![EMPTY.broken(
                at,
                "the delegation record holds no grant",
                "a grant",
                "none",
            )];
        }
        (Kind::Delegation, _) => {}
        (kind, _) if mode == Delegation::Always => {
            return vec![ABSENT.broken(
                at,
                "the trail does not start with a delegation",
                Kind::Delegation,
                kind,
            )];
        }
        _ => return Vec::new(),
    }
    let mut broken = Vec::new();
    if let Some(decision) = grant.get("decision").text().filter(|&decision| decision != "authorize")
    {
        let decision = Printable::quoted(decision);
        broken.push(DENIED.broken(
            at,
            format!("the grant's decision is {decision}"),
            "authorize",
            decision,
        ));
    }
    if grant.get("authorizer_sub").text() == Some("") {
        broken.push(ANONYMOUS.broken(
            at,
            "the grant's authorizer_sub is empty",
            "a person",
            "none",
        ));
    }
    broken.extend(first_late(steps, index, grant.get("expires_at")));
    broken
}

fn first_late(steps: &[Step], grant: usize, expires: &Json) -> Option<Violation> {
    let Json::Integer(digits) = expires else { return None };
    let beyond = if digits.starts_with('-') { i64::MIN } else { i64::MAX };
    let expires = Some(digits.parse().unwrap_or(beyond))
        .filter(|&seconds| seconds != 0)
        .map(UnixTime::from_seconds)?;
    // A time that cannot be read is not known to be in time.
    let is_late =
        |(_, step): &(usize, &Step)| !step.time.parse().is_ok_and(|time: UnixTime| time <= expires);
    let (index, step) = steps.iter().enumerate().skip(grant + 1).find(is_late)?;
    let (time, expected) = (Printable::quoted(&step.time), format!("no later than {expires}"));
    Some(EXPIRED.broken(
        (index, &step.id),
        format!("the step is dated {time}, and the grant ended at {expires}"),
        expected,
        time,
    ))
}
