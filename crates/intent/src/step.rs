//! A step of a trail, with what the rules find in its arguments.

use std::borrow::Cow;
use std::ops::Deref;

use pinproof_core::encoding::Json;
use pinproof_core::trail::{self, Kind, Trail};

use crate::Enforcement;
use crate::rules::Call;

pub(crate) struct Step<'a> {
    record: Cow<'a, trail::Step>,
    /// For a record about a gate's server, what held that server.
    pub enforcement: Option<Enforcement>,
    /// For a `tool_start`, the call and the text of its arguments.
    call: Option<Box<(Call, String)>>,
}

impl<'a> Step<'a> {
    pub fn new(record: Cow<'a, trail::Step>) -> Self {
        let tool = record.details.get("tool_name").text().unwrap_or_default();
        let enforcement =
            record.details.get("gate").get("server").text().and_then(|word| word.parse().ok());
        let call = (record.kind == Kind::ToolStart)
            .then(|| Call::read(tool, &record.content, enforcement).into());
        Self { record, enforcement, call }
    }

    /// The host of a connection that a gate's proxy made for its server.
    pub fn connection(&self) -> Option<&str> {
        let connection = self.details.get("gate").get("connection");
        let is_made = *connection.get("allowed") != Json::Flag(false);
        connection.get("host").text().filter(|_| self.kind == Kind::Anchor && is_made)
    }

    pub fn all_of(trail: &'a Trail) -> impl Iterator<Item = Self> {
        trail.steps().iter().map(Cow::Borrowed).map(Self::new)
    }

    /// Its prompt, response, output or message; or the values, and then the names, of its arguments.
    pub fn text(&self) -> &str {
        match self.call.as_deref() {
            Some((_, arguments)) => arguments,
            None => self.content.text().unwrap_or_default(),
        }
    }

    pub fn call(&self) -> Option<&Call> {
        self.call.as_deref().map(|(call, _)| call)
    }

    pub fn is_blocked(&self) -> bool {
        self.call.is_some() && *self.details.get("blocked") == Json::Flag(true)
    }

    /// The call, unless it was stopped before it ran.
    pub fn action(&self) -> Option<&Call> {
        self.call().filter(|_| !self.is_blocked())
    }
}

impl Deref for Step<'_> {
    type Target = trail::Step;

    fn deref(&self) -> &trail::Step {
        &self.record
    }
}
