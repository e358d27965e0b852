//! Observe, reason, gate and act.

use std::time::{Duration, Instant};

use pinproof_core::encoding::Digest;
use pinproof_core::trail::Kind;
use serde_json::Value;

use crate::approvals::{Answer, Request, Subject};
use crate::decide::{Passed, Proposal};
use crate::gate::State;
use crate::{Arguments, Caller, Cause, Enforcement, Gate, Refusal, Tool};

const APPROVAL_SECONDS: u32 = 300;
/// How often a waiting call looks for its decision, which another process writes.
const POLL: Duration = Duration::from_millis(100);

/// The start of a turn.
#[must_use]
pub struct Observing(Reasoning);

impl Observing {
    pub(crate) fn new(gate: Gate, caller: Caller) -> Self {
        Self(Reasoning { gate, caller })
    }

    /// The checkpoint of input. Give the model the text that comes back.
    pub fn input(self, text: &str) -> Result<(Reasoning, String), Refusal> {
        let cleaned = self.0.gate.admit_input(&self.0.caller, text)?;
        Ok((self.0, cleaned))
    }

    /// Goes on with no new input.
    pub fn reason(self) -> Reasoning {
        self.0
    }
}

/// The model's part of a turn.
#[must_use]
pub struct Reasoning {
    gate: Gate,
    caller: Caller,
}

impl Reasoning {
    /// Takes the call that the model asks for.
    pub fn propose(self, tool: &Tool, arguments: Value) -> Gating {
        Gating {
            gate: self.gate,
            call: Proposal {
                caller: self.caller,
                tool: tool.clone(),
                arguments,
                is_continuation: false,
            },
        }
    }
}

/// A call that has been proposed, and cannot run.
#[must_use]
pub struct Gating {
    gate: Gate,
    call: Proposal,
}

enum Step {
    Act(Acting),
    Wait(Box<Request>, Arguments),
}

/// Dropped when a caller stops waiting or cancels, so that repeating the call is not counted against its budget again.
struct DeferOnDrop<'a>(&'a Gating);

impl Drop for DeferOnDrop<'_> {
    fn drop(&mut self) {
        let Gating { gate, call } = self.0;
        gate.state().usage.defer(call.caller.id(), call.digest());
    }
}

impl Gating {
    /// The checkpoint of a call. A flagged one waits here for a person.
    pub async fn check(self) -> Result<Acting, Refusal> {
        self.check_within(Duration::MAX).await
    }

    /// As [`Self::check`], but gives up with [`Cause::Pending`] after `max_wait`. The request stays, and
    /// the same call takes it up again.
    pub async fn check_within(self, max_wait: Duration) -> Result<Acting, Refusal> {
        self.check_asking(|_| max_wait).await
    }

    /// Says that the call only brings the input which the same call, once it was allowed, has asked for.
    /// It then needs no second approval.
    #[doc(hidden)]
    pub fn as_continuation(mut self) -> Self {
        self.call.is_continuation = true;
        self
    }

    /// As [`Self::check_within`]. If the call has to wait, `ask` is given its request, and says for how long.
    pub async fn check_asking(
        self,
        ask: impl FnOnce(&Request) -> Duration,
    ) -> Result<Acting, Refusal> {
        let addresses = self.check_addresses().await;
        let (request, arguments) = match self.evaluate(addresses)? {
            Step::Act(acting) => return Ok(acting),
            Step::Wait(request, arguments) => (request, arguments),
        };
        let max_wait = if request.decision.is_none() { ask(&request) } else { Duration::ZERO };
        let (asked, defer_on_drop) = (Instant::now(), DeferOnDrop(&self));
        // An error here comes again from `claim`, and is then recorded.
        while self.gate.0.approvals.is_open(&request).unwrap_or(false) {
            if asked.elapsed() >= max_wait {
                return Err(pending(&request));
            }
            tokio::time::sleep(POLL).await;
        }
        // First, so that an agent whose credential has run out keeps its approval for the next one.
        let confirmed = self.call.caller.confirm().await;
        // A name can have been given another address while the call waited.
        let confirmed = confirmed.and(self.check_addresses().await);
        std::mem::forget(defer_on_drop);
        let answer = confirmed.and_then(|()| Ok(self.gate.0.approvals.claim(&request)?));
        self.apply_answer(&request, answer, &arguments)
    }

    /// A lookup cannot be made under the gate's lock. It tells a name server the name, so it is made
    /// only for a call that breaks no other rule.
    async fn check_addresses(&self) -> Result<(), Refusal> {
        let Some(contract) =
            self.call.tool.contract().filter(|contract| contract.blocks_internal())
        else {
            return Ok(());
        };
        let arguments = self.gate.decide(&self.gate.state(), &self.call, None)?.arguments;
        contract.check_addresses(&arguments).await
    }

