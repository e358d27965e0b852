//! A server that the gate starts.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use pinproof_cli::output::note;
use pinproof_gate::Gate;
use pinproof_gate::child::{self, ProcessGroup};
use pinproof_io::paths::{expand, named_paths};
use pinproof_sandbox::{Connection, Download, Host, Observer, Packages, Plan, Policy, Sandbox};
use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;
use tokio::process::{Child, ChildStderr, ChildStdout};
use tokio::sync::mpsc;
use tokio::task::JoinHandle;
use tokio::time::timeout;

use super::lines::{self, Reader, unreadable};
use super::message::{self, Message};
use super::{Hints, Link, identity};

const DOWNLOAD_TIMEOUT: Duration = Duration::from_secs(300);
/// After its input has closed, and again after SIGTERM.
const EXIT_TIMEOUT: Duration = Duration::from_secs(5);
const CANNOT_CONFINE: &str = "cannot confine the server (`agentgate doctor` shows what is missing, and --unconfined runs it with all your rights)";

/// What is to be started.
pub struct Launch<'a> {
    pub command: &'a [OsString],
    pub environment: BTreeMap<OsString, OsString>,
    /// A folder of this server's own, in the gate's home.
    pub state: PathBuf,
    pub downloads_again: bool,
}

pub struct Process {
    child: Child,
    holder: Holder,
    log: JoinHandle<()>,
}

/// Dropping it kills the server and all that it started.
enum Holder {
    Group(ProcessGroup),
    Sandbox(Sandbox),
}

/// A download that is not yet known to work. Other gates wait for it.
struct Trial {
    marker: PathBuf,
    _lock: File,
    /// What the download printed. It is noise if the server then runs.
    log: Vec<String>,
}

