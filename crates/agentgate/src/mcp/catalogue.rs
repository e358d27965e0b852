//! The tools that the client is told of, and those that are withheld from it.

use std::collections::HashSet;
use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use pinproof_cli::output::note;
use pinproof_core::encoding::Printable;
use pinproof_gate::contract::Contract;
use pinproof_gate::{Arguments, Cause, Gate, Refusal, Tool};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::{Mutex, watch};
use tokio::time::timeout;

use super::message::{self, CAPABILITIES_KEY, CLIENT_KEY, VERSION_KEY};
use super::{Upstream, contracts, locked};

/// How often a withheld tool is looked at again, in case a person has accepted it.
const POLL: Duration = Duration::from_secs(1);
const LIST_TIMEOUT: Duration = Duration::from_secs(120);
const MAX_TOOLS: usize = 2000;
const FLAG: &str = "--name=";

#[derive(Clone)]
pub struct Entry {
    pub tool: Tool,
    pub contract: Option<Arc<Contract>>,
}

/// What finds a server's earlier pins when its command line has changed.
pub enum KnownBy {
    /// They are kept under the `name` in `[server]`, which does not change.
    Config,
    /// Its `--name`.
    Flag(String),
    /// The name that it reports. Servers can share that, or change it, so the user's word comes first.
    Itself,
}

pub struct Catalogue {
    gate: Gate,
    contracts: Vec<Arc<Contract>>,
    upstream: Arc<Upstream>,
    known_by: KnownBy,
    session: std::sync::Mutex<Session>,
    state: Mutex<State>,
    /// Ticks when a person has accepted a tool, or the list has changed otherwise with no request for it.
    pub changes: watch::Sender<()>,
}

#[derive(Clone, Default)]
struct Session {
    reported_name: String,
    lacks_tools: bool,
    /// What a stateless server needs in each request, as the client last gave it.
    meta: Option<Value>,
}

#[derive(Default)]
struct State {
    /// The server's first page, with the tools of all its pages. Null until it is asked for.
    page: Value,
    /// Each with its definition.
    entries: Vec<(Entry, Value)>,
}

impl Catalogue {
    pub fn new(
        gate: Gate,
        contracts: Vec<Arc<Contract>>,
        upstream: Arc<Upstream>,
        known_by: KnownBy,
    ) -> Self {
        Self {
            gate,
            contracts,
            upstream,
            known_by,
            session: Default::default(),
            state: Mutex::default(),
            changes: watch::Sender::new(()),
        }
    }

    pub fn has_contracts(&self) -> bool {
        !self.contracts.is_empty()
    }

    pub fn alias(&self) -> String {
        match &self.known_by {
            KnownBy::Config => String::new(),
            KnownBy::Flag(name) => format!("{FLAG}{name}"),
            KnownBy::Itself => locked(&self.session).reported_name.clone(),
        }
    }

    /// Takes the result of `initialize` or `server/discover`.
    pub fn note_handshake(&self, result: &Value) {
        locked(&self.session).lacks_tools = !result["capabilities"]["tools"].is_object();
        self.note_name(result);
    }

    fn note_name(&self, result: &Value) {
        let name = result
            .get("serverInfo")
            .unwrap_or(&result["_meta"]["io.modelcontextprotocol/serverInfo"])["name"]
            .as_str();
        if let Some(name) = name.filter(|name| !name.starts_with(FLAG)) {
            locked(&self.session).reported_name = name.chars().take(256).collect();
        }
    }

    /// Takes the parameters of a request of the client's.
    pub fn note_request(&self, params: &Value) {
        let members = [VERSION_KEY, CAPABILITIES_KEY, CLIENT_KEY]
            .into_iter()
            .filter_map(|key| Some((key, params["_meta"].get(key)?.clone())));
        locked(&self.session).meta = message::is_stateless(params).then(|| members.collect());
    }

    /// The result of `tools/list`. The server is asked again, so that the client never sees what has not been checked.
    pub async fn list(&self) -> Result<Value, Refusal> {
        let mut state = self.state.lock().await;
        self.refresh(&mut state).await?;
        let mut page = state.page.clone();
        page["tools"] = state.listed().cloned().collect();
        Ok(page)
    }

    pub async fn find(&self, name: &str) -> Entry {
        let mut state = self.state.lock().await;
        let found = self.apply_changes(&mut state).await.and_then(|()| {
            let found = state.entries.iter().find(|(entry, _)| entry.tool.name() == name);
            let unknown = || {
                Cause::NotAllowed
                    .because(format_args!("there is no tool {}", Printable::quoted(name)))
            };
            found.map(|(entry, _)| entry.clone()).ok_or_else(unknown)
        });
        found.unwrap_or_else(|why| Entry { tool: Tool::withheld(name, why), contract: None })
    }

