//! The verdict on a trail, from its records and its timestamps together.

use pinproof_intent::{Report, Verdict};
use serde_json::{Value, json};

use crate::anchors::Anchored;

pub struct Judgement {
    /// What the records alone show.
    pub report: Report,
    /// What came of checking the timestamps, if the verifier named an authority.
    pub anchored: Option<Result<Anchored, String>>,
}

impl Judgement {
    fn failure(&self) -> Option<&str> {
        self.anchored.as_ref()?.as_ref().err().map(String::as_str)
    }

    fn proof(&self) -> Option<&Anchored> {
        self.anchored.as_ref()?.as_ref().ok()
    }

    pub fn verdict(&self) -> Verdict {
        if self.failure().is_some() { Verdict::Failed } else { self.report.verdict() }
    }

    pub fn headline(&self) -> String {
        match (self.failure(), self.report.verdict()) {
            (None, _) => self.report.headline(),
            (Some(why), Verdict::Failed) => format!("{} Also, {why}.", self.report.headline()),
            (Some(why), _) => format!("Failed: {why}."),
        }
    }

    /// The doubts that the headline does not give.
    pub fn other_doubts(&self) -> impl Iterator<Item = &String> {
        self.report.doubts().iter().skip((self.verdict() == Verdict::Inconclusive).into())
    }

    pub fn warnings(&self) -> impl Iterator<Item = &String> {
        let of_timestamps = self.proof().into_iter().flat_map(|anchored| &anchored.warnings);
        self.report.warnings().iter().chain(of_timestamps)
    }

    /// What the timestamps prove, in sentences.
    pub fn anchors(&self) -> Vec<String> {
        self.proof().map(Anchored::sentences).unwrap_or_default()
    }

    /// The report's JSON. Only a verifier that named an authority gets a member that `airsdk` does not have.
    pub fn to_json(&self) -> Value {
        let mut json = self.report.to_json();
        let Some(anchored) = &self.anchored else { return json };
        json["verdict"] = self.verdict().to_string().into();
        let warnings = self.other_doubts().chain(self.warnings());
        let summary =
            warnings.fold(self.headline(), |all, warning| format!("{all} Warning: {warning}."));
        json["summary"] = summary.into();
        json["anchored"] = anchored.as_ref().map_or(Value::Null, Anchored::to_json);
        if let (Err(why), Some(violations)) = (anchored, json["violations"].as_array_mut()) {
            let violation = json!({
                "check_id": "SV-ANCHOR-01",
                "title": "No trusted timestamp covers the trail",
                "severity": "critical",
                "step_index": 0,
                "step_id": "",
                "evidence": why,
                "expected": "a trusted timestamp on the trail, or on a start of it",
                "actual": "ANCHOR_INVALID",
                "causal_path": [],
            });
            violations.insert(0, violation);
        }
        json
    }
}
