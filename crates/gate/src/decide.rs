//! The checkpoint of a call: every rule, in order.

use std::time::{Duration, Instant};

use pinproof_core::encoding::{Digest, Printable};
use pinproof_core::trail::Kind;
use pinproof_intent::secrets::holds_key;
use serde_json::{Value, json};

use crate::config::{Access, HiddenFilePolicy};
use crate::gate::State;
use crate::journal::Draft;
use crate::scan::REDACTED;
use crate::secrets::all_text;
use crate::{Arguments, Caller, Cause, Enforcement, Gate, MAX_ARGUMENT_BYTES, Refusal, Tool};

/// The recorded argument for a host that the tool contacts without being given it.
const HOST: &str = "agentgate_host";
/// The recorded argument for the values that a contract declares to be paths, whatever it calls them.
const PATHS: &str = "agentgate_paths";
const CALL_TIME: Duration = Duration::from_secs(300);
/// An MCP client has a time-out of its own, and cancels the call.
const SERVED_CALL_TIME: Duration = Duration::from_secs(3600);
/// So that a contract's own time-out comes first, and gives an envelope.
const MARGIN: Duration = Duration::from_secs(5);

/// A call as the agent made it.
pub(crate) struct Proposal {
    pub caller: Caller,
    pub tool: Tool,
    pub arguments: Value,
    /// Whether it only brings the input that a call which was approved has asked for.
    pub is_continuation: bool,
}

impl Proposal {
    pub fn digest(&self) -> Digest {
        Digest::of(json!([self.tool.name(), self.arguments]).to_string().as_bytes())
    }
}

/// A call that breaks no rule. It may still need a person.
pub(crate) struct Passed {
    pub arguments: Arguments,
    pub flagged: Option<Flag>,
    pub time_limit: Duration,
    pub draft: Draft,
}

/// Why a call waits for a person.
pub(crate) struct Flag {
    pub reason: String,
    /// Whether the reason is the tool alone, so that a person can approve all its calls at once.
    pub is_for_tool: bool,
}

