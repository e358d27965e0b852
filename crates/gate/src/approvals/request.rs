//! What a person is asked, and what they answered.

use pinproof_core::UnixTime;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{Arguments, Cause, Refusal};

/// How long a decision or a time-out outlives its request, for a call that comes back just too late.
const GRACE_SECONDS: i64 = 60;

/// Something that waits for a person. Its texts come from an agent or a server, and are not safe to print.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[non_exhaustive]
pub struct Request {
    /// What a person calls it by. It is random, so an agent cannot know it in advance.
    pub id: String,
    /// The server's name, or its command line.
    pub server: String,
    /// The tool's name.
    pub tool: String,
    /// What is to be decided.
    #[serde(flatten)]
    pub subject: Subject,
    /// Why a person is asked.
    pub reason: String,
    /// Whether a person can approve every call of the tool in answer to it.
    #[serde(default)]
    pub allows_always: bool,
    pub(super) asked_at: i64,
    pub(super) expires_at: i64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) decision: Option<Decision>,
}

/// What is to be decided.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant describes its members")]
pub enum Subject {
    /// A call by `agent`, with the `arguments` that would run in `folder`, of a tool whose `definition` has this hash.
    /// If a mark stands for a secret among them, `hidden` is a keyed hash of the real ones.
    #[non_exhaustive]
    Call {
        agent: String,
        arguments: Arguments,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        hidden: Option<String>,
        folder: String,
        definition: Option<String>,
    },
    /// A tool's definition as it is `now`, and as it `was` pinned.
    #[non_exhaustive]
    Definition { was: Option<Value>, now: Value },
}

#[derive(Clone, Debug, Deserialize, Serialize)]
pub(crate) struct Decision {
    pub is_approved: bool,
    pub(super) by: String,
    pub(super) at: i64,
}

/// A decision that has been taken out of the store, and that nothing else can now use.
pub(crate) struct Decided {
    pub(super) request: Request,
    pub(super) decision: Decision,
    pub(super) tag: String,
}

pub(crate) enum Answer {
    Waiting,
    Decided(Box<Decided>),
    TimedOut,
    /// Another call with the same arguments had the answer first.
    Gone,
}

impl Request {
    /// When it is denied, if nobody has decided.
    pub fn expires(&self) -> UnixTime {
        UnixTime::from_seconds(self.expires_at)
    }

    /// The caller, if it is a call.
    pub(super) fn agent(&self) -> Option<&str> {
        if let Subject::Call { agent, .. } = &self.subject { Some(agent) } else { None }
    }

    /// Whether it can no longer be decided, or its decision used.
    pub(super) fn has_expired(&self, now: i64) -> bool {
        if self.decision.is_some() { self.is_past_grace(now) } else { now >= self.expires_at }
    }

    /// Whether asking the same makes a new request. Until then, a caller that polls learns of the time-out.
    pub(super) fn is_past_grace(&self, now: i64) -> bool {
        let has_grace = self.decision.is_some() || self.agent().is_some();
        now >= self.expires_at.saturating_add(if has_grace { GRACE_SECONDS } else { 0 })
    }
}

impl Decided {
    /// The payload of its record.
    pub fn record(&self) -> Value {
        let Self { request, decision, tag } = self;
        json!({"human_approval": {
            "challenge_id": request.id,
            "decision": if decision.is_approved { "approve" } else { "deny" },
            "approver_sub": decision.by,
            "issuer": "agentgate",
            "audience": request.tool,
            "signed_token": tag,
            "issued_at": decision.at,
            "expires_at": request.expires_at,
        }})
    }
}

impl Answer {
    pub fn check(&self) -> Result<(), Refusal> {
        Err(Cause::Denied.because(match self {
            Self::Decided(decided) if decided.decision.is_approved => return Ok(()),
            Self::Decided(_) => "a person refused it",
            Self::Waiting | Self::TimedOut => "nobody approved it in time",
            Self::Gone => "its request was answered for another call, or has lapsed",
        }))
    }
}
