use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use pinproof_core::trail::Kind;
use serde_json::json;

use crate::approvals::{Approvals, Request};
use crate::checks::{BudgetTracker, PathGuard, Policies};
use crate::contract::Scope;
use crate::journal::Journal;
use crate::{Builder, Caller, Config, Error, Home, Observing, Refusal};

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

    /// Whether a result can come back with marks in place of some of its text.
    pub fn redacts(&self) -> bool {
        self.0.config.scan.secrets || self.0.config.scan.personal_data
    }

    /// Records a decision that is about no call.
    pub fn note(&self, note: &str) -> Result<(), Refusal> {
        self.state().journal.note(note)
    }

    /// The trail's file.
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