    /// Follows the approvals, and with `follows_server` the server's notices too. It never ends.
    pub async fn watch(&self, follows_server: bool) -> Infallible {
        loop {
            let _ = timeout(POLL, self.upstream.has_changed.notified()).await;
            let mut state = self.state.lock().await;
            if !state.page.is_null() && (follows_server || !self.upstream.is_stale.load(Relaxed)) {
                // A failure here comes again for the next list or call, which reports it.
                let _ = self.apply_changes(&mut state).await;
            }
            drop(state);
            tokio::time::sleep(POLL / 20).await;
        }
    }

    /// Takes in a list that the server says has changed, or a definition that a person has accepted.
    async fn apply_changes(&self, state: &mut State) -> Result<(), Refusal> {
        let is_stale = self.upstream.is_stale.load(Relaxed);
        if !is_stale && (state.refusals().next().is_none() || !self.gate.has_accepted_definition())
        {
            return Ok(());
        }
        let before = Vec::from_iter(state.listed().cloned());
        let was_listed = !state.page.is_null();
        if is_stale {
            self.refresh(state).await?
        } else {
            self.update(state, state.page.clone()).await?
        }
        if was_listed && !state.listed().eq(&before) {
            self.changes.send_replace(());
        }
        Ok(())
    }

    async fn refresh(&self, state: &mut State) -> Result<(), Refusal> {
        // If it fails or is cancelled, the next call must ask again.
        struct StaleOnDrop<'a>(&'a Upstream);
        impl Drop for StaleOnDrop<'_> {
            fn drop(&mut self) {
                self.0.is_stale.store(true, Relaxed);
            }
        }
        self.upstream.is_stale.store(false, Relaxed);
        let unfinished = StaleOnDrop(&self.upstream);
        let page = timeout(LIST_TIMEOUT, self.fetch())
            .await
            .context("it took too long")
            .flatten()
            .map_err(|why| {
                // The server's words have not been scanned, so the agent does not get them.
                note(self.gate.scrub(&format!("warning: cannot list the server's tools: {why:#}")));
                Cause::Unavailable
                    .because("the server's tools cannot be listed; the client's log says why")
            })?;
        self.update(state, page).await.map(|()| std::mem::forget(unfinished))
    }

    async fn fetch(&self) -> Result<Value> {
        let Session { lacks_tools, meta, .. } = locked(&self.session).clone();
        let mut params = meta.map_or(json!({}), |meta| json!({"_meta": meta}));
        let (mut first, mut tools, mut cursors) = (None, Vec::new(), HashSet::new());
        loop {
            let mut answer = self
                .upstream
                .ask("tools/list", params.clone())
                .await
                .map_err(|why| anyhow!(why))?;
            let mut page = answer.json["result"].take();
            match page.get_mut("tools").map(Value::take) {
                // An empty cursor is a cursor. But some servers mean the end by it, and start again or fail.
                Some(Value::Array(more)) => tools
                    .extend(Vec::from_iter(more.into_iter().filter(|tool| !tools.contains(tool)))),
                _ if lacks_tools || params["cursor"] == "" => break,
                _ => bail!(
                    "its answer has no list: {}",
                    answer.json["error"]["message"].as_str().unwrap_or_default()
                ),
            }
            ensure!(
                tools.len() <= MAX_TOOLS && cursors.len() <= MAX_TOOLS,
                "it has over {MAX_TOOLS}"
            );
            let cursor =
                page.as_object_mut().and_then(|members| members.shift_remove("nextCursor"));
            first.get_or_insert(page);
            match cursor {
                Some(Value::String(cursor)) if cursors.insert(cursor.clone()) => {
                    params["cursor"] = cursor.into()
                }
                _ => break,
            }
        }
        let mut page = first.unwrap_or(json!({}));
        self.note_name(&page);
        self.gate.screen_message("tools/list", &mut page)?;
        page["tools"] = tools.into();
        Ok(page)
    }

    async fn update(&self, state: &mut State, page: Value) -> Result<(), Refusal> {
        let own = self.contracts.iter().filter(|contract| self.gate.allows(contract.name()));
        let mut entries = Vec::from_iter(own.map(|contract| {
            (
                Entry { tool: contract.clone().into(), contract: Some(contract.clone()) },
                contracts::definition(contract),
            )
        }));
        let offered = page["tools"].as_array().map_or(&[][..], Vec::as_slice);
        let named =
            Vec::from_iter(offered.iter().filter_map(|tool| Some((tool["name"].as_str()?, tool))));
        // A method is allowed under its own name, which a tool must not borrow.
        let is_taken = |name: &str| {
            ["resources/", "prompts/", "skills/"].iter().any(|family| name.starts_with(family))
                || self.contracts.iter().any(|contract| contract.name() == name)
        };
        let mut sound = Vec::new();
        for &(name, definition) in
            named.iter().filter(|(name, _)| self.gate.allows(name) && !is_taken(name))
        {
            let is_unique = named.iter().filter(|&&(other, _)| other == name).count() == 1;
            match fault(definition)
                .or((!is_unique).then_some("the server has two tools of that name"))
            {
                None => sound.push(with_bare_signature(definition)),
                Some(why) => {
                    let why = Cause::Definition.because(format_args!("{name} is withheld: {why}"));
                    entries.push((
                        Entry { tool: Tool::withheld(name, why), contract: None },
                        Value::Null,
                    ));
                }
            }
        }
        let tools = self.gate.admit_tools(&self.alias(), &sound).await?;
        entries.extend(tools.into_iter().map(|tool| Entry { tool, contract: None }).zip(sound));

        for (entry, definition) in &mut entries {
            // A client would reject a redacted result that no longer fits the schema, after its call has run.
            let may_be_redacted = self.gate.redacts_personal_data(&entry.tool);
            if may_be_redacted
                && definition["outputSchema"].as_object().is_some_and(constrains_strings)
            {
                definition.as_object_mut().map(|members| members.shift_remove("outputSchema"));
            }
        }
        for (old, _) in &state.entries {
            let new = entries
                .iter_mut()
                .map(|(entry, _)| &mut entry.tool)
                .find(|tool| tool.name() == old.tool.name());
            Tool::supersede(new, &old.tool);
        }
        if state.page.is_null() {
            self.warn_of_rules(&Vec::from_iter(named.iter().map(|&(name, _)| name)));
        }

        let new = State { page, entries };
        for why in new.refusals().filter(|why| !state.refusals().any(|known| known == *why)) {
            note(format_args!("warning: {}", why.reason()));
            self.gate.note(why.reason())?;
        }
        *state = new;
        Ok(())
    }

    fn warn_of_rules(&self, offered: &[&str]) {
        let all = Vec::from_iter(
            offered.iter().copied().chain(self.contracts.iter().map(|contract| contract.name())),
        );
        if !all.is_empty() && !all.iter().any(|name| self.gate.allows(name)) {
            note(format_args!(
                "warning: no tool is allowed; give --allow with any of: {}",
                all.join(", ")
            ));
        }
        for name in offered.iter().filter(|name| !Tool::is_valid_name(name)) {
            note(format_args!(
                "warning: {} is withheld: a tool's name must be 1 to 128 letters, digits and _-./",
                Printable::quoted(name)
            ));
        }
        // A name with a slash is a method's.
        for rule in
            self.gate.config().unmatched_rules(&all).into_iter().filter(|rule| !rule.contains('/'))
        {
            note(format_args!("warning: there is a rule for {rule}, and no such tool"));
        }
    }
}

