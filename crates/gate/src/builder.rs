//! From a configuration to a gate with an open trail.

use std::collections::{BTreeSet, HashMap};
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use pinproof_core::agent::{Capability, Classification};
use pinproof_core::keys::Signer;
use pinproof_core::trail::Intent;
use pinproof_discovery::Sources;
use pinproof_io::paths::{expand, named_paths};
use serde_json::json;

use crate::approvals::{Approvals, Request};
use crate::checks::{BudgetTracker, PathGuard, Policies};
use crate::contract::{Contract, Scope};
use crate::gate::{Listener, Shared, State};
use crate::journal::Journal;
use crate::names::Pattern;
use crate::secrets::Secrets;
use crate::signatures::Signatures;
use crate::trails::Files;
use crate::{Config, Enforcement, Error, Gate, Home, Tool, child, names};

const GOAL: &str = "Use only the tools that the gate allows";

/// A gate that has yet to open its trail.
#[must_use]
pub struct Builder {
    config: Config,
    signer: Option<Arc<dyn Signer>>,
    tools: Option<Vec<Tool>>,
    on_request: Option<Listener>,
    folders: Vec<PathBuf>,
    guessed_folders: Vec<PathBuf>,
    declares_intent: bool,
    command: Vec<OsString>,
    enforcement: Option<Enforcement>,
    schema_sources: Option<Sources>,
}

impl Builder {
    pub(crate) fn new(config: Config) -> Self {
        Self {
            config,
            signer: None,
            tools: None,
            on_request: None,
            folders: Vec::new(),
            guessed_folders: Vec::new(),
            declares_intent: true,
            command: Vec::new(),
            enforcement: None,
            schema_sources: None,
        }
    }

    /// Signs the trail with this key, and not with the home's.
    pub fn signer(self, signer: impl Signer + 'static) -> Self {
        Self { signer: Some(Arc::new(signer)), ..self }
    }

    /// All the tools that there are. The intent then lists those that a pattern allows, and the hosts of
    /// their contracts, whose files are reserved.
    pub fn tools(self, tools: impl IntoIterator<Item = Tool>) -> Self {
        Self { tools: Some(tools.into_iter().collect()), ..self }
    }

    /// Calls `callback` when a call starts to wait for a person. It must not use the gate.
    pub fn on_request(self, callback: impl Fn(&Request) + Send + Sync + 'static) -> Self {
        Self { on_request: Some(Box::new(callback)), ..self }
    }

    /// A folder, besides the working one, from which a tool may start a relative path.
    pub fn folder(mut self, folder: impl Into<PathBuf>) -> Self {
        self.folders.push(folder.into());
        self
    }

    /// The command of the tools' server, whose code is then reserved, whose secrets are remembered, and whose
    /// folders are as [`Self::folder`]'s.
    pub fn command(mut self, command: &[impl AsRef<OsStr>]) -> Self {
        self.command = command.iter().map(|word| word.as_ref().into()).collect();
        let words = command.iter().skip(1).map(|word| expand(Path::new(word)));
        self.folders.extend(words.filter(|path| path.is_dir()));
        // A folder in an option's value may be only a cache, so it counts as a guess.
        self.guessed_folders.extend(named_paths(command).filter(|path| path.is_dir()));
        self
    }

    /// Says that the tools are an MCP server's, and what holds that server. The caller must see to that, since the
    /// gate then stops guessing at it from the arguments.
    #[doc(hidden)]
    pub fn server(self, enforcement: Enforcement) -> Self {
        Self { enforcement: Some(enforcement), ..self }
    }

    /// Where the key of `[server] domain` comes from if there is no `discovery_dir`. By default, from that domain.
    pub fn schema_sources(self, sources: Sources) -> Self {
        Self { schema_sources: Some(sources), ..self }
    }

    /// Declares no intent, for one call that a person typed.
    #[doc(hidden)]
    pub fn without_intent(self) -> Self {
        Self { declares_intent: false, ..self }
    }

