//! The tools that the client is told of, and those that are withheld from it.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use pinproof_cli::output::note;
use pinproof_core::encoding::Printable;
use pinproof_gate::contract::Contract;
use pinproof_gate::{Arguments, Cause, Gate, Refusal, Tool};
use rmcp::model;
use serde_json::Value;
use tokio::sync::{Mutex, watch};

use super::signatures::{self, Signatures};
use super::{METHODS, Upstream};

/// How often a withheld tool is looked at again, in case a person has accepted it.
const POLL: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub struct Entry {
    pub tool: Tool,
    pub listing: Result<model::Tool, Refusal>,
    pub contract: Option<Arc<Contract>>,
}

pub struct Catalogue {
    gate: Gate,
    contracts: Vec<Arc<Contract>>,
    pub upstream: Option<Upstream>,
    /// The name by which the server is known under another command line.
    reported_name: String,
    signatures: Option<Signatures>,
    state: Mutex<State>,
    /// Ticks when the list that the client would get has changed.
    pub changes: watch::Sender<()>,
}

#[derive(Default)]
struct State {
    definitions: Vec<Value>,
    entries: Vec<Entry>,
    waits_for_person: bool,
}

impl Entry {
    fn withheld(name: &str, why: Refusal) -> Self {
        Self { tool: Tool::withheld(name, why.clone()), listing: Err(why), contract: None }
    }
}

impl Catalogue {
    pub fn new(
        gate: Gate,
        contracts: Vec<Arc<Contract>>,
        upstream: Option<Upstream>,
        reported_name: String,
        signatures: Option<Signatures>,
    ) -> Self {
        Self {
            gate,
            contracts,
            upstream,
            reported_name,
            signatures,
            state: Mutex::default(),
            changes: watch::Sender::new(()),
        }
    }

    /// Takes in the server's first list.
    pub async fn load_definitions(&self, definitions: Vec<Value>) -> Result<(), Refusal> {
        self.update(&mut *self.state.lock().await, definitions).await
    }

    /// Asks the server again, so that the client never sees what has not been checked.
    pub async fn list(&self) -> Result<Vec<model::Tool>, Refusal> {
        let mut state = self.state.lock().await;
        self.refresh(&mut state).await?;
        Ok(state.listed().cloned().collect())
    }

    pub async fn find(&self, name: &str) -> Entry {
        let mut state = self.state.lock().await;
        let found = self.apply_changes(&mut state).await.and_then(|()| {
            let found = state.entries.iter().find(|entry| entry.tool.name() == name);
            found.cloned().ok_or_else(|| {
                Cause::NotAllowed
                    .because(format_args!("there is no tool {}", Printable::quoted(name)))
            })
        });
        found.unwrap_or_else(|why| Entry::withheld(name, why))
    }

    /// Follows the server and the approvals, until the server exits.
    pub async fn watch(&self) {
        let Some(upstream) = &self.upstream else { return std::future::pending().await };
        let mut noted = BTreeSet::new();
        loop {
            let _ = tokio::time::timeout(POLL, upstream.signals.wakeup.notified()).await;
            for method in upstream.refused().into_iter().filter(|&method| noted.insert(method)) {
                let _ = self.gate.note(&format!("refused the server's request for {method}"));
            }
            if upstream.signals.has_ended.load(Relaxed) {
                // The calls that it left unanswered are told so first.
                return tokio::time::sleep(POLL / 10).await;
            }
            // A failure here comes again for the next list or call, which reports it.
            let failed = self.apply_changes(&mut *self.state.lock().await).await.is_err();
            tokio::time::sleep(if failed { POLL } else { POLL / 20 }).await;
        }
    }

    pub async fn stop(&self) {
        if let Some(upstream) = &self.upstream {
            upstream.stop().await;
        }
    }

    async fn refresh(&self, state: &mut State) -> Result<(), Refusal> {
        let Some(upstream) = &self.upstream else { return Ok(()) };
        // The server's words have not been scanned, so the agent does not get them.
        let failed = |why| {
            note(format_args!("warning: {why:#}"));
            Cause::Unavailable.because("the server's tools cannot be listed")
        };
        let outcome = match upstream.tools().await {
            Ok(definitions) => self.update(state, definitions).await,
            Err(why) => Err(failed(why)),
        };
        outcome.inspect_err(|_| upstream.signals.is_stale.store(true, Relaxed))
    }

