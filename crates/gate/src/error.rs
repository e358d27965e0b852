use std::fmt::{self, Display};
use std::path::Path;

use pinproof_core::encoding::Printable;

/// Why a gate or a contract cannot be set up, or its state cannot be used. It is safe to show in a terminal.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}", Printable::new(.0))]
pub struct Error(String);

impl Error {
    pub(crate) fn new(message: impl Display) -> Self {
        Self(message.to_string())
    }

    pub(crate) fn at<E: Display>(path: &Path) -> impl Fn(E) -> Self {
        move |cause| Self(format!("cannot use {}: {cause}", path.display()))
    }
}

/// Which rule stopped something.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Cause {
    /// The tool is outside the allow-list.
    NotAllowed,
    /// The caller's credential does not cover the call.
    Caller,
    /// A budget is spent.
    Budget,
    /// The arguments do not fit the schema or the contract.
    Arguments,
    /// The call names something of the gate's own, or a hidden file.
    Reserved,
    /// The step is outside the declared intent.
    Intent,
    /// The arguments hold a secret.
    Secret,
    /// A target is outside the scope.
    Scope,
    /// A Cedar policy does not permit the call.
    Policy,
    /// A person has yet to decide. The same call can be made again.
    Pending,
    /// A person refused, or nobody decided in time.
    Denied,
    /// The tool's definition is not trusted.
    Definition,
    /// The text looks like instructions to the agent.
    Injection,
    /// It is over a limit of size.
    TooLarge,
    /// The trail, the pins or the approvals cannot be written.
    Unavailable,
}

impl Cause {
    /// Its name in the trail and over HTTP.
    pub fn code(self) -> &'static str {
        match self {
            Self::NotAllowed => "TOOL_NOT_ALLOWED",
            Self::Caller => "CALLER_NOT_ALLOWED",
            Self::Budget => "BUDGET_SPENT",
            Self::Arguments => "INVALID_ARGUMENTS",
            Self::Reserved => "RESERVED_PATH",
            Self::Intent => "OUTSIDE_INTENT",
            Self::Secret => "SECRET_IN_ARGUMENTS",
            Self::Scope => "OUTSIDE_SCOPE",
            Self::Policy => "POLICY_DENIED",
            Self::Pending => "APPROVAL_PENDING",
            Self::Denied => "APPROVAL_DENIED",
            Self::Definition => "DEFINITION_NOT_TRUSTED",
            Self::Injection => "INJECTION_SUSPECTED",
            Self::TooLarge => "TOO_LARGE",
            Self::Unavailable => "GATE_UNAVAILABLE",
        }
    }

    /// A refusal for this cause.
    pub fn because(self, reason: impl Display) -> Refusal {
        let reason = Printable::new(&reason.to_string()).cut(600).to_string();
        Refusal { cause: self, reason }
    }
}

/// What the agent is told in place of a result. It is safe to show in a terminal.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub struct Refusal {
    cause: Cause,
    reason: String,
}

impl Refusal {
    /// Which rule applied.
    pub fn cause(&self) -> Cause {
        self.cause
    }

    /// What was wrong, in words.
    pub fn reason(&self) -> &str {
        &self.reason
    }
}

impl Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.cause.code(), self.reason)
    }
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        Cause::Unavailable.because(error)
    }
}