    /// Starts or resumes the trail.
    pub fn open(mut self) -> Result<Gate, Error> {
        let schema_sources = self.schema_sources.take();
        let config = &self.config;
        validate_config(config)?;
        let (policies, scope) = (Policies::read(&config.policies)?, Scope::parse(&config.scope)?);
        let home = Home::open(config.home.as_deref())?;
        let working_dir = std::env::current_dir().map_err(Error::at(Path::new(".")))?;
        let signatures = Signatures::of(&config.server, &home, schema_sources)?;
        let secrets = Secrets::open(&home)?;
        secrets.remember_surroundings(&self.command, config.allowed_paths())?;
        let declared = self.declared_tools();
        let intent =
            self.declares_intent.then(|| self.intent(&declared, &working_dir)).transpose()?;

        let signer = match self.signer.clone() {
            Some(signer) => signer,
            None => Arc::new(home.key()?),
        };
        let files = Files::new(config, &home, signer, intent)?;
        let mut reserved = Vec::from_iter(files.reserved().chain([home.path().into()]));
        reserved.extend(config.reserved.iter().chain(&config.policies).cloned());
        reserved.extend(
            [&config.server.signatures, &config.server.discovery_dir]
                .into_iter()
                .flatten()
                .cloned(),
        );
        let folders = Vec::from_iter(
            [working_dir.clone()]
                .into_iter()
                .chain(self.folders.iter().map(|folder| working_dir.join(folder))),
        );
        let code = child::executable_files(&self.command).chain(std::env::current_exe());
        let code = Vec::from_iter(
            code.chain(self.contracts().flat_map(|contract| contract.files()).cloned()),
        );
        let path_guard = PathGuard::new(
            &folders,
            &self.guessed_folders,
            &Vec::from_iter(reserved.iter().chain(&code).cloned()),
            &config.intent.allowed_paths,
        );

        let journal = Journal::open(files, secrets.clone())?;
        let trail = journal.path().into();
        let state =
            State { journal, usage: BudgetTracker::default(), running: HashMap::new() }.into();
        Ok(Gate(Arc::new(Shared {
            approvals: Approvals::of(&home),
            denies_secret_access: self.declares_intent && !config.intent.secret_access,
            on_request: self.on_request,
            config: self.config,
            folder: working_dir,
            home,
            path_guard,
            policies,
            scope,
            secrets,
            signatures,
            enforcement: self.enforcement,
            reserved,
            code,
            declared,
            trail,
            state,
        })))
    }

    fn contracts(&self) -> impl Iterator<Item = &Contract> {
        self.tools.iter().flatten().filter_map(Tool::contract)
    }

    /// An intent has no patterns. If they cannot be spelt out it lists nothing, which leaves it to the allow-list.
    fn declared_tools(&self) -> BTreeSet<String> {
        let (patterns, names): (Vec<_>, Vec<_>) =
            self.config.allow.0.iter().map(Pattern::as_str).partition(|name| name.contains('*'));
        let offered = self.tools.iter().flatten().map(Tool::name);
        let allowed = names.into_iter().chain(offered).filter(|name| self.config.allows(name));
        // A server can add tools at any time.
        let are_all_known = self.tools.is_some() && self.enforcement.is_none();
        allowed
            .filter(|_| !self.config.goes_by_annotations && (patterns.is_empty() || are_all_known))
            .map(String::from)
            .collect()
    }

    fn intent(&self, tools: &BTreeSet<String>, working_dir: &Path) -> Result<Intent, Error> {
        let mut declared = self.config.intent.clone();
        declared.goal.get_or_insert(GOAL.into());
        // The rules compare paths as text, and an agent can write a folder in any of these ways.
        let variants = |given: &String| {
            let absolute =
                PathBuf::from_iter(working_dir.join(expand(given.as_ref())).components());
            let others = [absolute.canonicalize().ok(), Some(absolute)].into_iter().flatten();
            others.map(|path| path.to_string_lossy().into_owned()).chain([given.clone()])
        };
        declared.allowed_paths =
            BTreeSet::from_iter(declared.allowed_paths.iter().flat_map(variants))
                .into_iter()
                .collect();
        let configured = self.config.tools.values().filter_map(|rules| rules.host.clone());
        let contracted = self
            .contracts()
            .filter(|contract| self.config.allows(contract.name()))
            .filter_map(|contract| contract.fixed_host());
        declared.allowed_network.extend(BTreeSet::from_iter(
            configured.chain(contracted).chain(self.config.server.private_hosts.clone()),
        ));
        let mut spec = json!(declared);
        spec["allowed_tools"] = json!(tools);
        Intent::parse(spec.to_string().as_bytes())
            .map_err(|why| Error::new(format_args!("the intent is invalid: {why}")))
    }
}

/// Fails at start-up on a value that would otherwise make later calls fail with no explanation.
fn validate_config(config: &Config) -> Result<(), Error> {
    let rules = config.tools.values();
    for word in
        rules.clone().filter_map(|tool| tool.classification.as_ref()).chain(&config.classification)
    {
        word.parse::<Classification>().map_err(Error::new)?;
    }
    for word in rules.filter_map(|tool| tool.capability.as_ref()) {
        word.parse::<Capability>().map_err(Error::new)?;
    }
    if let Some(host) = config.allowed_hosts().find(|host| host.contains('*')) {
        return Err(Error::new(format_args!(
            "\"{host}\" would allow no host: an intent has no patterns, so name each one"
        )));
    }
    if config.rewrite.iter().any(|rule| rule.has_date()) {
        return Err(Error::new("a rewrite sets a date, which must be in quotes"));
    }
    let lists = [&config.allow, &config.flag, &config.unflag, &config.block];
    let mut patterns = lists.into_iter().flat_map(|list| &list.0).map(names::Pattern::as_str);
    let wrong = patterns.find(|name| !names::is_valid(&name.replace('*', "_")));
    match wrong.or(config.tools.keys().map(String::as_str).find(|name| !names::is_valid(name))) {
        Some(name) => Err(Error::new(format_args!(
            "\"{name}\" is no tool's name: those have letters, digits and _-./ alone"
        ))),
        None => Ok(()),
    }
}