impl Gate {
    /// `approval` is the id of the request that a person approved.
    pub(crate) fn decide(
        &self,
        state: &State,
        call: &Proposal,
        approval: Option<&str>,
    ) -> Result<Passed, Refusal> {
        let (gate, Proposal { caller, tool, .. }) = (&*self.0, call);
        let (config, name) = (&gate.config, tool.name());
        if !self.allows(name) {
            let name = Printable::quoted(name);
            return Err(Cause::NotAllowed.because(format_args!("{name} is not an allowed tool")));
        }
        if config.server.domain.is_some() && !tool.is_admitted {
            return Err(Cause::Definition
                .because("[server] has a domain, and the tool's signature was not checked"));
        }
        caller.check_capability(config, name)?;
        let time_left = state.usage.time_left(caller.id(), &config.budgets, Instant::now())?;

        // Before every check of the arguments, so that what is checked is what runs.
        let mut arguments = given(&call.arguments)?;
        if gate.enforcement.is_some() {
            tool.unquote(&mut arguments);
        }
        let outgoing = Value::Object(arguments.clone());
        config.rewrite.iter().for_each(|rule| rule.apply(name, &mut arguments));
        let arguments = tool.check(arguments)?;
        tool.contract()
            .iter()
            .try_for_each(|contract| contract.check_scope(&arguments, &gate.scope))?;

        let declared =
            tool.contract().map(|contract| contract.paths(&arguments)).unwrap_or_default();
        let enforcement = self.enforcement_of(tool);
        if !config.tools.get(name).is_some_and(|rules| rules.secrets) {
            let advice = format!("`secrets = true` under [tools.{name}] lets this tool have them");
            self.check_secrets(&outgoing, enforcement, &advice)?;
        }
        let for_tool = config.flags(tool);
        let standing = for_tool
            .map(|_| gate.approvals.find_standing(self.server(), tool, caller.id()))
            .transpose()?
            .flatten();
        let start = self.start(call, &arguments, &declared, approval, standing.as_deref());
        let draft = state.journal.draft(Kind::ToolStart, start, None)?;
        let (paths, access) = (Vec::from_iter(draft.evaluation.paths()), config.access(tool));
        match enforcement {
            Some(Enforcement::Confined) if gate.denies_secret_access => {
                gate.path_guard.check_dotenv(&paths)?
            }
            Some(Enforcement::Confined | Enforcement::Remote) => {}
            Some(Enforcement::Unconfined) | None => {
                gate.path_guard.check_reserved(&arguments, &paths, &declared, access)?;
                draft.check_intent()?;
                gate.path_guard.check_links(&paths)?;
                if gate.denies_secret_access {
                    gate.path_guard.check_secrets(&paths)?;
                }
            }
        }
        draft.check_intent()?;
        caller.check_constraints(config, name, draft.evaluation.hosts())?;
        let hidden = if access == Access::Write {
            self.check_writing(tool, &arguments, &paths)?
        } else {
            None
        };
        let by_policy =
            gate.policies.check(caller, tool, &arguments, || gate.path_guard.real_paths(&paths))?;

        let by_contract = tool
            .contract()
            .filter(|contract| contract.needs_approval())
            .map(|_| "its contract asks for a person".into());
        let for_call =
            hidden.or(by_policy).or(by_contract).map(|reason| Flag { reason, is_for_tool: false });
        let for_tool = for_tool
            .filter(|_| standing.is_none())
            .map(|reason| Flag { reason: reason.into(), is_for_tool: true });
        let usual = if enforcement.is_some() { SERVED_CALL_TIME } else { CALL_TIME };
        let own = tool
            .contract()
            .and_then(|contract| contract.time_limit())
            .map(|limit| limit.saturating_add(MARGIN));
        let set =
            config.budgets.call_seconds.map(|seconds| Duration::from_secs(seconds.get().into()));
        Ok(Passed {
            flagged: for_call.or(for_tool).filter(|_| !call.is_continuation),
            time_limit: set.or(own).unwrap_or(usual).min(time_left),
            arguments,
            draft,
        })
    }

    /// Refuses a secret that came in by any gate of this home. For a server that can send it on, a key or a
    /// token counts wherever it came from.
    pub(crate) fn check_secrets(
        &self,
        outgoing: &Value,
        enforcement: Option<Enforcement>,
        advice: &str,
    ) -> Result<(), Refusal> {
        let gate = &*self.0;
        let can_send = match enforcement {
            Some(Enforcement::Confined) => gate.config.allowed_hosts().next().is_some(),
            other => other == Some(Enforcement::Remote),
        };
        if gate.secrets.is_known_in(outgoing)? {
            let holder = outgoing
                .as_object()
                .into_iter()
                .flatten()
                .find(|(_, value)| gate.secrets.is_known_in(value) == Ok(true));
            let holder =
                holder.map_or("the call".into(), |(name, _)| Printable::quoted(name).to_string());
            Err(Cause::Secret.because(format_args!("{holder} holds a secret that came from an environment, a .env file or a tool; {advice}")))
        } else if can_send && gate.denies_secret_access && holds_key(&all_text(outgoing)) {
            Err(Cause::Secret
                .because(format_args!("the call holds a private key or a token; {advice}")))
        } else {
            Ok(())
        }
    }

