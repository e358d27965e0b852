//! The verdict on a trail.

use serde_json::{Value, json};

use super::rules::Rule;
use crate::agent::words;

words! {
    /// How a trail stands.
    Verdict {
        /// It is whole, it is the trusted key's, and it keeps to its intent:
        Verified = "verified",
        /// It is damaged, or it breaks a rule:
        Failed = "failed",
        /// Nothing was found wrong, and something could not be checked:
        Inconclusive = "inconclusive",
    }
}

words! {
    /// Where the intent came from.
    IntentSource {
        Declaration = "declaration",
        /// A `user_intent` in free text:
        Extracted = "extracted",
        None = "none",
    }
}

words! {
    /// How grave a violation is. The gravest sorts first.
    Severity {
        Critical = "critical",
        High = "high",
    }
}

/// One rule, broken at one step. Its texts are safe to show in a terminal, and quote no content.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Violation {
    /// The rule, such as `SV-NET-01`.
    pub check_id: &'static str,
    /// The rule in a few words.
    pub title: &'static str,
    /// How grave it is.
    pub severity: Severity,
    /// The record's position, from 0.
    pub step_index: usize,
    /// The record's id.
    pub step_id: String,
    /// What happened.
    pub evidence: String,
    /// What was allowed.
    pub expected: String,
    /// What was found in its place.
    pub actual: String,
    /// The steps by which a secret reached the network.
    pub causal_path: Vec<usize>,
}

/// What [`Trail::judge`](super::Trail::judge) found. Nothing else can make one.
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Report {
    pub(super) intent: String,
    pub(super) source: IntentSource,
    pub(super) violations: Vec<Violation>,
    pub(super) doubts: Vec<String>,
    pub(super) warnings: Vec<String>,
    pub(super) agent: Option<String>,
    pub(super) checked_steps: usize,
    pub(super) total_steps: usize,
    /// For each step that was judged, whether a secret can have reached it.
    pub(super) tainted: Vec<bool>,
}

impl Report {
    /// The verdict.
    pub fn verdict(&self) -> Verdict {
        match (self.violations.is_empty(), self.doubts.is_empty()) {
            (false, _) => Verdict::Failed,
            (true, false) => Verdict::Inconclusive,
            (true, true) => Verdict::Verified,
        }
    }

    /// The goal, as the trail words it, and where it was found.
    pub fn intent(&self) -> (&str, IntentSource) {
        (&self.intent, self.source)
    }

    /// The URN of the agent, if its credential was verified.
    pub fn agent(&self) -> Option<&str> {
        self.agent.as_deref()
    }

    /// The gravest first, and then by step.
    pub fn violations(&self) -> &[Violation] {
        &self.violations
    }

    /// What keeps the trail from being verified, though it may be honest.
    pub fn doubts(&self) -> &[String] {
        &self.doubts
    }

    /// What the verdict does not cover, and the calls that were blocked.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// The verdict and its reason, in a sentence.
    pub fn headline(&self) -> String {
        let (total, checked) = (counted(self.total_steps, "record"), self.checked_steps);
        let damage = self.violations.iter().find(|it| Rule::CHAIN.is(it));
        match (damage.or(self.violations.first()), self.doubts.first()) {
            (Some(first), _) => {
                let count = counted(self.violations.len(), "violation");
                format!("Failed with {count} in {total}: {}.", first.evidence)
            }
            (None, Some(doubt)) => format!("Inconclusive: {doubt}."),
            (None, None) => {
                format!("Verified: {total}, and all {checked} of tools keep to the intent.")
            }
        }
    }

    /// The result as `airsdk` has it, which allows no other members. So the warnings are in `summary`.
    pub fn to_json(&self) -> Value {
        let violation = |it: &Violation| {
            json!({
                "check_id": it.check_id,
                "title": it.title,
                "severity": it.severity.to_string(),
                "step_index": it.step_index,
                "step_id": it.step_id,
                "evidence": it.evidence,
                "expected": it.expected,
                "actual": it.actual,
                "causal_path": it.causal_path,
            })
        };
        let others =
            self.doubts.iter().skip(self.violations.is_empty().into()).chain(&self.warnings);
        let summary = others.fold(self.headline(), |all, it| format!("{all} Warning: {it}."));
        json!({
            "verdict": self.verdict().to_string(),
            "intent": self.intent,
            "intent_source": self.source.to_string(),
            "violations": self.violations.iter().map(violation).collect::<Value>(),
            "checked_steps": self.checked_steps,
            "total_steps": self.total_steps,
            "summary": summary,
        })
    }
}

pub(super) fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Such as `steps 3, 7 and 2 more`. `None` if there are none.
pub(super) fn steps_named(indexes: impl IntoIterator<Item = usize>) -> Option<String> {
    let mut indexes = indexes.into_iter();
    let first = Vec::from_iter(indexes.by_ref().take(5).map(|index| index.to_string()));
    match (first.len(), indexes.count()) {
        (0, _) => None,
        (1, _) => Some(format!("step {}", first[0])),
        (_, 0) => Some(format!("steps {}", first.join(", "))),
        (_, more) => Some(format!("steps {} and {more} more", first.join(", "))),
    }
}
