//! The evidence of one run.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::path::PathBuf;
use std::time::Instant;

use pinproof_core::UnixTime;
use pinproof_core::encoding::Digest;
use serde::Serialize;
use serde_json::{Value, json};

use super::Contract;
use super::command::Plan;
use crate::{Error, files};

/// For standard output, for standard error, and for a response.
pub(super) const MAX_OUTPUT_BYTES: usize = 2 << 20;
/// The placeholders that every contract has.
pub(super) const VARIABLES: [&str; 4] = ["_scan_id", "_tool_name", "_evidence_dir", "_output_file"];

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Status {
    Success,
    Error,
    Timeout,
    DelegationPreview,
}

pub(super) struct Outcome {
    pub status: Status,
    pub command: String,
    pub exit_code: i32,
    pub output: Vec<u8>,
    pub errors: String,
    pub results: Option<Value>,
}

impl Outcome {
    pub fn failed(command: String, why: impl Display) -> Self {
        Self {
            status: Status::Error,
            command,
            exit_code: -1,
            output: Vec::new(),
            errors: why.to_string(),
            results: None,
        }
    }

    pub fn preview(command: String, results: Value) -> Self {
        Self {
            status: Status::DelegationPreview,
            exit_code: 0,
            results: Some(results),
            ..Self::failed(command, "")
        }
    }

    fn fail(&mut self, why: impl Display) {
        self.status = Status::Error;
        self.errors = format!("{}\n{why}", self.errors.trim_end()).trim_start().into();
    }
}

pub(super) struct Run {
    id: String,
    time: UnixTime,
    started: Instant,
    root: PathBuf,
    folder: PathBuf,
    file: PathBuf,
}

impl Run {
    pub fn start(contract: &Contract) -> Self {
        let time = pinproof_io::now();
        // The suffix only tells runs apart, so a failure of randomness is harmless.
        let suffix = hex::encode(pinproof_io::random::<3>().unwrap_or_default());
        Self::new(contract, format!("{}-{}", time.seconds(), &suffix[..5]))
    }

    /// Stands for a run that has not started.
    pub fn preview(contract: &Contract) -> Self {
        Self::new(contract, "SCAN_ID".into())
    }

    fn new(contract: &Contract, id: String) -> Self {
        let named = std::env::var_os("TOOLCLAD_EVIDENCE_DIR").filter(|value| !value.is_empty());
        let root =
            named.map_or_else(|| std::env::temp_dir().join("toolclad-evidence"), PathBuf::from);
        let folder: PathBuf = match &contract.manifest.tool.evidence.output_dir {
            Some(template) => template
                .replace("{scan_id}", &id)
                .replace("{evidence_dir}", &root.to_string_lossy())
                .into(),
            None => root.join(format!("{id}-{}", contract.name())),
        };
        let extension =
            Some(&*contract.parser.format).filter(|&format| format != "text").unwrap_or("txt");
        let file = folder.join(format!("scan.{extension}"));
        Self { id, time: pinproof_io::now(), started: Instant::now(), root, folder, file }
    }

    pub fn variables(&self, contract: &Contract) -> BTreeMap<&'static str, String> {
        let values: [String; VARIABLES.len()] = [
            self.id.clone(),
            contract.name().into(),
            self.root.to_string_lossy().into(),
            self.file.to_string_lossy().into(),
        ];
        VARIABLES.into_iter().zip(values).collect()
    }

    /// Makes the folders that a command is told of.
    pub fn prepare(&self, plan: &Plan) -> Result<(), Error> {
        let is_named =
            |path: &&PathBuf| plan.words.iter().any(|word| word.contains(&*path.to_string_lossy()));
        [&self.root, &self.folder]
            .into_iter()
            .filter(is_named)
            .try_for_each(|folder| files::create_folder(folder))
    }

    pub fn envelope(&self, contract: &Contract, mut outcome: Outcome) -> Value {
        let output = String::from_utf8_lossy(&outcome.output).into_owned();
        if outcome.status == Status::Success {
            match contract.parser.parse(&output) {
                Ok(results) => outcome.results = Some(results),
                Err(why) => outcome.fail(why),
            }
        }
        // What the command wrote there itself is the evidence, unless it is of an earlier run.
        let lacks_scan_id = |template: &String| !template.contains("{scan_id}");
        let is_shared =
            contract.manifest.tool.evidence.output_dir.as_ref().is_some_and(lacks_scan_id);
        let is_written = self.file.exists()
            && (!is_shared || outcome.command.contains(&*self.file.to_string_lossy()));
        if contract.manifest.tool.evidence.capture && !is_written {
            let kept = files::create_folder(&self.folder)
                .and_then(|()| files::replace(&self.file, &outcome.output));
            kept.unwrap_or_else(|why| outcome.fail(why));
        }
        let mut envelope = json!({
            "status": outcome.status,
            "scan_id": self.id,
            "tool": contract.name(),
            "command": outcome.command,
            "duration_ms": self.started.elapsed().as_millis() as u64,
            "timestamp": self.time.to_string(),
            "output_hash": Digest::of(&outcome.output).to_string(),
            "exit_code": outcome.exit_code,
            "stderr": outcome.errors,
            "results": outcome.results.unwrap_or(json!({"raw_output": output})),
        });
        if self.file.exists() {
            envelope["output_file"] = self.file.to_string_lossy().into();
        }
        envelope
    }
}