impl State {
    fn listed(&self) -> impl Iterator<Item = &Value> {
        self.entries
            .iter()
            .filter(|(entry, _)| entry.tool.refusal().is_none())
            .map(|(_, definition)| definition)
    }

    fn refusals(&self) -> impl Iterator<Item = &Refusal> {
        self.entries.iter().filter_map(|(entry, _)| entry.tool.refusal())
    }
}

/// No pin or scan covers `_meta.schemapin`, so nothing but a signature stays in it.
fn with_bare_signature(definition: &Value) -> Value {
    let mut definition = definition.clone();
    if let Some(carried) = definition.pointer_mut("/_meta/schemapin") {
        let is_base64 = |byte: u8| byte.is_ascii_alphanumeric() || b"+/=-_".contains(&byte);
        let signature = carried["signature"].as_str();
        let signature = signature.filter(|text| text.len() <= 128 && text.bytes().all(is_base64));
        *carried = Value::from_iter(signature.map(|text| ("signature", text)));
    }
    definition
}

/// Why a client would reject the whole list for this one definition.
fn fault(definition: &Value) -> Option<&'static str> {
    if message::is_pruned(definition) {
        Some("its definition is nested too deeply")
    } else if rmcp::model::Tool::deserialize(definition).is_err()
        || definition["inputSchema"]["type"] != "object"
    {
        Some("its definition is not an MCP tool")
    } else {
        None
    }
}

/// Whether `schema` asks something of a string that a mark of redaction may not meet.
fn constrains_strings(schema: &Arguments) -> bool {
    let is_text = || schema.get("type").is_none_or(|kind| kind.to_string().contains("string"));
    schema.iter().any(|(keyword, value)| match value {
        Value::Object(inner) => constrains_strings(inner),
        Value::Array(all) => all.iter().filter_map(Value::as_object).any(constrains_strings),
        _ if keyword == "format" => is_text() && value != "date-time",
        _ => ["pattern", "minLength", "maxLength"].contains(&keyword.as_str()),
    })
}
