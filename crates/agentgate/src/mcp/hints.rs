//! Which limit is the likely cause of a confined server's failure, and which flag lifts it.

use std::collections::{BTreeSet, VecDeque};
use std::path::Path;
use std::sync::{Mutex, OnceLock};
use std::time::Instant;

use pinproof_cli::output::note;
use pinproof_core::encoding::Printable;
use pinproof_gate::Gate;
use pinproof_io::paths::expand;
use pinproof_sandbox::{Connection, Denial, Host, Plan};
use serde_json::Value;

use super::locked;

/// What the system's errors are called, in C, Node.js and Python.
const MISSING: [&str; 7] = [
    "ENOENT",
    "EACCES",
    "No such file",
    "Permission denied",
    "not exist",
    "not found",
    "Cannot access",
];
const READ_ONLY: [&str; 4] = ["EROFS", "EBUSY", "Read-only file system", "resource busy"];
const NO_NETWORK: [&str; 7] = [
    "ENOTFOUND",
    "EAI_AGAIN",
    "ENETUNREACH",
    "ECONNREFUSED",
    "fetch failed",
    "Name or service not known",
    "Network is unreachable",
];
const MAX_REMEMBERED: usize = 16;
const MAX_HINTS: usize = 3;

/// It has nothing to say of a server that is not confined.
#[derive(Default)]
pub struct Hints {
    pub(super) plan: OnceLock<Plan>,
    refused: Mutex<VecDeque<(Instant, String)>>,
}

impl Hints {
    /// The hint for a refused connection, unless it has just been given.
    pub(super) fn note_connection(
        &self,
        Connection { host, denial }: &Connection,
    ) -> Option<String> {
        let flag =
            if (*denial)? == Denial::Private { "--allow-private-host" } else { "--allow-host" };
        let hint = format!(
            "The server was refused a connection to {host}, which {flag} {host} would allow."
        );
        let mut refused = locked(&self.refused);
        let is_new = refused.iter().all(|(_, earlier)| *earlier != hint);
        refused.push_front((Instant::now(), hint.clone()));
        refused.truncate(MAX_REMEMBERED);
        is_new.then_some(hint)
    }

    /// Records the files that run code outside the sandbox, and that the server can have made.
    pub fn report_new_files(&self, gate: &Gate) {
        for path in self.plan.get().into_iter().flat_map(Plan::new_startup_files) {
            let warning = format!(
                "{} was made while the server ran; if not by you, read it before Git, a shell or a client does",
                path.display()
            );
            note(format_args!("warning: {warning}"));
            let _ = gate.note(&warning);
        }
    }

    /// For a call that began at `start`, and failed with `message`. It does not tell whether a path exists.
    pub fn explain(
        &self,
        gate: &Gate,
        start: Instant,
        arguments: &Value,
        message: &str,
    ) -> Option<String> {
        let plan = self.plan.get()?;
        let mut hints = BTreeSet::from_iter(
            locked(&self.refused)
                .iter()
                .filter(|(at, _)| *at >= start)
                .map(|(_, hint)| hint.clone()),
        );
        let says = |words: &[&str]| words.iter().any(|word| message.contains(word));
        let given = Vec::from_iter(
            arguments
                .as_object()
                .into_iter()
                .flat_map(|members| members.values())
                .filter_map(Value::as_str),
        );
        if hints.is_empty() && says(&NO_NETWORK) {
            let mut hosts = given
                .iter()
                .filter(|text| text.contains("://"))
                .filter_map(|url| Host::parse(url).ok());
            let host = hosts
                .find(|host| !plan.can_reach(host))
                .map_or("HOST".into(), |host| host.to_string());
            hints.insert(format!("The server can reach only the hosts that it was given. --allow-host {host} adds one."));
        }
        let quoted = message
            .split(|c: char| c.is_whitespace() || "'\"`".contains(c))
            .map(|word| word.trim_end_matches([':', ',', '.']));
        let named = given
            .iter()
            .copied()
            .filter(|text| text.contains('/') && !text.contains("://") && message.contains(text));
        // What starts a line is the program that complains.
        let quoted = quoted.filter(|word| {
            !message
                .lines()
                .any(|line| line.strip_prefix(word).is_some_and(|rest| rest.starts_with(": ")))
        });
        let paths = Vec::from_iter(
            named
                .chain(quoted.filter(|word| word.starts_with('/')))
                .filter(|path| path.len() > 1 && path.len() < 4096)
                .take(16),
        );
        // GitPython's message is the path alone.
        let is_missing = says(&MISSING)
            || paths
                .iter()
                .any(|path| message.trim_end().ends_with(&format!(": {path}")) || message == *path);
        let path_hint = paths.into_iter().find_map(|text| {
            let path = expand(Path::new(text));
            let is_limited = (is_missing && !plan.can_read(&path))
                || (says(&READ_ONLY) && !plan.can_write(&path));
            is_limited.then(|| for_path(gate, &path, plan.can_read(&path)))
        });
        let hints = Vec::from_iter(hints.into_iter().chain(path_hint).take(MAX_HINTS));
        (!hints.is_empty()).then(|| gate.scrub(&format!("[agentgate] {}", hints.join(" "))))
    }
}

fn for_path(gate: &Gate, path: &Path, is_readable: bool) -> String {
    let (absolute, shown) = (
        std::path::absolute(path).unwrap_or_default(),
        Printable::new(&path.to_string_lossy()).cut(200).to_string(),
    );
    match gate.reserved().iter().any(|own| absolute.starts_with(own)) {
        true => format!("{shown} is the gate's own, and no flag opens it."),
        false if is_readable => format!(
            "The server can read {shown}, and not change it. Naming it in --allow-path would let it."
        ),
        false => format!(
            "The server is confined, and {shown} is not among its paths. --allow-path adds a file or a folder, and --allow-read adds one for reading."
        ),
    }
}
