//! The report on a trail.

use pinproof_core::encoding::Printable;
use serde_json::{Value, json};
use strum::Display;

use crate::Enforcement;
use crate::rules::Rule;

/// The verdict on a trail.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Display)]
#[strum(serialize_all = "snake_case")]
#[allow(missing_docs, reason = "each name is the word in the format")]
pub enum Verdict {
    /// It is whole, it is the trusted key's, and it keeps to its intent.
    Verified,
    /// It is damaged, or it breaks a rule.
    Failed,
    /// Nothing was found wrong, and something could not be checked.
    Inconclusive,
}

/// Where the intent came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Display)]
#[strum(serialize_all = "snake_case")]
#[allow(missing_docs, reason = "each name is the word in the format")]
pub enum IntentSource {
    Declaration,
    /// A `user_intent` in free text.
    Extracted,
    None,
}

/// How severe a violation is. The most severe sorts first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Display)]
#[strum(serialize_all = "snake_case")]
#[allow(missing_docs, reason = "each name is the word in the format")]
pub enum Severity {
    Critical,
    High,
}

/// One rule, broken at one step. Its texts are safe to show in a terminal, and quote no content.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Violation {
    /// The rule, such as `SV-NET-01`.
    pub check_id: &'static str,
    /// The rule in a few words.
    pub title: &'static str,
    /// How severe it is.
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

/// What [`judge`](crate::judge()) found. Nothing else can make one.
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Report {
    pub(crate) intent: String,
    pub(crate) source: IntentSource,
    pub(crate) violations: Vec<Violation>,
    pub(crate) doubts: Vec<String>,
    pub(crate) warnings: Vec<String>,
    pub(crate) agent: Option<String>,
    pub(crate) enforcements: Vec<Enforcement>,
    pub(crate) checked_steps: usize,
    pub(crate) total_steps: usize,
    /// For each step that was judged, whether a secret can have reached it.
    pub(crate) tainted: Vec<bool>,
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

    /// How many steps were held to the rules. It is none for a trail that another key signed.
    pub fn judged_steps(&self) -> usize {
        self.tainted.len()
    }

    /// The most severe first, and then by step.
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
        let damage = self.violations.iter().find(|violation| Rule::CHAIN.is(violation));
        match (damage.or(self.violations.first()), self.doubts.first()) {
            (Some(first), _) => {
                let count = counted(self.violations.len(), "violation");
                format!("Failed with {count} in {total}: {}.", first.evidence)
            }
            (None, Some(doubt)) => format!("Inconclusive: {doubt}."),
            (None, None) if self.enforcements.is_empty() => {
                format!(
                    "Verified: {total}, and the names, arguments and outputs in all {checked} of tools keep to the intent."
                )
            }
            (None, None) => {
                let limits = self.enforcements.iter().map(|enforcement| match enforcement {
                    Enforcement::Confined => " The gate records that the kernel confined its server, and each connection that it records as made is to an allowed host.",
                    Enforcement::Unconfined => " The server was not confined, so only the paths and hosts among the arguments were checked, and not what it did.",
                    Enforcement::Remote => " The server was remote, so nothing is known of what it read or contacted.",
                });
                format!(
                    "Verified: {total}, in which no tool outside the intent ran.{}",
                    String::from_iter(limits)
                )
            }
        }
    }

    /// Adds what came of another file of the same trail: its report, or why it does not belong.
    pub fn include(&mut self, name: &str, other: Result<&Self, &str>) {
        let name = Printable::quoted(name);
        let problem = match other {
            Err(why) => Some(Printable::new(why).to_string()),
            Ok(other) => {
                self.total_steps += other.total_steps;
                self.checked_steps += other.checked_steps;
                self.doubts.extend(other.doubts.iter().map(|doubt| format!("in {name}, {doubt}")));
                other
                    .enforcements
                    .iter()
                    .for_each(|&enforcement| self.note_enforcement(enforcement));
                other.violations.first().map(|first| first.evidence.clone())
            }
        };
        if let Some(problem) = problem {
            let evidence = format!("the trail's file {name} fails: {problem}");
            self.violations.insert(
                0,
                Rule::SERIES.broken((0, ""), evidence, "every file of the trail, whole", name),
            );
        }
    }

    pub(crate) fn note_enforcement(&mut self, enforcement: Enforcement) {
        if !self.enforcements.contains(&enforcement) {
            self.enforcements.push(enforcement);
        }
    }

    /// The result as `airsdk` has it, which allows no other members. So the warnings are in `summary`.
    pub fn to_json(&self) -> Value {
        let violation = |violation: &Violation| {
            json!({
                "check_id": violation.check_id,
                "title": violation.title,
                "severity": violation.severity.to_string(),
                "step_index": violation.step_index,
                "step_id": violation.step_id,
                "evidence": violation.evidence,
                "expected": violation.expected,
                "actual": violation.actual,
                "causal_path": violation.causal_path,
            })
        };
        let others =
            self.doubts.iter().skip(self.violations.is_empty().into()).chain(&self.warnings);
        let summary =
            others.fold(self.headline(), |all, warning| format!("{all} Warning: {warning}."));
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

pub(crate) fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Such as `steps 3, 7 and 2 more`. `None` if there are none.
pub(crate) fn steps_named(indexes: impl IntoIterator<Item = usize>) -> Option<String> {
    let mut indexes = indexes.into_iter();
    let first = Vec::from_iter(indexes.by_ref().take(5).map(|index| index.to_string()));
    match (first.len(), indexes.count()) {
        (0, _) => None,
        (1, _) => Some(format!("step {}", first[0])),
        (_, 0) => Some(format!("steps {}", first.join(", "))),
        (_, more) => Some(format!("steps {} and {more} more", first.join(", "))),
    }
}
