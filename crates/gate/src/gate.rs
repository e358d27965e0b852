use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use pinproof_core::agent::{Capability, Classification};
use pinproof_core::keys::Signer;
use pinproof_core::trail::{Intent, Kind};
use serde_json::{Value, json};

use crate::approvals::Approvals;
use crate::checks::{Places, Policies, Spending};
use crate::contract::Scope;
use crate::journal::Journal;
use crate::{Caller, Config, Error, Home, Observing, Refusal, Tool, files};

const GOAL: &str = "Use only the tools that the gate allows";

/// Decides each call, and writes the decision to the trail before the call runs. Clones are the same gate.
#[derive(Clone)]
pub struct Gate(pub(crate) Arc<Shared>);

pub(crate) struct Shared {
    pub config: Config,
    pub home: Home,
    pub approvals: Approvals,
    pub places: Places,
    pub policies: Policies,
    pub scope: Scope,
    /// The tools that the intent lists, if it lists any.
    declared: BTreeSet<String>,
    trail: PathBuf,
    state: Mutex<State>,
}

/// Under one lock, so that a call is judged by all that was recorded before it.
pub(crate) struct State {
    pub journal: Journal,
    pub spending: Spending,
    /// The callers of the calls that have started and not ended, by the index of the start.
    pub running: HashMap<usize, String>,
}

/// A gate that has yet to open its trail.
#[must_use]
pub struct Builder {
    config: Config,
    signer: Option<Arc<dyn Signer>>,
    tools: Vec<Tool>,
    has_all_tools: bool,
    folders: Vec<PathBuf>,
    declares_intent: bool,
}

impl Builder {
    /// Signs the trail with this key, and not with the home's.
    pub fn signer(self, signer: impl Signer + 'static) -> Self {
        Self { signer: Some(Arc::new(signer)), ..self }
    }

    /// All the tools that there are. The intent can then list those that a pattern allows.
    pub fn tools(self, tools: impl IntoIterator<Item = Tool>) -> Self {
        Self { has_all_tools: true, ..self.known_tools(tools) }
    }

    /// Some of the tools. Their contracts' files are reserved, and their hosts are declared.
    pub fn known_tools(mut self, tools: impl IntoIterator<Item = Tool>) -> Self {
        self.tools.extend(tools);
        self
    }

    /// A folder, besides the working one, from which a tool may start a relative path.
    pub fn folder(mut self, folder: impl Into<PathBuf>) -> Self {
        self.folders.push(folder.into());
        self
    }

    /// Declares no intent, for one call that a person typed.
    #[doc(hidden)]
    pub fn without_intent(self) -> Self {
        Self { declares_intent: false, ..self }
    }

    /// Starts or resumes the trail.
    pub fn open(self) -> Result<Gate, Error> {
        let config = &self.config;
        check_words(config)?;
        let (policies, scope) = (Policies::read(&config.policies)?, Scope::parse(&config.scope)?);
        let home = Home::open(config.home.as_deref())?;
        let here = std::env::current_dir().map_err(Error::at(Path::new(".")))?;
        let trail = here.join(config.trail.clone().map_or_else(|| new_trail(&home), Ok)?);
        let declared = self.declared_tools();
        let intent = self.declares_intent.then(|| self.intent(&declared, &here)).transpose()?;

        let mut reserved =
            vec![home.path().into(), trail.clone(), trail.with_added_extension("torn")];
        reserved.extend(std::env::current_exe());
        reserved.extend(config.reserved.iter().chain(&config.policies).cloned());
        reserved.extend(
            [&config.server.signatures, &config.server.discovery_dir]
                .into_iter()
                .flatten()
                .cloned(),
        );
        reserved.extend(self.contracts().flat_map(|contract| contract.files()).cloned());
        let folders = Vec::from_iter(
            [here.clone()].into_iter().chain(self.folders.iter().map(|it| here.join(it))),
        );
        let places = Places::new(&folders, &reserved, &config.intent.allowed_paths);

        let signer = match self.signer {
            Some(signer) => signer,
            None => Arc::new(home.key()?),
        };
        let journal = Journal::open(&trail, signer, intent)?;
        let state =
            State { journal, spending: Spending::default(), running: HashMap::new() }.into();
        let (approvals, config) = (Approvals::of(&home), self.config);
        Ok(Gate(
            Shared { config, home, approvals, places, policies, scope, declared, trail, state }
                .into(),
        ))
    }