    /// Why a person must see this write, if they must.
    fn check_writing(
        &self,
        tool: &Tool,
        arguments: &Arguments,
        paths: &[&str],
    ) -> Result<Option<String>, Refusal> {
        let (scan, enforcement) = (self.0.config.scan, self.enforcement_of(tool));
        let redacts = scan.secrets() || scan.personal_data(enforcement.is_some());
        if redacts && !paths.is_empty() && json!(arguments).to_string().contains(REDACTED) {
            return Err(Cause::Arguments.because(
                "they hold a mark of redaction, which would be written over the real value",
            ));
        }
        if enforcement == Some(Enforcement::Remote) {
            return Ok(None);
        }
        let why =
            |path| format!("{} is a hidden file, or in a hidden folder", Printable::quoted(path));
        match (self.0.config.hidden_files, self.0.path_guard.find_hidden(paths).map(why)) {
            (HiddenFilePolicy::Block, Some(why)) => Err(Cause::Reserved.because(why)),
            (HiddenFilePolicy::Flag, why) => Ok(why),
            _ => Ok(None),
        }
    }

    fn start(
        &self,
        call: &Proposal,
        arguments: &Arguments,
        paths: &[String],
        approval: Option<&str>,
        standing: Option<&str>,
    ) -> Value {
        let (name, mut recorded) = (call.tool.name(), arguments.clone());
        let configured = self.0.config.tools.get(name).and_then(|rules| rules.host.clone());
        let host =
            call.tool.contract().and_then(|contract| contract.host(arguments)).or(configured);
        recorded.extend(host.map(|host| (HOST.into(), host.into())));
        recorded.extend((!paths.is_empty()).then(|| (PATHS.into(), paths.into())));
        let mut gate = json!({"decision": "allow", "agent": call.caller.id()});
        if let Some(enforcement) = self.enforcement_of(&call.tool) {
            gate["server"] = enforcement.to_string().into();
        }
        if let Some(id) = standing {
            gate["standing_approval"] = id.into();
        }
        if call.arguments.as_object().is_some_and(|given| given != arguments) {
            gate["proposed"] = call.arguments.clone();
        }
        json!({"tool_name": name, "tool_args": recorded, "challenge_id": approval, "gate": gate})
    }
}

fn given(arguments: &Value) -> Result<Arguments, Refusal> {
    match arguments {
        Value::Null => Ok(Arguments::new()),
        _ if arguments.to_string().len() > MAX_ARGUMENT_BYTES => Err(Cause::TooLarge
            .because(format_args!("the arguments are over {MAX_ARGUMENT_BYTES} bytes"))),
        Value::Object(members) => {
            match [HOST, PATHS].into_iter().find(|&name| members.contains_key(name)) {
                Some(name) => {
                    Err(Cause::Arguments.because(format_args!("{name} is the gate's to give")))
                }
                None => Ok(members.clone()),
            }
        }
        _ => Err(Cause::Arguments.because("they are not a JSON object")),
    }
}

impl State {
    /// Records a call that does not run, or not yet. `approval` is the request that it waits or waited for.
    pub fn record_refusal(
        &mut self,
        call: &Proposal,
        why: &Refusal,
        approval: Option<&str>,
    ) -> Result<(), Refusal> {
        let decision = if why.cause() == Cause::Pending { "flag" } else { "block" };
        let mut payload = json!({
            "tool_name": String::from_iter(call.tool.name().chars().take(256)),
            "blocked": true,
            "blocked_reason": why.to_string(),
            "challenge_id": approval,
            "gate": {"decision": decision, "agent": call.caller.id()},
        });
        // Calls over a budget or a size limit must not fill the trail with their arguments, and a secret
        // can be spread over several.
        let is_kept = !matches!(why.cause(), Cause::TooLarge | Cause::Budget | Cause::Secret);
        if is_kept && let Ok(arguments) = given(&call.arguments) {
            let mut whole = payload.clone();
            whole["tool_args"] = arguments.into();
            if let Ok(draft) = self.journal.draft(Kind::ToolStart, whole, None) {
                return self.journal.commit(&draft).map(drop);
            }
        }
        // A password could be guessed from its hash.
        if why.cause() != Cause::Secret {
            payload["gate"]["arguments"] =
                Digest::of(call.arguments.to_string().as_bytes()).to_string().into();
        }
        payload["tool_args"] = json!({});
        self.journal.write(Kind::ToolStart, payload, None).map(drop)
    }
}
