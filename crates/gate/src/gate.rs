use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use pinproof_core::trail::Kind;
use serde_json::json;

use crate::approvals::{Approvals, Request};
use crate::checks::{BudgetTracker, PathGuard, Policies};
use crate::contract::Scope;
use crate::journal::Journal;
use crate::secrets::Secrets;
use crate::signatures::Signatures;
use crate::{Builder, Caller, Config, Enforcement, Error, Home, Observing, Refusal, Tool};

/// Decides each call, and writes the decision to the trail before the call runs. Clones are the same gate.
#[derive(Clone)]
pub struct Gate(pub(crate) Arc<Shared>);

pub(crate) type Listener = Box<dyn Fn(&Request) + Send + Sync>;

pub(crate) struct Shared {
    pub config: Config,
    pub home: Home,
    pub approvals: Approvals,
    pub path_guard: PathGuard,
    pub policies: Policies,
    pub scope: Scope,
    pub secrets: Secrets,
    pub signatures: Option<Signatures>,
    /// What holds the server, if there is one.
    pub enforcement: Option<Enforcement>,
    pub reserved: Vec<PathBuf>,
    pub code: Vec<PathBuf>,
    /// The tools that the intent lists, if it lists any.
    pub declared: BTreeSet<String>,
    /// Whether there is an intent with no `secret_access`.
    pub denies_secret_access: bool,
    pub folder: PathBuf,
    pub trail: PathBuf,
    pub on_request: Option<Listener>,
    pub state: Mutex<State>,
}

/// Under one lock, so that a call is judged by all that was recorded before it.
pub(crate) struct State {
    pub journal: Journal,
    pub usage: BudgetTracker,
    /// The callers of the calls that have started and not ended, by the index of the start.
    pub running: HashMap<usize, String>,
}

impl Gate {
    /// A gate with these rules.
    pub fn builder(config: Config) -> Builder {
        Builder::new(config)
    }

    /// Starts a turn of `caller`.
    pub fn observe(&self, caller: Caller) -> Observing {
        Observing::new(self.clone(), caller)
    }

    /// Whether `tool` is in the allow-list and the intent.
    pub fn allows(&self, tool: &str) -> bool {
        self.0.config.allows(tool) && (self.0.declared.is_empty() || self.0.declared.contains(tool))
    }

    /// Whether `tool` should be listed to `caller`.
    pub fn offers(&self, caller: &Caller, tool: &str) -> bool {
        self.allows(tool) && caller.check_capability(&self.0.config, tool).is_ok()
    }

    /// The caller that shows no credential, under the configuration's `agent`.
    pub fn local_caller(&self) -> Caller {
        Caller::local(self.0.config.agent.as_deref().unwrap_or("local"))
    }

    /// Whether a tool's result can come back with marks in place of personal data.
    pub fn redacts_personal_data(&self, tool: &Tool) -> bool {
        self.0.config.scan.personal_data(self.enforcement_of(tool).is_some())
    }

    /// `text` with a mark in place of each secret, for a log.
    pub fn scrub(&self, text: &str) -> String {
        self.0.secrets.scrub(text)
    }

    /// Remembers a secret that the gate itself was given, so that no call carries it and no record shows it.
    pub fn remember_secret(&self, secret: &str) -> Result<(), Error> {
        self.0.secrets.remember_named(secret)
    }

    /// The programs and scripts of the gate, its server and its contracts, which no tool may change.
    pub fn code(&self) -> &[PathBuf] {
        &self.0.code
    }

    /// What holds its server, if it has one.
    pub fn enforcement(&self) -> Option<Enforcement> {
        self.0.enforcement
    }

    /// Its rules.
    pub fn config(&self) -> &Config {
        &self.0.config
    }

    /// Its home.
    pub fn home(&self) -> &Home {
        &self.0.home
    }

    /// Its own files, which no tool may reach. Some do not exist yet.
    pub fn reserved(&self) -> &[PathBuf] {
        &self.0.reserved
    }

    /// Records a decision that is about no call.
    pub fn note(&self, note: &str) -> Result<(), Refusal> {
        self.state().journal.note(note)
    }

    /// The trail's first file.
    pub fn trail(&self) -> &Path {
        &self.0.trail
    }

    /// Ends the calls that still run, in the trail, and closes it. Every later call is refused.
    pub fn close(&self) -> Result<(), Error> {
        let mut state = self.state();
        for start in BTreeSet::from_iter(state.running.keys().copied()) {
            state.abandon(start, "the gate closed first");
        }
        state.journal.close()
    }

    /// A contract is run by the gate, and not by its server.
    pub(crate) fn enforcement_of(&self, tool: &Tool) -> Option<Enforcement> {
        self.0.enforcement.filter(|_| tool.contract().is_none())
    }

    pub(crate) fn state(&self) -> MutexGuard<'_, State> {
        self.0.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn server(&self) -> &str {
        self.0.config.server.name.as_deref().unwrap_or_default()
    }
}

impl State {
    /// Whether the call at `start` was still running.
    pub fn end(&mut self, start: usize) -> bool {
        self.running.remove(&start).inspect(|caller| self.usage.end(caller)).is_some()
    }

    /// Records that no result came. If that fails too, the start stands alone, which says the same.
    pub fn abandon(&mut self, start: usize, why: &str) {
        if self.end(start) {
            let payload = json!({"tool_output": "", "gate": {"no_result": why}});
            let _ = self.journal.write(Kind::ToolEnd, payload, Some(start));
        }
    }
}