    fn contracts(&self) -> impl Iterator<Item = &crate::contract::Contract> {
        self.tools.iter().filter_map(Tool::contract)
    }

    /// An intent has no patterns. If they cannot be spelt out it lists nothing, which leaves it to the allow-list.
    fn declared_tools(&self) -> BTreeSet<String> {
        let (patterns, names): (Vec<_>, Vec<_>) =
            self.config.allow.0.iter().map(String::as_str).partition(|it| it.contains('*'));
        let offered = self.tools.iter().map(Tool::name);
        let allowed = names.into_iter().chain(offered).filter(|name| self.config.allows(name));
        allowed.filter(|_| patterns.is_empty() || self.has_all_tools).map(String::from).collect()
    }

    fn intent(&self, tools: &BTreeSet<String>, here: &Path) -> Result<Intent, Error> {
        let mut declared = self.config.intent.clone();
        declared.goal.get_or_insert(GOAL.into());
        // The rules compare paths as text, and an agent can write a folder in any of these ways.
        let spellings = |given: &String| {
            let whole = PathBuf::from_iter(here.join(files::expand(given.as_ref())).components());
            let others = [whole.canonicalize().ok(), Some(whole)].into_iter().flatten();
            others.map(|it| it.to_string_lossy().into_owned()).chain([given.clone()])
        };
        declared.allowed_paths =
            BTreeSet::from_iter(declared.allowed_paths.iter().flat_map(spellings))
                .into_iter()
                .collect();
        let configured = self.config.tools.values().filter_map(|rules| rules.host.clone());
        let contracted = self
            .contracts()
            .filter(|it| self.config.allows(it.name()))
            .filter_map(|it| it.fixed_host());
        declared.allowed_network.extend(BTreeSet::from_iter(configured.chain(contracted)));
        let mut spec = json!(declared);
        spec["allowed_tools"] = json!(tools);
        Intent::parse(spec.to_string().as_bytes())
            .map_err(|why| Error::new(format_args!("the intent is invalid: {why}")))
    }
}

fn new_trail(home: &Home) -> Result<PathBuf, Error> {
    let folder = home.path().join("trails");
    files::create_folder(&folder)?;
    let time = pinproof_tower::now().to_string().replace([':', '-'], "");
    Ok(folder.join(format!("{time}-{}.jsonl", hex::encode(files::random::<4>()?))))
}

/// A word that could not be read later would refuse every call with no word of why.
fn check_words(config: &Config) -> Result<(), Error> {
    let rules = config.tools.values();
    for word in
        rules.clone().filter_map(|it| it.classification.as_ref()).chain(&config.classification)
    {
        word.parse::<Classification>().map_err(Error::new)?;
    }
    for word in rules.filter_map(|it| it.capability.as_ref()) {
        word.parse::<Capability>().map_err(Error::new)?;
    }
    let lists = [&config.allow, &config.flag, &config.unflag, &config.block];
    let mut names = lists.into_iter().flat_map(|list| &list.0).chain(config.tools.keys());
    match names.find(|name| !crate::names::is_plain(&name.replace('*', "_"))) {
        Some(name) => Err(Error::new(format_args!(
            "\"{name}\" is no tool's name: those have letters, digits and _-./ alone"
        ))),
        None => Ok(()),
    }
}

impl Gate {
    /// A gate with these rules.
    pub fn builder(config: Config) -> Builder {
        Builder {
            config,
            signer: None,
            tools: Vec::new(),
            has_all_tools: false,
            folders: Vec::new(),
            declares_intent: true,
        }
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
        self.running.remove(&start).inspect(|caller| self.spending.end(caller)).is_some()
    }

    /// Records that no result came. If that fails too, the start stands alone, which says the same.
    pub fn abandon(&mut self, start: usize, why: &str) {
        if self.end(start) {
            let payload: Value = json!({"tool_output": "", "gate": {"no_result": why}});
            let _ = self.journal.write(Kind::ToolEnd, payload, Some(start));
        }
    }
}