impl Launch<'_> {
    pub fn unconfined(&self, gate: &Gate) -> Result<(Process, Link)> {
        gate.declare_limits(json!({}))?;
        let (program, arguments) = self.command.split_first().context("there is no command")?;
        let mut command = child::command(program, &[])?;
        command.args(arguments).env_clear().envs(&self.environment);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let (child, group) = child::spawn(&mut command)
            .with_context(|| format!("cannot start {}", program.display()))?;
        Process::attach(gate, child, Holder::Group(group), None)
    }

    pub async fn confined(&self, gate: &Gate, hints: &Arc<Hints>) -> Result<(Process, Link)> {
        let (mut policy, mut trial) = (self.policy(gate)?, None);
        // Before any download, so that a mistake in the flags shows at once.
        let mut plan = Plan::new(&policy)?;
        if let Some(packages) = Packages::of(self.command) {
            let Download { online, offline } = packages.split(&policy);
            (trial, plan, policy) =
                (self.download(gate, &online).await?, Plan::new(&offline)?, offline);
        }
        fs::create_dir_all(self.cache())?;
        let plan = hints.plan.get_or_init(|| plan);
        let texts =
            |paths: &mut dyn Iterator<Item = &Path>| {
                Vec::from_iter(paths.map(|path| {
                    std::path::absolute(path).unwrap_or_default().display().to_string()
                }))
            };
        gate.declare_limits(json!({
            "writable": texts(&mut policy.writable.iter().map(|path| &**path)),
            "readable": texts(&mut plan.readable()),
            "hosts": Vec::from_iter(policy.hosts.iter().map(Host::to_string)),
        }))?;
        let is_hidden =
            |path: &PathBuf| path.components().count() > 1 && path.exists() && !plan.can_read(path);
        for path in std::collections::BTreeSet::from_iter(
            named_paths(self.command)
                .chain(policy.writable.iter().filter_map(|folder| main_repository(folder)))
                .filter(is_hidden),
        ) {
            note(gate.scrub(&format!("warning: the server seems to need {0}, which it cannot see without --allow-path {0}", path.display())));
        }
        let (sandbox, child) =
            Sandbox::start(plan, observer(gate, hints)).await.context(CANNOT_CONFINE)?;
        Process::attach(gate, child, Holder::Sandbox(sandbox), trial)
    }

    fn cache(&self) -> PathBuf {
        self.state.join("cache")
    }

    fn policy(&self, gate: &Gate) -> Result<Policy> {
        let config = gate.config();
        let host = |name: &String| {
            Host::parse(name).map(|host| {
                if config.server.private_hosts.contains(name) { host.private() } else { host }
            })
        };
        // Git reads every file that it tracks, and fails on one that it cannot. The rules are no secret.
        let is_rule_in_repository = |path: &PathBuf| {
            config.rule_files().any(|rule| rule == path)
                && std::path::absolute(path)
                    .is_ok_and(|path| path.ancestors().any(|folder| folder.join(".git").exists()))
        };
        let (mut frozen, hidden): (Vec<_>, Vec<_>) =
            gate.reserved().iter().cloned().partition(is_rule_in_repository);
        frozen.extend_from_slice(gate.code());
        Ok(Policy {
            command: self.command.into(),
            environment: self.environment.clone(),
            writable: config.allowed_paths().collect(),
            readable: config.server.read_only_paths.iter().map(|path| expand(path)).collect(),
            hosts: config.allowed_hosts().map(host).collect::<Result<_>>()?,
            cache: Some(self.cache()),
            hidden,
            frozen,
            hides_scripts: false,
        })
    }

    /// Fills the cache, unless a server has already run from it.
    async fn download(&self, gate: &Gate, online: &Policy) -> Result<Option<Trial>> {
        fs::create_dir_all(&self.state)?;
        let lock = self.state.join("lock");
        let trial = Trial {
            log: Vec::new(),
            marker: self.state.join("downloaded"),
            _lock: tokio::task::spawn_blocking(move || pinproof_io::fs::lock(&lock)).await??,
        };
        if trial.marker.exists() && !self.downloads_again {
            return Ok(None);
        }
        // Nothing that a run with the user's files has written may come near the registry.
        if fs::remove_file(&trial.marker).is_ok() {
            // Some servers keep their data beside their code.
            let old = self.state.join(format!("cache-until-{}", pinproof_io::now().seconds()));
            fs::rename(self.cache(), &old)?;
            note(format_args!(
                "agentgate: the old version, with any data that it kept, is in {}",
                old.display()
            ));
        }
        let _ = fs::remove_dir_all(self.cache());
        fs::create_dir(self.cache()).context("cannot empty the server's cache")?;
        note(
            "agentgate: downloading the server, in a sandbox that has the registry and none of your files",
        );
        let recorder = gate.clone();
        let observer: Observer = Arc::new(move |Connection { host, denial }| {
            let verb = if denial.is_some() {
                "refused the download a connection"
            } else {
                "the download connects"
            };
            recorder.note(&format!("{verb} to {host}")).is_ok()
        });
        let (sandbox, mut child) =
            Sandbox::start(&Plan::new(online)?, observer).await.context(CANNOT_CONFINE)?;
        let (mut input, output, errors) = streams(&mut child)?;
        let log = tokio::spawn(collect(errors));
        // The download is over when the server answers, or exits for lack of its files.
        let hello =
            json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": identity()});
        let _ = input
            .write_all(format!("{}\n", message::request(&0.into(), "initialize", hello)).as_bytes())
            .await;
        let mut output = Reader::new(output);
        let answer = async {
            while let Some(line) = output.next().await {
                if line.parse().is_some_and(|message| message.id().is_some()) {
                    return true;
                }
            }
            false
        };
        let has_answered =
            timeout(DOWNLOAD_TIMEOUT, answer).await.context("the download took too long")?;
        drop(sandbox);
        child.wait().await?;
        if has_answered {
            return Ok(trial.confirm().map(|()| None)?);
        }
        Ok(Some(Trial { log: log.await?.iter().map(|line| gate.scrub(line)).collect(), ..trial }))
    }
}

impl Trial {
    fn confirm(self) -> std::io::Result<()> {
        fs::write(self.marker, "")
    }
}

/// Where the repository of a linked work tree is.
fn main_repository(folder: &Path) -> Option<PathBuf> {
    let text = fs::read_to_string(folder.join(".git")).ok()?;
    let own = folder.join(text.strip_prefix("gitdir:")?.trim());
    own.ancestors().find(|folder| folder.ends_with(".git"))?.parent().map(PathBuf::from)
}

