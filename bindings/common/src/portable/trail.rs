//! What is asked of a trail, and the answer.

use std::path::PathBuf;

use pinproof_core::keys::PublicKey;
use pinproof_core::trail::{Checkpoint, Openings, Trail};
use pinproof_core::vector::Verifier;
use pinproof_intent::Expected;
use serde::Deserialize;

use crate::{Failure, Outcome, parse};

/// What is asked of a trail.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct VerifyOptions {
    /// In hex, or PEM.
    public_key: Option<String>,
    trust_first_key: bool,
    allow_gaps: bool,
    /// The default, which overrides `allow_gaps`.
    strict: bool,
    /// The text of each.
    checkpoints: Vec<String>,
    /// The file of withheld content.
    pub openings: Option<PathBuf>,
    require_delegation: Option<String>,
    agent: Option<String>,
    /// When its credential must have been valid, in seconds since 1970.
    pub at: Option<i64>,
}

impl VerifyOptions {
    /// `pins` check its retrieved chunks. `has_agents` says whether its credential is going to be checked.
    pub fn expected(&self, pins: Option<Verifier>, has_agents: bool) -> Outcome<Expected> {
        if !has_agents && (self.agent.is_some() || self.at.is_some()) {
            return Err(Failure::argument("an agent or a time needs a verifier of agents"));
        }
        let key = self.public_key.as_deref().map(|text| match hex::decode(text.trim()) {
            Ok(bytes) => PublicKey::decode(&bytes),
            // Any 32 characters would pass for the bytes of a key.
            Err(_) => PublicKey::decode(format!("{text:33}").as_bytes()),
        });
        let mut all = key
            .transpose()
            .map_err(Failure::argument)?
            .into_iter()
            .fold(Expected::default(), Expected::key);
        for text in &self.checkpoints {
            let checkpoint = Checkpoint::parse(text.as_bytes());
            all = all.checkpoint(
                checkpoint
                    .map_err(|why| Failure::argument(format!("a checkpoint is invalid: {why}")))?,
            );
        }
        all = self
            .require_delegation
            .as_deref()
            .map(parse)
            .transpose()?
            .into_iter()
            .fold(all, Expected::delegation);
        all = pins.into_iter().fold(all, Expected::pins);
        all = self.agent.iter().fold(all, Expected::agent_id);
        all = if self.trust_first_key { all.trust_first_key() } else { all };
        Ok(if self.allow_gaps && !self.strict { all.allow_gaps() } else { all })
    }
}

/// The trail in `file`, with the withheld content that `openings` has.
pub fn read(file: &[u8], openings: Option<&[u8]>) -> Outcome<Trail> {
    let invalid =
        |what, why| Failure::new("TRAIL_INVALID", format!("cannot use the {what}: {why}"));
    let openings =
        openings.map(Openings::parse).transpose().map_err(|why| invalid("openings", why))?;
    Trail::read(file, &openings.unwrap_or_default()).map_err(|why| invalid("trail", why))
}

/// The verdict on `trail`, as JSON.
pub fn judge(trail: &Trail, expected: &Expected) -> String {
    let report = pinproof_intent::judge(trail, expected);
    let mut result = report.to_json();
    (result["agent"], result["doubts"]) = (report.agent().into(), report.doubts().into());
    result["warnings"] = report.warnings().into();
    result.to_string()
}