    fn evaluate(&self, addresses: Result<(), Refusal>) -> Result<Step, Refusal> {
        let (gate, call, mut state) = (&self.gate, &self.call, self.gate.state());
        let budgets = &gate.0.config.budgets;
        state.usage.resume(call.caller.id(), || call.digest());
        let spent = state.usage.spend(call.caller.id(), budgets, Instant::now()).and(addresses);
        let step = spent.and_then(|()| gate.decide(&state, call, None)).and_then(|passed| {
            let Some(flag) = passed.flagged else {
                return self.start(&mut state, passed).map(Step::Act);
            };
            let (arguments, hidden) = gate.0.secrets.scrub_arguments(&passed.arguments);
            let subject = Subject::Call {
                agent: call.caller.id().into(),
                arguments,
                hidden,
                folder: gate.0.folder.to_string_lossy().into(),
                definition: call.tool.digest.map(|digest| digest.to_string()),
            };
            let seconds = budgets.approval_seconds.map_or(APPROVAL_SECONDS, Into::into);
            let request =
                gate.0.approvals.ask(gate.server(), call.tool.name(), subject, &flag, seconds)?;
            if request.decision.is_none() {
                state.record_refusal(call, &pending(&request), Some(&request.id))?;
                gate.0.on_request.iter().for_each(|callback| callback(&request));
            }
            Ok(Step::Wait(request.into(), passed.arguments))
        });
        step.or_else(|why| state.record_refusal(call, &why, None).and(Err(why)))
    }

    fn apply_answer(
        &self,
        request: &Request,
        answer: Result<Answer, Refusal>,
        approved: &Arguments,
    ) -> Result<Acting, Refusal> {
        let (call, id, mut state) = (&self.call, Some(&*request.id), self.gate.state());
        let acting = answer.and_then(|answer| {
            if let Answer::Decided(decided) = &answer {
                state.journal.write(Kind::HumanApproval, decided.record(), None)?;
            }
            answer.check()?;
            // A secret can have been read, or a link made, while it waited.
            let passed = self.gate.decide(&state, call, id)?;
            match passed.arguments == *approved {
                true => self.start(&mut state, passed),
                false => {
                    Err(Cause::Denied.because("the call is no longer the one that was approved"))
                }
            }
        });
        acting.or_else(|why| state.record_refusal(call, &why, id).and(Err(why)))
    }

    fn start(&self, state: &mut State, passed: Passed) -> Result<Acting, Refusal> {
        let (start, caller) = (state.journal.commit(&passed.draft)?, self.call.caller.id());
        state.usage.start(caller);
        state.running.insert(start, caller.into());
        Ok(Acting {
            call: Permitted {
                gate: self.gate.clone(),
                tool: self.call.tool.clone(),
                arguments: passed.arguments,
            },
            running: Running {
                gate: self.gate.clone(),
                start,
                time_limit: passed.time_limit,
                enforcement: self.gate.enforcement_of(&self.call.tool),
            },
        })
    }
}

fn pending(request: &Request) -> Refusal {
    Cause::Pending.because(format_args!(
        "{}, so the call waits for a person as request {}",
        request.reason, request.id
    ))
}

/// A call that has passed the gate, and whose start is in the trail.
#[must_use]
pub struct Acting {
    call: Permitted,
    running: Running,
}

impl Acting {
    /// Runs the call within its time limit, and puts its result through the checkpoint of results.
    pub async fn run<F>(self, tool: impl FnOnce(Permitted) -> F) -> Result<Value, Refusal>
    where
        F: Future<Output = Value>,
    {
        let (call, running) = self.split();
        match tokio::time::timeout(running.time_limit, tool(call)).await {
            Ok(result) => running.finish(result),
            Err(_) => Err(running.time_out()),
        }
    }

    /// For a call that runs somewhere else.
    pub fn split(self) -> (Permitted, Running) {
        (self.call, self.running)
    }
}

/// The proof that a call has passed the gate. Nothing else can make or copy one.
pub struct Permitted {
    gate: Gate,
    tool: Tool,
    arguments: Arguments,
}

impl Permitted {
    /// The tool's name.
    pub fn tool(&self) -> &str {
        self.tool.name()
    }

    pub(crate) fn digest(&self) -> Option<Digest> {
        self.tool.digest
    }

    pub(crate) fn variables(&self) -> &[String] {
        &self.gate.0.config.env
    }

    /// What to call it with. Rules and defaults can have changed them.
    pub fn arguments(&self) -> &Arguments {
        &self.arguments
    }
}

/// A call whose result is awaited. Dropping it records that none came.
#[must_use]
pub struct Running {
    gate: Gate,
    start: usize,
    time_limit: Duration,
    enforcement: Option<Enforcement>,
}

impl Running {
    /// How long the call may take.
    pub fn time_limit(&self) -> Duration {
        self.time_limit
    }

    /// The checkpoint of a result. Give the model what comes back.
    pub fn finish(self, result: Value) -> Result<Value, Refusal> {
        self.gate.admit_result(self.start, self.enforcement, result)
    }

    /// Records that the time limit passed.
    pub fn time_out(self) -> Refusal {
        let why =
            format!("the call took over {:.0?}, and may have had its effect", self.time_limit);
        self.gate.state().abandon(self.start, &why);
        Cause::Budget.because(why)
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.gate.state().abandon(self.start, "the call was cancelled");
    }
}