fn observer(gate: &Gate, hints: &Arc<Hints>) -> Observer {
    let (gate, hints) = (gate.clone(), hints.clone());
    Arc::new(move |connection| {
        hints
            .note_connection(connection)
            .into_iter()
            .for_each(|hint| note(gate.scrub(&format!("warning: {hint}"))));
        let denial = connection.denial.map(|denial| denial.to_string());
        gate.record_connection(&connection.host.to_string(), denial.as_deref()).is_ok()
    })
}

fn streams(child: &mut Child) -> Result<(tokio::process::ChildStdin, ChildStdout, ChildStderr)> {
    let mut all = || Some((child.stdin.take()?, child.stdout.take()?, child.stderr.take()?));
    all().context("the server has no pipes")
}

/// The last lines of a log.
async fn collect(errors: ChildStderr) -> Vec<String> {
    let (mut reader, mut lines) = (Reader::new(errors), Vec::new());
    while let Some(line) = reader.next().await {
        lines.extend(line.text());
        lines.drain(..lines.len().saturating_sub(20));
    }
    lines
}

impl Process {
    fn attach(
        gate: &Gate,
        mut child: Child,
        holder: Holder,
        trial: Option<Trial>,
    ) -> Result<(Self, Link)> {
        let (input, output, errors) = streams(&mut child)?;
        let ((outgoing, queue), (messages, incoming)) = (mpsc::channel(64), mpsc::channel(1));
        tokio::spawn(lines::write_all(input, queue, |message: Value| message::encode(&message)));
        tokio::spawn(read_messages(output, messages, trial));
        Ok((
            Self { child, holder, log: tokio::spawn(pass_on_log(gate.clone(), errors)) },
            Link { outgoing, incoming },
        ))
    }

    pub async fn exited(&mut self) {
        let _ = self.child.wait().await;
    }

    /// Once its input has closed, it gets time to save, then SIGTERM, and then no more time.
    pub async fn stop(mut self) {
        if timeout(EXIT_TIMEOUT, self.exited()).await.is_err() {
            match &self.holder {
                Holder::Group(group) => group.terminate(),
                Holder::Sandbox(sandbox) => sandbox.terminate(),
            }
            let _ = timeout(EXIT_TIMEOUT, self.exited()).await;
        }
        drop(self.holder);
        let _ = timeout(Duration::from_secs(1), self.log).await;
    }
}

/// It reads on when nobody listens any more, so that the server is not held up while it saves.
async fn read_messages(
    output: ChildStdout,
    messages: mpsc::Sender<Message>,
    mut trial: Option<Trial>,
) {
    let mut reader = Reader::new(output);
    while let Some(line) = reader.next().await {
        let failure = || {
            Some(
                message::error(
                    &line.id()?,
                    message::INTERNAL_ERROR,
                    unreadable("the server's answer"),
                )
                .into(),
            )
        };
        // Any other line is the server's log output.
        if let Some(message) =
            line.parse().filter(|message| message.json.is_object()).or_else(failure)
        {
            let _ = trial.take().map(Trial::confirm);
            let _ = messages.send(message).await;
        }
    }
    trial
        .iter()
        .flat_map(|trial| &trial.log)
        .for_each(|line| note(format_args!("download: {line}")));
}

/// The client keeps this in a file, so it goes through the gate like all else.
async fn pass_on_log(gate: Gate, errors: ChildStderr) {
    let (mut reader, mut is_in_key) = (Reader::new(errors), false);
    while let Some(line) = reader.next().await {
        let text = line.text().unwrap_or("(a line that is too long)".into());
        // No single line of a key looks like one.
        let was_in_key = is_in_key && text.len() >= 16 && !text.trim().contains(' ');
        is_in_key =
            was_in_key || text.trim_end().ends_with("PRIVATE KEY-----") && text.contains("BEGIN");
        note(if was_in_key { "[REDACTED:private_key]".into() } else { gate.scrub(&text) });
    }
}