    /// Takes in a list that the server says has changed, or a definition that a person has accepted.
    async fn apply_changes(&self, state: &mut State) -> Result<(), Refusal> {
        if self.upstream.as_ref().is_some_and(|upstream| upstream.signals.is_stale.load(Relaxed)) {
            self.refresh(state).await
        } else if state.waits_for_person && self.gate.has_accepted_definition() {
            self.update(state, state.definitions.clone()).await
        } else {
            Ok(())
        }
    }

    async fn update(&self, state: &mut State, definitions: Vec<Value>) -> Result<(), Refusal> {
        let mut entries = Vec::from_iter(
            self.contracts
                .iter()
                .filter(|contract| self.gate.allows(contract.name()))
                .map(of_contract),
        );
        let named = Vec::from_iter(
            definitions.iter().filter_map(|tool| Some((tool["name"].as_str()?, tool))),
        );
        let is_taken = |name| {
            METHODS.contains(&name) || self.contracts.iter().any(|contract| contract.name() == name)
        };
        let mut valid = Vec::new();
        for &(name, definition) in
            named.iter().filter(|(name, _)| self.gate.allows(name) && !is_taken(name))
        {
            let is_unique = named.iter().filter(|&&(other, _)| other == name).count() == 1;
            match self.read(name, definition, is_unique).await {
                Ok((entry, definition)) => valid.push((name, definition, entry)),
                Err(why) => entries.push(Entry::withheld(
                    name,
                    Cause::Definition.because(format_args!("{name} is withheld: {why:#}")),
                )),
            }
        }
        // Last, so that nothing is pinned that was not signed.
        let outcomes = self.gate.check_definitions(
            &self.reported_name,
            &Vec::from_iter(valid.iter().map(|(name, definition, _)| (*name, definition))),
        )?;
        let waits_for_person = outcomes.iter().any(Result::is_err);
        for ((name, _, entry), outcome) in valid.into_iter().zip(outcomes) {
            entries.push(outcome.map_or_else(|why| Entry::withheld(name, why), |()| entry));
        }

        // A client would reject a redacted result that no longer fits the schema, after its call has run.
        for listing in entries.iter_mut().filter_map(|entry| entry.listing.as_mut().ok()) {
            listing
                .output_schema
                .take_if(|schema| self.gate.redacts() && constrains_strings(schema));
        }
        for old in &state.entries {
            let new = entries
                .iter_mut()
                .map(|entry| &mut entry.tool)
                .find(|tool| tool.name() == old.tool.name());
            Tool::supersede(new, &old.tool);
        }

        let new = State { definitions, entries, waits_for_person };
        for why in new.refusals().filter(|why| !state.refusals().any(|known| known == *why)) {
            note(format_args!("warning: {}", why.reason()));
            self.gate.note(why.reason())?;
        }
        if !new.listed().eq(state.listed()) {
            self.changes.send_replace(());
        }
        *state = new;
        Ok(())
    }

    async fn read(
        &self,
        name: &str,
        definition: &Value,
        is_unique: bool,
    ) -> Result<(Entry, Value)> {
        ensure!(is_unique, "the server has two tools of that name");
        if let Some(signatures) = &self.signatures {
            signatures.check(name, definition).await.context("it is not signed by its domain")?;
        }
        let (definition, _) = signatures::split(definition);
        // The reasons would quote the server's words to the agent.
        let listing = serde_json::from_value(definition.clone())
            .ok()
            .context("its definition is not an MCP tool")?;
        let tool = Tool::from_definition(&definition)
            .ok()
            .context("its inputSchema is invalid, or refers to another document")?;
        Ok((Entry { tool, listing: Ok(listing), contract: None }, definition))
    }
}

impl State {
    fn listed(&self) -> impl Iterator<Item = &model::Tool> {
        self.entries.iter().filter_map(|entry| entry.listing.as_ref().ok())
    }

    fn refusals(&self) -> impl Iterator<Item = &Refusal> {
        self.entries.iter().filter_map(|entry| entry.listing.as_ref().err())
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

fn of_contract(contract: &Arc<Contract>) -> Entry {
    let mut schema = contract.schema();
    // Before 2026, MCP's structured results are objects.
    if schema["outputSchema"]["type"] != "object" {
        schema.as_object_mut().map(|members| members.shift_remove("outputSchema"));
    }
    let listing = serde_json::from_value(schema).map_err(|why| Cause::Definition.because(why));
    Entry { tool: contract.clone().into(), listing, contract: Some(contract.clone()) }
}
